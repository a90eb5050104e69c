import asyncio

import pytest

from checkpointd_server.errors import UnavailableError
from tests.stores.contract import StoreContract
from tests.stores.replicas import ReplicaPromises
from tests.support.stores import Engine, opened

pytestmark = pytest.mark.full


class TestStore(StoreContract):
    pass


class TestReplicas(ReplicaPromises):
    pass


async def test_a_store_recovers_after_every_node_was_killed(database, store_url):
    async with opened(store_url) as store:
        engine = Engine(store)
        await engine.put("thread", b"before")
        database.kill()
        with pytest.raises(UnavailableError):
            await engine.get("thread")
        database.start()
        async with asyncio.timeout(90):
            while isinstance((await asyncio.gather(engine.put("other"), return_exceptions=True))[0], UnavailableError):
                await asyncio.sleep(0.1)
        assert await engine.get("other") == b""
        assert await engine.get("thread") == b"before"
