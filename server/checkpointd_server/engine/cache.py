"""What a replica remembers of threads. It is valid for one header version, which each use checks."""

from collections import OrderedDict
from typing import NamedTuple

from checkpointd_server.engine.layouts import Layout

_MAX_BYTES = 64 << 20
_MAX_BYTES_FOR_A_THREAD = 4 << 20
_MAX_LAYOUTS_FOR_A_THREAD = 128


class Layouts:
    """Layouts known to be stored, by record key. A new epoch or a foreign version gets a new one."""

    def __init__(self) -> None:
        self._layouts: OrderedDict[bytes, Layout] = OrderedDict()
        self.bytes = 0

    def get(self, key: bytes) -> Layout | None:
        if layout := self._layouts.get(key):
            self._layouts.move_to_end(key)
        return layout

    def add(self, key: bytes, layout: Layout) -> None:
        if key not in self._layouts:
            self._layouts[key] = layout
            self.bytes += layout.weight
        while self.bytes > _MAX_BYTES_FOR_A_THREAD or len(self._layouts) > _MAX_LAYOUTS_FOR_A_THREAD:
            self.bytes -= self._layouts.popitem(last=False)[1].weight


class Cached(NamedTuple):
    version: int
    header: bytes
    layouts: Layouts
    weight: int


class ThreadCache:
    def __init__(self) -> None:
        self._threads: OrderedDict[bytes, Cached] = OrderedDict()
        self._bytes = 0

    def get(self, thread: bytes) -> Cached | None:
        return self._threads.get(thread)

    def remember(self, thread: bytes, version: int, header: bytes, layouts: Layouts) -> None:
        if old := self._threads.pop(thread, None):
            self._bytes -= old.weight
        self._threads[thread] = cached = Cached(version, header, layouts, 600 + len(header) + layouts.bytes)
        self._bytes += cached.weight
        while self._bytes > _MAX_BYTES:
            self._bytes -= self._threads.popitem(last=False)[1].weight

    def reweigh(self, thread: bytes) -> None:
        """Counts the layouts that have been added since."""
        if cached := self._threads.get(thread):
            self.remember(thread, cached.version, cached.header, cached.layouts)
