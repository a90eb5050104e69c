"""After Withdraw, a write has landed or never will."""

import asyncio

import pytest

from checkpointd_server.errors import InvalidArgumentError


async def withdraw(engine, *request_ids):
    return (await engine.call("Withdraw", thread_id="t", request_ids=request_ids)).revision


async def test_a_write_that_has_landed_stays_and_one_that_has_not_is_refused(engine):
    assert await withdraw(engine, "early") == 0
    assert await engine.thread_ids() == []
    landed = await engine.put("t", "c1", request={"request_id": "landed"})
    assert await withdraw(engine.replica(), "landed", "late") == landed.revision
    assert await engine.put("t", "c1", request={"request_id": "landed"}) == landed
    for request_id in ("early", "late"):
        with pytest.raises(InvalidArgumentError, match="withdrawn"):
            await engine.put("t", "c2", request={"request_id": request_id})
        for method in ("Delete", "Release"):
            with pytest.raises(InvalidArgumentError, match="withdrawn"):
                await engine.call(method, thread_id="t", request_id=request_id)
    assert await engine.ids("t") == ["c1"]


async def test_a_commit_that_is_held_up_on_its_way_to_the_database_fails_once_it_is_withdrawn(engine, monkeypatch):
    revision = (await engine.put("t", "c1")).revision
    stalled, is_held, goes_on = engine.replica(), asyncio.Event(), asyncio.Event()
    commit = stalled.store.commit

    async def commit_late(change):
        if not is_held.is_set():
            is_held.set()
            await goes_on.wait()
        return await commit(change)

    monkeypatch.setattr(stalled.store, "commit", commit_late)
    late = asyncio.create_task(stalled.put("t", "c2", request={"request_id": "late"}))
    await is_held.wait()
    assert await withdraw(engine, "late") == revision
    goes_on.set()
    with pytest.raises(InvalidArgumentError, match="withdrawn"):
        await late
    assert await engine.ids("t") == ["c1"]
