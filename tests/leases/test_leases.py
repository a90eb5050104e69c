"""Leases through the Python clients and the saver."""

import asyncio
import contextvars
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import anyio
import pytest
from langgraph.graph import START, StateGraph

from checkpointd import AsyncClient, Client, InvalidArgumentError, LeaseHeldError, LeaseLostError
from checkpointd.langgraph import RemoteSaver
from tests.support.daemons import wait_for
from tests.support.servers import ServerProcess

FOREVER = "1h"


class State(TypedDict):
    count: int


def counting(saver, calls, work=lambda: None):
    def step(state):
        calls.append(state["count"])
        work()
        return {"count": state["count"] + 1}

    return StateGraph(State).add_node(step).add_edge(START, "step").compile(checkpointer=saver)


def elsewhere(function, *args, **kwargs):
    """As another request of this process would call it."""
    return contextvars.Context().run(function, *args, **kwargs)


@pytest.fixture
def client(sqlite_server):
    with Client(sqlite_server.address) as client:
        yield client


def test_a_second_run_is_refused_before_any_node_runs(server, thread_id):
    config, calls = {"configurable": {"thread_id": thread_id}}, []
    with RemoteSaver(server.address) as saver:
        graph = counting(saver, calls)
        with saver.lease(config, holder="first tab"):
            with pytest.raises(LeaseHeldError) as refusal:
                elsewhere(graph.invoke, {"count": 10}, config)
            assert refusal.value.holder == "first tab"
            assert 0 < refusal.value.remaining <= 30
            assert graph.invoke({"count": 1}, config) == {"count": 2}
            graph.update_state(config, {"count": 5})
            assert elsewhere(graph.get_state, config).values == {"count": 5}
        graph.invoke({"count": 7}, config)
    assert calls == [1, 7]


async def test_callers_that_wait_take_turns(server, thread_id):
    async def add_one(client):
        async with client.lease(thread_id, wait=120):
            latest = await client.get(thread_id)
            await client.put(thread_id, {"count": latest.values["count"] + 1 if latest else 1})

    async with AsyncClient(server.address) as client:
        await asyncio.gather(*(add_one(client) for _ in range(6)))
        assert (await client.get(thread_id)).values == {"count": 6}


def test_a_wait_that_runs_out_is_a_refusal(client, thread_id):
    with client.lease(thread_id), pytest.raises(LeaseHeldError):
        elsewhere(client.lease(thread_id, wait=0.1).__enter__)


async def test_a_lease_outlasts_its_ttl_while_the_event_loop_is_blocked(sqlite_server, thread_id):
    async with AsyncClient(sqlite_server.address) as client, client.lease(thread_id, ttl=3) as lease:
        time.sleep(4)
        await client.put(thread_id, {})
        assert not lease.lost
    assert lease.lost


def test_a_holder_that_lost_its_lease_can_write_nothing(server, thread_id):
    config, effects = {"configurable": {"thread_id": thread_id}}, []
    with RemoteSaver(server.address) as saver, Client(server.address) as other:

        def lose_it():
            other.delete(thread_id)
            other.put(thread_id, {"owner": "other"})

        with saver.lease(config, ttl=6) as lease:
            with pytest.raises(LeaseLostError):
                counting(saver, [], lose_it).invoke({"count": 1}, config, durability="sync")
            with pytest.raises(LeaseLostError):
                saver.once(config, "effect")(lambda key: effects.append(key))()
            with pytest.raises(LeaseLostError):
                saver.delete_thread(thread_id)
            wait_for(lambda: lease.lost, "a renewal to find out")
        assert [one.values for one in other.list(thread_id)] == [{"owner": "other"}]
    assert effects == []


def test_a_lease_that_cannot_be_renewed_shows_as_lost_and_hides_no_error():
    with (
        ServerProcess("memory://") as server,
        Client(server.address) as client,
        pytest.raises(ZeroDivisionError),
        client.lease("thread", ttl=0.5) as lease,
    ):
        server.kill()
        wait_for(lambda: lease.lost, "the lease to run out")
        raise ZeroDivisionError


@pytest.mark.parametrize("turns", [1, 2, 5, None])
async def test_cancelling_at_any_point_gives_the_lease_back(sqlite_server, thread_id, turns):
    async with AsyncClient(sqlite_server.address) as client:
        held = asyncio.Event()

        async def request():
            async with client.lease(thread_id, ttl=FOREVER):
                held.set()
                await asyncio.Event().wait()

        task = asyncio.create_task(request())
        for _ in range(turns or 0):
            await asyncio.sleep(0)
        if not turns:
            await held.wait()
        while not task.done():  # again at each await, as Starlette does
            task.cancel()
            await asyncio.sleep(0)
        await client.get(thread_id)
        async with client.lease(thread_id, wait=60) as lease:
            assert not lease.lost


async def test_a_cancel_scope_gives_the_lease_back(sqlite_server, thread_id):
    async with AsyncClient(sqlite_server.address) as client:
        with anyio.CancelScope() as scope:
            async with client.lease(thread_id, ttl=FOREVER):
                scope.cancel()
                await client.put(thread_id, {"landed": True})
        async with client.lease(thread_id, wait=60):
            assert (await client.get(thread_id)).values == {"landed": True}


def test_a_generator_can_hold_a_lease_across_threads_and_contexts(sqlite_server, thread_id):
    config = {"configurable": {"thread_id": thread_id}}
    with RemoteSaver(sqlite_server.address) as saver, ThreadPoolExecutor() as pool:
        graph = counting(saver, [])

        def stream():
            with saver.lease(config, ttl=FOREVER):
                yield from graph.stream({"count": 1}, config, stream_mode="values")

        chunks = stream()
        assert next(chunks) == {"count": 1}
        assert pool.submit(list, chunks).result() == [{"count": 2}]
        assert graph.invoke({"count": 3}, config) == {"count": 4}


def test_an_inner_block_shares_the_outer_lease(client, thread_id):
    with client.lease(thread_id):
        with client.lease(thread_id):
            client.put(thread_id, {})
        client.put(thread_id, {})
        with pytest.raises(LeaseHeldError):
            elsewhere(client.put, thread_id, {})


def test_work_that_outlives_its_block_is_refused(client, thread_id):
    with client.lease(thread_id):
        straggler = contextvars.copy_context()
    with pytest.raises(LeaseLostError):
        straggler.run(client.put, thread_id, {})


@pytest.mark.parametrize("options", [{"ttl": 0}, {"ttl": "2h"}, {"wait": -1}, {"holder": 7}])
def test_bad_options_are_refused(client, thread_id, options):
    with pytest.raises(InvalidArgumentError), client.lease(thread_id, **options):
        pass
