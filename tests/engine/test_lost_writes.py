"""A database that loses its last writes, or a record, never makes a thread read as less than it was."""

import pytest

from checkpointd_server.engine.format import keys
from checkpointd_server.errors import ConflictError, DataLossError, InvalidArgumentError, NotFoundError
from tests.engine.harness import HOUR, content
from tests.support.stores import change


async def step(engine, number, delta_keys=("log",), snapshots=(), **request):
    """A checkpoint of a delta thread, and the write that the next one is rebuilt from."""
    parent_id = f"c{number - 1}" if number else ""
    request = {"follow_head": False, **request}
    fields = {"parent_id": parent_id, "delta_keys": delta_keys, "run_id": f"run-{number}", "request": request}
    await engine.put("t", f"c{number}", dict.fromkeys(snapshots, number), **fields)
    writes = [(at, key, number) for at, key in enumerate([*delta_keys, *snapshots])]
    return (await engine.write("t", f"c{number}", writes, run_id=f"run-{number}")).revision


async def deltas(engine, key="log", thread_id="t"):
    ancestors = await engine.pages("ListDeltas", "ancestors", thread_id=thread_id, keys=[key])
    return sorted(content(write.value) for one in ancestors for task in one.writes for write in task.writes)


async def go_back(engine, backup):
    now, records = await engine.raw("t"), dict(backup.spans[0])
    later = [key for key, _ in now.spans[0] if key not in records]
    thread = keys.thread(engine.tenant, "t")
    assert await engine.store.commit(change(thread, now.version, backup.header or None, puts=records, deletes=later))


async def test_no_revision_comes_back_after_the_database_goes_back(engine):
    await step(engine, 0)
    backup = await engine.raw("t")
    lost = [await step(engine, number) for number in (1, 2)]
    await go_back(engine, backup)
    again = [await step(engine.replica(), number) for number in (1, 2)]
    assert min(again) > max(lost)
    with pytest.raises(ConflictError):
        await engine.put("t", request={"condition": {"expected_revision": lost[-1]}})


@pytest.mark.parametrize("kept", [0, 1])
@pytest.mark.parametrize("writer", ["run", ""])
async def test_a_run_whose_saves_have_vanished_is_refused_at_its_next_save(engine, kept, writer):
    condition = {"writer_id": writer, "expected_revision": 0} if writer else {}
    for _ in range(kept):
        await engine.put("t", request={"condition": condition})
    backup = await engine.raw("t")
    seen = (await engine.put("t", request={"condition": condition})).revision
    await go_back(engine, backup)
    with pytest.raises(DataLossError, match="lost writes that it acknowledged"):
        await engine.put("t", request={"condition": condition | {"min_revision": seen}})
    assert len(await engine.ids("t")) == kept


@pytest.mark.parametrize("seconds", [0, HOUR])
async def test_a_deleted_thread_is_not_taken_for_a_lost_one(memory_engine, seconds):
    seen = (await memory_engine.put("t")).revision
    await memory_engine.call("Delete", thread_id="t")
    await memory_engine.wait(seconds)
    await memory_engine.sweep()
    with pytest.raises(ConflictError):
        await memory_engine.put("t", request={"condition": {"expected_revision": seen, "min_revision": seen}})
    assert (await memory_engine.put("t", request={"condition": {"min_revision": seen}})).revision > seen


async def test_a_save_that_would_leave_a_gap_is_refused_but_a_whole_state_needs_no_parent(engine):
    await step(engine, 0)
    with pytest.raises(NotFoundError, match="rebuilt from its parent, 'c1'"):
        await step(engine, 2)
    assert await engine.ids("t") == ["c0"]
    await step(engine, 2, delta_keys=(), snapshots=["log"])


async def test_a_gap_reads_as_data_loss_and_never_as_a_shorter_list(engine):
    for number in range(4):
        await step(engine, number)
    assert await deltas(engine) == [0, 1, 2]
    raw = await engine.raw("t")
    lost = [key for key, _ in raw.spans[0] if keys.checkpoint_hash("", "c1") in key]
    assert await engine.store.commit(change(keys.thread(engine.tenant, "t"), raw.version, raw.header, deletes=lost))
    with pytest.raises(DataLossError):
        await deltas(engine)


async def test_a_key_that_is_first_written_after_a_prune_has_a_whole_chain(memory_engine):
    for number in range(3):
        await step(memory_engine, number, delta_keys=(), snapshots=["other"])
    await memory_engine.call("Prune", thread_id="t", keep_last=1)
    for number in (3, 4):
        await step(memory_engine, number)
    await memory_engine.call("Fork", thread_id="t", target_thread_id="fork", scope="FORK_SCOPE_MINIMAL")
    assert await deltas(memory_engine) == await deltas(memory_engine, thread_id="fork") == [3]


@pytest.mark.parametrize(("format", "stored"), [(1, 42), (2, 6)])
async def test_keep_last_bounds_a_thread_whose_delta_keys_never_snapshot_together(memory_engine, format, stored):
    memory_engine.runner.codec.format = format
    for number in range(42):
        snapshots = {0: ["a"], 4: ["b"]}.get(number % 8, [])
        await step(memory_engine, number, sorted({"a", "b"} - set(snapshots)), snapshots)
    before = [await deltas(memory_engine, key) for key in "ab"]
    assert before == [[40], [36, 37, 38, 39, 40]]
    await memory_engine.call("Prune", thread_id="t", keep_last=1)
    await memory_engine.call("Fork", thread_id="t", target_thread_id="fork")

    for thread_id in ("t", "fork"):
        assert [await deltas(memory_engine, key, thread_id) for key in "ab"] == before
        records = (await memory_engine.raw(thread_id)).spans[0]
        assert sum(key[keys.PREFIX_BYTES] == ord("o") for key, _ in records) == stored
    # What is listed can be rebuilt whole, and the rest is not there for a caller.
    listed = await memory_engine.ids("t")
    assert listed == [f"c{number}" for number in reversed(range(42))][: 42 if format == 1 else 2]
    assert (await memory_engine.values("t", checkpoint_id="c38") is None) == (format == 2)


async def test_removing_a_run_never_takes_the_earlier_state_with_it(memory_engine):
    for number in range(3):
        await step(memory_engine, number, delta_keys=(), snapshots=["count"])
    await memory_engine.call("Prune", thread_id="t", keep_last=2)
    await memory_engine.call("Prune", thread_id="t", run_ids=["run-2"])
    with pytest.raises(InvalidArgumentError, match="has been pruned"):
        await memory_engine.call("Prune", thread_id="t", run_ids=["run-1"])
    assert await memory_engine.values("t") == {"count": 1}
