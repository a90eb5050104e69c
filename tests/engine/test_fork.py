"""Which part of a history a fork gets."""

import pytest

from checkpointd._v1 import checkpointd_pb2 as pb
from tests.engine.harness import value


@pytest.fixture
async def source(memory_engine):
    """1 -> 2 -> 3, a dead branch from 1, and a subgraph under each."""
    engine = memory_engine
    for name, parent in [("1", ""), ("dead", "1"), ("2", "1"), ("3", "2")]:
        secret = f"only in {name}".encode() * 2000
        await engine.put("t", name, {"x": secret}, parent_id=parent, request={"changes": {"labels": {"user": "ada"}}})
        await engine.put("t", f"{name}.sub", namespace=f"sub:{name}", owner={"checkpoint_id": name})
        owner = {"namespace": f"sub:{name}", "checkpoint_id": f"{name}.sub"}
        await engine.put("t", f"{name}.inner", namespace=f"sub:{name}|inner:1", owner=owner)
        writes = [pb.Write(key="edit", value=value(1), amends=True), pb.Write(index=-4, key="approval", value=value(1))]
        task = pb.TaskWrites(checkpoint_id=name, writes=writes, status=pb.STATUS_INTERRUPTED)
        await engine.call("PutWrites", thread_id="t", writes=[task])
    return engine


@pytest.mark.parametrize(
    ("fields", "ids", "writes"),
    [
        ({}, "1 1.sub 1.inner 2 2.sub 2.inner 3 3.sub 3.inner", ["approval", "edit"]),
        ({"checkpoint_id": "2"}, "1 1.sub 1.inner 2", ["edit"]),
        ({"scope": pb.FORK_SCOPE_MINIMAL}, "3 3.sub 3.inner", ["approval", "edit"]),
        ({"scope": pb.FORK_SCOPE_MINIMAL, "checkpoint_id": "2"}, "2", ["edit"]),
    ],
)
async def test_a_fork_gets_its_own_past_and_no_later_result(source, fields, ids, writes):
    row = (await source.call("Fork", thread_id="t", target_thread_id="fork", **fields)).thread
    await source.call("Delete", thread_id="t")
    await source.sweep()

    assert (await source.ids("fork"))[::-1] == ids.split()
    head = (await source.call("Get", thread_id="fork")).checkpoint
    assert [write.key for task in head.writes for write in task.writes] == writes
    assert (row.status == pb.STATUS_INTERRUPTED) == ("approval" in writes)
    assert (dict(row.labels), row.forked_from) == ({"user": "ada"}, pb.Origin(thread_id="t", checkpoint_id=head.id))
    assert await source.values("fork") == {"x": f"only in {head.id}".encode() * 2000}
    stored = b"".join(data for _, data in (await source.raw("fork")).spans[0])
    assert [name for name in ("1", "dead", "2", "3") if f"only in {name}".encode() in stored] == [
        name for name in ids.split() if "." not in name
    ]


async def test_a_fork_of_a_busy_thread_is_of_one_moment(source):
    read, other = source.store.read, source.replica()

    async def read_after_a_write(*arguments, **options):
        source.store.read = read
        await other.put("t", values={"x": bytes(9000)})
        source.store.read = read_after_a_write
        return await read(*arguments, **options)

    source.store.read = read_after_a_write
    row = (await source.call("Fork", thread_id="t", target_thread_id="fork", scope=pb.FORK_SCOPE_THREAD)).thread
    source.store.read = read

    copied, all_ids = await source.ids("fork"), await source.ids("t")
    assert row.checkpoint_count == len(copied) < len(all_ids)
    assert copied == all_ids[-len(copied) :]
