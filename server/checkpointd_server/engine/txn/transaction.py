"""One attempt at an operation on one thread: a view of its header, reads, and conditional commits."""

import logging
import os
import random
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import NamedTuple

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.format.records import GarbageRange, Generation, Header, ThreadState
from checkpointd_server.engine.settings import COMMIT_RECORDS, IDEMPOTENCY_LIFETIME, SECOND, Settings
from checkpointd_server.engine.txn.cache import LayoutCache, ThreadCache
from checkpointd_server.stores.base import Commit, Record, Snapshot, Span, Store

log = logging.getLogger("checkpointd")
_random = random.SystemRandom()

CHANGES_FORMAT = 2
"""Release 0.1.0 would neither move a thread's entry in the index of changes, nor remove it."""

Reserve = Callable[[int], None]
"""Counts bytes that a read is about to load, or gives them back if negative. What it raises ends the read."""


class StaleError(Exception):
    """The thread changed under the attempt, or a guess was wrong. The operation starts again."""


class Replica(NamedTuple):
    """What all the transactions of one server share."""

    store: Store
    codec: Codec
    cache: ThreadCache
    settings: Settings
    freed_bytes: dict[str, int]
    listeners: list[Callable[[bytes, Header], None]]
    """They are given the thread's key and its header after each commit."""


def is_expired(header: Header, now: int) -> bool:
    return header.state is not None and 0 < header.state.expires <= now


def new_thread_state(header: Header, tenant: str, thread_id: str) -> ThreadState:
    taken = {bytes(keys.THREAD_PREFIX_BYTES), *(one.first[: keys.THREAD_PREFIX_BYTES] for one in header.garbage)}
    if header.state:
        taken.add(header.state.prefix)
    while (prefix := _random.randbytes(keys.THREAD_PREFIX_BYTES)) in taken:
        pass
    return ThreadState(prefix, tenant, thread_id, Generation(keys.generation_prefix(prefix, 1)))


def new_version() -> int:
    """A header's version is random, so that none comes back after a delete, a failover or a restore."""
    return (int.from_bytes(os.urandom(7)) >> 3) or 1


def reserve_nothing(_: int) -> None:
    pass


class Transaction:
    def __init__(
        self, replica: Replica, thread: bytes, snapshot: Snapshot, layouts: LayoutCache, *, writing: bool
    ) -> None:
        self._store, self.codec, self._cache, self.settings, self._freed_bytes, self._listeners = replica
        self.thread = thread
        self.header = self.codec.load_header(snapshot.header)
        self.now = snapshot.now
        self._began = time.monotonic()
        self.layouts = layouts
        self.optimistic = False
        """The header may come from the cache, and `probe` guesses. Only a commit shows both to be right."""
        self.frees = False
        """Its commits make room, so they should go through when the database is full."""
        self.reserve: Reserve = reserve_nothing
        self.prefetched: dict[Span, list[Record]] = {}
        self._writing = writing
        self._version = snapshot.version
        self._reset_changes(snapshot.header)

    def _reset_changes(self, sealed_header: bytes) -> None:
        self._sealed_header = sealed_header
        self._indexed = keys.indexed_fields(self.header)
        self._epoch = self.header.epoch
        self._size = _size_of(self.header)
        self._freeing: dict[str, int] = {}
        self._absent: list[bytes] = []
        self._puts: dict[bytes, bytes] = {}
        self._deletes: list[bytes] = []
        self.added_entries: set[bytes] = set()
        self.removed_entries: set[bytes] = set()
        """Beside these, a commit changes the index entries that follow from its header and its records' keys."""
        self.after_commit: list[Callable[[Transaction], None]] = []
        """These are called once the changes so far are committed."""

    @property
    def state(self) -> ThreadState | None:
        """The thread, if callers can see it."""
        state = self.header.state
        return state if state and state.listed else None

    @property
    def revision(self) -> int:
        return self.header.state.revision if self.header.state else 0

    @property
    def changed_records(self) -> int:
        return len(self._puts) + len(self._deletes)

    @property
    def changed_bytes(self) -> int:
        return sum(map(len, self._puts.values()))

    def create_thread(self, tenant: str, thread_id: str) -> ThreadState:
        self.header.state = new_thread_state(self.header, tenant, thread_id)
        return self.header.state

    def delete_thread(self) -> None:
        """Hides the thread at once, and leaves its records to the sweeper."""
        header = self.header
        if header.state:
            if header.state.listed:
                self._freeing["expired" if is_expired(header, self.now) else "deleted"] = self._size
            self._size = 0
            header.last_revision = max(header.last_revision, header.state.revision)
            # This keeps the header, and so its last revision, for as long as a retry can come.
            header.idempotency_due = header.idempotency_due or self.now + IDEMPOTENCY_LIFETIME
            self.discard(header.state.prefix, header.state.prefix)
            header.state, header.collect_due = None, 0

    def apply_expiry(self) -> bool:
        """Ends the thread and its lease if their time is up, and tells whether it ended either."""
        expired = is_expired(self.header, self.now)
        if expired and (state := self.header.state):
            details = {"tenant": state.tenant, "thread_id": state.thread_id, "size_bytes": state.current.size}
            self.after_commit.append(lambda _: log.info("thread expired", extra=details))
            self.delete_thread()
        if self.header.lease and self.header.lease.expires <= self.now:
            self.header.lease, expired = None, True
        return expired

    def discard(self, first: bytes, last: bytes) -> None:
        """Leaves the records under a range of prefixes to the sweeper."""
        self.header.garbage.append(GarbageRange(first, last, self.now))
        self.new_epoch()

    def new_epoch(self) -> None:
        self.header.epoch = _random.getrandbits(31)
        self.layouts = LayoutCache()

    def collect_by(self, due: int) -> None:
        self.header.collect_due = min(self.header.collect_due or due, due)

    async def read(self, wanted: Sequence[bytes] = (), spans: Sequence[Span] = ()) -> Snapshot:
        snapshot = await self._store.read(self.thread, wanted, spans)
        if snapshot.version != self._version:
            # A reader can go on beside writers, since they only add. A lower revision means that writes were lost.
            header = self.codec.load_header(snapshot.header)
            # An item of a namespace is valid by itself, so there a reader can go on beside any write.
            only_added = header.memory or (header.state and header.state.revision >= self.revision)
            if self._writing or header.epoch != self._epoch or not only_added:
                raise StaleError
        return snapshot

    async def get(self, wanted: Iterable[bytes]) -> dict[bytes, bytes]:
        wanted, found = list(wanted), dict[bytes, bytes]()
        if len(wanted) == 1 and (prefetched := self.prefetched.get(keys.only(wanted[0]))) is not None:
            return dict(prefetched)
        for first in range(0, len(wanted), COMMIT_RECORDS):
            found |= (await self.read(wanted[first : first + COMMIT_RECORDS])).found
        return found

    async def ranges(self, spans: Sequence[Span]) -> list[list[Record]]:
        if all(span in self.prefetched for span in spans):
            return [self.prefetched[span] for span in spans]
        return (await self.read(spans=spans)).spans

    async def scan(self, span: Span, page: int = 500) -> AsyncIterator[list[Record]]:
        """Reads a span of any size, in pages."""
        while True:
            (found,) = await self.ranges([span._replace(limit=page)])
            if found:
                yield found
            if len(found) < page:
                return
            span = span._replace(start=found[-1][0] + b"\x00")

    async def probe(self, key: bytes) -> bytes | None:
        """Reads a record that is almost never there. An optimistic attempt leaves the check to its commit."""
        if self.optimistic:
            self._absent.append(key)
            return None
        return (await self.get([key])).get(key)

    def put(self, key: bytes, sealed: bytes, generation: Generation | None = None) -> None:
        """The record counts towards the size of `generation`."""
        self._puts[key] = sealed
        if generation:
            generation.size += len(key) + len(sealed)

    def put_expiring(self, key: bytes, record: object) -> None:
        """Puts a record that belongs to no generation, and that the sweeper removes when it is old."""
        self._puts[key] = self.codec.dump(key, record)
        self.header.idempotency_due = self.header.idempotency_due or self.now + IDEMPOTENCY_LIFETIME

    def delete(self, key: bytes, size: int = 0, generation: Generation | None = None) -> None:
        self._deletes.append(key)
        if generation:
            generation.size = max(0, generation.size - len(key) - size)

    async def commit(self, *, reschedule: bool = False) -> None:
        """Commits what has changed, if anything has. The attempt can go on afterwards."""
        header = self.header
        due = _next_sweep(header)
        # A later time is left for the sweeper to enter. It comes early, but each write saves an index update.
        if reschedule or not header.due or 0 < due < header.due:
            header.due = due
        sealed = self.codec.dump_header(header) if header.state or header.memory or due else b""
        if sealed == self._sealed_header and not self._puts and not self._deletes:
            if self.optimistic:
                raise StaleError
            return
        now = self.now + int((time.monotonic() - self._began) * SECOND)
        if sealed and not header.memory and abs(now - header.changed) > SECOND and self.codec.format >= CHANGES_FORMAT:
            header.changed = now
            sealed = self.codec.dump_header(header)
        added, removed = keys.run_entries(self.thread, self._puts), keys.run_entries(self.thread, self._deletes)
        added += self.added_entries - self.removed_entries
        removed += self.removed_entries - self.added_entries
        if (indexed := keys.indexed_fields(header) if sealed else (0, 0, None, None)) != self._indexed:
            old, new = keys.header_entries(self.thread, self._indexed), keys.header_entries(self.thread, indexed)
            added += new - old
            removed += old - new
        commit = Commit(
            self.thread,
            if_version=self._version,
            version=new_version(),
            header=sealed or None,
            if_absent=self._absent,
            puts=self._puts,
            deletes=[key for key in dict.fromkeys(self._deletes) if key not in self._puts],
            add_entries=added,
            remove_entries=removed,
            frees=self.frees,
        )
        if not await self._store.commit(commit):
            raise StaleError
        self._version = commit.version if sealed else 0
        self._freed_bytes["pruned"] += max(0, self._size - _size_of(header))
        for cause, size in self._freeing.items():
            self._freed_bytes[cause] += size
        for action in self.after_commit:
            action(self)
        for listener in self._listeners:
            listener(self.thread, header)
        self._cache.remember(self.thread, self._version, sealed, self.layouts)
        self.optimistic = False
        self._reset_changes(sealed)


def _size_of(header: Header) -> int:
    return header.state.current.size + header.state.released_size if header.state else 0


def _next_sweep(header: Header) -> int:
    times = [header.idempotency_due, header.collect_due]
    for garbage in header.garbage:
        times.append(garbage.free_at)
    if header.lease:
        times.append(header.lease.expires)
    if header.state:
        times.append(header.state.expires)
    if header.memory:
        times.append(header.memory.expires)
    return min(filter(None, times), default=0)
