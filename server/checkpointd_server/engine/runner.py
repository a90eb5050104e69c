"""Runs operations on threads: starts them again when they go stale, and answers a retry as before."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from google.protobuf.message import Message

from checkpointd_server.engine import keys, records
from checkpointd_server.engine.cache import Layouts, ThreadCache
from checkpointd_server.engine.records import SECOND, Answer, Header
from checkpointd_server.engine.settings import ANSWER_LIFETIME, Settings
from checkpointd_server.engine.transaction import StaleError, Transaction, is_expired, parse_header
from checkpointd_server.errors import ServiceError, StoreFullError, UnavailableError
from checkpointd_server.stores.base import Snapshot, Span, Store

T = TypeVar("T")
M = TypeVar("M", bound=Message)

_GIVE_UP_SECONDS = 30.0
_CLOCK_TRUSTED_SECONDS = 5.0
_CLOCK_LAG_SECONDS = 0.5
"""A slower read, such as across a pause, tells too little about the time to judge leases and expiry by."""


class Once(NamedTuple, Generic[M]):
    """Names a write, so that it is applied once however often it comes."""

    request_id: str
    response: type[M]


class Runner:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self.chores = asyncio.Event()
        self.offered_bytes = 0
        """What the saves so far would have taken whole."""
        self._cache = ThreadCache()
        self._locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self._clock = (0, float("-inf"))
        self._last_time = 0

    def note_freed(self) -> None:
        """Has the sweeper free what is hidden, and give its space back, without waiting for its next round."""
        self.chores.set()

    async def now(self) -> int:
        """The database's clock. It also shows that the database answers."""
        return (await self._read(bytes(16))).now

    async def read(
        self,
        thread: bytes,
        operation: Callable[[Transaction], Awaitable[T]],
        prefetch: Callable[[Header], Sequence[Span]] = lambda _: (),
    ) -> T:
        """`prefetch` guesses the first spans from the cached header, so that they come with the real one."""
        attempts = _Attempts()
        while True:
            cached = self._cache.get(thread)
            txn = await self._begin(thread, prefetch(parse_header(cached.header)) if cached else (), writing=False)
            try:
                if is_expired(txn.header, txn.now):
                    # Committed first, so that no write in flight can revive what a reader saw as gone.
                    with suppress(StoreFullError):
                        await self.write(thread, _nothing, frees=True)
                        raise StaleError
                    txn.erase()
                return await operation(txn)
            except StaleError:
                await attempts.next()
            finally:
                self._cache.reweigh(thread)

    async def write(self, thread: bytes, operation: Callable[[Transaction], Awaitable[T]], *, frees: bool = False) -> T:
        """Runs the operation and commits. The first attempt takes one round trip, if the cache is right."""
        attempts = _Attempts()
        async with self._locks.setdefault(thread, asyncio.Lock()):
            while True:
                txn = (attempts.first and self._begin_cached(thread)) or await self._begin(thread, (), writing=True)
                txn.optimistic, txn.frees = attempts.first, frees
                try:
                    if txn.end_lapsed() and not txn.optimistic:
                        # Committed before it can refuse this write, whose earlier attempt may still be in flight.
                        await txn.commit()
                    result = await operation(txn)
                    await txn.commit()
                except StaleError:
                    pass
                except ServiceError as error:
                    if not txn.optimistic or isinstance(error, UnavailableError):
                        raise
                else:
                    return result
                await attempts.next()

    async def write_once(
        self,
        thread: bytes,
        once: Once[M],
        operation: Callable[[Transaction], Awaitable[M]],
        *,
        frees: bool = False,
    ) -> M:
        """As `write`. The response is stored and outlives a delete, so it must hold no content."""
        if not once.request_id:
            return await self.write(thread, operation, frees=frees)
        key = _answer_key(once)

        async def remembering(txn: Transaction) -> M:
            if (answer := await answer_of(txn, once)) is not None:
                return answer
            response = await operation(txn)
            txn.put(key, records.dump(key, Answer(txn.now, response.SerializeToString())))
            txn.header.answers_due = txn.header.answers_due or txn.now + ANSWER_LIFETIME
            return response

        return await self.write(thread, remembering, frees=frees)

    async def _read(self, thread: bytes, spans: Sequence[Span] = ()) -> Snapshot:
        asked_at = time.monotonic()
        snapshot = await self.store.read(thread, spans=spans)
        if (read_at := time.monotonic()) - asked_at < _CLOCK_LAG_SECONDS:
            self._clock = (snapshot.now, read_at)
        return snapshot._replace(now=self._advance(snapshot.now))

    def _advance(self, now: int) -> int:
        """Hides the jitter between readings of the clock, but not a clock that was set back."""
        self._last_time = self._last_time + 1 if 0 <= self._last_time - now < SECOND else now
        return self._last_time

    async def _begin(self, thread: bytes, spans: Sequence[Span], *, writing: bool) -> Transaction:
        before = self._cache.get(thread)
        snapshot = await self._read(thread, spans)
        cached = self._cache.get(thread)
        layouts = cached.layouts if cached and cached.version == snapshot.version else Layouts()
        if not cached or (before and before.version == cached.version):  # else a newer commit is there
            self._cache.remember(thread, snapshot.version, snapshot.header, layouts)
        txn = Transaction(self.store, self._cache, self.settings, thread, snapshot, layouts, writing=writing)
        txn.prefetched = dict(zip(spans, snapshot.spans, strict=True))
        return txn

    def _begin_cached(self, thread: bytes) -> Transaction | None:
        reading, read_at = self._clock
        age = time.monotonic() - read_at
        if age > _CLOCK_TRUSTED_SECONDS or not (cached := self._cache.get(thread)):
            return None
        snapshot = Snapshot(cached.version, cached.header, {}, [], self._advance(reading + int(age * SECOND)))
        return Transaction(self.store, self._cache, self.settings, thread, snapshot, cached.layouts, writing=True)


async def answer_of(txn: Transaction, once: Once[M]) -> M | None:
    """What this request was answered, if it has come before."""
    key = _answer_key(once)
    if once.request_id and (sealed := await txn.probe(key)):
        return once.response.FromString(records.load(key, sealed, Answer).response)
    return None


def _answer_key(once: Once[M]) -> bytes:
    return keys.answer(once.response.__name__, once.request_id)


async def _nothing(_: Transaction) -> None:
    pass


class _Attempts:
    def __init__(self) -> None:
        self.first = True
        self._count = 0
        self._since = 0.0

    async def next(self) -> None:
        if self.first:
            self.first, self._since = False, time.monotonic()
        elif time.monotonic() - self._since > _GIVE_UP_SECONDS:
            raise UnavailableError("the thread keeps changing under this call: try again")
        self._count += 1
        if self._count > 2:  # replicas are racing for this thread
            await asyncio.sleep(random.uniform(0, min(0.05, 0.001 * 2 ** min(self._count, 8))))
