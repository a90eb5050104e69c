"""Which values the server holds for a thread, so that only the rest is sent or fetched."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count, islice, repeat
from operator import attrgetter
from typing import Protocol

from cachetools import LRUCache

from checkpointd._session.blob import Blob
from checkpointd._transport.process import check_not_forked

MIN_COPY_BYTES = 48
"""A shorter chunk costs less than naming it."""
_RECENT = 8
_MAX_HELD_IDS = 256
_SLACK_BYTES = 8 << 20


Places = dict[bytes, tuple[Blob, int]]
_size_of = attrgetter("size")


class Attachment(Protocol):
    """What a saver keeps about a thread beside its values. It counts against the same limit, and goes with them."""

    def weight(self) -> int: ...

    def shrink(self, max_bytes: int) -> None: ...


class ThreadCache:
    """All that a client remembers of one thread. Forgetting any of it costs bytes, never correctness."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.attachment: Attachment | None = None
        self.forget_values()

    def forget_values(self) -> None:
        self._blobs: dict[bytes, Blob] = {}
        """The oldest comes first."""
        self.places: Places = {}
        """This gives, for each chunk, the latest value that has it."""
        self._current: list[Blob] = []
        self._bytes = 0
        self._shrink_at = (64, _SLACK_BYTES)

    def weight(self) -> int:
        return 3000 + self._bytes + (self.attachment.weight() if self.attachment else 0)

    def offer(self) -> dict[bytes, Blob]:
        """Gives the values to name in a read, so that the server need not send them."""
        with self.lock:
            current = sorted(self._current, key=_size_of, reverse=True)[: _MAX_HELD_IDS - _RECENT]
            recent = islice(reversed(self._blobs.values()), _RECENT)
            return {blob.id: blob for blob in (*current, *recent) if self.holds(blob)}

    def holds(self, blob: Blob) -> bool:
        return self._blobs.get(blob.id) is blob

    def add(
        self, blobs: Iterable[Blob], new_bytes: int, *, is_checkpoint: bool, joints: Mapping[Blob, list[int]] = {}
    ) -> None:
        """`joints` gives, for a blob made of held ones, the chunks that are new or start a copy.

        Its other chunks are still found where they were copied from.
        """
        with self.lock:
            blobs = [blob for blob in blobs if blob.id]
            for blob in sorted(blobs, key=_size_of):  # A chunk is best found in its largest value.
                if not self.holds(blob):
                    if blob in joints:
                        self.places.update({blob.chunks[at]: (blob, at) for at in joints[blob]})
                    else:
                        self._index(blob)
                    self._bytes += 200 + 48 * len(blob.chunks)
                self._blobs.pop(blob.id, None)
                self._blobs[blob.id] = blob
            self._bytes += new_bytes
            if is_checkpoint:
                self._current = blobs
            if len(self._blobs) > self._shrink_at[0] or self._bytes > self._shrink_at[1]:
                self._shrink()

    def _index(self, blob: Blob) -> None:
        self.places.update(zip(blob.chunks, zip(repeat(blob), count())))  # noqa: B905

    def _shrink(self) -> None:
        """Drops the values that later ones cover, and then old ones that the state has left behind."""
        for blob in sorted(self._current, key=_size_of):
            self._index(blob)
        keep = {*self._current, *islice(reversed(self._blobs.values()), _RECENT)}
        owned: dict[Blob, int] = {}
        for chunk, (blob, _) in self.places.items():
            if len(chunk) >= MIN_COPY_BYTES:
                owned[blob] = owned.get(blob, 0) + len(chunk) + 100
        state = sum(blob.size for blob in self._current)
        room = _SLACK_BYTES // 2 + state
        for blob in reversed(self._blobs.values()):
            if blob in owned and blob not in keep and (room := room - owned[blob] - 200 - 48 * len(blob.chunks)) > 0:
                keep.add(blob)
        self._blobs = {value_id: blob for value_id, blob in self._blobs.items() if blob in keep}
        self.places = {chunk: place for chunk, place in self.places.items() if place[0] in keep}
        self._bytes = sum(owned.get(blob, 0) + 200 + 48 * len(blob.chunks) for blob in keep)
        self._shrink_at = (2 * len(self._blobs) + 64, 2 * self._bytes + _SLACK_BYTES // 2)
        if self.attachment:
            self.attachment.shrink(16 * state + _SLACK_BYTES)


class ValueCache:
    """The caches of the threads that were used last, within a bound in bytes."""

    def __init__(self, max_bytes: int) -> None:
        self._threads: LRUCache[str, ThreadCache] = LRUCache(max_bytes, getsizeof=ThreadCache.weight)
        self._lock = threading.Lock()

    def of(self, thread_id: str) -> ThreadCache:
        """This also weighs the thread again, so call it once more after adding much."""
        check_not_forked()
        with self._lock:
            cache = self._threads.pop(thread_id, None) or ThreadCache()
            with suppress(ValueError):  # A thread that is over the bound by itself is not kept.
                self._threads[thread_id] = cache
            return cache

    def forget(self, thread_id: str) -> None:
        with self._lock:
            self._threads.pop(thread_id, None)
