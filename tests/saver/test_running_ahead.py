"""A run that is ahead of its saves, as with the default durability, is promised the same as any other."""

import asyncio
import os
import tracemalloc
from concurrent.futures import Future

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from checkpointd import LimitExceededError, UnavailableError
from checkpointd._transport.connection import Connection
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import PATIENCE, Log, chain, every_store, looping, says
from tests.support.servers import ServerProcess


class Gate:
    """Holds each Put back until it is let through, or failed."""

    def __init__(self, monkeypatch):
        self.puts, self._send = asyncio.Queue(), Connection.call
        loop = asyncio.get_running_loop()

        def call(connection, method, request, *rest, **options):
            if method != "Put":
                return self._send(connection, method, request, *rest, **options)
            loop.call_soon_threadsafe(self.puts.put_nowait, (connection, request, answer := Future()))
            return answer

        monkeypatch.setattr(Connection, "call", call)

    async def next(self):
        return await asyncio.wait_for(self.puts.get(), PATIENCE)

    def let_through(self, connection, request, answer):
        def answered(call):
            answer.set_exception(call.exception()) if call.exception() else answer.set_result(call.result())

        self._send(connection, "Put", request).add_done_callback(answered)

    async def stay_open(self):
        while True:
            self.let_through(*await self.puts.get())


async def ahead(saver, config, words):
    """A run whose nodes have all run, and whose saves have all been called."""
    ran = asyncio.Event()

    def node(word):
        async def say(_):
            if word is words[-1]:
                ran.set()
            return {"log": [word]}

        return say

    graph = chain(saver, Log, **{f"node{at}": node(word) for at, word in enumerate(words)})
    running = asyncio.create_task(graph.ainvoke({"log": []}, config))
    await asyncio.wait_for(ran.wait(), PATIENCE)
    for _ in range(100):
        await asyncio.sleep(0)
    return graph, running


async def story(graph, config):
    history = [one async for one in graph.aget_state_history(config)]
    assert [one.parent_config for one in history[:-1]] == [one.config for one in history[1:]]
    return [(one.values, one.next, [task.result for task in one.tasks]) for one in history]


@every_store
async def test_a_run_that_is_ahead_of_its_saves_waits_for_the_last(saver, config, monkeypatch):
    gate = Gate(monkeypatch)
    graph, running = await ahead(saver, config, ["a", "b", "c"])
    for _ in range(4):
        gate.let_through(*await gate.next())
    last = await gate.next()

    assert not running.done()
    gate.let_through(*last)
    assert await running == {"log": ["a", "b", "c"]}
    stock, finishing = await ahead(InMemorySaver(), config, ["a", "b", "c"])
    await finishing
    assert await story(graph, config) == await story(stock, config)


async def test_writes_that_wait_behind_a_checkpoint_share_the_commit_of_the_next(saver, config, monkeypatch):
    gate = Gate(monkeypatch)
    _, running = await ahead(saver, config, ["one"])
    carried = []
    for _ in range(3):
        connection, request, answer = await gate.next()
        carried.append(len(request.writes))
        gate.let_through(connection, request, answer)
    await running
    assert carried == [0, 2, 0]


async def test_no_checkpoint_is_stored_after_its_parent_has_failed(saver, config, monkeypatch):
    gate = Gate(monkeypatch)
    graph, running = await ahead(saver, config, ["a", "b"])
    (await gate.next())[2].set_exception(UnavailableError("away"))

    with pytest.raises(UnavailableError):
        await asyncio.wait_for(running, PATIENCE)
    assert (gate.puts.empty(), await story(graph, config)) == (True, [])


async def test_nor_is_one_when_parallel_calls_of_a_subgraph_share_a_namespace(saver, config, monkeypatch):
    async def say(_):
        return {"log": ["a"]}

    async def inner(state):
        await root_is_sent.wait()
        return await chain(True, one=say, two=say).ainvoke(state)

    builder, root_is_sent = StateGraph(Log).add_node(inner), asyncio.Event()
    graph = builder.add_conditional_edges(START, lambda _: [Send("inner", {"log": []})] * 2).compile(saver)
    gate, running = Gate(monkeypatch), asyncio.create_task(graph.ainvoke({"log": []}, config))
    for _ in range(2):
        gate.let_through(*await gate.next())
    root_is_sent.set()
    put = await gate.next()
    for _ in range(200):
        await asyncio.sleep(0)
    put[2].set_exception(UnavailableError("away"))
    opening = asyncio.create_task(gate.stay_open())
    with pytest.raises(UnavailableError):
        await running
    opening.cancel()

    stored = [one async for one in saver.alist(config)]
    assert [one.metadata["step"] for one in stored] == [0, -1]
    assert all(one.parent_config in [None, *(other.config for other in stored)] for one in stored)


async def test_a_save_that_is_cancelled_before_it_starts_holds_up_no_later_one(saver, config):
    async def run():
        async for values in chain(saver, one=says("a")).astream({"log": []}, config, stream_mode="values"):
            for task in asyncio.all_tasks() - {test, running} if not values["log"] else ():
                task.cancel()

    test, running = asyncio.current_task(), asyncio.create_task(run())
    assert (await asyncio.wait([running], timeout=PATIENCE))[0]


async def test_a_refused_checkpoint_loses_none_that_came_before_it(config, monkeypatch):
    with ServerProcess("memory://", "--max-checkpoint-size", "1MiB") as server, RemoteSaver(server.address) as saver:
        gate = Gate(monkeypatch)
        graph, running = await ahead(saver, config, ["a" * 600_000, "b" * 600_000, "c"])
        opening = asyncio.create_task(gate.stay_open())
        with pytest.raises(LimitExceededError):
            await running
        opening.cancel()

        assert [len(values.get("log", ())) for values, _, _ in await story(graph, config)] == [1, 0, 0]


async def test_a_run_that_goes_on_while_the_server_stalls_holds_no_copy_of_its_state_for_each_step(config):
    async def step(now):
        if len(now["log"]) == 3:
            server.pause()
        elif len(now["log"]) == steps - 1:
            for _ in range(100):
                await asyncio.sleep(0)
            peaks.append(tracemalloc.get_traced_memory()[1])
            server.resume()
        return {"log": [{"page": os.urandom(page // 2).hex()}]}

    steps, page, peaks = 100, 40_000, []
    with ServerProcess("memory://") as server, RemoteSaver(server.address, timeout=PATIENCE) as saver:
        graph = looping(saver, Log, step, steps)
        tracemalloc.start()
        try:
            result = await graph.ainvoke({"log": []}, config)
        finally:
            tracemalloc.stop()

        assert peaks[0] < 8 * steps * page  # With a copy for each step it would be 50 times the state.
        assert graph.get_state(config).values == result
