"""What a replica remembers of threads. An entry is valid for one header version, which each use checks."""

import asyncio
from operator import attrgetter
from typing import NamedTuple, Protocol

from cachetools import LRUCache

_MAX_BYTES = 64 << 20
_MAX_BYTES_FOR_A_THREAD = 4 << 20
_MAX_LAYOUTS_FOR_A_THREAD = 128
_MAX_VECTOR_BYTES = 256 << 20
_weight_of = attrgetter("weight")


class Weighted(Protocol):
    @property
    def weight(self) -> int:
        """About how many bytes of memory it takes."""


class LayoutCache(LRUCache[bytes, Weighted]):
    """Layouts that are known to be stored, by record key. A new epoch or another replica's commit gets a new one."""

    def __init__(self) -> None:
        super().__init__(_MAX_BYTES_FOR_A_THREAD, _weight_of)

    def add(self, key: bytes, layout: Weighted) -> None:
        if layout.weight <= _MAX_BYTES_FOR_A_THREAD:
            self[key] = layout
        if len(self) > _MAX_LAYOUTS_FOR_A_THREAD:
            self.popitem()


class CachedThread(NamedTuple):
    version: int
    header: bytes
    layouts: LayoutCache
    weight: int


class ThreadCache(LRUCache[bytes, CachedThread]):
    def __init__(self) -> None:
        super().__init__(_MAX_BYTES, _weight_of)

    def remember(self, thread: bytes, version: int, header: bytes, layouts: LayoutCache) -> None:
        self[thread] = CachedThread(version, header, layouts, 1000 + len(header) + int(layouts.currsize))

    def reweigh(self, thread: bytes) -> None:
        """Counts the layouts that a read has added."""
        if cached := self.get(thread):
            self.remember(thread, cached.version, cached.header, cached.layouts)


class VectorCache(LRUCache[bytes, Weighted]):
    """The vectors of the namespaces that were searched last."""

    def __init__(self) -> None:
        super().__init__(_MAX_VECTOR_BYTES, _weight_of)
        self.loading = asyncio.Semaphore(2)
        """This bounds what is on its way into the cache too."""
