import asyncio
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest

from checkpointd_server.errors import UnavailableError
from tests.stores.meters import WORK
from tests.support.stores import Engine, new_thread, opened

BATCH = 200


async def put(engine, thread_id, user):
    await engine.put(thread_id, b"state", changes={"labels": {"user": user}, "retention": {"ttl": {"seconds": 9999}}})


async def add_batch(store, name):
    """Stores what the engine would commit for one thread, under many keys. That is several times quicker."""

    async def insist(commit):
        for _ in range(5):
            with suppress(UnavailableError):  # the load can stall a small machine
                return await store.commit(commit)
        return await store.commit(commit)

    async def commit_copies(commit):
        def copy(thread):
            entries = [entry.removesuffix(commit.thread) + thread for entry in commit.add_entries]
            return replace(commit, thread=thread, add_entries=entries)

        assert all(await asyncio.gather(*(insist(copy(new_thread())) for _ in range(BATCH))))
        return True

    await put(
        Engine(SimpleNamespace(read=store.read, commit=commit_copies, opened_format=store.opened_format)), name, name
    )


@pytest.mark.parametrize(
    "sizes",
    [(200, 2000), pytest.param((10_000, 100_000), marks=[pytest.mark.full, pytest.mark.timeout(1200)])],
    ids=str,
)
async def test_ten_times_the_threads_cost_a_get_a_page_and_a_sweep_no_more(database, store_url, sizes):
    async with opened(store_url) as store:
        engine = Engine(store)

        async def get():
            assert await Engine(store).get("thread-7") == b"state"

        async def page(**fields):
            assert len((await engine.call("ListThreads", page_size=20, **fields)).threads) == 20

        async def sweep():
            assert (await engine.sweep()).threads == 0

        calls = {"get": get, "page": page, "label": lambda: page(labels={"user": "first"}), "sweep": sweep}
        work = {name: [] for name in calls}
        # The oldest few have the label that is looked for, so a walk from the newest would be long.
        await asyncio.gather(*(put(engine, f"thread-{number}", "first") for number in range(30)))
        for first, last in zip((0, *sizes), sizes, strict=False):
            for number in range(first, last, BATCH):
                await add_batch(store, f"batch-{number}")
            for name, call in calls.items():
                await call()  # planning reads a little by itself
                async with WORK[database.kind](store, store_url) as counted:
                    await call()
                work[name] += counted
    print(database.kind, work)
    # A tree may gain a level. A scan would cost ten times as much.
    assert all(large <= 2 * small + 10 for small, large in work.values()), work
    assert work["get"][0] > 0
    assert work["page"][0] >= 20
