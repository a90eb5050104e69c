"""Undo, restore and tags, on real graphs."""

import operator
import os
import pickle
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Send

from checkpointd import Client, ConflictError, InvalidArgumentError, LeaseHeldError, NotFoundError
from checkpointd._transport import streams
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import Log, asks, blocking_and_async, call, chain, delta_log, every_durability, says, thread
from tests.steering.chats import DeltaMessages, chat, said, say
from tests.support.newer import needs_newer
from tests.support.servers import ServerProcess

plain_and_delta = pytest.mark.parametrize("state", [MessagesState, DeltaMessages], ids=["plain", "delta"])


@plain_and_delta
def test_a_user_takes_turns_back_returns_and_finds_a_named_version_after_a_crash(store_url, state):
    ran, config = [], thread("t")
    with ServerProcess(store_url) as server, RemoteSaver(server.address) as saver, Client(server.address) as client:
        app = chat(saver, state, ran)
        say(app, config, "one", "two", "three")
        before = app.get_state(config)
        saver.undo(config)
        saver.undo(config)
        assert said(app, config) == ["one"] and client.get_thread("t").preview == "re: one"
        say(app, config, "other")
        assert said(app, config) == ["one", "other"]
        assert saver.restore(before.config) == app.get_state(config).config
        assert app.get_state(config).values == before.values
        assert ran == ["one", "two", "three", "other"]
        lines = {tuple(said(app, one.config)) for one in app.get_state_history(config)}
        assert {("one",), ("one", "two", "three"), ("one", "other")} <= lines

        standard = client.tag("t", "standard").tags["standard"]
        for name in ("short", "expert"):
            say(app, saver.fork(thread("t", checkpoint_id=standard), name), name)
            assert said(app, thread(name)) == ["one", "two", "three", name]
        say(app, config, "four", "five")
        assert client.prune("t", keep_last=1) > 0
        server.kill()
        server.start()
        assert client.restore("t", client.get_thread("t").tags["standard"]).preview == "re: three"
        assert app.get_state(config).values == before.values


@plain_and_delta
@every_durability
@blocking_and_async
def test_undoing_the_first_run_leaves_an_empty_thread_that_goes_on(saver, client, config, state, durability, is_async):
    app, thread_id = chat(saver, state), config["configurable"]["thread_id"]
    say(app, config, "one", durability=durability)
    head = call(saver, "undo", is_async, config)
    assert not said(app, config) and app.get_state(config).next == ()
    row = client.get_thread(thread_id)
    with pytest.raises(NotFoundError, match="nothing to undo"):
        saver.undo(config)
    assert client.get_thread(thread_id) == row and row.preview == ""
    say(app, head, "again", durability=durability)
    assert said(app, config) == ["again"] and client.get_thread(thread_id).preview == "re: again"


@pytest.mark.parametrize("by_id", [False, True], ids=["thread", "head"])
@pytest.mark.parametrize("place", ["root", "subgraph", "remembering"])
def test_an_undone_approval_asks_again(saver, client, config, thread_id, place, by_id):
    inner = {"root": asks, "subgraph": chain(None, ask=asks), "remembering": chain(True, ask=asks)}[place]
    app = chain(saver, ask=inner, pay=says("paid"))
    for word in ("first", "second"):
        app.invoke({"log": []}, config)
        waiting = app.get_state(config).values
        app.invoke(Command(resume=word, update={"log": ["note"]}), config)
    head = saver.undo(config)
    assert client.get_thread(thread_id).status == "unfinished" and client.interrupts(thread_id) == []
    assert app.get_state(config).values == waiting
    assert "__interrupt__" in app.invoke(None, head if by_id else config)
    log = app.invoke(Command(resume="third"), config)["log"]
    assert log[-2:] == ["third", "paid"] and "second" not in log


@pytest.mark.parametrize("state", [Log, delta_log()], ids=["plain", "delta"])
def test_a_restore_can_replace_values_and_pick_the_next_nodes(saver, client, config, thread_id, state):
    schema = TypedDict("Order", {**state.__annotations__, "order": str})
    builder = StateGraph(schema).add_node("look", says("looked")).add_node("worker", says("worked"))
    builder.add_node("refund", lambda now: {"log": [f"refunded {now['order']}"]}, defer=True)
    builder.add_edge(START, "look").add_conditional_edges("look", lambda _: [Send("worker", {})] * 2)
    app = builder.compile(checkpointer=saver)
    app.invoke({"log": ["hi"]}, config)
    point = next(one for one in client.list(thread_id) if one.next == ("worker",))

    client.restore(thread_id, point.id, {"log": ["edited"], "order": "A"})
    assert app.invoke(None, config) == {"log": ["edited", "worked", "worked"], "order": "A"}
    assert client.restore(thread_id, point.id, {"order": "B"}, ["refund"]).next == ("refund",)
    assert app.get_state(config).next == ("refund",)
    assert app.invoke(None, config) == {"log": ["hi", "looked", "refunded B"], "order": "B"}
    assert client.restore(thread_id, point.id, next=[]).status == "finished"
    assert app.invoke(None, config) == {"log": ["hi", "looked"]}
    assert client.undo(thread_id).next == ("worker",)  # An edit is a run of its own.
    client.restore(thread_id, point.id, next=["worker"])
    assert app.invoke(None, config) == {"log": ["hi", "looked", "worked"]}
    with pytest.raises(InvalidArgumentError, match="pick no node"):
        client.restore(thread_id, point.id, next=[END])


@pytest.mark.parametrize("way_back", ["undo", "restore", "export"])
@pytest.mark.parametrize("picked", [None, [], ["reject"]])
def test_going_back_to_an_edit_keeps_the_edit(saver, client, config, thread_id, picked, way_back):
    builder = StateGraph(TypedDict("Order", {**Log.__annotations__, "order": str}))
    builder.add_node("pay", says("paid")).add_node("reject", says("rejected")).add_edge(START, "pay")
    app = builder.compile(checkpointer=saver, interrupt_before=["pay"])
    app.invoke({"log": []}, config)
    edit = client.restore(thread_id, client.get_thread(thread_id).head_id, {"order": "A"}, picked)
    expected = app.invoke(None if edit.next else {"log": []}, config)
    client.undo(thread_id) if way_back == "undo" else client.restore(thread_id, edit.head_id)
    if way_back == "export":
        parts = streams.export_thread(client._session.connection, thread_id, list)
        client.delete(thread_id)
        streams.import_thread(client._session.connection, lambda: iter(parts))

    assert app.get_state(config).next == edit.next
    assert app.invoke(None if edit.next else {"log": []}, config) == expected == client.get(thread_id).values


@needs_newer
def test_a_transcript_goes_on_after_an_undo_and_an_edit(saver, client, config, thread_id):
    from langgraph.channels.transcript import TranscriptChannel

    app = chat(saver, TypedDict("Transcript", {"messages": Annotated[list, TranscriptChannel(list)]}))
    say(app, config, "one", "two")
    before = app.get_state(config).config
    saver.undo(config)
    say(app, config, "other")
    assert (said(app, config), said(app, before)) == (["one", "other"], ["one", "two"])
    assert client.get_thread(thread_id).preview == "re: other"
    head = client.get(thread_id)
    client.restore(thread_id, head.id, {"messages": head.values["messages"][2:]})
    say(app, config, "more")
    assert said(app, config) == ["other", "more"]


def test_each_plain_put_is_a_run_of_its_own(client, thread_id):
    for number in range(3):
        client.put(thread_id, {"number": number})
    assert [client.undo(thread_id) and client.get(thread_id).values for _ in range(3)] == [
        {"number": 1},
        {"number": 0},
        {},
    ]


def test_an_undo_stores_little_however_large_the_state(saver, client, config, thread_id):
    app = chat(saver)
    say(app, config, *(os.urandom(300_000).hex() for _ in range(3)))
    before = client.get_thread(thread_id).size_bytes
    assert before > 900_000 and client.undo(thread_id).size_bytes - before < 10_000


def test_a_refusal_names_its_cause_and_changes_nothing(saver, new_saver, client, config, thread_id):
    app = chat(saver)
    say(app, config, "one")
    stale = app.get_state(config)
    say(app, config, "two")
    client.tag(thread_id, "kept")
    client.prune(thread_id, keep_last=2)
    row, gone = client.get_thread(thread_id), stale.config["configurable"]["checkpoint_id"]
    for error, text, attempt in [
        (NotFoundError, "no tag 'other'", lambda: client.untag(thread_id, "other")),
        (NotFoundError, "before the last run has been pruned", lambda: saver.undo(config)),
        (NotFoundError, "may have been pruned", lambda: saver.restore(stale.config)),
        (NotFoundError, "may have been pruned", lambda: client.tag(thread_id, "old", gone)),
        (NotFoundError, "no thread", lambda: client.undo("nobody's")),
        (ConflictError, "not at 5", lambda: client.restore(thread_id, row.head_id, expected_revision=5)),
        (ConflictError, "changed since it was shown", lambda: saver.undo(saver.expect(stale.config))),
        (InvalidArgumentError, "checkpoint id", lambda: saver.restore(config)),
        (InvalidArgumentError, "checkpoint id", lambda: saver.restore(saver.expect(stale.config))),
        (InvalidArgumentError, "tag is empty", lambda: client.tag(thread_id, "")),
        (InvalidArgumentError, "portable", lambda: client.restore(thread_id, row.head_id, {"key": object()})),
    ]:
        with pytest.raises(error, match=text):
            attempt()
    with new_saver().lease(config), pytest.raises(LeaseHeldError):
        client.restore(thread_id, row.head_id)
    assert client.get_thread(thread_id) == row


def test_a_tag_keeps_its_run_until_it_is_removed(saver, client, config, thread_id):
    say(chat(saver), config, "one", "two")
    revision, run_id = client.get_thread(thread_id).revision, client.get(thread_id).run_id
    assert client.tag(thread_id, "good").revision == revision
    with pytest.raises(InvalidArgumentError, match="the tag 'good'"):
        client.prune(thread_id, run_ids=[run_id])
    assert client.fork(thread_id, f"{thread_id}-fork").tags == {}
    assert list(client.fork(thread_id, f"{thread_id}-copy", scope="thread").tags) == ["good"]
    assert client.untag(thread_id, "good").tags == {}
    assert client.prune(thread_id, run_ids=[run_id]) == 3


def test_a_run_that_is_undone_under_it_cannot_write_over_the_undo(saver, client, config, thread_id):
    chain(saver, step=says("kept")).invoke({"log": []}, config)
    with pytest.raises(ConflictError):
        chain(saver, step=lambda _: client.undo(thread_id) and {"log": ["late"]}).invoke(
            {"log": ["new"]}, config, durability="sync"
        )
    assert client.get(thread_id).values == {"log": ["kept"]}


def test_a_thread_moves_with_its_tags_answers_graph_and_undos(new_saver, client, thread_id):
    saver = new_saver(fixed_labels=["user"])
    inner = chain(None, TypedDict("Inner", {"log": Annotated[list, operator.add]}), ask=asks)
    app, config = chain(saver, delta_log(), inner=inner), thread(thread_id, user="ada")
    saver.describe(app)
    pickle.loads(pickle.dumps(saver)).close()
    app.invoke({"log": []}, config)
    app.invoke(Command(resume="undone"), config)
    saver.undo(config)
    app.invoke(None, config)
    client.tag(thread_id, "asked")
    client.answer(thread_id, client.interrupts(thread_id)[0].id, "yes")

    connection = client._session.connection
    parts = streams.export_thread(connection, thread_id, list)
    edges = {(edge.source, edge.target) for edge in parts[0].thread.graph.edges}
    assert edges == {("__start__", "inner"), ("inner|__start__", "inner|ask")}
    before = client.interrupts(thread_id)
    client.delete(thread_id)
    streams.import_thread(connection, lambda: parts)
    again = streams.export_thread(connection, thread_id, list)
    for one in (parts, again):
        one[0].thread.MergeFrom(pb.Thread(revision=1, size_bytes=1))
    assert again == parts and client.interrupts(thread_id) == before
    assert app.invoke(Command(resume=before[0].answer.value), config) == {"log": ["yes"]}
