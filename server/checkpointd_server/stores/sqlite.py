"""The store on SQLite, in a file or in memory."""

import errno
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeVar

import aiosqlite

from checkpointd_server.errors import DataLossError, ServiceError, StartupError, StoreFullError, UnavailableError
from checkpointd_server.stores.base import FORMAT, Commit, Hit, Record, Snapshot, Span, Store, check_format, no_store
from checkpointd_server.stores.commit_queue import CommitQueue, Outcome

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"ckpd")
_BUSY_SECONDS = 10.0
_RESERVE_BYTES = 32 << 20
_FULL = "the disk that holds the SQLite file is full: delete threads, or make room on it"

# Records keep their rowid: a WITHOUT ROWID table spills each row of over 1 kB into a page of its own.
_MIGRATIONS: dict[int, Sequence[str]] = {
    1: (
        "CREATE TABLE threads (id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE,"
        " version INTEGER NOT NULL, header BLOB NOT NULL)",
        "CREATE TABLE records (thread INTEGER NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, UNIQUE (thread, key))",
        "CREATE TABLE entries (entry BLOB PRIMARY KEY, thread INTEGER NOT NULL) WITHOUT ROWID",
        f"PRAGMA application_id = {_APPLICATION_ID}",
    ),
    2: (),  # It changes only what headers and records may hold.
}


class _Connection(aiosqlite.Connection):
    """Runs a whole operation in one hop to the connection's thread, instead of one hop a statement."""

    def __init__(self, path: str) -> None:
        super().__init__(lambda: sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None), 64)

    async def run_in_thread(self, operation: Callable[..., T], *arguments: object) -> T:
        result: T = await self._execute(operation, self._conn, *arguments)  # type: ignore[no-untyped-call]
        return result


class _Reserve:
    """Room on the disk, held in a file without a name. A delete needs some, as it goes through the log."""

    def __init__(self, path: str) -> None:
        self._folder = None if path == ":memory:" else Path(path).resolve().parent
        self._file: IO[bytes] | None = None

    def hold(self) -> bool:
        if self._file or not self._folder:
            return True
        try:
            disk = shutil.disk_usage(self._folder)
            size = min(_RESERVE_BYTES, disk.total // 4)
            if disk.free < size:
                return False
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self._file.fileno(), 0, size)
            else:
                self._file.write(bytes(size))
        except OSError as error:
            self.release()
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                return False
            self._folder = None  # this disk cannot keep a reserve, which is no reason to refuse writes
        return True

    def release(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


class SqliteStore(Store):
    system = "sqlite"

    def __init__(self, writer: _Connection, reader: _Connection, reserve: _Reserve, format: int) -> None:
        self.opened_format = format
        self._writer = writer
        self._reader = reader
        self._reserve = reserve
        self._queue = CommitQueue(self._commit_group, lanes=1)

    async def read(self, thread: bytes, keys: Sequence[bytes] = (), spans: Sequence[Span] = ()) -> Snapshot:
        return await _call(self._reader, _read, thread, keys, spans)

    async def commit(self, commit: Commit) -> bool:
        return await self._queue.commit(commit)

    async def find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        return await _call(self._reader, _find, start, end, limit)

    async def read_format(self) -> int:
        return await _call(self._reader, _read_format)

    async def migrate(self, format: int) -> None:
        await _call(self._writer, _with_reserve, self._reserve, _migrate, format - 1, format)

    async def compact(self) -> None:
        while await _call(self._writer, _with_reserve, self._reserve, _vacuum):
            pass

    async def close(self) -> None:
        await self._queue.drain()
        await self._reader.close()
        self._reserve.release()
        await self._writer.close()

    async def _commit_group(self, commits: list[Commit]) -> list[Outcome]:
        return list(await _call(self._writer, _commit_in_room, self._reserve, commits))


async def _call(connection: _Connection, operation: Callable[..., T], *arguments: object) -> T:
    try:
        return await connection.run_in_thread(operation, *arguments)
    except sqlite3.Error as error:
        raise _translate(error) from error


def _translate(error: sqlite3.Error) -> ServiceError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        return StoreFullError(_FULL)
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


def _commit_in_room(db: sqlite3.Connection, reserve: _Reserve, commits: list[Commit]) -> list[bool]:
    """Once the disk is full, the reserve goes to the commits that free room, until it can be held again."""
    if all(commit.frees for commit in commits):
        return _with_reserve(db, reserve, _commit, commits)
    if not reserve.hold():
        raise StoreFullError(_FULL)
    return _commit(db, commits)


def _with_reserve(db: sqlite3.Connection, reserve: _Reserve, operation: Callable[..., T], *arguments: object) -> T:
    try:
        return operation(db, *arguments)
    except sqlite3.Error as error:
        if not isinstance(_translate(error), StoreFullError):
            raise
    reserve.release()
    db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # lets the log start again from its beginning
    # Zeroing a freed page takes a page of the log. `compact` cuts those pages off the file anyway.
    db.execute("PRAGMA secure_delete = FAST")
    try:
        return operation(db, *arguments)
    finally:
        db.execute("PRAGMA secure_delete = ON")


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
    db.executescript("PRAGMA incremental_vacuum(512)")  # `execute` would free one page only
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
    check_format(path, version)
    return False


def _read_format(db: sqlite3.Connection) -> int:
    format: int = db.execute("PRAGMA user_version").fetchone()[0]
    return format


def _migrate(db: sqlite3.Connection, old: int, new: int) -> None:
    db.execute("BEGIN IMMEDIATE")
    with db:
        if _read_format(db) == old:
            for format in range(old + 1, new + 1):
                for statement in _MIGRATIONS[format]:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {new}")


def _prepare(db: sqlite3.Connection, path: str) -> int:
    """Sets the connection up, makes the schema if needed, and gives the format."""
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
    db.execute("PRAGMA fullfsync = ON")  # On macOS a plain sync leaves the data in the drive's cache.
    db.execute("PRAGMA secure_delete = ON")
    db.execute(f"PRAGMA journal_size_limit = {4 << 20}")
    _migrate(db, 0, FORMAT)
    return _read_format(db)


def _path_of(url: str) -> str:
    if url == "memory://":
        return ":memory:"
    path = url.removeprefix("sqlite:///")
    if path == url or not path or "?" in path:
        raise StartupError("--store must read sqlite:///relative.db, sqlite:////absolute.db or memory://")
    if not Path(path).absolute().parent.is_dir():
        raise StartupError(f"the folder {Path(path).parent} does not exist: create it, or change --store")
    return path


async def connect(url: str, create: bool) -> Store:
    path = _path_of(url)
    if not (create or os.path.isfile(path)):
        raise no_store(path)
    opened: list[_Connection] = []
    try:
        opened.append(_Connection(path))
        await opened[0]
        format = await opened[0].run_in_thread(_prepare, path)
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
    reserve = _Reserve(path)
    reserve.hold()
    return SqliteStore(opened[0], opened[-1], reserve, format)
