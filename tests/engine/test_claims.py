"""Of several callers who act on one state, one gets through."""

import asyncio

import pytest

from checkpointd_server.errors import ConflictError


async def claim(engine, writer_id, revision=0, **fields):
    try:
        await engine.call("AcquireClaim", thread_id="t", writer_id=writer_id, expected_revision=revision, **fields)
    except ConflictError:
        return False
    return True


async def test_one_of_eight_callers_on_eight_replicas_gets_the_claim(engine):
    revision = (await engine.put("t")).revision
    outcomes = await asyncio.gather(*(claim(engine.replica(), f"w{number}", revision) for number in range(8)))
    assert sum(outcomes) == 1
    assert await claim(engine, f"w{outcomes.index(True)}", revision), "a retry gets the same answer"
    assert (await engine.call("Get", thread_id="t")).revision == revision


async def test_a_caller_who_reads_after_the_claimant_has_written_is_refused_until_it_ends(memory_engine):
    assert await claim(memory_engine, "first")
    condition = {"writer_id": "first", "expected_revision": 0}
    revision = (await memory_engine.put("t", request={"condition": condition})).revision
    assert not await claim(memory_engine, "second", revision)
    await memory_engine.call("ReleaseClaim", thread_id="t", writer_id="second")
    assert not await claim(memory_engine, "second", revision)
    await memory_engine.call("ReleaseClaim", thread_id="t", writer_id="first")
    assert not await claim(memory_engine, "first", renew=True)
    assert not await claim(memory_engine, "second", revision - 1)
    assert await claim(memory_engine, "second", revision)


async def test_a_claim_lasts_while_it_is_renewed_and_passes_on_within_ten_seconds_after_that(memory_engine):
    assert await claim(memory_engine, "first")
    for _ in range(5):
        await memory_engine.wait(4)
        await memory_engine.sweep()
        assert not await claim(memory_engine, "second")
        assert await claim(memory_engine, "first", renew=True)
    await memory_engine.wait(9)
    assert await claim(memory_engine, "second")
    assert not await claim(memory_engine, "first", renew=True)


async def test_a_claim_refuses_only_the_writes_that_respect_it(memory_engine):
    assert await claim(memory_engine, "first")
    with pytest.raises(ConflictError, match="another caller is acting on this state"):
        await memory_engine.put("t", request={"condition": {"expected_revision": 0, "respect_claim": True}})
    await memory_engine.put("t", "plain", request={"condition": {"expected_revision": 0}})
    assert await memory_engine.ids("t") == ["plain"]


async def test_a_dead_claimant_leaves_nothing_behind(memory_engine):
    assert await claim(memory_engine, "dead")
    assert await memory_engine.thread_ids() == []
    await memory_engine.wait(16 * 60)
    await memory_engine.sweep()
    raw = await memory_engine.raw("t")
    assert (raw.version, raw.spans, await memory_engine.index()) == (0, [[]], [])
