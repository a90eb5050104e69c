"""Fails when a release of LangGraph changes a private name or habit that the saver relies on."""

import ast
from pathlib import Path

import pytest
from langgraph._internal import _constants
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import EmptyInputError, GraphRecursionError
from langgraph.types import Command

from checkpointd.langgraph import _internals as internals
from tests.saver.graphs import asks, blocking_and_async, call, chain, delta_log, says, thread
from tests.saver.random_graphs import state_with
from tests.support.newer import needs_newer

CONFIG = thread("watched")


class Watcher(InMemorySaver):
    """Looks at its callers as `RemoteSaver` does."""

    def __init__(self):
        super().__init__()
        self.loads, self.saves, self.endings = [], [], []

    def get_tuple(self, config):
        caller, configurable = internals.caller(), config["configurable"]
        self.loads.append((caller, dict(configurable), internals.graph_nodes()))
        if loop := caller.loop:
            loop.mark("mark")

            def ended(ending):
                self.endings.append((ending, loop.checkpoint_id, loop.last_save(), loop.pause(), len(self.saves)))
                yield 0

            loop.at_exit(ended, even_if_abandoned=True)
        return super().get_tuple(config)

    def put(self, config, *rest):
        self.saves.append((internals.caller(), config["configurable"].get(internals.RUN_KEY)))
        assert internals.is_graph_saving()
        return super().put(config, *rest)


@needs_newer
def test_the_private_names_are_there():
    assert [name for name, value in vars(internals).items() if value is internals._Absent] == ["_Absent"]
    assert internals.TranscriptConflictError is not ValueError
    assert internals.NULL_TASK == _constants.NULL_TASK_ID
    for name in ("TASKS", "ERROR", "INTERRUPT", "RESUME"):
        assert getattr(internals, name) == getattr(_constants, name)
    assert internals.TranscriptWrite._fields == (
        *("transcript_id", "base", "head", "entries", "parent_transcript_id", "fork_seq"),
    )


@needs_newer
def test_the_serializer_shows_its_allow_list_and_its_hook():
    strict = JsonPlusSerializer(allowed_msgpack_modules=[("shop", "Order")])

    assert internals.allows(strict, "shop", "Order") and internals.allows(strict, "uuid", "UUID")
    assert not internals.allows(strict, "shop", "Line")
    assert internals.is_stock(strict) and not internals.is_stock(JsonPlusSerializer(__unpack_ext_hook__=print))


@blocking_and_async
@needs_newer
def test_a_run_is_known_by_its_loop_and_its_mark_reaches_saves_nodes_and_subgraphs(is_async):
    def inside(_):
        return {"log": [internals.enclosing_configurable()[internals.RUN_KEY]]}

    graph = chain(watcher := Watcher(), inner=chain(None, inside=inside))

    assert call(graph, "invoke", is_async, {"log": []}, CONFIG) == {"log": ["mark"]}

    (root, outer, nodes), (nested, inner, _) = watcher.loads
    assert (root.loop.is_nested, nested.loop.is_nested) == (False, True)
    assert (root.loop.continues, set(internals.subgraph_nodes(nodes["inner"]))) == (False, {"__start__", "inside"})
    assert internals.is_run_config(outer) and inner[internals.RUN_KEY] == "mark"
    assert internals.run_control(outer) is internals.run_control(inner) is not None
    assert {mark for _, mark in watcher.saves} == {"mark"}
    assert "mark" not in repr([one.metadata for one in watcher.list(CONFIG)])


@blocking_and_async
def test_a_read_and_an_update_are_told_from_a_run(is_async):
    graph = chain(watcher := Watcher(), node=says("a"))

    call(graph, "get_state", is_async, CONFIG)
    call(graph, "update_state", is_async, CONFIG, {"log": ["edit"]}, "node")

    (read, configurable, _), (update, _, _) = watcher.loads
    assert read == internals.Caller() and not internals.is_run_config(configurable)
    assert update.starts_update and [caller.in_update for caller, _ in watcher.saves] == [True]


@blocking_and_async
@needs_newer
def test_a_transcript_for_a_snapshot_is_told_from_one_for_a_writer(is_async):
    class Reader(InMemorySaver):
        def get_transcript(self, **arguments):
            seen.append(internals.is_for_snapshot())
            return super().get_transcript(**arguments)

    seen, graph = [], chain(Reader(), state_with("transcript", "log"), node=says("a"))
    graph.invoke({"log": []}, CONFIG)

    for method, *arguments in [("get_state", CONFIG), ("update_state", CONFIG, {"log": "b"}), ("invoke", {}, CONFIG)]:
        call(graph, method, is_async, *arguments)

    assert seen == [True, False, False]


@blocking_and_async
@needs_newer
def test_a_loop_tells_how_it_ended_after_its_last_save(is_async):
    graph = chain(watcher := Watcher(), delta_log(), a=says("a"), b=says("b"), ask=asks)

    with pytest.raises(GraphRecursionError):
        call(graph, "invoke", is_async, {"log": []}, CONFIG | {"recursion_limit": 1})
    call(graph, "invoke", is_async, None, CONFIG)
    call(graph, "invoke", is_async, Command(resume="yes"), CONFIG, durability="exit")

    stopped, paused, (ending, checkpoint_id, last_save, _, saves) = watcher.endings
    assert (stopped[0], paused[0], ending) == ("stopped", "interrupted", "finished")
    assert [channel for _, channel, _ in paused[3]] == [internals.INTERRUPT]
    head = watcher.get_tuple(CONFIG)
    assert (checkpoint_id, last_save.done(), saves) == (head.checkpoint["id"], True, len(watcher.saves))
    assert "log" in head.metadata[internals.DELTA_COUNTERS]


@blocking_and_async
def test_a_loop_that_never_reaches_its_exit_still_tells_that_it_has_stopped(is_async):
    graph = chain(watcher := Watcher(), node=says("a"))

    with pytest.raises(EmptyInputError):
        call(graph, "invoke", is_async, None, CONFIG)

    assert [ending for ending, *_ in watcher.endings] == ["stopped"]


def test_no_other_module_of_the_saver_spells_a_private_name_of_langgraph():
    found = []
    for path in Path(internals.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())) if path.name != "_internals.py" else ():
            if isinstance(node, ast.ImportFrom) and node.module.startswith("langgraph"):
                names = [*node.module.split("."), *(alias.name for alias in node.names)]
                found += [(path.name, name) for name in names if name.startswith("_")]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                found += [(path.name, node.value)] * node.value.lstrip("~").startswith(("__pregel", "branch:", "join:"))
    assert found == []
