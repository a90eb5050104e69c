"""Orders of events that are too rare for the harness to meet by chance."""

import asyncio
import time
from contextlib import suppress

import pytest

from checkpointd_server.engine.history import checkpoints
from checkpointd_server.errors import ConflictError, LeaseLostError
from tests.support.stores import Engine, opened


async def test_a_slow_clock_does_not_revive_a_lease_that_was_written_past():
    async with opened("memory://") as store:
        engine = Engine(store)
        before = await engine.runner.now()
        await engine.call("AcquireLease", thread_id="thread", lease_id="old", ttl={"nanos": 10**8})
        await asyncio.sleep(0.2)
        await engine.put("thread", b"of another caller")
        engine.runner._clock = (before - 60 * 10**6, time.monotonic())
        with pytest.raises(LeaseLostError):
            await engine.put("thread", condition={"lease_id": "old"})


async def test_a_retried_fork_gets_the_answer_of_a_first_attempt_that_overtakes_it(monkeypatch):
    request, answers = {"thread_id": "source", "target_thread_id": "target", "request_id": "same"}, []

    async def overtaken(txn, generation):
        monkeypatch.undo()
        answers.append(await Engine(store).call("Fork", **request))
        await Engine(store).delete("source")
        return await checkpoints.open_generation(txn, generation)

    async with opened("memory://") as store:
        await Engine(store).put("source")
        monkeypatch.setattr(checkpoints, "open_generation", overtaken)
        assert [await Engine(store).call("Fork", **request)] == answers


@pytest.mark.parametrize("lapses", ["lease", "thread"])
async def test_a_write_that_was_refused_for_a_lapse_does_not_land_through_its_earlier_attempt(lapses, monkeypatch):
    async with opened("memory://") as store:
        read, commit, elapsed = store.read, store.commit, 0

        async def read_later(*args, **kwargs):
            snapshot = await read(*args, **kwargs)
            return snapshot._replace(now=snapshot.now + elapsed)

        async def stalled(change):
            """The first attempt has passed its checks. Time runs out, and the retry is refused elsewhere."""
            nonlocal elapsed
            monkeypatch.setattr(store, "commit", commit)
            elapsed = 3600 * 10**6
            with pytest.raises((LeaseLostError, ConflictError)):
                await Engine(store).put("thread", b"refused", **request)
            return await commit(change)

        if lapses == "lease":
            await Engine(store).call("AcquireLease", thread_id="thread", lease_id="old", ttl={"seconds": 600})
            condition = {"lease_id": "old"}
        else:
            first = await Engine(store).put("thread", changes={"retention": {"ttl": {"seconds": 600}}})
            condition = {"expected_revision": first.revision}
        request = {"request_id": "same", "condition": condition, "changes": {"retention": {"ttl": {}}}}
        monkeypatch.setattr(store, "read", read_later)
        monkeypatch.setattr(store, "commit", stalled)
        with suppress(LeaseLostError, ConflictError):
            await Engine(store).put("thread", b"refused", **request)
        assert await Engine(store).get("thread") is None
