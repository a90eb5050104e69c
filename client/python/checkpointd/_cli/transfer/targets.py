"""Opens a stock LangGraph saver as the target of an export, and creates its tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

from checkpointd._cli.transfer import databases, urls
from checkpointd._cli.transfer.databases import Checkpoints
from checkpointd.langgraph._migration.back.values import TargetSerde
from checkpointd.langgraph._migration.back.writing import Target


def open_target(stack: ExitStack, url: str, serde: TargetSerde) -> Target:
    kind, url = urls.checked(url)
    return (_Sqlite if kind == "sqlite" else _Postgres if kind == "postgres" else _Mongo)(stack, url, serde)


class _Uncommitted(sqlite3.Connection):
    def commit(self) -> None:
        """The saver calls this after each checkpoint, and a thread must be one transaction."""


class _Sqlite(Target):
    saver: Any

    def __init__(self, stack: ExitStack, url: str, serde: TargetSerde) -> None:
        connection = databases.sqlite_connection(url, writes=True, factory=_Uncommitted)
        from langgraph.checkpoint.sqlite import SqliteSaver

        self.saver = SqliteSaver(stack.enter_context(closing(connection)), serde=serde)
        self.saver.setup()

    def checkpoints(self, thread_id: str) -> Checkpoints:
        yield from self.saver.list(databases.thread_config(thread_id))

    @contextmanager
    def atomically(self, thread_id: str) -> Iterator[None]:
        self.saver.conn.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.saver.conn.execute("COMMIT")
        finally:
            self.saver.conn.rollback()

    def is_fatal(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.OperationalError)


class _Postgres(Target):
    saver: Any
    splits_checkpoints = True

    def __init__(self, stack: ExitStack, url: str, serde: TargetSerde) -> None:
        self.saver = databases.postgres_saver(url, serde, autocommit=True)
        stack.callback(self.saver.conn.close)
        self.saver.setup()

    def checkpoints(self, thread_id: str) -> Checkpoints:
        return databases.postgres_checkpoints(self.saver, thread_id)

    def atomically(self, thread_id: str) -> AbstractContextManager[object]:
        transaction: AbstractContextManager[object] = self.saver.conn.transaction()
        return transaction

    def is_fatal(self, error: Exception) -> bool:
        return databases.stops_postgres(self.saver.conn, error)


class _Mongo(Target):
    """A server without a replica set has no transactions, and elsewhere they last at most a minute.

    So while a thread is written, its latest checkpoint is a guard that no serializer reads. A run on a part of a
    thread then fails, with the guard's type in its error.
    """

    saver: Any
    counts_versions = ignores_task_paths = True
    _GUARD_ID = "~unfinished"
    _UNAUTHORIZED = 13

    def __init__(self, stack: ExitStack, url: str, serde: TargetSerde) -> None:
        self.saver = stack.enter_context(closing(databases.mongo_saver(url, serde, creates_indexes=True)))

    def _guard(self, thread_id: str) -> dict[str, str]:
        return {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": self._GUARD_ID}

    def checkpoints(self, thread_id: str) -> Checkpoints:
        return databases.mongo_checkpoints(self.saver, thread_id, {"configurable": self._guard(thread_id)})

    @contextmanager
    def atomically(self, thread_id: str) -> Iterator[None]:
        content = {"type": "an unfinished checkpointd export", "checkpoint": b"", "metadata": {}}
        self.saver.checkpoint_collection.update_one(self._guard(thread_id), {"$set": content}, upsert=True)
        yield
        self.saver.checkpoint_collection.delete_one(self._guard(thread_id))

    def is_unfinished(self, thread_id: str) -> bool:
        return bool(self.saver.checkpoint_collection.find_one(self._guard(thread_id)))

    def clear(self, thread_id: str) -> None:
        for collection in (self.saver.checkpoint_collection, self.saver.writes_collection):
            collection.delete_many({"thread_id": thread_id, "checkpoint_id": {"$ne": self._GUARD_ID}})

    def is_fatal(self, error: Exception) -> bool:
        from pymongo.errors import ConnectionFailure

        return isinstance(error, ConnectionFailure) or getattr(error, "code", None) == self._UNAUTHORIZED
