"""Tells a replica's watchers of the threads that have changed.

A commit on this replica is noticed at once, and one on another by a poll of the index of changes, which all watchers
share. Either only marks the thread. One task then reads each marked thread, so its rows come in order.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Header, ThreadState
from checkpointd_server.engine.history import rows, views
from checkpointd_server.engine.settings import MAX_WATCHERS, SECOND
from checkpointd_server.engine.txn.runner import Runner
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import DataLossError, KeyMissingError, OverloadedError, ServiceError, UnavailableError
from checkpointd_server.stores.base import THREAD_BYTES

log = logging.getLogger("checkpointd")

_POLL_SECONDS = 0.4
_LOOK_BACK = 3 * SECOND
"""A thread's entry lags its commits by up to a second, and a commit takes time to land."""
_LONG_LOOK_BACK, _LONG_LOOK_EVERY = 90 * SECOND, 30 * SECOND
"""This finds the rare commit that took longer."""
_ROUND_SECONDS = 0.01
"""The commits of a busy thread within this time share one read."""
_READS_AT_ONCE = 16
_PAGE = 200
_MAX_WAITING_BYTES = 2 << 20

_Topic = bytes | tuple[str, ...]
"""A thread's key; or a tenant, alone or with one label. A commit is held only against the watchers of its topics."""


class Watcher:
    """One call of Watch."""

    def __init__(self, tenant: str, request: pb.WatchRequest, check_access: Callable[[], None]) -> None:
        self.check_access = check_access
        self.thread_id = request.thread_id
        self.topic: _Topic = (tenant, *min(request.labels.items(), default=()))
        if request.thread_id:
            self.topic = keys.thread(tenant, request.thread_id)
        self.matches = rows.matcher(request)
        self.expires = 0
        """When its one thread expires. That is no commit, so it is looked for."""
        self.waiting: dict[str, bytes] = {}
        """The latest serialized row of each thread that it has yet to send. No bytes mean that the thread is gone."""
        self.woken = asyncio.Event()
        self._waiting_bytes = 0
        self._last_row: bytes | None = None
        self._error: ServiceError | None = None

    def offer(self, thread_id: str, row: bytes) -> None:
        if self.thread_id and row == self._last_row:
            return  # A thread is read again for each of its new watchers, which is no news to the others.
        self._last_row = row
        if self._waiting_bytes > _MAX_WAITING_BYTES:
            self.fail(UnavailableError("the caller has not kept up with the changes: watch again"))
        if not self._error:
            self._waiting_bytes += len(row) - len(self.waiting.get(thread_id, b""))
            self.waiting[thread_id] = row
            self.woken.set()

    def fail(self, error: ServiceError) -> None:
        self._error, self.waiting = self._error or error, {}
        self.woken.set()

    def take(self, max_bytes: int) -> list[bytes]:
        if self._error:
            raise type(self._error)(str(self._error))
        taken, left = [], self._waiting_bytes - max_bytes
        while self.waiting and self._waiting_bytes > left:
            taken.append(self.waiting.pop(next(iter(self.waiting))))
            self._waiting_bytes -= len(taken[-1])
        if not self.waiting:
            self.woken.clear()
        return taken


class Watchers:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._by_topic: dict[_Topic, set[Watcher]] = {}
        self.count = 0
        self._is_draining = False
        self._marked: dict[bytes, None] = {}
        self._has_marked = asyncio.Event()
        self._polled = self._polled_long = 0
        self._seen: dict[bytes, int] = {}
        """A hash of each header that recent polls have found."""
        runner.listeners.append(self._notice)

    @contextmanager
    def registered(self, watcher: Watcher, now: int) -> Iterator[None]:
        if self._is_draining:
            raise UnavailableError("this replica is shutting down: watch again")
        if self.count >= MAX_WATCHERS:
            raise OverloadedError(f"the server is at its limit of {MAX_WATCHERS:,} watchers: back off and retry")
        if not self.count:
            self._polled = self._polled_long = now
        peers = self._by_topic.setdefault(watcher.topic, set())
        peers.add(watcher)
        self.count += 1
        if isinstance(watcher.topic, bytes):
            self._mark(watcher.topic)
        try:
            yield
        finally:
            self.count -= 1
            peers.remove(watcher)
            if not peers:
                del self._by_topic[watcher.topic]

    def drain(self) -> None:
        self._is_draining = True
        self._fail_all(UnavailableError("this replica is shutting down: watch again"))

    async def run(self) -> None:
        next_poll = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(next_poll - time.monotonic()):
                    await self._has_marked.wait()
            try:
                if time.monotonic() >= next_poll:
                    next_poll = time.monotonic() + _POLL_SECONDS
                    await self._poll()
                await self._deliver_marked()
            except Exception as error:
                if not isinstance(error, ServiceError):
                    log.exception("the watchers could not be served")
                # They may have missed a change. A new watch starts from what is stored, perhaps on a better replica.
                self._fail_all(UnavailableError("this replica cannot follow the database: watch again"))

    def _fail_all(self, error: ServiceError) -> None:
        for watcher in chain.from_iterable(self._by_topic.values()):
            watcher.fail(error)

    def _concerned(self, thread: bytes, state: ThreadState | None) -> Iterator[Watcher]:
        yield from self._by_topic.get(thread, ())
        if state and state.listed:
            for label in ((), *state.labels.items()):
                yield from (one for one in self._by_topic.get((state.tenant, *label), ()) if one.matches(state))

    def _notice(self, thread: bytes, header: Header) -> None:
        if self.count and any(self._concerned(thread, header.state)):
            self._mark(thread)

    def _mark(self, thread: bytes) -> None:
        self._marked[thread] = None
        self._has_marked.set()

    async def _poll(self) -> None:
        if not self.count:
            self._seen = {}
            return
        now, seen = await self._runner.now(), self._seen
        for watcher in chain.from_iterable(self._by_topic.values()):
            try:
                watcher.check_access()
            except ServiceError as error:
                watcher.fail(error)
            if 0 < watcher.expires <= now and isinstance(watcher.topic, bytes):
                self._mark(watcher.topic)
        since = min(now, self._polled) - _LOOK_BACK
        if abs(now - self._polled_long) > _LONG_LOOK_EVERY:
            since, self._polled_long, self._seen = min(since, now - _LONG_LOOK_BACK), now, {}
        start, end = keys.change_entry(since), keys.under(keys.change_entry(0)[:1]).end
        while hits := await self._runner.store.find(start, end, _PAGE):
            for entry, header in hits:
                thread = entry[-THREAD_BYTES:]
                if seen.get(thread) != (digest := hash(header)):
                    try:
                        self._notice(thread, self._runner.codec.load_header(header))
                    except (DataLossError, KeyMissingError):
                        self._notice(thread, Header())
                self._seen[thread] = digest
            if len(hits) < _PAGE:
                break
            start = hits[-1].entry + b"\x00"
        self._polled = now

    async def _deliver_marked(self) -> None:
        marked, self._marked = list(self._marked), {}
        self._has_marked.clear()
        for first in range(0, len(marked), _READS_AT_ONCE):
            await asyncio.gather(*map(self._deliver, marked[first : first + _READS_AT_ONCE]))
        if marked:
            await asyncio.sleep(_ROUND_SECONDS)

    async def _deliver(self, thread: bytes) -> None:
        async def current(txn: Transaction) -> ThreadState | None:
            return txn.state

        try:
            state = await self._runner.read(thread, current)
        except DataLossError as error:
            for watcher in self._concerned(thread, None):
                watcher.fail(error)
            return
        row = views.thread(state).SerializeToString() if state else b""
        for watcher in self._concerned(thread, state):
            watcher.expires = state.expires if state else 0
            watcher.offer(state.thread_id if state else watcher.thread_id, row)
