"""The store on SQLite, in a file or in memory."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import aiosqlite

from checkpointd_server.errors import DataLossError, ServiceError, StartupError, StoreFullError, UnavailableError
from checkpointd_server.stores.base import FORMAT, Commit, Hit, Record, Snapshot, Span, Store

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"ckpd")
_BUSY_SECONDS = 10.0
_GROUP_BYTES = 4 << 20

# Records keep their rowid: a WITHOUT ROWID table spills each row of over 1 kB into a page of its own.
_SCHEMA = (
    "CREATE TABLE threads (id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE,"
    " version INTEGER NOT NULL, header BLOB NOT NULL)",
    "CREATE TABLE records (thread INTEGER NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, UNIQUE (thread, key))",
    "CREATE TABLE entries (entry BLOB PRIMARY KEY, thread INTEGER NOT NULL) WITHOUT ROWID",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


class _Connection(aiosqlite.Connection):
    """Runs a whole operation in one hop to the connection's thread, instead of one hop a statement."""

    def __init__(self, path: str) -> None:
        super().__init__(lambda: sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None), 64)

    async def run(self, operation: Callable[..., T], *arguments: object) -> T:
        result: T = await self._execute(operation, self._conn, *arguments)  # type: ignore[no-untyped-call]
        return result


class SqliteStore(Store):
    system = "sqlite"

    def __init__(self, writer: _Connection, reader: _Connection) -> None:
        self._writer = writer
        self._reader = reader
        self._waiting: list[tuple[Commit, asyncio.Future[bool]]] = []
        self._committer: asyncio.Task[None] | None = None

    async def read(self, thread: bytes, keys: Sequence[bytes] = (), spans: Sequence[Span] = ()) -> Snapshot:
        return await _call(self._reader, _read, thread, keys, spans)

    async def commit(self, commit: Commit) -> bool:
        outcome: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((commit, outcome))
        if self._committer is None:
            self._committer = asyncio.create_task(self._commit_waiting())
        return await outcome

    async def find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        return await _call(self._reader, _find, start, end, limit)

    async def compact(self) -> None:
        while await _call(self._writer, _vacuum):
            pass

    async def close(self) -> None:
        if self._committer:
            await self._committer
        await self._reader.close()
        await self._writer.close()

    async def _commit_waiting(self) -> None:
        """Commits that arrive during one sync share the next."""
        try:
            while self._waiting:
                count = size = 0
                while count < len(self._waiting) and size < _GROUP_BYTES:
                    size += sum(map(len, self._waiting[count][0].puts.values()))
                    count += 1
                group, self._waiting = self._waiting[:count], self._waiting[count:]
                await self._commit_group(group)
        finally:
            self._committer = None

    async def _commit_group(self, group: list[tuple[Commit, asyncio.Future[bool]]]) -> None:
        try:
            results = await _call(self._writer, _commit, [commit for commit, _ in group])
        except Exception as error:
            if len(group) > 1 and isinstance(error, StoreFullError):
                for one in group:  # a delete must not fail for its neighbour's size
                    await self._commit_group([one])
                return
            for _, outcome in group:
                if not outcome.done():
                    outcome.set_exception(error)
        else:
            for (_, outcome), result in zip(group, results, strict=True):
                if not outcome.done():
                    outcome.set_result(result)


async def _call(connection: _Connection, operation: Callable[..., T], *arguments: object) -> T:
    try:
        return await connection.run(operation, *arguments)
    except sqlite3.Error as error:
        raise _translate(error) from error


def _translate(error: sqlite3.Error) -> ServiceError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        return StoreFullError("the disk that holds the SQLite file is full: delete threads, or make room on it")
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return DataLossError(f"the SQLite file is damaged ({error}): restore it from a backup")
    return UnavailableError(f"SQLite failed: {error}")


def _read(db: sqlite3.Connection, thread: bytes, keys: Sequence[bytes], spans: Sequence[Span]) -> Snapshot:
    db.execute("BEGIN")
    try:
        row = db.execute("SELECT id, version, header FROM threads WHERE key = ?", (thread,)).fetchone()
        number, version, header = row or (0, 0, b"")
        found: dict[bytes, bytes] = {}
        for first in range(0, len(keys), 500):
            some = keys[first : first + 500]
            query = f"SELECT key, value FROM records WHERE thread = ? AND key IN ({','.join('?' * len(some))})"
            found.update(db.execute(query, (number, *some)))
        return Snapshot(version, header, found, [_scan(db, number, span) for span in spans], time.time_ns() // 1000)
    finally:
        db.rollback()


def _scan(db: sqlite3.Connection, number: int, span: Span) -> list[Record]:
    value = "x''" if span.keys_only else "value"
    return db.execute(
        f"SELECT key, {value} FROM records WHERE thread = ? AND key >= ? AND key < ?"
        f" ORDER BY key {'DESC' if span.reverse else 'ASC'} LIMIT ?",
        (number, span.start, span.end, -1 if span.limit is None else span.limit),
    ).fetchall()


def _find(db: sqlite3.Connection, start: bytes, end: bytes, limit: int) -> list[Hit]:
    rows = db.execute(
        "SELECT entry, coalesce(header, x'') FROM entries LEFT JOIN threads ON id = thread"
        " WHERE entry >= ? AND entry < ? ORDER BY entry LIMIT ?",
        (start, end, limit),
    )
    return [Hit(*row) for row in rows]


def _commit(db: sqlite3.Connection, commits: list[Commit]) -> list[bool]:
    db.execute("BEGIN IMMEDIATE")  # upgrading a read transaction would ignore the busy timeout
    try:
        results = [_apply(db, commit) for commit in commits]
        db.commit()
    except BaseException:
        db.rollback()
        raise
    return results


def _apply(db: sqlite3.Connection, commit: Commit) -> bool:
    row = db.execute("SELECT id, version FROM threads WHERE key = ?", (commit.thread,)).fetchone()
    number, version = row or (0, 0)
    if version != commit.if_version:
        return version == commit.version
    for key in commit.if_absent:
        if db.execute("SELECT 1 FROM records WHERE thread = ? AND key = ?", (number, key)).fetchone():
            return False
    if commit.header is None:
        db.execute("DELETE FROM threads WHERE id = ?", (number,))
    elif row:
        db.execute("UPDATE threads SET version = ?, header = ? WHERE id = ?", (commit.version, commit.header, number))
    else:
        values = (commit.thread, commit.version, commit.header)
        number = db.execute("INSERT INTO threads (key, version, header) VALUES (?, ?, ?)", values).lastrowid
    if commit.deletes:
        db.executemany("DELETE FROM records WHERE thread = ? AND key = ?", [(number, key) for key in commit.deletes])
    if commit.puts:
        db.executemany("REPLACE INTO records VALUES (?, ?, ?)", [(number, *put) for put in commit.puts.items()])
    if commit.remove_entries:
        db.executemany("DELETE FROM entries WHERE entry = ?", [(entry,) for entry in commit.remove_entries])
    if commit.add_entries:
        db.executemany("REPLACE INTO entries VALUES (?, ?)", [(entry, number) for entry in commit.add_entries])
    return True


def _vacuum(db: sqlite3.Connection) -> bool:
    """Shrinks the file by a bounded step, so that commits get their turn. True if there is more to do."""
    (before,) = db.execute("PRAGMA freelist_count").fetchone()
    db.executescript("PRAGMA incremental_vacuum(2048)")  # `execute` would free one page only
    (after,) = db.execute("PRAGMA freelist_count").fetchone()
    if 0 < after < before:
        return True
    # Deleted bytes stay in the log until it is cut. Another program's long read must not hold up writes.
    db.execute("PRAGMA busy_timeout = 250")
    try:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        db.execute(f"PRAGMA busy_timeout = {int(_BUSY_SECONDS * 1000)}")
    return False


def _is_new(db: sqlite3.Connection, path: str) -> bool:
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application == 0 and tables == 0:
        return True
    if application != _APPLICATION_ID:
        raise StartupError(
            f"{path} is another program's SQLite database: give --store a new file,"
            " and use `checkpointd import` to copy a LangGraph saver's threads into it"
        )
    if version > FORMAT:
        raise StartupError(f"{path} has format {version}, and this release reads up to {FORMAT}: upgrade checkpointd")
    return False


def _prepare(db: sqlite3.Connection, path: str) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            if _is_new(db, path):  # checked before anything is written to a file that may not be ours
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # has no effect once the file is in WAL mode
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Servers that start together meet here, where SQLite does not wait for the lock by itself.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA secure_delete = ON")
    db.execute(f"PRAGMA journal_size_limit = {4 << 20}")
    db.execute("BEGIN IMMEDIATE")
    if _is_new(db, path):
        for statement in _SCHEMA:
            db.execute(statement)
    db.commit()


def _path_of(url: str) -> str:
    if url == "memory://":
        return ":memory:"
    path = url.removeprefix("sqlite:///")
    if path == url or not path or "?" in path:
        raise StartupError("--store must read sqlite:///relative.db, sqlite:////absolute.db or memory://")
    if not Path(path).absolute().parent.is_dir():
        raise StartupError(f"the folder {Path(path).parent} does not exist: create it, or change --store")
    return path


async def connect(url: str) -> Store:
    path = _path_of(url)
    opened: list[_Connection] = []
    try:
        opened.append(_Connection(path))
        await opened[0]
        await opened[0].run(_prepare, path)
        if path != ":memory:":  # reads do not wait for a sync
            opened.append(_Connection(path))
            await opened[1]
    except (sqlite3.Error, StartupError) as error:
        for connection in opened:
            with suppress(sqlite3.Error):
                await connection.close()
        if isinstance(error, StartupError):
            raise
        raise StartupError(f"cannot use {path} ({error}): give --store a new file or checkpointd's own") from None
    return SqliteStore(opened[0], opened[-1])
