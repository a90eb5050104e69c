import pytest

from checkpointd.langgraph import RemoteStore
from tests.saver.conftest import address, client, config, new_saver, saver  # noqa: F401


@pytest.fixture
def store(address):  # noqa: F811
    with RemoteStore(address) as store:
        yield store


@pytest.fixture
def root(thread_id):
    """A prefix of the test's own, on a shared server."""
    return (thread_id,)
