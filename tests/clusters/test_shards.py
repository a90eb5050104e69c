import asyncio

import pymongo
import pytest

from tests.stores.contract import a_dead_servers_transaction_is_taken_over
from tests.stores.meters import mongo_work, split
from tests.support.clusters import RedisCluster, ShardedMongo
from tests.support.databases import ask_redis, with_option
from tests.support.stores import Engine, opened

pytestmark = pytest.mark.full

THREADS = [f"thread-{number}" for number in range(600)]


@pytest.fixture(scope="module")
def sharded():
    with ShardedMongo() as database:
        yield database


async def load(engine):
    for first in range(0, len(THREADS), 50):
        await asyncio.gather(*(engine.put(thread, thread) for thread in THREADS[first : first + 50]))


async def test_threads_spread_over_all_redis_masters_and_follow_a_slot_that_moves():
    with RedisCluster() as database:
        async with opened(database.new_url()) as store:
            engine = Engine(store)
            await load(engine)
            held = [ask_redis(node, "KEYS", "*:records") for node in database.daemons]
            assert sum(map(len, held)) == len(THREADS)
            assert min(map(len, held)) > len(THREADS) / 4

            source, target, _ = database.daemons
            ids = [ask_redis(node, "CLUSTER", "MYID") for node in (source, target)]
            slot = ask_redis(source, "CLUSTER", "KEYSLOT", held[0][0])
            ask_redis(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", ids[0])
            ask_redis(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", ids[1])
            keys = ask_redis(source, "CLUSTER", "GETKEYSINSLOT", slot, 10_000)
            ask_redis(source, "MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, "KEYS", *keys)
            for node in (target, source):
                ask_redis(node, "CLUSTER", "SETSLOT", slot, "NODE", ids[1])
            assert [await engine.get(thread) for thread in THREADS] == THREADS


async def test_threads_spread_over_both_mongodb_shards_and_a_read_asks_one_without_scanning(sharded):
    url = sharded.new_url()
    prefix = split(url)[1]
    async with opened(url) as store:
        await load(Engine(store))
        first, second = (with_option(shard.url, f"prefix={prefix}") for shard in sharded.shards)
        async with mongo_work(store, first) as on_first, mongo_work(store, second) as on_second:
            assert await Engine(store).get(THREADS[0]) == THREADS[0]
    least, most = sorted(on_first + on_second)
    assert least == 0 < most < 20
    for shard in sharded.shards:
        with pymongo.MongoClient(shard.url) as client:
            heads = client.checkpointd[f"{prefix}_records"].count_documents({"n": {"$exists": True}})
        assert heads > len(THREADS) / 3


async def test_a_server_that_dies_within_a_commit_does_not_lock_its_thread_behind_mongos(sharded):
    await a_dead_servers_transaction_is_taken_over(sharded.new_url())
