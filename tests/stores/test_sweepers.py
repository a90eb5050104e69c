import asyncio
import logging
from collections import Counter

from tests.support.stores import Engine, opened

EXPIRING = {"retention": {"ttl": {"nanos": 1_000_000}}}
LASTING = {"retention": {"ttl": {"seconds": 3600}}}


async def test_sweepers_on_three_replicas_expire_each_thread_once_and_spare_what_is_written(store_url, caplog):
    caplog.set_level(logging.INFO, "checkpointd")
    async with opened(store_url) as first, opened(store_url) as second, opened(store_url) as third:
        replicas = [Engine(store) for store in (first, second, third)]
        threads = [f"thread-{number}" for number in range(60)]
        await asyncio.gather(*(replicas[0].put(thread, b"old", changes=EXPIRING) for thread in threads))
        await asyncio.sleep(0.05)

        async def rewrite(replica, some):
            for thread in some:
                await replica.put(thread, b"new", changes=LASTING)

        writers = [rewrite(replica, threads[number:30:3]) for number, replica in enumerate(replicas)]
        await asyncio.gather(*(replica.sweep() for replica in replicas), *writers)
        expired = Counter(record.thread_id for record in caplog.records if record.message == "thread expired")
        assert expired == Counter(threads)
        await replicas[0].sweep()
        assert [await replicas[1].get(thread) for thread in threads] == [b"new"] * 30 + [None] * 30
        assert (await replicas[2].sweep()).threads == 0


async def test_a_sweeper_that_decided_before_a_write_does_not_remove_it(store_url):
    async with opened(store_url) as slow, opened(store_url) as other:
        await Engine(other).put("thread", b"old", changes=EXPIRING)
        await asyncio.sleep(0.05)
        commit, outcomes = slow.commit, []

        async def overtaken(change):
            if not outcomes:
                await Engine(other).put("thread", b"new", changes=LASTING)
            outcomes.append(await commit(change))
            return outcomes[-1]

        slow.commit = overtaken
        await Engine(slow).sweep()
        assert outcomes[0] is False
        assert await Engine(other).get("thread") == b"new"
