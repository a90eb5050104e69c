"""Opens a stock LangGraph saver as the source of an import, in such a way that it cannot write."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import NamedTuple

from checkpointd._cli.transfer import databases, urls
from checkpointd._cli.transfer.databases import Checkpoints
from checkpointd._errors import InvalidArgumentError
from checkpointd.langgraph._migration.transcoding import Transcoder


class NoSaverError(InvalidArgumentError):
    """The database may still hold a store."""


class StockSaver(NamedTuple):
    thread_ids: list[str]
    checkpoints: Callable[[str], Checkpoints]
    """Gives the checkpoints of a thread, newest first in each namespace. Callers read one thread at a time."""
    size_bytes: int | None


def open_saver(url: str, transcoder: Transcoder) -> AbstractContextManager[StockSaver]:
    kind, url = urls.checked(url)
    return {"sqlite": _sqlite, "postgres": _postgres, "mongo": _mongo}[kind](url, transcoder)


@contextmanager
def _sqlite(url: str, transcoder: Transcoder) -> Iterator[StockSaver]:
    with closing(databases.sqlite_connection(url, writes=False)) as connection:
        from langgraph.checkpoint.sqlite import SqliteSaver

        columns = {row[1] for row in connection.execute("PRAGMA table_info(writes)")}
        if "task_id" not in columns:
            raise NoSaverError("the file has no tables of LangGraph's SQLite saver or store")
        saver = SqliteSaver(connection, serde=transcoder)
        # The saver's own set-up would write to the file.
        saver.is_setup, saver._has_task_path = True, "task_path" in columns
        thread_ids = [row[0] for row in connection.execute("SELECT DISTINCT thread_id FROM checkpoints")]
        pages, page_size = (connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))

        def checkpoints(thread_id: str) -> Checkpoints:
            yield from saver.list(databases.thread_config(thread_id))

        yield StockSaver(thread_ids, checkpoints, pages * page_size)


@contextmanager
def _postgres(url: str, transcoder: Transcoder) -> Iterator[StockSaver]:
    saver = databases.postgres_saver(url, transcoder, autocommit=False)
    with closing(saver.conn) as connection:
        connection.read_only = True
        column = partial(databases.postgres_column, saver)
        with connection.transaction():
            if column("SELECT to_regclass('checkpoint_blobs')") == [None]:
                raise NoSaverError(
                    "the database has no tables of LangGraph's PostgreSQL saver or store."
                    " For another schema, add ?options=-csearch_path%3DNAME to the URL"
                )
            thread_ids = column("SELECT DISTINCT thread_id FROM checkpoints")
            tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
            size = sum(column("SELECT pg_total_relation_size(%s)", table)[0] for table in tables)
        yield StockSaver(thread_ids, partial(databases.postgres_checkpoints, saver), size)


@contextmanager
def _mongo(url: str, transcoder: Transcoder) -> Iterator[StockSaver]:
    with closing(databases.mongo_saver(url, transcoder, creates_indexes=False)) as saver:
        from pymongo.errors import OperationFailure

        collections = (saver.checkpoint_collection, saver.writes_collection)
        grouped = collections[0].aggregate([{"$sort": {"thread_id": 1}}, {"$group": {"_id": "$thread_id"}}])
        if not (thread_ids := [row["_id"] for row in grouped]):
            raise InvalidArgumentError(
                f"there are no checkpoints in {collections[0].full_name}."
                " Name the database as the URL's path, and other collections as ?checkpoints=NAME&writes=NAME"
            )
        try:
            size = sum(saver.db.command("collStats", collection.name)["size"] for collection in collections)
        except OperationFailure:
            size = None
        yield StockSaver(thread_ids, partial(databases.mongo_checkpoints, saver), size)
