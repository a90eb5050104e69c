"""What the stores across a network share: bounded waits, one more try, and errors without passwords."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Self, TypeVar

from checkpointd_server.errors import ServiceError, StartupError, StoreFullError, UnavailableError
from checkpointd_server.stores.base import Commit, Hit, Snapshot, Span, Store
from checkpointd_server.stores.commit_queue import CommitQueue, Outcome
from checkpointd_server.stores.urls import StoreUrl

T = TypeVar("T")

ANSWER_SECONDS = 4.0
"""How long a driver waits for one answer, before its connection counts as dead."""

# The first try ends before a health probe gives up, so that the probe too replaces dead connections.
_FIRST_TRY, _SECOND_TRY = ANSWER_SECONDS + 0.5, 20.0
START_SECONDS = 60.0


class NetworkStore(Store):
    """A subclass talks to its driver, and lets the driver's errors through."""

    title: str
    """The database's name in errors."""

    def __init__(self, url: StoreUrl) -> None:
        self._url = url
        self._queues: list[CommitQueue] = []

    async def open(self, create: bool) -> Self:
        try:
            async with asyncio.timeout(START_SECONDS):
                await self._prepare(create)
        except BaseException as error:
            with suppress(Exception):
                await self.close()
            if isinstance(error, StartupError) or not isinstance(error, Exception):
                raise
            raise StartupError(
                f"cannot use {self.title} at {self._url.place} ({self._url.describe(error)}):"
                " check --store, and that the database is up"
            ) from None
        return self

    async def read(self, thread: bytes, keys: Sequence[bytes] = (), spans: Sequence[Span] = ()) -> Snapshot:
        return await self._try_twice(self._read, thread, keys, spans)

    async def commit(self, commit: Commit) -> bool:
        return await self._queues[commit.thread[0] % len(self._queues)].commit(commit)

    async def find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        if limit <= 0 or start >= end:
            return []
        return await self._try_twice(self._find, start, end, limit)

    async def read_format(self) -> int:
        return await self._try_twice(self._read_format)

    async def migrate(self, format: int) -> None:
        await self._try_twice(self._migrate, format)

    async def check_writable(self) -> None:
        with suppress(StoreFullError):
            await self._try_twice(self._check_writable)

    async def close(self) -> None:
        for queue in self._queues:
            await queue.drain()
        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._close()

    async def _commit_group(self, commits: list[Commit]) -> list[Outcome]:
        try:
            return list(await self._try(_FIRST_TRY, self._commit, commits))
        except UnavailableError as unknown:
            # The first try may have gone through and been overwritten, so the second can only prove success.
            try:
                return [applied or unknown for applied in await self._try(_SECOND_TRY, self._commit, commits)]
            except ServiceError:
                raise unknown from None

    async def _try_twice(self, operation: Callable[..., Awaitable[T]], *arguments: object) -> T:
        try:
            return await self._try(_FIRST_TRY, operation, *arguments)
        except UnavailableError:
            return await self._try(_SECOND_TRY, operation, *arguments)

    async def _try(self, seconds: float, operation: Callable[..., Awaitable[T]], *arguments: object) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await operation(*arguments)
        except Exception as error:
            if known := self._recognize(error):
                raise known from None
            with suppress(Exception):
                await self._reconnect(error)
            raise UnavailableError(f"{self.title} is unavailable: {self._url.describe(error)}") from None

    @abstractmethod
    async def _prepare(self, create: bool) -> None:
        """Connects, checks the database, makes the schema, and sets `opened_format` and `_queues`."""

    async def _check_writable(self) -> None:
        """Raises if the database takes no writes. `_reconnect` follows, so that a new primary is found."""

    @abstractmethod
    async def _read_format(self) -> int: ...

    @abstractmethod
    async def _migrate(self, format: int) -> None: ...

    @abstractmethod
    async def _read(self, thread: bytes, keys: Sequence[bytes], spans: Sequence[Span]) -> Snapshot: ...

    @abstractmethod
    async def _commit(self, commits: list[Commit]) -> list[bool]:
        """Applies each commit whose conditions hold. They are of distinct threads, from one queue."""

    @abstractmethod
    async def _find(self, start: bytes, end: bytes, limit: int) -> list[Hit]: ...

    @abstractmethod
    def _recognize(self, error: Exception) -> ServiceError | None:
        """The error to raise, if the database answered that it is full or damaged."""

    @abstractmethod
    async def _reconnect(self, error: Exception) -> None:
        """Drops idle connections without waiting: what cut or silenced one has likely hit them all."""

    @abstractmethod
    async def _close(self) -> None: ...
