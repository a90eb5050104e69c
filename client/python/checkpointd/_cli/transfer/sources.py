"""Opens a stock LangGraph saver as the source of an import, in such a way that it cannot write."""

import sqlite3
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

from langgraph.checkpoint.base import CheckpointTuple

from checkpointd._errors import InvalidArgumentError
from checkpointd.langgraph._migration.transcoding import Transcoder

_PAGE = 50

Checkpoints = Generator[CheckpointTuple, None, None]


class StockSaver(NamedTuple):
    thread_ids: list[str]
    checkpoints: Callable[[str], Checkpoints]
    """Gives the checkpoints of a thread, newest first in each namespace. Callers read one thread at a time."""
    size_bytes: int | None


def open_saver(url: str, transcoder: Transcoder) -> AbstractContextManager[StockSaver]:
    scheme = url.partition("://")[0]
    if not (opener := _OPENERS.get(scheme)):
        raise InvalidArgumentError(
            f"the source must be an archive, or a URL that starts with {'://, '.join(_OPENERS)}://"
        )
    return opener(url, transcoder)


@contextmanager
def _package(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InvalidArgumentError(f"this source is read with its own saver: run pip install {name}") from None


def _config(thread_id: str, **more: str) -> Any:
    return {"configurable": {"thread_id": thread_id, **more}}


@contextmanager
def _sqlite(url: str, transcoder: Transcoder) -> Iterator[StockSaver]:
    with _package("langgraph-checkpoint-sqlite"):
        from langgraph.checkpoint.sqlite import SqliteSaver
    path = Path(url.removeprefix("sqlite:///"))
    if not url.startswith("sqlite:///") or not path.is_file():
        raise InvalidArgumentError("there is no such file: write sqlite:///relative.db or sqlite:////absolute.db")
    uri = f"file:{quote(str(path.resolve()))}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True, check_same_thread=False, timeout=30)) as connection:
        columns = {row[1] for row in connection.execute("PRAGMA table_info(writes)")}
        if "task_id" not in columns:
            raise InvalidArgumentError("the file has no tables of LangGraph's SQLite saver")
        saver = SqliteSaver(connection, serde=transcoder)
        # The saver's own set-up would write to the file.
        saver.is_setup, saver._has_task_path = True, "task_path" in columns
        thread_ids = [row[0] for row in connection.execute("SELECT DISTINCT thread_id FROM checkpoints")]
        pages, page_size = (connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))

        def checkpoints(thread_id: str) -> Checkpoints:
            yield from saver.list(_config(thread_id))

        yield StockSaver(thread_ids, checkpoints, pages * page_size)


@contextmanager
def _postgres(url: str, transcoder: Transcoder) -> Iterator[StockSaver]:
    with _package("langgraph-checkpoint-postgres 'psycopg[binary]'"):
        import psycopg
        from langgraph.checkpoint.postgres import PostgresSaver
        from psycopg.rows import dict_row

    with closing(psycopg.connect(url, prepare_threshold=None, row_factory=dict_row)) as connection:
        # These apply to each transaction. A pooler would hand a setting of the session on to the application.
        connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
        saver = PostgresSaver(connection, serde=transcoder)

        def column(query: Any, *parameters: str) -> list[Any]:
            return [next(iter(row.values())) for row in connection.execute(query, parameters)]

        def checkpoints(thread_id: str) -> Checkpoints:
            with connection.transaction():
                for namespace in column(
                    "SELECT DISTINCT checkpoint_ns FROM checkpoints WHERE thread_id = %s", thread_id
                ):
                    config, before = _config(thread_id, checkpoint_ns=namespace), None
                    while True:  # The saver fetches all that it lists at once, so this asks for pages.
                        yield from (page := list(saver.list(config, before=before, limit=_PAGE)))
                        if len(page) < _PAGE:
                            break
                        before = page[-1].config

        with connection.transaction():
            if column("SELECT to_regclass('checkpoint_blobs')") == [None]:
                raise InvalidArgumentError(
                    "the database has no tables of LangGraph's PostgreSQL saver."
                    " For another schema, add ?options=-csearch_path%3DNAME to the URL"
                )
            thread_ids = column("SELECT DISTINCT thread_id FROM checkpoints")
            tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
            size = sum(column("SELECT pg_total_relation_size(%s)", table)[0] for table in tables)
        yield StockSaver(thread_ids, checkpoints, size)


@contextmanager
def _mongo(url: str, transcoder: Transcoder) -> Iterator[StockSaver]:
    with _package("langgraph-checkpoint-mongodb"):
        import pymongo
        from langgraph.checkpoint.mongodb import MongoDBSaver

    base, _, query = url.partition("?")
    names = {"checkpoints": "checkpoints", "writes": "checkpoint_writes"}
    options = parse_qsl(query)
    names |= {name: value for name, value in options if name in names}
    rest = urlencode([option for option in options if option[0] not in names])
    with pymongo.MongoClient[Any](f"{base}?{rest}" if rest else base) as client:
        saver = MongoDBSaver.__new__(MongoDBSaver)  # Its constructor would create indexes.
        saver.client, saver.db, saver.serde = client, client.get_default_database("checkpointing_db"), transcoder
        saver.checkpoint_collection, saver.writes_collection = (saver.db[name] for name in names.values())
        grouped = saver.checkpoint_collection.aggregate(
            [{"$sort": {"thread_id": 1}}, {"$group": {"_id": "$thread_id"}}]
        )
        if not (thread_ids := [row["_id"] for row in grouped]):
            raise InvalidArgumentError(
                f"there are no checkpoints in {saver.checkpoint_collection.full_name}."
                " Name the database as the URL's path, and other collections as ?checkpoints=NAME&writes=NAME"
            )

        def checkpoints(thread_id: str) -> Checkpoints:
            # Reading one namespace at a time follows the saver's index, so that the database need not sort.
            for namespace in saver.checkpoint_collection.distinct("checkpoint_ns", {"thread_id": thread_id}):
                yield from saver.list(_config(thread_id, checkpoint_ns=namespace))

        try:
            size = sum(saver.db.command("collStats", name)["size"] for name in names.values())
        except pymongo.errors.OperationFailure:
            size = None
        yield StockSaver(thread_ids, checkpoints, size)


_OPENERS = {"sqlite": _sqlite, "postgresql": _postgres, "postgres": _postgres, "mongodb": _mongo, "mongodb+srv": _mongo}
