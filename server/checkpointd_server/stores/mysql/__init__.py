"""The store on MySQL and MariaDB. Its tables and SQL are in `statements`."""

import asyncio
import logging
import time
from collections.abc import Sequence
from ssl import SSLContext
from typing import Any

import cryptography  # noqa: F401 (the driver would miss it only at a login after MySQL has restarted)
from asyncmy import Connection, MySQLError
from asyncmy.constants import CLIENT

from checkpointd_server.errors import DataLossError, ServiceError, StartupError, StoreFullError
from checkpointd_server.stores.base import FORMAT, Commit, Hit, Snapshot, Span, Store, check_format, no_store
from checkpointd_server.stores.commit_queue import CommitQueue
from checkpointd_server.stores.mysql import options
from checkpointd_server.stores.mysql.statements import MARK, READ_ONLY, TABLES, Statements
from checkpointd_server.stores.network import ANSWER_SECONDS, NetworkStore
from checkpointd_server.stores.urls import StoreUrl

_log = logging.getLogger("checkpointd")

_READERS = 8
_WRITERS = 2
_PACKET_BYTES = 32 << 20  # the largest commit, in hexadecimal
_IDLE_SECONDS = 20
# An error leaves its transaction open until the connection ends. If we have been cut off by then, only MySQL's
# `wait_timeout` frees the locks. So that is short, and we give up an idle connection before MySQL does.
_SESSION = (
    f"SET SESSION wait_timeout = {_IDLE_SECONDS + 10}, innodb_lock_wait_timeout = {ANSWER_SECONDS:.0f},"
    " sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_select_limit = 18446744073709551615,"
    " sql_big_selects = 1, sql_safe_updates = 0, completion_type = 'NO_CHAIN'",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
)
_IS_READ_ONLY = "it is read-only, as a replica is, and checkpointd needs the primary"

# MySQL's error numbers.
_TABLE_DENIED = 1142
_TABLE_FULL = 1114
_DAMAGED = {1034, 1194, 1712, 1812, 1814, 1877}  # an index or a table is corrupt, or its file is gone

Rows = list[Any]


class MysqlStore(NetworkStore):
    system = "mysql"
    title = "MySQL"

    def __init__(self, url: StoreUrl) -> None:
        super().__init__(url)
        self._prefix = url.take_name("prefix")
        self._sql = Statements(self._prefix)
        self._options = options.parse(url.for_driver())
        self._hosts = self._options.hosts
        self._idle: list[tuple[Connection, float]] = []
        self._readers = asyncio.Semaphore(_READERS)

    async def _prepare(self, create: bool) -> None:
        await self._check_server()
        try:
            self.opened_format = check_format("the store in MySQL", await self._make_schema(create))
        except MySQLError as error:
            if error.args[:1] != (_TABLE_DENIED,):
                raise
            raise StartupError(
                f"this MySQL user cannot use the tables {self._prefix}_* ({self._url.describe(error)}): start"
                " checkpointd once as a user that can create them, then grant this one SELECT, INSERT, UPDATE, DELETE"
            ) from None
        self._queues = [CommitQueue(self._commit_group, _WRITERS)]

    async def _check_server(self) -> None:
        # Unlike SELECT, SHOW does not mind a variable that is deprecated or gone.
        names = "'version', 'max_allowed_packet', 'log_bin', 'binlog_format', 'sync_binlog'"
        names += ", 'innodb_flush_log_at_trx_commit'"
        settings = dict((await self._query(f"SHOW VARIABLES WHERE variable_name IN ({names})"))[0])
        if int(settings["version"].partition(".")[0]) < 8:
            raise StartupError("checkpointd needs MySQL 8.0 or later: upgrade it")
        if int(settings["max_allowed_packet"]) < _PACKET_BYTES:
            raise StartupError("MySQL's max_allowed_packet is too small for a large write: set it to 64M")
        syncs = ["innodb_flush_log_at_trx_commit"]
        if settings["log_bin"] == "ON":
            syncs.append("sync_binlog")
            if settings.get("binlog_format") == "STATEMENT":
                raise StartupError("MySQL cannot log checkpointd's writes with binlog_format=STATEMENT: set it to ROW")
        for name in syncs:
            if (value := settings[name]) != "1":
                _log.warning("MySQL has %s=%s, so a crash can lose acknowledged writes: set it to 1", name, value)

    async def _make_schema(self, create: bool) -> int:
        """Gives the format. A store exists once it has one, so the next server finishes what a killed one began."""
        (tables,) = await self._query(self._sql.tables())
        for name, comment in tables:
            if comment != MARK:
                raise StartupError(f"the MySQL table {name} is another program's: give --store another ?prefix=")
        # IF NOT EXISTS would ask for the right to create, also when there is nothing to create.
        has_format = any(name.lower().endswith("_format") for name, _ in tables)
        if has_format and (format := await self._read_format()):
            if format <= FORMAT and len(tables) < len(TABLES):
                raise StartupError(
                    f"one of the MySQL tables {self._prefix}_* is missing, or closed to this user:"
                    " restore a backup, or grant SELECT, INSERT, UPDATE, DELETE on it"
                )
            return format
        if not create:
            raise no_store(f"MySQL with the prefix {self._prefix}")
        await self._query(*self._sql.create(FORMAT))
        return await self._read_format()

    async def _read_format(self) -> int:
        format: int = (await self._query(self._sql.read_format()))[0][0][0]
        return format

    async def _migrate(self, format: int) -> None:
        if await self._read_format() == format - 1:
            await self._query(*self._sql.migrate(format))

    async def _read(self, thread: bytes, keys: Sequence[bytes], spans: Sequence[Span]) -> Snapshot:
        async with self._readers:
            ((read_only, now, version, header),), *parts = await self._query(*self._sql.read(thread, keys, spans))
        # A primary that steps down keeps its connections, and would answer with old data. Health notices it here too.
        if read_only:
            raise ConnectionError(_IS_READ_ONLY)
        found = {key: value for part in parts[len(spans) :] for key, value in part}
        return Snapshot(version or 0, header or b"", found, [list(part) for part in parts[: len(spans)]], now)

    async def _commit(self, commits: list[Commit]) -> list[bool]:
        ((outcomes,),) = await self._query(*self._sql.commit(commits))
        return list(map(bool, outcomes))

    async def _find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        async with self._readers:
            (rows,) = await self._query(self._sql.find(start, end, limit))
        return [Hit(entry, header or b"") for entry, header in rows]

    async def _query(self, *statements: str) -> list[Rows]:
        while self._idle and self._idle[0][1] < time.monotonic() - _IDLE_SECONDS:
            self._idle.pop(0)[0].close()
        connection = self._idle.pop()[0] if self._idle else await self._connect()
        results = await _run(connection, *statements)
        self._idle.append((connection, time.monotonic()))
        return results

    async def _connect(self) -> Connection:
        """To the first host that takes writes. One that fails is tried last the next time."""
        for host in (hosts := self._hosts):
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    connection = await self._log_in(*host, self._options.tls)
                    (((read_only,),),) = await _run(connection, *_SESSION, f"SELECT {READ_ONLY}")
                if not read_only:
                    return connection
                connection.close()
                raise ConnectionError(_IS_READ_ONLY)
            except (MySQLError, OSError):
                self._hosts = sorted(self._hosts, key=host.__eq__)
                if host is hosts[-1]:
                    raise
        raise AssertionError("a URL has a host")

    async def _log_in(self, host: str, port: int, tls: SSLContext | None) -> Connection:
        connection = Connection(  # type: ignore[no-untyped-call]
            host=host, port=port, ssl=tls, autocommit=True, program_name="checkpointd", **self._options.login
        )
        try:
            await connection.connect()
        except MySQLError:
            # The driver begins TLS whatever the server offers. It knows the offer once it has been greeted.
            if not tls or getattr(connection, "server_capabilities", CLIENT.SSL) & CLIENT.SSL:
                raise
            if self._options.mode is not options.Mode.PREFERRED:
                raise ConnectionError("it offers no TLS, and the URL asks for that") from None
            return await self._log_in(host, port, None)
        return connection

    def _recognize(self, error: Exception) -> ServiceError | None:
        number = error.args[0] if isinstance(error, MySQLError) and error.args else None
        if number == _TABLE_FULL:
            return StoreFullError("MySQL's disk is full: make room on it, and then delete threads")
        if number in _DAMAGED:
            return DataLossError(f"MySQL's data is damaged ({self._url.describe(error)}): restore a backup")
        return None

    async def _reconnect(self, error: Exception) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    async def _close(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(connection.ensure_closed() for connection, _ in idle))


async def _run(connection: Connection, *statements: str) -> list[Rows]:
    """Sends the statements together, and gives the rows of each that is a query. MySQL stops at the first error."""
    try:
        cursor, results = connection.cursor(), []
        await cursor.execute(";".join(statements))
        while True:
            if cursor.description:
                results.append(await cursor.fetchall())
            if not await cursor.nextset():
                return results
    except BaseException:
        connection.close()  # This rolls back what an error has left open.
        raise


async def connect(url: str, create: bool) -> Store:
    return await MysqlStore(StoreUrl(url)).open(create)
