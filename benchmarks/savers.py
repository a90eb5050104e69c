"""The savers that are compared. Each function gives a way to open one, again and again, on the same data."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, nullcontext
from typing import Any

import asyncmy
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.mongodb import MongoDBSaver
from langgraph.checkpoint.mysql.asyncmy import AsyncMySaver
from langgraph.checkpoint.mysql.pymysql import PyMySQLSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from checkpointd.langgraph import RemoteSaver

Opener = Callable[[], AbstractAsyncContextManager[BaseCheckpointSaver[Any]]]

_POSTGRES_OPTIONS = {"row_factory": dict_row, "autocommit": True, "prepare_threshold": 0}


class _Floor(BaseCheckpointSaver[int]):
    """Keeps each thread's last checkpoint as it is: what a run costs with no saving at all."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[str, CheckpointTuple] = {}

    def get_tuple(self, config: Any) -> CheckpointTuple | None:
        return self._last.get(config["configurable"]["thread_id"])

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        thread_id = config["configurable"]["thread_id"]
        saved: Any = {"configurable": {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": checkpoint["id"]}}
        self._last[thread_id] = CheckpointTuple(saved, checkpoint, metadata, pending_writes=[])
        return saved

    def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        return None

    async def aget_tuple(self, config: Any) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        return self.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        return None


def floor() -> Opener:
    saver = _Floor()
    return lambda: nullcontext(saver)


def ours(address: str) -> Opener:
    return lambda: RemoteSaver(address)


def stock(url: str) -> Opener:
    @asynccontextmanager
    async def opened() -> AsyncIterator[BaseCheckpointSaver[Any]]:
        if url.startswith("sqlite"):
            async with AsyncSqliteSaver.from_conn_string(url.removeprefix("sqlite:///")) as on_sqlite:
                await on_sqlite.setup()
                yield on_sqlite
        elif url.startswith("mongodb"):
            with MongoDBSaver.from_conn_string(url) as on_mongo:
                yield on_mongo
        elif url.startswith("mysql"):
            async with asyncmy.create_pool(10, autocommit=True, **AsyncMySaver.parse_conn_string(url)) as connections:
                on_mysql = AsyncMySaver(connections)
                on_mysql.lock = nullcontext()  # as for PostgreSQL below
                await on_mysql.setup()
                yield on_mysql
        else:
            async with AsyncConnectionPool(url, open=False, min_size=10, kwargs=_POSTGRES_OPTIONS) as pool:
                await pool.wait()
                on_postgres = AsyncPostgresSaver(pool)
                on_postgres.lock = nullcontext()  # its lock would let it use only one connection of the pool
                await on_postgres.setup()
                yield on_postgres

    return opened


def blocking_stock(url: str) -> Opener:
    @asynccontextmanager
    async def opened() -> AsyncIterator[BaseCheckpointSaver[Any]]:
        with ExitStack() as stack:
            if url.startswith("postgres"):
                pool = stack.enter_context(ConnectionPool(url, open=False, min_size=10, kwargs=_POSTGRES_OPTIONS))
                pool.wait()
                saver: Any = PostgresSaver(pool)
                saver.lock = nullcontext()
            else:
                kind = SqliteSaver if url.startswith("sqlite") else PyMySQLSaver
                saver = stack.enter_context(kind.from_conn_string(url.removeprefix("sqlite:///")))
            saver.setup()
            yield saver

    return stock(url) if url.startswith("mongodb") else opened
