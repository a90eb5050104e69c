import pytest

from checkpointd_server.stores import open_store
from tests.engine.harness import Engine


@pytest.fixture
async def engine(store_url):
    """On each store."""
    store = await open_store(store_url)
    yield Engine(store)
    await store.close()


@pytest.fixture
async def memory_engine():
    store = await open_store("memory://")
    yield Engine(store)
    await store.close()
