"""Between a client and the server: lost replies, dead connections and a server that is away."""

import asyncio
import gc
import os
import signal
import threading
import weakref

import grpc
import pytest

from checkpointd import AsyncClient, Client, OutcomeUnknownError, UnavailableError
from checkpointd._transport import pipeline as _pipeline
from checkpointd._transport.connection import Connection
from tests.support.relay import Relay
from tests.support.servers import ServerProcess

SIZES = pytest.mark.parametrize("size", [10, 1_000_000], ids=["pipelined", "unary"])


def address_of(relay):
    return relay.url.removeprefix("grpc://")


@SIZES
@pytest.mark.parametrize("meanwhile", ["nothing", "put", "delete"])
async def test_a_conditional_put_whose_reply_is_lost_succeeds_once(sqlite_server, thread_id, size, meanwhile):
    async with (
        Relay(f"grpc://{sqlite_server.address}") as relay,
        AsyncClient(address_of(relay), timeout=120) as client,
        AsyncClient(sqlite_server.address) as direct,
    ):
        first = await client.put(thread_id, {"n": 1})
        relay.lose_replies(after=b"the reply is lost")
        values = {"a": os.urandom(size), "z": "the reply is lost"}
        put = asyncio.create_task(client.put(thread_id, values, expected_revision=first.revision))
        while (landed := await direct.get(thread_id)).id == first.id:
            await asyncio.sleep(0.02)
        if meanwhile != "nothing":
            await (direct.put(thread_id, {"n": 3}) if meanwhile == "put" else direct.delete(thread_id))
        assert not put.done()
        relay.cut()

        assert await put == landed
        assert len([one async for one in direct.list(thread_id)]) == {"nothing": 2, "put": 3, "delete": 0}[meanwhile]


@pytest.mark.parametrize("fault", ["cut", "silence"])
async def test_a_call_on_a_dead_idle_connection_reconnects_and_succeeds_once(sqlite_server, thread_id, fault):
    async with Relay(f"grpc://{sqlite_server.address}") as relay, AsyncClient(address_of(relay), timeout=90) as client:
        await client.put(thread_id, {"n": 1})
        getattr(relay, fault)()
        await client.put(thread_id, {"n": 2})
        assert [one.values["n"] async for one in client.list(thread_id)] == [2, 1]


@SIZES
def test_past_the_deadline_a_write_is_of_unknown_outcome_and_a_read_is_an_error(size):
    with ServerProcess("memory://") as server, Client(server.address, timeout=1) as client:
        server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(OutcomeUnknownError, match="may have been stored"):
            client.put("t", {"x": os.urandom(size)})
        with pytest.raises(UnavailableError, match=server.address) as failure:
            client.get("t")
        assert not isinstance(failure.value, OutcomeUnknownError)


def test_streams_are_replaced_under_load_without_a_lost_write_and_leave_no_thread(
    sqlite_server, thread_id, monkeypatch
):
    monkeypatch.setattr(_pipeline, "_LIFE_SECONDS", 0.02)
    monkeypatch.setattr(_pipeline, "_TICK_SECONDS", 0.01)
    before, started, revision = set(threading.enumerate()), set(), 0
    with Client(sqlite_server.address) as client:
        for step in range(200):
            revision = client.put(thread_id, {"n": step}, expected_revision=revision).revision
            started |= {one for one in set(threading.enumerate()) - before if one.name == "checkpointd-pipeline"}
        assert client.get_thread(thread_id).checkpoint_count == 200
        for thread in started:
            thread.join(60)
        assert len(started) > 2
        assert not any(thread.is_alive() for thread in started)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_small_calls_take_the_stream_also_if_the_program_wraps_its_channels(
    sqlite_server, thread_id, monkeypatch, is_wrapped
):
    unary, send, open_channel = [], Connection._send_unary, grpc.insecure_channel
    monkeypatch.setattr(Connection, "_send_unary", lambda *arguments: unary.append(arguments[1]) or send(*arguments))

    class Passing(grpc.StreamStreamClientInterceptor):
        def intercept_stream_stream(self, continuation, details, requests):
            yield from continuation(details, requests)

    if is_wrapped:
        monkeypatch.setattr(grpc, "insecure_channel", lambda *a: grpc.intercept_channel(open_channel(*a), Passing()))
    with Client(sqlite_server.address) as client:
        revision = client.put(thread_id, {"n": 1}).revision
        client.put(thread_id, {"n": 2}, expected_revision=revision)
        assert unary == []
        assert client.get(thread_id).values == {"n": 2}


def test_an_interrupt_during_a_write_leaves_the_client_and_the_thread_usable(sqlite_server, thread_id, monkeypatch):
    senders, open_channel, call = set(), grpc.insecure_channel, Connection.call

    class Watching(grpc.StreamStreamClientInterceptor):
        def intercept_stream_stream(self, continuation, details, requests):
            senders.add(threading.current_thread())
            return continuation(details, (senders.add(threading.current_thread()) or one for one in requests))

    monkeypatch.setattr(grpc, "insecure_channel", lambda *a: grpc.intercept_channel(open_channel(*a), Watching()))

    def interrupted(*_, **__):
        monkeypatch.setattr(Connection, "call", call)
        raise KeyboardInterrupt

    monkeypatch.setattr(Connection, "call", interrupted)
    with Client(sqlite_server.address) as client:
        with pytest.raises(KeyboardInterrupt):
            client.put(thread_id, {"n": 1})
        assert client.put(thread_id, {"n": 2}, expected_revision=0).values == {"n": 2}
    # Signal handlers run on the main thread, and gRPC's send does not survive what they raise.
    assert senders and threading.main_thread() not in senders


def test_a_channel_is_not_finalized_while_its_stream_has_threads(sqlite_server, thread_id, monkeypatch):
    """Its finalizer waits for them, and so would hang a program that exits and takes them along."""
    monkeypatch.setattr(_pipeline, "_IDLE_SECONDS", 600)
    client = Client(sqlite_server.address)
    client.put(thread_id, {})
    connection = client._session.connection
    channel, connection._channel = weakref.ref(connection._channel), None
    gc.collect()

    assert channel() is not None
    channel().close()
