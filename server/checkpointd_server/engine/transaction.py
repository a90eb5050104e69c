"""One attempt at an operation on one thread: a view of its header, reads, and conditional commits."""

import logging
import os
import random
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

from checkpointd_server.engine import keys, records
from checkpointd_server.engine.cache import Layouts, ThreadCache
from checkpointd_server.engine.records import Header, History, Life, Scrap
from checkpointd_server.engine.settings import ANSWER_LIFETIME, COMMIT_RECORDS, Settings
from checkpointd_server.stores.base import Commit, Record, Snapshot, Span, Store

log = logging.getLogger("checkpointd")
_random = random.SystemRandom()


class StaleError(Exception):
    """The thread changed under the attempt, or an assumption failed. The operation starts again."""


def parse_header(sealed: bytes) -> Header:
    return records.load(b"", sealed, Header) if sealed else Header()


def is_expired(header: Header, now: int) -> bool:
    return header.life is not None and 0 < header.life.expires <= now


def new_life(header: Header, tenant: str, thread_id: str) -> Life:
    taken = {bytes(keys.PREFIX_BYTES), *(scrap.first[: keys.PREFIX_BYTES] for scrap in header.scraps)}
    if header.life:
        taken.add(header.life.prefix)
    while (prefix := _random.randbytes(keys.PREFIX_BYTES)) in taken:
        pass
    return Life(prefix, tenant, thread_id, History(keys.space(prefix, 1)))


class Transaction:
    def __init__(
        self,
        store: Store,
        cache: ThreadCache,
        settings: Settings,
        thread: bytes,
        snapshot: Snapshot,
        layouts: Layouts,
        *,
        writing: bool,
    ) -> None:
        self.settings = settings
        self.thread = thread
        self.header = parse_header(snapshot.header)
        self.now = snapshot.now
        self.layouts = layouts
        self.optimistic = False
        """The header may come from the cache, and `probe` guesses. Only a commit shows both to be right."""
        self.frees = False
        self.prefetched: dict[Span, list[Record]] = {}
        self._store = store
        self._cache = cache
        self._writing = writing
        self._version = snapshot.version
        self._settle(snapshot.header)

    def _settle(self, sealed_header: bytes) -> None:
        self._sealed_header = sealed_header
        self._listing = keys.listing(self.header)
        self._epoch = self.header.epoch
        self._absent: list[bytes] = []
        self._puts: dict[bytes, bytes] = {}
        self._deletes: list[bytes] = []
        self._on_commit: list[Callable[[Transaction], None]] = []

    @property
    def life(self) -> Life | None:
        """The thread, if callers can see it."""
        life = self.header.life
        return life if life and life.listed else None

    @property
    def revision(self) -> int:
        return self.header.life.revision if self.header.life else 0

    def open_life(self, tenant: str, thread_id: str) -> Life:
        if self.header.life is None:
            self.header.life = new_life(self.header, tenant, thread_id)
        return self.header.life

    def erase(self) -> None:
        """Hides the thread at once, and leaves its records to the sweeper."""
        header = self.header
        if header.life:
            header.last_revision = max(header.last_revision, header.life.revision)
            header.answers_due = header.answers_due or self.now + ANSWER_LIFETIME  # keeps `last_revision` about
            self.scrap(header.life.prefix, header.life.prefix)
            header.life, header.tidy_due = None, 0

    def erase_if_expired(self) -> None:
        if is_expired(self.header, self.now) and (life := self.header.life):
            details = {"tenant": life.tenant, "thread_id": life.thread_id, "size_bytes": life.history.size}
            self.on_commit(lambda _: log.info("thread expired", extra=details))
            self.erase()

    def end_lapsed(self) -> bool:
        """Ends the life and the lease if their time is up, and tells whether one was."""
        lapsed = is_expired(self.header, self.now)
        self.erase_if_expired()
        if self.header.lease and self.header.lease.expires <= self.now:
            self.header.lease, lapsed = None, True
        return lapsed

    def on_commit(self, action: "Callable[[Transaction], None]") -> None:
        self._on_commit.append(action)

    def scrap(self, first: bytes, last: bytes) -> None:
        self.header.scraps.append(Scrap(first, last, self.now))
        self.new_epoch()

    def new_epoch(self) -> None:
        self.header.epoch = _random.getrandbits(31)
        self.layouts = Layouts()

    def tidy_by(self, time: int) -> None:
        self.header.tidy_due = min(self.header.tidy_due or time, time)

    async def read(self, wanted: Sequence[bytes] = (), spans: Sequence[Span] = ()) -> Snapshot:
        snapshot = await self._store.read(self.thread, wanted, spans)
        if snapshot.version != self._version:
            # A reader can go on beside writers, since they only add. A lower revision is a failover's loss.
            header = parse_header(snapshot.header)
            if self._writing or header.epoch != self._epoch or not header.life or header.life.revision < self.revision:
                raise StaleError
        return snapshot

    async def get(self, wanted: Iterable[bytes]) -> dict[bytes, bytes]:
        wanted, found = list(wanted), dict[bytes, bytes]()
        for first in range(0, len(wanted), COMMIT_RECORDS):
            found |= (await self.read(wanted[first : first + COMMIT_RECORDS])).found
        return found

    async def ranges(self, spans: Sequence[Span]) -> list[list[Record]]:
        if all(span in self.prefetched for span in spans):
            return [self.prefetched[span] for span in spans]
        return (await self.read(spans=spans)).spans

    async def scan(self, span: Span, page: int = 500) -> AsyncIterator[list[Record]]:
        """A span of any size, in pages."""
        while True:
            (found,) = await self.ranges([span._replace(limit=page)])
            if found:
                yield found
            if len(found) < page:
                return
            span = span._replace(start=found[-1][0] + b"\x00")

    async def probe(self, key: bytes) -> bytes | None:
        """Reads a record that is almost never there. The first attempt leaves the check to its commit."""
        if self.optimistic:
            self._absent.append(key)
            return None
        return (await self.get([key])).get(key)

    def put(self, key: bytes, sealed: bytes, history: History | None = None) -> None:
        self._puts[key] = sealed
        if history:
            history.size += len(key) + len(sealed)

    def delete(self, key: bytes, size: int = 0, history: History | None = None) -> None:
        self._deletes.append(key)
        if history:
            history.size = max(0, history.size - len(key) - size)

    async def commit(self, *, reschedule: bool = False) -> None:
        """Commits what has changed, if anything has. The attempt can go on afterwards."""
        header = self.header
        due = _next_chore(header)
        if reschedule or not header.due or 0 < due < header.due:
            header.due = due  # otherwise the sweeper comes early, which spares each write an index update
        sealed = records.dump_header(header) if header.life or due else b""
        if sealed == self._sealed_header and not self._puts and not self._deletes:
            if self.optimistic:
                raise StaleError
            return
        added, removed = keys.run_entries(self.thread, self._puts), keys.run_entries(self.thread, self._deletes)
        if (listing := keys.listing(header) if sealed else (0, None)) != self._listing:
            old, new = keys.listing_entries(self.thread, self._listing), keys.listing_entries(self.thread, listing)
            added += new - old
            removed += old - new
        commit = Commit(
            self.thread,
            if_version=self._version,
            version=(int.from_bytes(os.urandom(7)) >> 3) or 1,
            header=sealed or None,
            if_absent=self._absent,
            puts=self._puts,
            deletes=self._deletes,
            add_entries=added,
            remove_entries=removed,
            frees=self.frees,
        )
        if not await self._store.commit(commit):
            raise StaleError
        self._version = commit.version if sealed else 0
        for action in self._on_commit:
            action(self)
        self._cache.remember(self.thread, self._version, sealed, self.layouts)
        self.optimistic = False
        self._settle(sealed)


def _next_chore(header: Header) -> int:
    times = [header.answers_due, header.tidy_due, *(scrap.free_at for scrap in header.scraps)]
    if header.lease:
        times.append(header.lease.expires)
    if header.life:
        times.append(header.life.expires)
    return min(filter(None, times), default=0)
