"""Expiry, keep-last, Prune and Release."""

import os

import pytest

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.errors import ConflictError, InvalidArgumentError
from tests.engine.harness import DAY, HOUR, MINUTE, content

A_DAY = DAY * 10**6


def ttl(seconds):
    return {"changes": {"retention": {"ttl": {"seconds": seconds}}}}


async def test_an_expired_thread_is_gone_at_once_and_the_sweeper_logs_it(engine, caplog):
    caplog.set_level("INFO", "checkpointd")
    for name in ("read", "unread"):
        await engine.put(name, values={"x": 1}, request=ttl(HOUR))
    await engine.wait(HOUR + 1)

    assert await engine.thread_ids() == []
    assert await engine.values("read") is None
    await engine.sweep()
    assert (await engine.raw("unread")).spans == [[]]
    assert [record.thread_id for record in caplog.records if record.message == "thread expired"] == ["read", "unread"]


async def test_each_write_restamps_the_expiry_and_a_new_default_leaves_old_threads_alone(memory_engine):
    await memory_engine.put("old")
    engine = memory_engine.replica(ttl=A_DAY)
    await engine.put("exempt", request=ttl(0))
    await engine.put("idle")
    for step in range(6):
        await engine.put("busy", str(step))
        await engine.wait(DAY / 2)
        await engine.sweep()
    assert sorted(await engine.thread_ids()) == ["busy", "exempt", "old"]
    assert len(await engine.ids("busy")) == 6
    assert await engine.thread_ids(idle_for={"seconds": DAY}) == ["exempt", "old"]


async def test_threads_that_wait_for_a_person_can_be_exempt_also_when_the_interrupt_arrives_first(memory_engine):
    engine = memory_engine.replica(ttl=A_DAY, keep_interrupted=True)
    await engine.write("waits", "1", [(-3, "__interrupt__", "ok?")], status=pb.STATUS_INTERRUPTED)
    for name in ("waits", "died"):
        await engine.put(name, "1", next=["review"])
    await engine.wait(2 * DAY)
    assert await engine.thread_ids() == await engine.thread_ids(status=pb.STATUS_INTERRUPTED) == ["waits"]


async def test_a_late_write_cannot_revive_an_expired_thread(memory_engine):
    run = {"condition": {"writer_id": "run"}}
    await memory_engine.put("t", request={"condition": {"writer_id": "run", "expected_revision": 0}, **ttl(HOUR)})
    await memory_engine.put("t", request=run)
    await memory_engine.wait(2 * HOUR)
    with pytest.raises(ConflictError):
        await memory_engine.put("t", request=run)


async def test_keep_last_holds_the_store_flat_and_answers_go_after_a_quarter_of_an_hour(engine):
    engine, peak = engine.replica(keep_last=1), 0
    for step in range(100):
        await engine.put("t", str(step), {"x": os.urandom(9000)}, run_id=str(step), request={"request_id": str(step)})
        peak = max(peak, (await engine.call("ListThreads", thread_id="t")).threads[0].checkpoint_count)
    assert peak <= 33
    await engine.wait(11 * MINUTE)
    await engine.sweep()
    assert await engine.ids("t") == ["99"]
    assert len((await engine.raw("t")).spans[0]) == 100 + 5
    await engine.wait(5 * MINUTE)
    await engine.sweep()
    records = (await engine.raw("t")).spans[0]
    assert len(records) == 5  # the checkpoint, its place, its run, its value and the value's chunk
    assert (await engine.call("ListThreads")).threads[0].size_bytes == sum(len(k) + len(v) for k, v in records)


async def test_prune_keeps_delta_ancestors_live_subgraphs_and_writes_that_came_early(memory_engine):
    engine = memory_engine
    await engine.put("t", "1", {"log": ["old"]})
    await engine.put("t", "2", {"log": ["seed"]})
    await engine.put("t", "done", namespace="sub:a", owner={"checkpoint_id": "2"})
    await engine.put("t", "kept", namespace="memory", owner={"checkpoint_id": "2", "persistent": True})
    await engine.write("t", "2", [(0, "log", "more")])
    await engine.put("t", "3", delta_keys=["log"])
    await engine.put("t", "live", namespace="sub:b", owner={"checkpoint_id": "3"})
    await engine.put("t", "early", namespace="sub:c", owner={"checkpoint_id": "4"})
    revision = (await engine.write("t", "4", [(0, "log", "early")])).revision

    assert (await engine.call("Prune", thread_id="t", keep_last=1, validate_only=True)).removed_checkpoints == 2
    assert await engine.call("Prune", thread_id="t", keep_last=1) == pb.PruneResponse(
        removed_checkpoints=2, revision=revision
    )
    assert await engine.ids("t") == ["early", "live", "3", "kept", "2"]
    (seed,) = await engine.pages("ListDeltas", "ancestors", thread_id="t", keys=["log"])
    assert (content(seed.values["log"]), content(seed.writes[0].writes[0].value)) == (["seed"], "more")
    await engine.put("t", "4")
    assert len((await engine.call("Get", thread_id="t")).checkpoint.writes) == 1


async def test_removing_a_run_restores_the_head_the_status_and_the_writes_that_it_replaced(memory_engine):
    engine = memory_engine
    await engine.put("t", "1", next=["ask"], run_id="first")
    await engine.write("t", "1", [(-3, "__interrupt__", "a")], run_id="first", status=pb.STATUS_INTERRUPTED)
    await engine.write("t", "1", [(-3, "__interrupt__", "b")], run_id="second")
    revision = (await engine.put("t", "2", run_id="second")).revision
    assert await engine.thread_ids(run_id="second") == ["t"]

    assert (await engine.call("Prune", thread_id="t", run_ids=["second"])).revision > revision
    head = (await engine.call("Get", thread_id="t")).checkpoint
    assert (head.id, content(head.writes[0].writes[0].value)) == ("1", "a")
    assert await engine.thread_ids(status=pb.STATUS_INTERRUPTED) == ["t"]
    assert await engine.thread_ids(run_id="second") == []


async def test_a_run_that_later_deltas_are_built_on_cannot_be_removed_alone(memory_engine):
    await memory_engine.put("t", "1", {"log": []}, run_id="first")
    await memory_engine.put("t", "2", delta_keys=["log"], run_id="second")
    with pytest.raises(InvalidArgumentError, match="'second'"):
        await memory_engine.call("Prune", thread_id="t", run_ids=["first"])
    assert await memory_engine.ids("t") == ["2", "1"]


async def test_a_released_history_can_be_read_forked_and_dropped_while_the_thread_starts_empty(engine):
    for generation in (1, 2):
        assert await engine.values("t") is None
        await engine.put("t", "same-id", {"x": generation * bytes(9000)})
        assert (await engine.call("Release", thread_id="t")).generation == generation
    assert (await engine.call("Release", thread_id="t")).generation == 0
    await engine.put("t", "same-id", {"x": "current"})

    assert await engine.values("t", generation=-1) == {"x": bytes(18000)}
    await engine.call("Fork", thread_id="t", target_thread_id="fork", generation=1)
    assert (await engine.call("Prune", thread_id="t", released=True)).removed_checkpoints == 2
    await engine.sweep()
    assert await engine.ids("t", generation=1) == []
    assert (await engine.values("t"), await engine.values("fork")) == ({"x": "current"}, {"x": bytes(9000)})
    assert len((await engine.raw("t")).spans[0]) == 2


async def test_what_a_deleted_thread_leaves_does_not_tell_whose_it_was(memory_engine):
    engine, labels = memory_engine, {"changes": {"labels": {"user": "private"}}}
    await engine.put("private-source", values={"x": "private"})
    await engine.call("Fork", thread_id="private-source", target_thread_id="private", request_id="private 1", **labels)
    await engine.call("UpdateThread", thread_id="private", request_id="private 2", **labels)
    await engine.call("RecordIntent", thread_id="private", request_id="private 3", key="private")
    await engine.call("Delete", thread_id="private", request_id="private 4")
    await engine.sweep()

    raw = await engine.raw("private")
    assert len(raw.spans[0]) == 4
    assert b"private" not in raw.header + b"".join(key + data for key, data in raw.spans[0])
