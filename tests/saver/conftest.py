from contextlib import ExitStack

import pytest

from checkpointd import Client
from checkpointd.langgraph import RemoteSaver


@pytest.fixture
def address(request):
    """SQLite's server, or each store's for a test that is marked `every_store`."""
    return request.getfixturevalue("server" if "server" in request.fixturenames else "sqlite_server").address


@pytest.fixture
def new_saver(address):
    """Each has its own connection and an empty cache, like one in another process."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(RemoteSaver(address, **options))


@pytest.fixture
def saver(new_saver):
    return new_saver()


@pytest.fixture
def client(address):
    with Client(address) as client:
        yield client


@pytest.fixture
def config(thread_id):
    return {"configurable": {"thread_id": thread_id}}
