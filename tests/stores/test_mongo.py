import pymongo
import pytest

from checkpointd_server.errors import StartupError, StoreFullError
from checkpointd_server.stores import open_store
from tests.stores.contract import a_dead_servers_transaction_is_taken_over
from tests.support.databases import Mongo, ask_mongo, mongo_daemon
from tests.support.stores import change, new_thread, only, opened, records_of, write

pytestmark = only("mongo")


async def test_a_standalone_mongod_is_refused_with_the_commands_that_fix_it():
    daemon = mongo_daemon()
    try:
        daemon.start()
        with pytest.raises(StartupError, match=r"mongod --replSet rs0.*rs\.initiate\(\)"):
            await open_store(f"mongodb://{daemon.address}")
    finally:
        daemon.close()


async def test_a_server_that_dies_within_a_commit_does_not_lock_its_thread(database_of):
    await a_dead_servers_transaction_is_taken_over(database_of("mongo").new_url())


async def test_another_programs_collection_is_refused(database_of):
    url, _, prefix = database_of("mongo").new_url().rpartition("prefix=")
    with pymongo.MongoClient(url.rstrip("?&")) as client:
        client.get_default_database("checkpointd")[f"{prefix}_records"].insert_one({"theirs": True})
    with pytest.raises(StartupError, match="another program's"):
        await open_store(f"{url}prefix={prefix}")


async def test_out_of_disk_space_is_a_clear_error():
    with Mongo("--setParameter", "enableTestCommands=1") as database:
        async with opened(database.new_url()) as store:
            first = await write(store, new_thread(), puts={b"a": b"1"})
            failure = {"failCommands": ["bulkWrite"], "errorCode": 14031}
            ask_mongo(database.primary(), "configureFailPoint", "failCommand", mode="alwaysOn", data=failure)
            with pytest.raises(StoreFullError, match="disk is full"):
                await store.commit(change(first.thread, first.version))
            assert await records_of(store, first.thread) == {b"a": b"1"}
