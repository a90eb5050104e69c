import asyncio
import os
import queue
from contextlib import asynccontextmanager

import grpc
import pytest

from checkpointd import AsyncClient, Client, LimitExceededError, UnavailableError
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server import server as servers
from checkpointd_server.api.turns import Turns
from checkpointd_server.stores import open_store
from tests.operations.waiting import until
from tests.support.access import add_token
from tests.support.servers import ServerProcess

PATH = "/checkpointd.v1.CheckpointService/"


@pytest.fixture
def slow_server(monkeypatch):
    """A real server whose commits report to `arrived`, and then wait for `gate`."""

    @asynccontextmanager
    async def start(**limits):
        store, gate, arrived = await open_store("memory://"), asyncio.Event(), asyncio.Queue()
        commit = store.commit

        async def gated(change):
            if not gate.is_set():
                arrived.put_nowait(change)
                await gate.wait()
            return await commit(change)

        store.commit = gated
        monkeypatch.setattr(servers, "open_store", lambda _: asyncio.sleep(0, store))
        async with servers.serving(servers.Options("", "127.0.0.1:0", **limits)) as address:
            try:
                yield address, gate, arrived
            finally:
                gate.set()

    return start


def answer(address, method, request):
    """One attempt: the status code's name and text."""
    with grpc.insecure_channel(address) as channel:
        try:
            channel.unary_unary(PATH + method)(request.SerializeToString(), timeout=60)
        except grpc.RpcError as error:
            return f"{error.code().name}: {error.details()}"
    return "OK"


async def test_calls_over_the_limit_are_refused_at_once_and_clients_get_through_later(slow_server):
    async with slow_server(max_calls=2) as (address, gate, arrived), AsyncClient(address, timeout=120) as client:
        saves = [asyncio.create_task(client.put(f"T{n}", {"n": n})) for n in range(6)]
        await arrived.get(), await arrived.get()

        refusal = await asyncio.to_thread(answer, address, "Get", pb.GetRequest(thread_id="T0"))
        assert refusal.startswith("RESOURCE_EXHAUSTED: the server is at its limit of 2 calls")
        async with AsyncClient(address, timeout=0.5) as impatient:
            with pytest.raises(UnavailableError):
                await impatient.put("late", {})
        assert arrived.empty()

        gate.set()
        await asyncio.gather(*saves)
        assert sorted([row.checkpoint_count async for row in client.list_threads()]) == [1] * 6


@pytest.mark.parametrize(("limits", "size"), [({"max_calls": 8}, 1), ({"max_bytes": 850_000}, 100_000)])
async def test_a_tenant_that_floods_the_server_leaves_room_for_another(slow_server, tmp_path, limits, size):
    flood, quiet = (add_token(tmp_path / "tokens", "app", tenant) for tenant in ("flood", "quiet"))
    async with (
        slow_server(tokens=tmp_path / "tokens", **limits) as (address, gate, arrived),
        AsyncClient(address, token=flood, timeout=120) as flooding,
        AsyncClient(address, token=flood, timeout=0.5) as impatient,
        AsyncClient(address, token=quiet) as other,
    ):
        saves = [asyncio.create_task(flooding.put(f"T{n}", {"data": os.urandom(size)})) for n in range(20)]
        for _ in range(6):
            await arrived.get()
        with pytest.raises(UnavailableError, match="the tenant is at its share"):
            await impatient.put("late", {"data": os.urandom(size)})
        assert arrived.empty()
        saves.append(asyncio.create_task(other.put("T", {"data": os.urandom(size)})))
        await asyncio.wait_for(arrived.get(), 30)
        gate.set()
        await asyncio.gather(*saves)


async def test_bytes_in_flight_are_bounded_for_requests_and_for_answers(slow_server):
    async with slow_server(max_bytes=1_000_000) as (address, gate, arrived), AsyncClient(address) as client:
        gate.set()
        await client.put("alone", {"data": os.urandom(1_500_000)})
        await client.put("stored", {"data": os.urandom(600_000)})
        gate.clear()
        waiting = asyncio.create_task(client.put("waiting", {"data": os.urandom(600_000)}))
        await arrived.get()

        large = pb.PutRequest(thread_id="large", checkpoint={"values": {"text": pb.Value(json=f'"{"x" * 600_000}"')}})
        calls = [("Put", large), ("Get", pb.GetRequest(thread_id="stored")), ("Get", pb.GetRequest(thread_id="none"))]
        answers = [await asyncio.to_thread(answer, address, *call) for call in calls]
        assert ["1,000,000 bytes in flight" in one for one in answers] == [True, True, False]

        gate.set()
        await waiting
        assert [await asyncio.to_thread(answer, address, *call) for call in calls] == ["OK"] * 3


def test_abandoned_empty_and_oversized_calls_give_their_place_back():
    with ServerProcess("memory://", "--max-calls", "1", "--max-checkpoint-size", "1kB") as server:

        def probe():
            return answer(server.address, "Get", pb.GetRequest(thread_id="T"))

        def hold_the_place():
            silent = channel.stream_unary(PATH + "Put").future(iter(never.get, None))
            until(lambda: silent.done() or probe() != "OK")
            return [] if silent.done() else [silent]

        with grpc.insecure_channel(server.address) as channel:
            with pytest.raises(grpc.RpcError, match="ended without a PutRequest"):
                channel.stream_unary(PATH + "Put")(iter([]))
            never = queue.Queue()
            until(hold_the_place)[0].cancel()
            never.put(None)
            until(lambda: probe() == "OK")
        with Client(server.address) as client:
            with pytest.raises(LimitExceededError):
                client.put("T", {"data": bytes(34 << 20)})
            assert client.get("T") is None


async def test_an_export_counts_what_it_loads_against_the_bytes_in_flight(slow_server):
    def export(address):
        with grpc.insecure_channel(address) as channel:
            try:
                return len(
                    list(channel.unary_stream(PATH + "Export")(pb.ExportRequest(thread_id="long").SerializeToString()))
                )
            except grpc.RpcError as error:
                return error.details()

    async with slow_server(max_bytes=2_500_000) as (address, gate, arrived), AsyncClient(address) as client:
        gate.set()
        for _ in range(20):  # No message of its export is near the limit, but its history is over it.
            await client.put("long", {}, metadata={"note": os.urandom(100_000).hex()})
        gate.clear()
        waiting = asyncio.create_task(client.put("waiting", {"data": os.urandom(600_000)}))
        await arrived.get()
        assert "2,500,000 bytes in flight" in await asyncio.to_thread(export, address)
        gate.set()
        await waiting
        assert await asyncio.to_thread(export, address) > 1


async def test_a_tenants_waiting_calls_stay_behind_those_of_another_and_one_that_leaves_frees_its_place():
    turns, order = Turns(), []

    async def call(tenant):
        async with turns.take(tenant):
            order.append(tenant)
            await asyncio.sleep(0)

    await call("quiet")
    flood = [asyncio.create_task(call("flood")) for _ in range(500)]
    await asyncio.create_task(call("quiet"))
    for task in flood[::2]:
        task.cancel()
    await asyncio.gather(*flood[1::2])
    await call("flood")
    assert order[:10] == ["quiet", *["flood"] * 8, "quiet"]
