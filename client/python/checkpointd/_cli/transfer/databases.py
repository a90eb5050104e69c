"""Connects to the database of a stock LangGraph saver or store, for reading and for writing alike."""

import os
import sqlite3
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from langgraph.checkpoint.base import CheckpointTuple

from checkpointd._errors import InvalidArgumentError

_CONNECT_SECONDS = 5
"""The drivers would wait for half a minute or more. The URL can set another limit."""
_PAGE = 50

Checkpoints = Generator[CheckpointTuple, None, None]


@contextmanager
def package(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InvalidArgumentError(f"this database is used through its own saver: run pip install {name}") from None


def thread_config(thread_id: str, **more: str) -> Any:
    return {"configurable": {"thread_id": thread_id, **more}}


def sqlite_connection(
    url: str, *, writes: bool, factory: type[sqlite3.Connection] = sqlite3.Connection
) -> sqlite3.Connection:
    """One that writes creates the file, for its owner alone."""
    with package("langgraph-checkpoint-sqlite"):
        import langgraph.checkpoint.sqlite  # noqa: F401
    name = url.removeprefix("sqlite:///")
    if name in (url, "", ":memory:"):
        raise InvalidArgumentError("the URL names no file: write sqlite:///relative.db or sqlite:////absolute.db")
    if not (path := Path(name).expanduser().resolve()).is_file():
        if not writes:
            raise InvalidArgumentError("there is no such file: write sqlite:///relative.db or sqlite:////absolute.db")
        if not path.parent.is_dir():
            raise InvalidArgumentError(f"there is no folder {path.parent}")
        path.touch(0o600)
    uri = f"file:{quote(os.fsencode(path))}?mode={'rw' if writes else 'ro'}"
    return sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None, check_same_thread=False, factory=factory)


def postgres_connection(url: str, *, autocommit: bool) -> Any:
    with package("langgraph-checkpoint-postgres 'psycopg[binary]'"):
        import langgraph.checkpoint.postgres  # noqa: F401
        import psycopg
        from psycopg.rows import dict_row

    options: dict[str, Any] = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_SECONDS)}
    options |= psycopg.conninfo.conninfo_to_dict(url)
    connection = psycopg.connect(autocommit=autocommit, prepare_threshold=None, row_factory=dict_row, **options)
    # This applies to each transaction. A pooler would hand a setting of the session on to the application.
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    return connection


def postgres_saver(url: str, serde: Any, *, autocommit: bool) -> Any:
    """The caller closes its connection, `conn`."""
    connection = postgres_connection(url, autocommit=autocommit)
    from langgraph.checkpoint.postgres import PostgresSaver

    return PostgresSaver(connection, serde=serde)


def stops_postgres(connection: Any, error: Exception) -> bool:
    """Tells whether all other writes would fail in the same way."""
    from psycopg.errors import DiskFull, InsufficientPrivilege, ReadOnlySqlTransaction

    return connection.closed or isinstance(error, DiskFull | InsufficientPrivilege | ReadOnlySqlTransaction)


def postgres_column(saver: Any, query: str, *parameters: str) -> list[Any]:
    return [next(iter(row.values())) for row in saver.conn.execute(query, parameters)]


def postgres_checkpoints(saver: Any, thread_id: str) -> Checkpoints:
    with saver.conn.transaction():
        query = "SELECT DISTINCT checkpoint_ns FROM checkpoints WHERE thread_id = %s"
        for namespace in postgres_column(saver, query, thread_id):
            config, before = thread_config(thread_id, checkpoint_ns=namespace), None
            while True:  # The saver fetches all that it lists at once, so this asks for pages.
                yield from (page := list(saver.list(config, before=before, limit=_PAGE)))
                if len(page) < _PAGE:
                    break
                before = page[-1].config


def mongo_saver(url: str, serde: Any, *, creates_indexes: bool) -> Any:
    """The caller closes it."""
    with package("langgraph-checkpoint-mongodb"):
        import pymongo
        from langgraph.checkpoint.mongodb import MongoDBSaver

    base, _, query = url.partition("?")
    names = {"checkpoints": "checkpoints", "writes": "checkpoint_writes"}
    options = parse_qsl(query)
    names |= {name: value for name, value in options if name in names}
    options = [option for option in options if option[0] not in names]
    if "serverselectiontimeoutms" not in query.lower():
        options.append(("serverSelectionTimeoutMS", str(_CONNECT_SECONDS * 1000)))
    client = pymongo.MongoClient[Any](f"{base}?{urlencode(options)}")
    database = client.get_default_database("checkpointing_db")
    if creates_indexes:
        try:
            return MongoDBSaver(client, database.name, names["checkpoints"], names["writes"], serde=serde)
        except BaseException:
            client.close()
            raise
    saver = MongoDBSaver.__new__(MongoDBSaver)
    saver.client, saver.db, saver.serde = client, database, serde
    saver.checkpoint_collection, saver.writes_collection = (database[name] for name in names.values())
    return saver


def mongo_checkpoints(saver: Any, thread_id: str, before: Any = None) -> Checkpoints:
    # Reading one namespace at a time follows the saver's index, so that the database need not sort.
    for namespace in saver.checkpoint_collection.distinct("checkpoint_ns", {"thread_id": thread_id}):
        yield from saver.list(thread_config(thread_id, checkpoint_ns=namespace), before=before)
