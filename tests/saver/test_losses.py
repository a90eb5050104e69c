"""A thread never comes back with less in silence: the caller gets all of it, or an error."""

import copy
import itertools
import sqlite3
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import Context
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import pytest
from langgraph.checkpoint.base.id import uuid6
from langgraph.graph import START, StateGraph

from checkpointd import (
    AlreadyExistsError,
    Client,
    ConflictError,
    DataLossError,
    InvalidArgumentError,
    NotFoundError,
    testing,
)
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import (
    PATIENCE,
    Log,
    blocking_and_async,
    call,
    chain,
    delta_log,
    every_store,
    looping,
    says,
    thread,
)
from tests.support.newer import needs_newer
from tests.support.servers import ServerProcess


def test_runs_and_writers_whose_saves_have_vanished_are_refused_and_no_list_has_a_hole(tmp_path):
    """They all stop at two meetings: the database is backed up at the first, and restored at the second."""
    path, meetings = tmp_path / "store.db", iter(["back up", "restore"])

    def meet():
        if next(meetings) == "back up":
            with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(f"{path}.backup")) as backup:
                return live.backup(backup)
        server.kill()
        for ending in ("-wal", "-shm"):
            Path(f"{path}{ending}").unlink(missing_ok=True)
        Path(f"{path}.backup").replace(path)
        return server.start()

    def step(now):
        if len(now["log"]) in (3, 6):
            meeting.wait()
        return {"log": [len(now["log"])]}

    def run(state, on_conflict, is_async):
        config = thread(uuid6())
        with RemoteSaver(server.address, on_conflict=on_conflict, timeout=PATIENCE) as saver:
            graph = looping(saver, state, step, 9)
            with pytest.raises(DataLossError, match="lost writes"):
                call(graph, "invoke", is_async, {"log": [0]}, config, durability="sync")
            assert graph.get_state(config).values["log"] == [0, 1, 2]
            assert looping(saver, state, says("again"), 4).invoke(None, config)["log"] == [0, 1, 2, "again"]

    def write():
        with Client(server.address, timeout=PATIENCE) as one, Client(server.address, timeout=PATIENCE) as other:
            first = one.put("order", {"amount": 1})
            meeting.wait()
            lost = one.put("order", {"amount": 80}, expected_revision=first.revision)
            meeting.wait()
            other.put("order", {"amount": 9000}, expected_revision=first.revision)
            with pytest.raises(ConflictError):
                one.put("order", {"amount": 80}, expected_revision=lost.revision)

    cases = list(itertools.product([Log, delta_log()], ["error", "branch"], [False, True]))
    meeting = threading.Barrier(len(cases) + 1, meet, timeout=2 * PATIENCE)
    with ServerProcess(f"sqlite:///{path}") as server, ThreadPoolExecutor(meeting.parties) as pool:
        for caller in [pool.submit(write), *(pool.submit(run, *case) for case in cases)]:
            caller.result()


@every_store
@needs_newer
def test_a_slow_branch_whose_ancestors_were_pruned_is_refused(new_saver, client, config, thread_id):
    def slow(_):
        for _ in range(4):
            Context().run(quick.invoke, {"log": ["other"]}, config)
        client.prune(thread_id, keep_last=2)
        return {"log": ["slow"]}

    state, saver = delta_log(snapshot_frequency=5), new_saver(on_conflict="branch")
    quick = chain(saver, state, node=says("reply"))
    quick.invoke({"log": ["first"]}, config)

    with pytest.raises(NotFoundError):
        chain(saver, state, node=slow).invoke({"log": ["ask"]}, config, durability="sync")

    log = chain(new_saver(), state, node=slow).get_state(config).values["log"]
    assert log == ["first", "reply", "ask", *["other", "reply"] * 4]


def run_id_of(graph, config):
    return graph.get_state(config).metadata["run_id"]


@every_store
def test_a_run_is_not_deleted_if_the_state_from_before_it_has_been_pruned(saver, client, config, thread_id):
    graph = chain(saver, a=says("a"), b=says("b"), c=says("c"))
    graph.invoke({"log": ["one"]}, config)
    latest = graph.invoke({"log": ["two"]}, config)
    client.prune(thread_id, keep_last=3)

    with pytest.raises(InvalidArgumentError, match="pruned"):
        saver.delete_for_runs([run_id_of(graph, config)])

    assert graph.get_state(config).values == latest


def test_later_checkpoints_keep_what_they_took_from_a_deleted_run(saver, config):
    graph, run_ids = chain(saver, node=says("reply")), []
    for word in ("one", "two", "three"):
        latest = graph.invoke({"log": [word]}, config)
        run_ids.append(run_id_of(graph, config))

    saver.delete_for_runs(run_ids[1:2])

    assert graph.get_state(config).values == latest
    assert {one.metadata["run_id"] for one in graph.get_state_history(config)} == set(run_ids[::2])


@blocking_and_async
@pytest.mark.parametrize("source", ["kept", "deleted"])
def test_a_run_that_a_fork_has_copied_is_deleted_only_from_a_named_thread(saver, client, thread_id, source, is_async):
    graph, first = chain(saver, node=says("reply")), thread(thread_id)
    graph.invoke({"log": ["one"]}, first)
    latest = graph.invoke({"log": ["two"]}, first)
    fork = saver.fork(first, f"{thread_id}-fork")
    other = first if source == "kept" else saver.fork(first, f"{thread_id}-other")
    if source == "deleted":
        saver.delete_thread(thread_id)

    with pytest.raises(InvalidArgumentError, match="a fork has copied it"):
        call(saver, "delete_for_runs", is_async, [run_id_of(graph, fork)])
    assert graph.get_state(fork).values == latest

    client.prune(f"{thread_id}-fork", run_ids=[run_id_of(graph, fork)])
    assert [graph.get_state(one).values for one in (fork, other)] == [{"log": ["one", "reply"]}, latest]


def test_a_run_id_that_the_saver_makes_up_is_marked(saver, config):
    graph = chain(saver, node=says("a"))
    graph.invoke({"log": []}, config)

    run_id = uuid.UUID(run_id_of(graph, config))

    assert (run_id.version, run_id.hex[20:24]) == (8, "c4ec")


def test_erasure_finds_a_thread_wherever_its_run_gave_the_label(new_saver, client, thread_id):
    @dataclass
    class User:
        user_id: str

    builder = StateGraph(Log, context_schema=User).add_node("node", says("a")).add_edge(START, "node")
    graph = builder.compile(new_saver(labels=["user_id"]))
    graph.invoke({"log": []}, thread(f"{thread_id}-context"), context=User(thread_id))
    graph.invoke({"log": []}, thread(thread_id, user_id="") | {"metadata": {"user_id": thread_id}})
    graph.invoke({"log": []}, thread(thread_id, user_id=""))

    assert client.delete_threads(labels={"user_id": thread_id}) == 2


def test_a_direct_put_stores_an_edit_under_a_new_id_and_refuses_it_under_the_old(saver, new_saver, config):
    chain(saver, node=says("old")).invoke({"log": []}, config)
    saved = saver.get_tuple(config)
    edited = copy.deepcopy(saved.checkpoint) | {"channel_values": {"log": ["new"]}}

    for checkpoint, metadata in [(edited, saved.metadata), (saved.checkpoint, saved.metadata | {"pinned": True})]:
        with pytest.raises(AlreadyExistsError, match="new id"):
            saver.put(saved.parent_config, checkpoint, metadata, {})
    saver.put(saved.config, edited | {"id": str(uuid6())}, saved.metadata, {})

    assert new_saver().get_tuple(config).checkpoint["channel_values"] == {"log": ["new"]}


def test_a_listing_and_a_bulk_erasure_do_the_healthy_threads_and_then_fail(tmp_path):
    def until_the_error(items):
        found = []
        with pytest.raises(DataLossError, match="1 damaged thread"):
            found.extend(items)
        return found

    store = f"sqlite:///{tmp_path}/store.db"
    with testing.serve(store) as address, Client(address) as client:
        for name in ("before", "damaged", "after"):
            client.put(name, {}, labels={"user": "ada"})
    with closing(sqlite3.connect(tmp_path / "store.db")) as database, database:
        number, header = database.execute("SELECT id, header FROM threads ORDER BY id").fetchall()[1]
        database.execute("UPDATE threads SET header = ? WHERE id = ?", (header[:-1] + bytes([header[-1] ^ 1]), number))

    with testing.serve(store) as address, Client(address) as client, RemoteSaver(address) as saver:
        assert [row.id for row in until_the_error(client.list_threads())] == ["after", "before"]
        assert len(until_the_error(saver.list(None))) == 2
        with pytest.raises(DataLossError, match="2 others were erased"):
            client.delete_threads(labels={"user": "ada"})
        client.delete("damaged")
        assert list(client.list_threads()) == []


@every_store
def test_keep_last_bounds_a_thread_whose_delta_channels_take_their_snapshots_apart(new_saver, client, thread_id):
    channels = {key: delta_log(snapshot_frequency=n).__annotations__["log"] for key, n in [("log", 7), ("other", 11)]}
    state, config = TypedDict("State", channels), thread(thread_id)
    result = looping(new_saver(), state, lambda _: {"log": [0], "other": [1]}, 70).invoke({"log": []}, config)

    client.prune(thread_id, keep_last=3)

    assert looping(new_saver(), state, says(0), 0).get_state(config).values == result
    assert client.get_thread(thread_id).checkpoint_count <= 3 + 11
