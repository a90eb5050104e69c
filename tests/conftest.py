"""Fixtures that run a test on each store. `tests/support/databases.py` names the variables that steer them."""

import os
import signal
import uuid
from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.databases import kinds_under_test, open_database
from tests.support.newer import IS_OLD
from tests.support.programs import MissingProgramError
from tests.support.servers import ServerProcess

pytest.register_assert_rewrite("tests.stores.contract", "tests.stores.replicas", "tests.saver.graphs")

if IS_OLD:  # These need delta channels, transcripts or the serializer's allow-list throughout.
    collect_ignore = [
        "cli/test_import_keys.py",
        "compatibility/test_rolling_deploy.py",
        "migration/test_stock_savers.py",
        "migration/test_stock_stores.py",
        "migration/test_way_back.py",
        "migration/test_wrong_urls.py",
        "runs/test_runs.py",
        "saver/test_transcripts.py",
    ]

# These prove a store or the engine. The others prove a client, which cannot tell one store from another.
QUICK_ON_EVERY_STORE = (
    "tests/stores/",
    "tests/engine/",
    "tests/compatibility/",
    "tests/saver/test_conformance.py",
    "tests/saver/test_threads.py",
    "tests/saver/test_values.py",
)


def pytest_collection_modifyitems(items):
    """Leaves the other tests' runs on any store but SQLite to `make test-full`."""
    for item in items:
        kind = item.callspec.params.get("database", "sqlite") if hasattr(item, "callspec") else "sqlite"
        if kind != "sqlite" and not item.nodeid.startswith(QUICK_ON_EVERY_STORE):
            item.add_marker(pytest.mark.full)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    try:
        return (yield)
    except MissingProgramError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


pytest_runtest_call = pytest_runtest_setup


@pytest.fixture(scope="session")
def database_of():
    """Kind -> its one database. pytest would restart a parametrized fixture each time the kind changes."""
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(open_database(kind)))


@pytest.fixture(scope="session")
def server_of(database_of):
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(ServerProcess(database_of(kind).new_url())))


@pytest.fixture(scope="session", params=kinds_under_test())
def database(request, database_of):
    """Shared: a test that kills or fills a database starts its own."""
    return database_of(request.param)


@pytest.fixture
def store_url(database):
    """An empty store."""
    return database.new_url()


@pytest.fixture(scope="session")
def server(database, server_of):
    """Shared: keep to your own threads."""
    return server_of(database.kind)


@pytest.fixture(scope="session")
def sqlite_server(server_of):
    return server_of("sqlite")


@pytest.fixture
def thread_id():
    return f"thread-{uuid.uuid4().hex}"


@pytest.fixture(scope="session", autouse=True)
def children_hear_ctrl_c():
    """A background job ignores SIGINT, and the processes that its tests start would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
