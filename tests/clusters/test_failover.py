"""The primary is killed under writers. Each thread counts up, so a lost or torn write shows."""

import asyncio
from collections import Counter

import pytest

from checkpointd_server.errors import UnavailableError
from tests.support.clusters import PostgresWithStandby, RedisSentinel
from tests.support.daemons import wait_for
from tests.support.databases import Mongo
from tests.support.stores import Engine, opened

pytestmark = pytest.mark.full


async def count_through(database, fail_over, loses_writes=False):
    acknowledged, stopping = Counter(), False

    async def count(engine, thread):
        while not stopping:
            try:
                value = await engine.get(thread) or 0
                assert value >= (floor[thread] if loses_writes else acknowledged[thread])
                await engine.put(thread, value + 1)
                acknowledged[thread] = value + 1
            except UnavailableError:
                await asyncio.sleep(0.1)

    async def progress():
        goal = {thread: acknowledged[thread] + 10 for thread in threads}
        async with asyncio.timeout(120):
            while any(acknowledged[thread] < goal[thread] for thread in threads):
                for writer in writers:
                    assert not writer.done(), writer.exception()
                await asyncio.sleep(0.05)

    url, threads, floor = database.new_url(), [f"thread-{number}" for number in range(8)], Counter()
    async with opened(url) as store:
        writers = [asyncio.create_task(count(Engine(store), thread)) for thread in threads]
        try:
            await progress()
            floor.update(acknowledged)
            await asyncio.to_thread(fail_over)
            await progress()
        finally:
            stopping = True
            await asyncio.gather(*writers)
    async with opened(url) as store:  # a server can also start while a node is down
        for thread in threads:
            assert await Engine(store).get(thread) >= acknowledged[thread]


async def test_a_sentinel_failover_keeps_what_was_replicated_and_tears_nothing():
    with RedisSentinel() as database:

        def fail_over():
            old = database.primary()
            written = database.offset(old)
            wait_for(lambda: all(database.offset(node) >= written for node in database.nodes), "replication")
            old.kill()
            wait_for(lambda: database.primary() is not old, "the Sentinels to promote the replica")

        await count_through(database, fail_over, loses_writes=True)


async def test_a_mongodb_election_loses_nothing():
    with Mongo(nodes=3) as database:
        await count_through(database, lambda: database.primary().kill())


async def test_promoting_a_synchronous_standby_loses_nothing():
    with PostgresWithStandby() as database:
        await count_through(database, database.fail_over)
