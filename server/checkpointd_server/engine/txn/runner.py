"""Runs operations on threads. It starts one again when it goes stale, and answers a retried request as before."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast
from weakref import WeakValueDictionary

from google.protobuf.message import Message

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.format.records import WITHDRAWN, Header, IdempotencyRecord
from checkpointd_server.engine.settings import PIECE_RECORDS, SECOND, Settings
from checkpointd_server.engine.txn.cache import LayoutCache, ThreadCache, VectorCache
from checkpointd_server.engine.txn.transaction import (
    Replica,
    Reserve,
    StaleError,
    Transaction,
    is_expired,
    reserve_nothing,
)
from checkpointd_server.errors import (
    InvalidArgumentError,
    NewerFormatError,
    ServiceError,
    StoreFullError,
    UnavailableError,
)
from checkpointd_server.stores.base import FORMAT, NO_THREAD, Snapshot, Span, Store

log = logging.getLogger("checkpointd")

T = TypeVar("T")
M = TypeVar("M", bound=Message)

_AT_ONCE = 64
_GIVE_UP_SECONDS = 30.0
_GIVE_WAY_SECONDS = 10.0
_CLOCK_TRUSTED_SECONDS = 5.0
_CLOCK_LAG_SECONDS = 0.5
"""A slower read, such as across a pause, tells too little about the time to judge leases and expiry by."""


class ContendedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("the thread keeps changing under this call: try again")


class RequestKey(NamedTuple, Generic[M]):
    """Names a write, so that it is applied once however often it comes. An empty id names none."""

    request_id: str
    response: type[M]

    @property
    def record_key(self) -> bytes:
        return keys.idempotency(self.response.__name__, self.request_id)


class Runner:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self.codec = Codec(store.opened_format)
        self.wake_sweeper = asyncio.Event()
        """Set it after discarding records, so that their space comes back before the sweeper's next round."""
        self.offered_bytes = 0
        """What the saves so far would have taken if each were stored whole."""
        self.loads = dict.fromkeys(("resumed", "new", "thread_gone", "checkpoint_gone", "damaged"), 0)
        self.freed_bytes = dict.fromkeys(("deleted", "expired", "pruned"), 0)
        self.vectors = VectorCache()
        self.listeners: list[Callable[[bytes, Header], None]] = []
        self._cache = ThreadCache()
        self._replica = Replica(store, self.codec, self._cache, settings, self.freed_bytes, self.listeners)
        self._locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self._clock = (0, float("-inf"))
        self._last_time = 0

    async def now(self) -> int:
        """The database's clock. Reading it also shows that the database answers."""
        return (await self._read_store(NO_THREAD)).now

    async def follow_format(self) -> None:
        """Notices an upgrade of the store. After one to a format that this release lacks, every call is refused."""
        if (stored := await self.store.read_format()) > self.codec.format:
            log.info("the store has been upgraded to format %d", stored)
            self.codec.format = stored

    async def read(
        self,
        thread: bytes,
        operation: Callable[[Transaction], Awaitable[T]],
        reserve: Reserve = reserve_nothing,
        prefetch: Callable[[Header], Sequence[Span]] = lambda _: (),
    ) -> T:
        """`prefetch` guesses the first spans from the cached header, so that they come with the real header."""
        attempts, began = 0, time.monotonic()
        while True:
            cached = self._cache.get(thread)
            spans = prefetch(self.codec.load_header(cached.header)) if cached else ()
            txn = await self._begin(thread, spans, writing=False)
            txn.reserve = reserve
            try:
                if is_expired(txn.header, txn.now):
                    # The expiry is committed first, so that no write in flight can revive what a reader saw as gone.
                    with suppress(StoreFullError):
                        await self.write(thread, _do_nothing, frees=True)
                        raise StaleError
                    txn.delete_thread()
                return await operation(txn)
            except StaleError:
                await _back_off(attempts := attempts + 1, began)
            finally:
                self._cache.reweigh(thread)

    async def write(
        self,
        thread: bytes,
        operation: Callable[[Transaction], Awaitable[T]],
        request: RequestKey[Any] | None = None,
        *,
        frees: bool = False,
    ) -> T:
        """Runs the operation and commits. The first attempt takes one round trip, if the cache is right.

        With `request`, the response is committed too and outlives a delete, so it must hold no content.
        """
        async with self._locks.setdefault(thread, asyncio.Lock()):
            attempts, began = 0, time.monotonic()
            while True:
                txn = (not attempts and self._begin_cached(thread)) or await self._begin(thread, (), writing=True)
                txn.optimistic, txn.frees = not attempts, frees
                try:
                    if txn.apply_expiry() and not txn.optimistic:
                        # The expiry is committed before it can refuse a write whose earlier attempt is in flight.
                        await txn.commit()
                    if request and (earlier := await earlier_response(txn, request)) is not None:
                        return cast(T, earlier)
                    result = await operation(txn)
                    if request:
                        record_response(txn, request, result)
                    await txn.commit()
                    return result
                except StaleError:
                    pass
                except ServiceError as error:
                    # A refusal that rests on guesses is decided again, from what is stored.
                    if not txn.optimistic or isinstance(error, UnavailableError):
                        raise
                await _back_off(attempts := attempts + 1, began)

    async def between_writes(
        self, thread: bytes, operation: Callable[[Transaction], Awaitable[T]], spans: Sequence[Span] = ()
    ) -> T:
        """Runs one piece of long work that frees records, and lets the thread's writers go first.

        Those of this replica wait for one attempt at most. For those of others, a large piece is followed by a pause.
        """
        attempts, began = 0, time.monotonic()
        while True:
            async with self._locks.setdefault(thread, asyncio.Lock()):
                started = time.monotonic()
                txn = await self._begin(thread, spans, writing=False)
                txn.frees = True
                with suppress(StaleError):
                    if txn.apply_expiry():
                        await txn.commit()
                    result = await operation(txn)
                    is_large = txn.changed_records > PIECE_RECORDS // 4
                    await txn.commit()
                    break
            await _back_off(attempts := attempts + 1, began, _GIVE_WAY_SECONDS)
        if is_large:
            await asyncio.sleep(time.monotonic() - started)
        return result

    async def _read_store(self, thread: bytes, spans: Sequence[Span] = ()) -> Snapshot:
        if self.codec.format > FORMAT:
            raise NewerFormatError(
                f"the store has format {self.codec.format}, and this release reads up to {FORMAT}:"
                " upgrade checkpointd on this replica"
            )
        asked_at = time.monotonic()
        snapshot = await self.store.read(thread, spans=spans)
        if (read_at := time.monotonic()) - asked_at < _CLOCK_LAG_SECONDS:
            self._clock = (snapshot.now, read_at)
        return snapshot._replace(now=self._steady(snapshot.now))

    def _steady(self, now: int) -> int:
        """Hides the jitter between readings of the clock, but not a clock that was set back."""
        self._last_time = self._last_time + 1 if 0 <= self._last_time - now < SECOND else now
        return self._last_time

    async def _begin(self, thread: bytes, spans: Sequence[Span], *, writing: bool) -> Transaction:
        before = self._cache.get(thread)
        snapshot = await self._read_store(thread, spans)
        cached = self._cache.get(thread)
        layouts = cached.layouts if cached and cached.version == snapshot.version else LayoutCache()
        txn = Transaction(self._replica, thread, snapshot, layouts, writing=writing)
        txn.prefetched = dict(zip(spans, snapshot.spans, strict=True))
        # A commit during the read has cached a newer header than this one.
        if not cached or (before and before.version == cached.version):
            self._cache.remember(thread, snapshot.version, snapshot.header, layouts)
        return txn

    def _begin_cached(self, thread: bytes) -> Transaction | None:
        reading, read_at = self._clock
        age = time.monotonic() - read_at
        if age > _CLOCK_TRUSTED_SECONDS or self.codec.format > FORMAT or not (cached := self._cache.get(thread)):
            return None
        snapshot = Snapshot(cached.version, cached.header, {}, [], self._steady(reading + int(age * SECOND)))
        return Transaction(self._replica, thread, snapshot, cached.layouts, writing=True)


class Served(Protocol):
    """What this replica has done for a tenant: calls, and the bytes of their requests and answers."""

    served: int
    received: int
    sent: int


class CallContext(NamedTuple):
    """What the handler of an RPC gets beside its request."""

    runner: Runner
    tenant: str
    reserve: Reserve = reserve_nothing
    """A call that only reads passes it to `Runner.read`, so that what it loads counts against the server's limit."""
    caller: str = "anonymous"
    """The name of the caller's token."""
    access: str = "admin"
    note: Callable[[dict[str, object]], None] = lambda _: None
    """Has the audit log tell of a change that the request alone does not show."""
    served: Served | None = None


async def concurrently(jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    """Runs work on several threads or namespaces, a few at a time. It raises the first error once none is under way."""
    if len(jobs) == 1:
        return [await jobs[0]()]
    results: list[T] = []
    for first in range(0, len(jobs), _AT_ONCE):
        for outcome in await asyncio.gather(*(job() for job in jobs[first : first + _AT_ONCE]), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            results.append(outcome)
    return results


async def earlier_response(txn: Transaction, request: RequestKey[M]) -> M | None:
    """What this request was answered with, if it has come before."""
    if not request.request_id or not (sealed := await txn.probe(key := request.record_key)):
        return None
    response = txn.codec.load(key, sealed, IdempotencyRecord).response
    if response == WITHDRAWN:
        raise InvalidArgumentError("this request was withdrawn and changed nothing: to repeat it, use a new request id")
    return request.response.FromString(response)


def record_response(txn: Transaction, request: RequestKey[M], response: M) -> None:
    if request.request_id:
        txn.put_expiring(request.record_key, IdempotencyRecord(txn.now, response.SerializeToString()))


async def _do_nothing(_: Transaction) -> None:
    pass


async def _back_off(attempts: int, began: float, patience: float = _GIVE_UP_SECONDS) -> None:
    """The first two retries start at once. After that, replicas are racing for this thread."""
    if attempts > 2:
        if time.monotonic() - began > patience:
            raise ContendedError
        await asyncio.sleep(random.uniform(0, min(0.05, 0.001 * 2 ** min(attempts, 8))))
