import uuid
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from langgraph.checkpoint.mongodb import MongoDBSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from checkpointd import testing
from tests.support.databases import ask_postgres, kinds_under_test, with_option


@pytest.fixture
def address():
    """An empty server."""
    with testing.serve() as address:
        yield address


@pytest.fixture
def open_stock(database_of, tmp_path):
    """Kind -> an empty stock saver, and its URL for `checkpointd import`."""

    def opened(kind):
        name = f"stock{uuid.uuid4().hex[:8]}"
        if kind == "sqlite":
            url, saver = f"sqlite:///{tmp_path}/{name}.db", SqliteSaver.from_conn_string(f"{tmp_path}/{name}.db")
        elif kind == "postgres":
            ask_postgres(database_of(kind).url, f"CREATE SCHEMA {name}")
            url = with_option(database_of(kind).url, f"options=-csearch_path%3D{name}")
            saver = PostgresSaver.from_conn_string(url)
        else:
            url = urlsplit(database_of(kind).url)._replace(path=f"/{name}").geturl()
            saver = MongoDBSaver.from_conn_string(url, name)
        saver = stack.enter_context(saver)
        if kind != "mongo":
            saver.setup()
        if kind == "sqlite":
            saver.conn.execute("PRAGMA synchronous=OFF")
        return SimpleNamespace(kind=kind, url=url, saver=saver)

    with ExitStack() as stack:
        yield opened


@pytest.fixture(params=[kind for kind in kinds_under_test() if kind not in ("redis", "mysql")])
def stock(request, open_stock):
    return open_stock(request.param)


@pytest.fixture
def stock_sqlite(open_stock):
    return open_stock("sqlite")
