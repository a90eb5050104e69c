"""Time travel, branches, forks and the order of writes."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.types import Command

from checkpointd import AlreadyExistsError
from tests.saver.graphs import (
    Log,
    asks,
    chain,
    delta_log,
    every_durability,
    every_store,
    put,
    says,
    side_by_side,
    thread,
    values_at,
)

pytestmark = every_store


class Steps(TypedDict):
    messages: Annotated[list, operator.add]
    step: str


class TestTimeTravel:
    @pytest.fixture(autouse=True)
    def run_twice(self, saver, config):
        def step(name):
            return lambda _: self.calls.append(name) or {"messages": [name], "step": name}

        self.calls = []
        self.graph = chain(saver, Steps, a=step("a"), b=step("b"), c=step("c"))
        for word in ("one", "two"):
            self.graph.invoke({"messages": [word]}, config)
        self.history = list(self.graph.get_state_history(config))
        self.after_first_a = self.history[-3]
        self.calls.clear()

    def test_the_history_is_newest_first_with_ids_and_nodes(self, client, thread_id):
        assert [one.next for one in self.history] == [(), ("c",), ("b",), ("a",), ("__start__",)] * 2
        assert [(one.id, one.next) for one in client.list(thread_id)] == [
            (one.config["configurable"]["checkpoint_id"], one.next) for one in self.history
        ]
        assert [one.nodes for one in client.list(thread_id)] == [("c",), ("b",), ("a",), ("__start__",), ()] * 2

    def test_a_replay_runs_only_later_nodes_and_leaves_the_old_history(self, config):
        assert self.graph.invoke(None, self.after_first_a.config)["messages"] == ["one", "a", "b", "c"]
        assert self.calls == ["b", "c"]
        assert list(self.graph.get_state_history(config))[-10:] == self.history

    def test_forks_touch_neither_each_other_nor_their_source(self, saver, config, thread_id):
        forks = {word: saver.fork(self.after_first_a.config, f"{thread_id}-{word}") for word in "xyz"}
        for word, fork in forks.items():
            self.graph.update_state(fork, {"messages": [word]})
        for fork in forks.values():
            self.graph.invoke(None, fork)

        for word, fork in forks.items():
            assert self.graph.get_state(fork).values["messages"] == ["one", "a", word, "b", "c"]
        assert list(self.graph.get_state_history(config)) == self.history

    def test_an_update_follows_each_reducer_and_adds_a_checkpoint(self, config):
        self.graph.update_state(config, {"messages": ["note"], "step": "edited"})

        latest, *older = self.graph.get_state_history(config)
        assert latest.values == {"messages": [*self.history[0].values["messages"], "note"], "step": "edited"}
        assert [one.config for one in older] == [one.config for one in self.history]


def test_branches_that_give_a_channel_the_same_version_each_read_their_own(new_saver, config):
    saver = new_saver()
    root = put(saver, config, {"x": "root"}, version=1)
    branches = {word: put(saver, root, {"x": word * 200}, version=2) for word in "ab"}
    for word, branch in branches.items():
        unchanged = empty_checkpoint() | {"channel_values": {"x": word * 200}, "channel_versions": {"x": 2}}
        child = saver.put(branch, unchanged, {}, {})

        for reader in (saver, new_saver()):
            assert values_at(reader, branch) == values_at(reader, child) == {"x": word * 200}


def test_two_savers_take_turns(new_saver, config):
    a, b = (chain(new_saver(), node=says(word * 200)) for word in "ab")

    for graph in (a, b, a):
        result = graph.invoke({"log": []}, config)

    assert result["log"] == ["a" * 200, "b" * 200, "a" * 200]


def test_the_latest_is_the_last_one_stored_whatever_its_id(saver, config):
    child = put(saver, put(saver, config, {"x": 1}, checkpoint_id="2"), {"x": 2}, checkpoint_id="1")

    assert saver.get_tuple(config).config == child
    assert [one.checkpoint["id"] for one in saver.list(config)] == ["1", "2"]
    assert [one.checkpoint["id"] for one in saver.list(config, before=child)] == ["2"]


def test_a_checkpoint_can_be_sent_again_but_never_changed(saver, config):
    for _ in range(2):
        put(saver, config, {"x": 1}, checkpoint_id="1", version=1)
    with pytest.raises(AlreadyExistsError):
        put(saver, config, {"x": 2}, checkpoint_id="1", version=1)

    assert [one.checkpoint["channel_values"] for one in saver.list(config)] == [{"x": 1}]


def test_writes_that_come_before_their_checkpoint_wait_for_it(saver, config, thread_id):
    saver.put_writes(thread(thread_id, checkpoint_id="1"), [("x", 1)], "task")
    assert (saver.get_tuple(config), list(saver.list(config))) == (None, [])

    put(saver, config, {}, checkpoint_id="1")

    assert saver.get_tuple(config).pending_writes == [("task", "x", 1)]


def test_a_tasks_first_result_and_its_last_interrupt_stay(saver, config):
    saved = put(saver, config, {})
    for write in [("x", 1), ("__interrupt__", "a"), ("__interrupt__", "b"), ("x", 2)]:
        saver.put_writes(saved, [write], "task")

    assert sorted(saver.get_tuple(config).pending_writes) == [("task", "__interrupt__", "b"), ("task", "x", 1)]


def test_an_empty_list_of_writes_does_nothing(saver, client, thread_id):
    saver.put_writes(thread(thread_id, checkpoint_id="1"), [], "task")

    assert client.get_thread(thread_id) is None


@every_durability
@pytest.mark.parametrize("how", ["run", "update"])
def test_a_later_branch_leaves_a_delta_list_of_an_earlier_one_alone(new_saver, config, how, durability):
    graph = chain(new_saver(), delta_log(), node=lambda _: {})

    def append(at, number):
        if how == "run":
            graph.invoke({"log": [number]}, at, durability=durability)
        else:
            graph.update_state(at, {"log": [number]}, "node")
        return graph.get_state(config).config

    one = append(config, 1)
    two, three = append(config, 2), append(one, 3)

    graph.checkpointer = new_saver()
    assert [graph.get_state(at).values["log"] for at in (one, two, three)] == [[1], [1, 2], [1, 3]]


def test_a_pruned_delta_list_is_whole(new_saver, client, config, thread_id):
    graph = chain(new_saver(), delta_log(snapshot_frequency=50), node=lambda _: {})
    for number in range(70):
        graph.invoke({"log": [number]}, config, durability="exit")

    graph.checkpointer.prune([thread_id])

    assert client.get_thread(thread_id).checkpoint_count <= 21
    graph.checkpointer = new_saver()
    assert graph.get_state(config).values["log"] == list(range(70))


def test_parallel_writers_of_a_delta_list_are_read_in_a_reducers_order(new_saver, thread_id):
    def history(state, name):
        graph = side_by_side(new_saver(), state, **{f"writer{n}": says(n) for n in range(8)})
        for turn in range(3):
            graph.invoke({"log": [f"turn {turn}"]}, thread(f"{thread_id}-{name}"))
        graph.checkpointer = new_saver()
        return [one.values for one in graph.get_state_history(thread(f"{thread_id}-{name}"))]

    assert history(delta_log(), "delta") == history(Log, "plain")


@pytest.mark.parametrize("state", [Log, delta_log()], ids=["reducer", "delta"])
async def test_a_cancelled_run_is_undone_by_the_run_id_in_the_history(saver, config, state):
    calling = asyncio.Event()

    async def tool(now):
        if "slow" in now["log"]:
            calling.set()
            await asyncio.Event().wait()
        return {"log": ["result"]}

    graph = chain(saver, state, model=says("call"), tool=tool)
    await graph.ainvoke({"log": ["quick"]}, config)
    before = [one async for one in graph.aget_state_history(config)]
    running = asyncio.create_task(graph.ainvoke({"log": ["slow"]}, config, durability="sync"))
    await calling.wait()
    running.cancel()
    await asyncio.wait([running])

    await saver.adelete_for_runs([(await graph.aget_state(config)).metadata["run_id"]])

    assert [one async for one in graph.aget_state_history(config)] == before
    assert (await graph.ainvoke({"log": ["next"]}, config))["log"][2:] == ["result", "next", "call", "result"]


@pytest.mark.parametrize("state", [Log, delta_log()], ids=["reducer", "delta"])
def test_a_copy_reads_and_runs_without_its_source(saver, config, thread_id, state):
    graph = chain(saver, state, first=says("x" * 200), inner=chain(None, first=says("inner"), ask=asks))
    graph.invoke({"log": []}, config)
    history = [one.values for one in graph.get_state_history(config)]

    saver.copy_thread(thread_id, f"{thread_id}-copy")
    saver.delete_thread(thread_id)

    assert [one.values for one in graph.get_state_history(thread(f"{thread_id}-copy"))] == history
    assert graph.invoke(Command(resume="yes"), thread(f"{thread_id}-copy"))["log"][-2:] == ["inner", "yes"]
    assert saver.get_tuple(config) is None
