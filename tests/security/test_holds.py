"""A held thread loses nothing."""

import json

import click
import grpc
import pytest

from checkpointd import AccessDeniedError, Client, HeldError, InvalidArgumentError, NotFoundError, testing
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import RemoteSaver
from checkpointd_server import errors
from checkpointd_server.stores import open_store
from tests.engine.harness import DAY, Engine
from tests.migration.application import echo, say
from tests.support.access import add_token
from tests.support.servers import ServerProcess


async def test_a_held_thread_survives_every_removal_expiry_and_keep_last(store_url):
    store = await open_store(store_url)
    engine = Engine(store, ttl=DAY * 10**6, keep_last=1)
    await engine.put("T", "released", {"n": 0})
    await engine.call("Release", thread_id="T")
    await engine.put("T", "first", {"n": 1}, run_id="run")
    await engine.call("PlaceHold", thread_id="T", request_id="r", reason="case 77")
    assert b"case 77" not in b"".join(record for _, record in (await engine.raw("T")).spans[0])
    for number in range(40):
        await engine.put("T", f"c{number}", {"n": number})
    await engine.call("UpdateThread", thread_id="T", changes={"retention": {"ttl": {"seconds": 1}, "keep_last": 2}})
    for name, fields in [
        ("Delete", {}),
        ("Prune", {"keep_last": 1}),
        ("Prune", {"run_ids": ["run"]}),
        ("Prune", {"released": True}),
    ]:
        with pytest.raises(errors.HeldError):
            await engine.call(name, thread_id="T", **fields)
    await engine.wait(30 * DAY)
    await engine.sweep()
    assert len(await engine.ids("T")) == 41 and await engine.ids("T", generation=1) == ["released"]
    assert not (await engine.call("Fork", thread_id="T", target_thread_id="fork")).thread.HasField("hold")

    await engine.call("UpdateThread", thread_id="T", reset_retention=True)
    await engine.call("LiftHold", thread_id="T")
    await engine.sweep()
    assert await engine.ids("T") == ["c39"]
    await engine.wait(2 * DAY)
    assert await engine.values("T") is None
    await store.close()


def test_bulk_erasure_removes_the_rest_and_then_says_what_is_held(sqlite_server, thread_id):
    with Client(sqlite_server.address) as client:
        for name in "abc":
            client.put(thread_id + name, {"n": 1}, labels={"user": thread_id})
        hold = client.hold(thread_id + "b", reason="case 77").hold
        assert (hold.reason, hold.by) == ("case 77", "anonymous")
        assert client.hold(thread_id + "b", reason="cases 77 and 78").hold.created_at == hold.created_at
        with pytest.raises(HeldError, match=r"1 of the threads stay.* 2 others were erased"):
            client.delete_threads(labels={"user": thread_id})
        assert [row.hold.reason for row in client.list_threads(labels={"user": thread_id})] == ["cases 77 and 78"]
        assert client.lift_hold(thread_id + "b").hold is None
        assert client.delete_threads(labels={"user": thread_id}) == 1
        with pytest.raises(NotFoundError):
            client.hold(thread_id, reason="case 77")
        with pytest.raises(InvalidArgumentError, match="reason"):
            client.hold(thread_id, reason="")


@pytest.mark.parametrize(("way", "left"), [("delete", 0), ("keep_latest", 1), ("runs", 0)])
def test_a_saver_removes_from_the_other_threads_and_then_names_the_held_one(way, left):
    with testing.serve() as address, Client(address) as client, RemoteSaver(address) as saver:
        for name in "abc":
            say(echo(saver), name, "1", run_id=name)
        client.hold("b", reason="case 77")
        with pytest.raises(HeldError, match="'b'"):
            saver.delete_for_runs(list("abc")) if way == "runs" else saver.prune(list("abc"), strategy=way)
        assert [len(list(client.list(name))) for name in "abc"] == [left, 3, left]


def test_an_import_brings_a_hold_along_for_an_admin_and_replaces_no_held_thread(tmp_path):
    tokens = {level: add_token(tmp_path / "tokens", level, access=level) for level in ("write", "admin")}
    with (
        ServerProcess("memory://", "--tokens", tmp_path / "tokens") as server,
        Client(server.address, token=tokens["write"]) as client,
        grpc.insecure_channel(server.address) as channel,
    ):

        def bring(level, row, **fields):
            request = pb.ImportRequest(parts=[{"thread": row}, {"checkpoint": {"id": "c"}}, {"end": True}], **fields)
            rpc = channel.stream_unary("/checkpointd.v1.CheckpointService/Import")
            rpc(iter([request.SerializeToString()]), metadata=[("authorization", f"Bearer {tokens[level]}")])

        held = {"thread_id": "T", "hold": {"reason": "case 77", "by": "legal"}, "retention": {"ttl": {"seconds": 1}}}
        with pytest.raises(grpc.RpcError, match="admin token"):
            bring("write", held)
        bring("admin", held)
        (row,) = client.list_threads()
        assert (row.hold.by, row.expires_at) == ("legal", None)
        with pytest.raises(grpc.RpcError, match="is on hold"):
            bring("admin", {"thread_id": "T"}, condition={"expected_revision": row.revision})
        with pytest.raises(AccessDeniedError, match="admin"):
            client.lift_hold("T")


def test_the_commands_hold_a_thread_and_remove_the_rest(command):
    with testing.serve() as address, Client(address) as client:
        for name in "aabb":
            client.put(name, {"n": 1})

        def run(*arguments, **outcome):
            return command(*arguments, "--address", address, **outcome)

        run("hold", "b", "--reason", "case 77")
        assert "finished,held" in run("threads")
        facts = json.loads(run("stats", "--json"))
        assert facts["held"] == 1 and facts["usage"]["calls"] >= 5 and facts["usage"]["sent_bytes"]
        for arguments, outcome in [
            (["prune", "--keep-last", "1", "--yes"], "Removed 1 checkpoint from 1 thread"),
            (["delete", "--dry-run"], "Would delete 1 thread"),
            (["delete", "--yes"], "Deleted 1 thread"),
        ]:
            said = run(*arguments, "--all", fails=True)
            assert outcome in said and "'b' stays, since it is on hold: case 77" in said
        assert [(row.id, row.checkpoint_count) for row in client.list_threads()] == [("b", 2)]
        run("lift-hold", "b")
        run("delete", "b")
        assert not client.get_thread("b")


def test_prune_does_the_rest_when_a_hold_is_placed_while_it_asks(command, monkeypatch):
    with testing.serve() as address, Client(address) as client:
        for name in "abcdefgh" * 2:
            client.put(name, {"n": 1})
        monkeypatch.setattr(click, "confirm", lambda *_, **__: client.hold("h", reason="case 77"))
        said = command("prune", "--all", "--keep-last", "1", "--address", address, fails=True)
        assert "Removed 7 checkpoints from 7 threads" in said and "'h' is on hold" in said
