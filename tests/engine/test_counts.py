"""The numbers that the engine keeps for telemetry."""

import random

import pytest

from checkpointd_server.engine.format import keys
from checkpointd_server.errors import DataLossError
from tests.engine.harness import HOUR
from tests.support.stores import change

BRIEF = {"changes": {"retention": {"ttl": {"seconds": HOUR}}}}


async def size(engine, thread_id):
    (row,) = [row for row in (await engine.call("ListThreads")).threads if row.thread_id == thread_id]
    return row.size_bytes


async def test_a_new_conversation_is_told_apart_from_a_resume_that_failed(memory_engine):
    engine = memory_engine

    async def result(thread_id, **fields):
        before = dict(engine.runner.loads)
        await engine.call("Get", thread_id=thread_id, **fields)
        return [name for name, count in engine.runner.loads.items() if count != before[name]]

    assert await result("T") == ["new"]
    await engine.put("T", "first", {"x": 1}, request=BRIEF)
    assert await result("T") == await result("T", checkpoint_id="first") == ["resumed"]
    assert await result("T", checkpoint_id="pruned") == ["checkpoint_gone"]
    assert await result("T", namespace="subgraph") == []
    await engine.wait(HOUR + 1)
    assert await result("T") == ["thread_gone"]

    raw = await engine.raw("T")
    assert await engine.store.commit(change(keys.thread(engine.tenant, "T"), raw.version, raw.header[:3]))
    with pytest.raises(DataLossError):
        await result("T")
    assert engine.runner.loads["damaged"] == 1


async def test_freed_bytes_are_what_keep_last_expiry_and_deletes_took_from_the_threads(memory_engine):
    engine, content = memory_engine, random.Random(1).randbytes
    for _ in range(10):
        await engine.put("long", values={"file": content(10_000)})
    await engine.put("brief", values={"file": content(3000)}, request=BRIEF)
    assert not any(engine.runner.freed_bytes.values())
    whole, brief = await size(engine, "long"), await size(engine, "brief")

    await engine.call("UpdateThread", thread_id="long", changes={"retention": {"keep_last": 2}})
    await engine.wait(HOUR + 1)
    await engine.sweep()
    kept = await size(engine, "long")
    await engine.call("Delete", thread_id="long")
    await engine.sweep()
    assert whole - kept > 70_000
    assert engine.runner.freed_bytes == {"pruned": whole - kept, "expired": brief, "deleted": kept}
