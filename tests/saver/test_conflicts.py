"""Runs that overlap on one thread. Nodes wait for each other, so nothing depends on timing."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import NoneType

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from checkpointd import ConflictError
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import (
    PATIENCE,
    Log,
    asks,
    blocking_and_async,
    call,
    chain,
    delta_log,
    every_durability,
    every_store,
    says,
    side_by_side,
    thread,
)
from tests.saver.random_graphs import CHANNELS, state_with, told


class Starter(RemoteSaver):
    """Holds each of two runs after its first load, until both have loaded."""

    barrier = None

    def get_tuple(self, config):
        return self._held(config, super().get_tuple(config))

    async def aget_tuple(self, config):
        return await asyncio.to_thread(self._held, config, await super().aget_tuple(config))

    def _held(self, config, found):
        if self.barrier and not config["configurable"].get("checkpoint_ns"):
            self.barrier.wait(PATIENCE)
        return found


def asks_twice(_):
    return {"log": [interrupt("well?"), interrupt("sure?")]}


def with_subgraphs(saver, state):
    return side_by_side(saver, state, **{side: chain(None, a=says(side), b=says("b")) for side in ("left", "right")})


def resume(word):
    return Command(resume=word)


def new_input(word):
    return {"log": [word]}


RACES = {
    "new input": (lambda saver, state: chain(saver, state, a=says("a"), b=says("b")), new_input),
    "two resumes": (lambda saver, state: chain(saver, state, ask=asks, b=says("b")), resume),
    "a resume that interrupts again": (lambda saver, state: chain(saver, state, ask=asks_twice), resume),
    "resumes of a subgraph": (lambda saver, state: chain(saver, state, inner=chain(None, ask=asks)), resume),
    "parallel subgraphs": (with_subgraphs, new_input),
}


def everything(saver, config):
    """State, history and pending writes, in all namespaces."""
    return sorted(
        repr(
            told([
                one.config["configurable"]["checkpoint_ns"].partition(":")[0],
                one.metadata["step"],
                one.checkpoint["channel_values"],
                sorted(repr(told(write[1:])) for write in one.pending_writes),
            ])
        )
        for one in saver.list(config)
    )  # fmt: skip


@every_store
@every_durability
@pytest.mark.parametrize("race", RACES)
def test_of_two_runs_that_start_together_one_conflicts_and_leaves_no_trace(address, thread_id, race, durability):
    build, make_input = RACES[race]
    for is_async, state, shares_saver in [(False, Log, True), (True, delta_log(), False)]:
        config = thread(f"{thread_id}-{is_async}")
        with Starter(address) as one, Starter(address) as other, ThreadPoolExecutor() as pool:
            graphs = {"x": build(one, state), "y": build(one if shares_saver else other, state)}
            alone = build(InMemorySaver(), state)
            for graph in (graphs["x"], alone):
                graph.invoke(new_input("first"), config)
            one.barrier = other.barrier = threading.Barrier(2)
            runs = {
                word: pool.submit(call, graph, "invoke", is_async, make_input(word), config, durability=durability)
                for word, graph in graphs.items()
            }
            (winner,) = [word for word, run in runs.items() if not run.exception()]
            error = runs["y" if winner == "x" else "x"].exception()

            assert isinstance(error, ConflictError) and not error.saved_earlier
            expected = call(alone, "invoke", is_async, make_input(winner), config, durability=durability)
            assert told(runs[winner].result()) == told(expected)
            assert everything(other, config) == everything(alone.checkpointer, config)


@blocking_and_async
@pytest.mark.parametrize("channel", CHANNELS)
def test_of_two_updates_that_start_together_one_conflicts(address, config, channel, is_async):
    state = state_with(channel, "log")
    with Starter(address) as saver, ThreadPoolExecutor() as pool:
        graph = chain(saver, state, node=says("a"))
        graph.invoke(new_input("first"), config)
        saver.barrier = threading.Barrier(2)
        updates = {word: pool.submit(call, graph, "update_state", is_async, config, new_input(word)) for word in "xy"}
        outcomes = {type(update.exception()): word for word, update in updates.items()}
        saver.barrier = None

        assert outcomes.keys() == {ConflictError, NoneType}
        assert [one.content for one in graph.get_state(config).values["log"]] == ["first", "a", outcomes[NoneType]]
        assert len(list(saver.list(config))) == 4


class Gate:
    """A node that stops the first run to reach it, until the `with` block ends."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def node(self, _):
        if not self.reached.is_set():
            self.reached.set()
            assert self.opened.wait(PATIENCE)
        return {"log": ["gate"]}

    def hold(self, *call_arguments, **options):
        self._pool = ThreadPoolExecutor()
        self._run = self._pool.submit(call, *call_arguments, **options)
        return self

    def __enter__(self):
        assert self.reached.wait(PATIENCE)
        return self._run

    def __exit__(self, *_):
        self.opened.set()
        self._pool.shutdown()


@every_store
@every_durability
@blocking_and_async
def test_after_a_double_click_the_run_that_returned_is_in_the_state(saver, config, durability, is_async):
    gate = Gate()
    graph = chain(saver, slow=gate.node, last=says("last"))

    with gate.hold(graph, "invoke", is_async, new_input("first"), config, durability=durability) as first:
        second = call(graph, "invoke", is_async, new_input("second"), config, durability=durability)

    assert isinstance(first.exception(), ConflictError)
    assert first.exception().saved_earlier == (durability != "exit") == ("first" in second["log"])
    assert graph.get_state(config).values == second


@blocking_and_async
@pytest.mark.parametrize("channel", CHANNELS)
def test_with_branches_asked_for_both_runs_return(new_saver, config, channel, is_async):
    gate, state = Gate(), state_with(channel, "log")
    graph = chain(new_saver(on_conflict="branch"), state, slow=gate.node)

    with gate.hold(graph, "invoke", is_async, new_input("first"), config, durability="sync") as first:
        second = call(graph, "invoke", is_async, new_input("second"), config)

    history = list(graph.get_state_history(config))
    assert [told(one.values) for one in history[:2]] == told([first.result(), second])


@every_store
@every_durability
def test_a_thread_that_is_deleted_under_a_run_stays_deleted(new_saver, client, config, thread_id, durability):
    gate = Gate()
    chain(new_saver(), node=says("old")).invoke(new_input("older"), config)
    graph = chain(new_saver(), slow=gate.node, last=says("last"))

    with gate.hold(graph, "invoke", False, new_input("first"), config, durability=durability) as run:
        client.delete(thread_id)

    assert isinstance(run.exception(), ConflictError)
    assert client.get_thread(thread_id) is None
    assert graph.invoke(new_input("new"), config)["log"] == ["new", "gate", "last"]


@blocking_and_async
@pytest.mark.parametrize("inside", ["a node", "a subgraph", "a graph called from a node"])
def test_an_update_from_outside_is_noticed_though_nodes_read_the_thread(saver, config, inside, is_async):
    gate = Gate()

    def reads(state):
        written = gate.node(state)
        assert "edit" in graph.get_state(config).values["log"]
        return written

    inner = chain(None, reads=reads)
    node = {"a node": reads, "a subgraph": inner, "a graph called from a node": lambda now: inner.invoke(now)}[inside]
    graph = chain(saver, node=node)

    with gate.hold(graph, "invoke", is_async, new_input("first"), config) as run:
        graph.update_state(config, new_input("edit"), "node")

    assert isinstance(run.exception(), ConflictError)
    assert graph.get_state(config).values["log"] == ["first", "edit"]


@every_durability
@blocking_and_async
def test_nodes_read_the_thread_and_call_graphs_without_a_conflict(saver, thread_id, durability, is_async):
    config, helper = thread(thread_id), chain(saver, node=says("helped"))

    def reads(_):
        graph.get_state(config), list(graph.get_state_history(config))
        return {"log": ["read"]}

    def calls(_):
        return {"log": helper.invoke({"log": []})["log"] + helper.invoke({"log": []})["log"]}

    def elsewhere(_):
        return {"log": helper.invoke({"log": []}, thread(f"{thread_id}-elsewhere"))["log"][-1:]}

    graph = chain(saver, step=side_by_side(None, calls=calls, elsewhere=elsewhere, reads=reads), last=reads)

    result = call(graph, "invoke", is_async, {"log": []}, config, durability=durability)

    assert result == graph.get_state(config).values == {"log": ["helped"] * 3 + ["read"] * 2}


@every_durability
def test_a_stream_is_read_from_changing_threads_with_get_state_between_chunks(saver, config, durability):
    graph = chain(saver, a=says("a"), b=says("b"), c=says("c"))

    def read(stream):
        with ThreadPoolExecutor(1) as pool:
            chunk = pool.submit(next, stream, None).result()
        graph.get_state(config)
        return chunk

    stream = graph.stream({"log": []}, config, durability=durability)
    assert len(list(iter(lambda: read(stream), None))) == 3
    assert graph.get_state(config).values["log"] == ["a", "b", "c"]

    stream = graph.stream({"log": []}, config, durability=durability)
    read(stream)
    graph.update_state(config, new_input("edit"), "c")
    with pytest.raises(ConflictError):
        list(iter(lambda: read(stream), None))
    assert graph.get_state(config).values["log"][-1] == "edit"


@every_durability
async def test_an_async_stream_allows_both_kinds_of_get_state_between_chunks(saver, config, durability):
    graph = chain(saver, a=says("a"), b=says("b"), c=says("c"))

    async for _ in graph.astream({"log": []}, config, durability=durability):
        graph.get_state(config), await graph.aget_state(config)

    assert graph.get_state(config).values["log"] == ["a", "b", "c"]


@pytest.mark.parametrize("durability", ["sync", "async"])
@pytest.mark.parametrize("pause", ["interrupt", "subgraph", "breakpoint"])
class TestAResumeStraightFromTheInterruptChunk:
    @pytest.fixture(autouse=True)
    def build(self, saver, pause):
        ask = {"interrupt": asks, "subgraph": chain(None, ask=asks), "breakpoint": says("yes")}[pause]
        self.graph = chain(saver, ask=ask, last=says("last"), interrupt_before=["ask"] * (pause == "breakpoint"))
        self.answer = None if pause == "breakpoint" else resume("yes")

    def test_of_a_stream(self, config, durability):
        results = [
            self.graph.invoke(self.answer, config)
            for chunk in self.graph.stream({"log": []}, config, durability=durability)
            if "__interrupt__" in chunk
        ]
        assert results == [self.graph.get_state(config).values] == [{"log": ["yes", "last"]}]

    async def test_of_an_async_stream(self, config, durability):
        results = [
            await self.graph.ainvoke(self.answer, config)
            async for chunk in self.graph.astream({"log": []}, config, durability=durability)
            if "__interrupt__" in chunk
        ]
        assert results == [self.graph.get_state(config).values] == [{"log": ["yes", "last"]}]


async def test_a_batch_conflicts_only_where_two_inputs_share_a_thread(saver, thread_id):
    together = asyncio.Barrier(6)

    async def wait(_):
        await together.wait()

    configs = [thread(f"{thread_id}-{n}") for n in (0, 0, 1, 2, 3, 4)]
    inputs = [new_input(n) for n in range(6)]
    results = await chain(saver, wait=wait).abatch(inputs, configs, return_exceptions=True, durability="exit")

    assert {type(one) for one in results[:2]} == {ConflictError, dict}
    assert results[2:] == inputs[2:]


def test_a_config_that_is_used_again_carries_nothing_of_its_last_run(saver, thread_id):
    graph, config = chain(saver, node=says("a")), thread(thread_id)
    graph.invoke({"log": []}, config)
    updated = graph.update_state(config, new_input("edit"))

    assert config == thread(thread_id)
    assert set(updated["configurable"]) == {"thread_id", "checkpoint_ns", "checkpoint_id"}


@every_store
class TestAStalePage:
    @pytest.fixture(autouse=True)
    def show(self, saver, config):
        def approve(state):
            self.calls.append("approve")
            return asks_twice(state)

        self.calls = []
        self.graph = chain(saver, approve=approve)
        self.graph.invoke(new_input("pickup at noon"), config)
        self.shown = self.graph.get_state(config)

    @pytest.mark.parametrize("change", ["update", "resume", "delete"])
    @blocking_and_async
    def test_is_refused_before_any_node_runs(self, saver, client, config, thread_id, change, is_async):
        match change:
            case "update":
                self.graph.update_state(config, new_input("pickup at six"), "__start__")
            case "resume":  # which pauses again on the same checkpoint
                self.graph.invoke(resume("no"), config)
            case "delete":
                saver.delete_thread(thread_id)
        self.calls.clear()
        now = client.get_thread(thread_id)

        with pytest.raises(ConflictError) as refused:
            call(self.graph, "invoke", is_async, resume("yes"), saver.expect(self.shown.config))
        with pytest.raises(ConflictError):
            call(self.graph, "update_state", is_async, saver.expect(self.shown.config), new_input("late"))

        assert refused.value.revision == (now.revision if now else 0)
        assert (self.calls, client.get_thread(thread_id)) == ([], now)

    def test_but_not_a_current_one(self, saver, config):
        self.graph.invoke(resume("yes"), saver.expect(self.shown.config))
        revision = saver.revision(self.graph.get_state(config).config)

        result = self.graph.invoke(resume("sure"), saver.expect(config, revision=revision))

        assert result["log"] == ["pickup at noon", "yes", "sure"]
