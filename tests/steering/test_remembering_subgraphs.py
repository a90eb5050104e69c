"""Going back in a thread whose subgraph keeps its state from call to call, also after a prune."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.types import Command, interrupt

from checkpointd import InvalidArgumentError, NotFoundError
from tests.saver.graphs import asks, chain, says


class Outer(TypedDict):
    word: str
    told: list


class Inner(TypedDict):
    word: str
    told: list
    heard: Annotated[list, operator.add]


def tell(state):
    if state["word"].endswith("?"):
        interrupt("sure?")
    return {"told": state["heard"]}


def listener(saver, config, *words):
    """Its subgraph takes more steps in a call than these tests keep."""
    idle = {f"idle{number}": lambda _: {} for number in range(8)}
    inner = chain(True, Inner, hear=lambda state: {"heard": [state["word"]]}, **idle, tell=tell, rest=lambda _: {})
    app = chain(saver, Outer, inner=inner)
    for word in words:
        app.invoke({"word": word}, config)
    return app


def test_a_fork_from_before_a_remembering_subgraph_runs_it(saver, config, thread_id):
    app = chain(saver, ask=chain(True, ask=asks), pay=says("paid"))
    for word in ("first", "second"):
        app.invoke({"log": []}, config)
        waiting = app.get_state(config).config
        app.invoke(Command(resume=word), config)
    assert "__interrupt__" in app.invoke(None, saver.fork(waiting, f"{thread_id}-fork"))


@pytest.mark.parametrize("way", ["replay", "fork", "restore"])
def test_each_checkpoint_that_a_prune_keeps_has_its_memory(saver, client, config, thread_id, way):
    app = listener(saver, config)
    for word in "abcd":
        app.invoke({"word": word}, config)
        client.prune(thread_id, keep_last=5)
    _, before_d, _, after_c, before_c = (one.config for one in app.get_state_history(config))
    # Those five, and the first and the last of each call since the oldest, and the last before that.
    assert len(list(client.list(thread_id, namespace="inner"))) == 5 + 1 + 2 + 1
    if way == "replay":
        assert app.invoke(None, before_d)["told"] == list("abcd")
        return
    for number, (point, given, told) in enumerate([(after_c, {"word": "x"}, "abcx"), (before_c, None, "abc")]):
        back = saver.fork(point, f"{thread_id}-{number}") if way == "fork" else saver.restore(point)
        assert app.invoke(given, back)["told"] == list(told)


@pytest.mark.parametrize("is_tagged", [False, True])
def test_a_paused_head_is_restored_with_what_came_before_its_call(saver, client, config, thread_id, is_tagged):
    app = listener(saver, config, "a", "b", "c?")
    client.prune(thread_id, keep_last=1)
    paused = app.get_state(config).config
    if is_tagged:
        client.tag(thread_id, "paused")
        app.invoke(Command(resume=True), config)
        client.prune(thread_id, keep_last=1)
    app.invoke(None, saver.restore(paused))
    assert app.invoke(Command(resume=True), config)["told"] == ["a", "b", "c?"]


def test_going_back_to_a_memory_that_is_gone_is_refused(saver, client, config, thread_id):
    app = listener(saver, config, "a", "b?")
    small = client.fork(thread_id, f"{thread_id}-small", scope="minimal")
    paused = client.get_thread(thread_id).head_id
    for attempt in (lambda: client.restore(small.id, small.head_id), lambda: client.tag(small.id, "paused")):
        with pytest.raises(NotFoundError, match="remembered"):
            attempt()
    app.invoke(Command(resume=True), {"configurable": {"thread_id": small.id}})
    with pytest.raises(NotFoundError, match="remembered"):
        client.fork(small.id, f"{thread_id}-fork", checkpoint_id=paused)


def test_a_run_is_not_removed_once_the_pause_that_it_resumed_is_pruned(saver, client, config, thread_id):
    listener(saver, config, "a?").invoke(Command(resume=True), config)
    client.prune(thread_id, keep_last=2)
    with pytest.raises(InvalidArgumentError, match="has been pruned"):
        client.prune(thread_id, run_ids=[client.get(thread_id).run_id])
