"""The store on PostgreSQL. Its tables and functions are in `migrations`."""

import asyncio
import struct
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any

import asyncpg

from checkpointd_server.errors import DataLossError, ServiceError, StartupError, StoreFullError, UnavailableError
from checkpointd_server.stores.base import (
    FORMAT,
    THREAD_BYTES,
    Commit,
    Hit,
    Record,
    Snapshot,
    Span,
    Store,
    check_format,
    no_store,
)
from checkpointd_server.stores.commit_queue import CommitQueue
from checkpointd_server.stores.network import ANSWER_SECONDS, NetworkStore
from checkpointd_server.stores.postgres.target import Target
from checkpointd_server.stores.urls import StoreUrl

_READERS = 8
_WRITERS = 2
_RESERVED_SECONDS = 10.0
_VACUUM_SECONDS = 60.0
_FULL = "PostgreSQL's disk is full: delete threads, or make room on it"
_LOCK_SCHEMA = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'ckpd')})"
_FUNCTION_SETTINGS = (
    "LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off"
    f" SET plan_cache_mode = force_generic_plan SET lock_timeout = '{ANSWER_SECONDS:.0f}s'"
)


class PostgresStore(NetworkStore):
    """Keeps its own connections, since asyncpg's pool waits for a silent one to confirm a cancellation."""

    system = "postgresql"
    title = "PostgreSQL"

    def __init__(self, url: StoreUrl) -> None:
        super().__init__(url)
        self._name = url.take_name("schema")
        self._schema = f'"{self._name}"'
        self._format_query = f"SELECT coalesce(max(format), 0) FROM {self._schema}.checkpointd_format"
        self._pooled = url.take("pgbouncer") == "true"
        self._target = Target(url)
        self._idle: list[asyncpg.Connection[asyncpg.Record]] = []
        self._readers = asyncio.Semaphore(_READERS)
        self._was_full = False
        self._reserved_until = 0.0

    async def _prepare(self, create: bool) -> None:
        try:
            connection = await self._connect(cache=False)
        except OSError as error:
            if cause := self._target.explain(error):
                raise StartupError(cause) from None
            raise
        try:
            if connection.get_server_version().major < 14:
                raise StartupError("checkpointd needs PostgreSQL 14 or later: upgrade it")
            # A pooler makes up the process id that it greets with. It may not keep named statements.
            self._pooled |= await connection.fetchval("SELECT pg_backend_pid()") != connection.get_server_pid()
            async with connection.transaction(isolation="read_committed"):
                await connection.execute(_LOCK_SCHEMA)
                await self._make_schema(connection, create)
        except asyncpg.InsufficientPrivilegeError as error:
            raise StartupError(
                f"this PostgreSQL role cannot use the schema {self._name} ({self._url.describe(error)}):"
                " start checkpointd once as a role that can create it, then grant this one USAGE on the schema"
                " and SELECT, INSERT, UPDATE, DELETE, TRUNCATE on its tables"
            ) from None
        finally:
            connection.terminate()
        self._queues = [CommitQueue(self._commit_group, _WRITERS)]

    async def _make_schema(self, connection: "asyncpg.Connection[asyncpg.Record]", create: bool) -> None:
        # IF NOT EXISTS would ask for the right to create, also when there is nothing to create.
        tables = await connection.fetch(
            "SELECT relname FROM pg_namespace n LEFT JOIN pg_class"
            " ON relnamespace = n.oid AND relname = 'checkpointd_format' WHERE nspname = $1",
            self._name,
        )
        if not tables or not tables[0][0]:
            if not create:
                raise no_store(f"the PostgreSQL schema {self._name}")
            if not tables:
                await connection.execute(f"CREATE SCHEMA {self._schema}")
            for format in range(1, FORMAT + 1):
                await connection.execute(self._migration(format))
        self.opened_format = check_format("the store in PostgreSQL", await connection.fetchval(self._format_query))

    def _migration(self, format: int) -> str:
        script = files(__name__).joinpath(f"migrations/{format:04}.sql").read_text()
        return script.format(schema=self._schema, settings=_FUNCTION_SETTINGS, thread_bytes=THREAD_BYTES)

    async def _read_format(self) -> int:
        format: int = (await self._query(self._format_query))[0][0]
        return format

    async def _check_writable(self) -> None:
        if (await self._query("SELECT current_setting('transaction_read_only')"))[0][0] == "on":
            raise UnavailableError("it is read-only")

    async def _migrate(self, format: int) -> None:
        connection = await self._connect(cache=False)
        try:
            async with connection.transaction(isolation="read_committed"):
                await connection.execute(_LOCK_SCHEMA)
                if await connection.fetchval(self._format_query) == format - 1:
                    await connection.execute(self._migration(format))
        finally:
            connection.terminate()

    async def commit(self, commit: Commit) -> bool:
        if not commit.frees and time.monotonic() < self._reserved_until:
            raise StoreFullError(_FULL)
        try:
            return await super().commit(commit)
        except StoreFullError:
            self._was_full = True
            if not commit.frees:
                raise
        # Other writes are kept from the room that this makes, until the sweep that follows a delete.
        self._reserved_until = time.monotonic() + _RESERVED_SECONDS
        await self._maintain(ANSWER_SECONDS, f"TRUNCATE {self._schema}.checkpointd_reserve")
        return await super().commit(commit)

    async def compact(self) -> None:
        """Autovacuum sees to this, but a full disk should not wait for it."""
        if self._was_full:
            self._was_full = False
            tables = ", ".join(f"{self._schema}.checkpointd_{table}" for table in ("records", "entries", "threads"))
            await self._maintain(_VACUUM_SECONDS, f"VACUUM (SKIP_LOCKED) {tables}")
            await self._maintain(ANSWER_SECONDS, f"SELECT {self._schema}.checkpointd_refill()")
            self._reserved_until = 0.0

    async def _maintain(self, seconds: float, statement: str) -> None:
        with suppress(StoreFullError, UnavailableError):  # the role may lack the right, or the disk the room
            await self._try(seconds, self._query, statement)

    async def _read(self, thread: bytes, keys: Sequence[bytes], spans: Sequence[Span]) -> Snapshot:
        columns = zip(*spans, strict=True) if spans else [()] * len(Span._fields)
        async with self._readers:
            head, *rows = await self._call("checkpointd_read", thread, list(keys), *columns)
        version, now = struct.unpack(">qq", head[1])
        parts: list[list[Record]] = [[] for _ in range(len(spans) + 1)]
        for part, key, value in rows:
            parts[part].append((key, value))
        return Snapshot(version, head[2] or b"", dict(parts[0]), parts[1:], now)

    async def _commit(self, commits: list[Commit]) -> list[bool]:
        ordered = sorted(commits, key=lambda commit: commit.thread)
        threads = [commit.thread for commit in ordered]
        rows = await self._call(
            "checkpointd_commit",
            threads,
            [commit.if_version for commit in ordered],
            [commit.version for commit in ordered],
            [commit.header for commit in ordered],
            *_flatten(commit.if_absent for commit in ordered),
            *_flatten(commit.deletes for commit in ordered),
            *_flatten(commit.remove_entries for commit in ordered),
            *_flatten(commit.add_entries for commit in ordered),
            *_flatten(commit.puts for commit in ordered),
            [value for commit in ordered for value in commit.puts.values()],
        )
        outcomes = dict(zip(threads, rows[0][0], strict=True))
        return [outcomes[commit.thread] for commit in commits]

    async def _find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        async with self._readers:
            return [Hit(*row) for row in await self._call("checkpointd_find", start, end, limit)]

    async def _call(self, function: str, *arguments: object) -> list[Any]:
        places = ",".join([f"${number + 1}" for number in range(len(arguments))])
        return await self._query(f"SELECT * FROM {self._schema}.{function}({places})", *arguments)

    async def _query(self, statement: str, *arguments: object) -> list[Any]:
        connection = self._idle.pop() if self._idle else await self._connect(cache=not self._pooled)
        try:
            rows = await connection.fetch(statement, *arguments)
        except BaseException:
            connection.terminate()
            raise
        self._idle.append(connection)
        return rows

    async def _connect(self, cache: bool) -> "asyncpg.Connection[asyncpg.Record]":
        connection: asyncpg.Connection[asyncpg.Record] = await asyncpg.connect(
            **self._target.arguments, statement_cache_size=8 if cache else 0, max_cached_statement_lifetime=0
        )
        return connection

    def _recognize(self, error: Exception) -> ServiceError | None:
        # After a PANIC, such as for a full log, a commit's fate is not known.
        if isinstance(error, asyncpg.DiskFullError) and error.as_dict().get("severity_en") == "ERROR":
            return StoreFullError(_FULL)
        if isinstance(error, asyncpg.DataCorruptedError | asyncpg.IndexCorruptedError):
            return DataLossError(f"PostgreSQL's data is damaged ({self._url.describe(error)}): restore a backup")
        return None

    async def _reconnect(self, error: Exception) -> None:
        await self._close()

    async def _close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()


def _flatten(groups: Iterable[Collection[bytes]]) -> tuple[list[int], list[bytes]]:
    """The items of all groups, after the position of each one's group, from 1."""
    owners: list[int] = []
    items: list[bytes] = []
    for position, group in enumerate(groups, 1):
        owners += [position] * len(group)
        items += group
    return owners, items


async def connect(url: str, create: bool) -> Store:
    return await PostgresStore(StoreUrl(url)).open(create)
