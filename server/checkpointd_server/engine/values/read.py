"""Puts stored values into a response: whole, or in terms of what the caller holds."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format.envelope import missing
from checkpointd_server.engine.format.records import StoredValue
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import whole
from checkpointd_server.engine.values.chunks import Chunks, ids_of, load_layouts
from checkpointd_server.engine.values.layouts import Extent, Layout, Piece
from checkpointd_server.errors import LimitExceededError

_MAX_RESPONSE_BYTES = 1536 << 20
"""Protocol buffers end at 2 GiB."""


class _Copy:
    __slots__ = ("length", "offset", "source")

    def __init__(self, source: bytes, offset: int, length: int) -> None:
        self.source, self.offset, self.length = source, offset, length


class _Known:
    """Which parts of the log the caller has, and in which of its values. The first to be added wins."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._places: list[tuple[int, bytes, int]] = []
        """For each start: the end, the value, and the position of the log's offset 0 in that value."""
        self._seen: set[Extent] = set()

    def split(self, extent: Extent) -> Iterator[Extent | _Copy]:
        offset, end = extent[0], sum(extent)
        at = max(0, bisect_right(self._starts, offset) - 1)
        while offset < end and at < len(self._starts) and self._starts[at] < end:
            start, (stop, source, shift) = self._starts[at], self._places[at]
            if start > offset:
                yield offset, start - offset
                offset = start
            if stop > offset:
                yield _Copy(source, offset + shift, min(stop, end) - offset)
                offset = min(stop, end)
            at += 1
        if offset < end:
            yield offset, end - offset

    def add(self, value_id: bytes, layout: Layout) -> None:
        for extent, position in layout.extents():
            if extent not in self._seen:
                self._seen.add(extent)
                for offset, length in [gap for gap in self.split(extent) if isinstance(gap, tuple)]:
                    at = bisect_right(self._starts, offset)
                    self._starts.insert(at, offset)
                    self._places.insert(at, (offset + length, value_id, position - extent[0]))


class _Recent(_Known):
    """The last to be added wins. When values come oldest first, each is then one copy of the one before."""

    def add(self, value_id: bytes, layout: Layout) -> None:
        for (offset, length), position in layout.extents():
            end = offset + length
            first, last = bisect_left(self._starts, offset), bisect_left(self._starts, end)
            starts, places = [offset], [(end, value_id, position - offset)]
            if last and self._places[last - 1][0] > end:
                starts.append(end)
                places.append(self._places[last - 1])
            if first and self._places[first - 1][0] > offset:
                self._places[first - 1] = (offset, *self._places[first - 1][1:])
            self._starts[first:last], self._places[first:last] = starts, places


class ValueReader:
    """Call `prepare` with the values that may be needed, `add` for each that is, and then `finish`."""

    def __init__(
        self, txn: Transaction, prefix: bytes, sharing: pb.Sharing | None = None, *, oldest_first: bool = False
    ) -> None:
        self.bytes = 0
        """About how much the values added so far take in the response."""
        self._reserved = 0
        self._txn = txn
        self._prefix = prefix
        self._shares = sharing is not None
        self._unread_held = list(sharing.held_ids) if sharing else []
        self._held = set(self._unread_held)
        self._known = _Recent() if oldest_first else _Known()
        self._layouts: dict[bytes, Layout] = {}
        self._wholes: list[tuple[pb.Value, Layout]] = []
        self._plans: list[tuple[bytes, list[Piece | _Copy]]] = []
        self._needed: list[Extent] = []

    async def prepare(
        self, values: Iterable[StoredValue | None], whole_values: Iterable[StoredValue | None] = ()
    ) -> None:
        wanted = (ids_of(values) - self._held | ids_of(whole_values)) - self._layouts.keys()
        if not wanted:
            return
        self._layouts |= await load_layouts(self._txn, self._prefix, wanted.union(self._unread_held))
        if not wanted <= self._layouts.keys():
            raise missing("a value")
        for value_id in self._unread_held:
            if value_id in self._layouts:
                self._known.add(value_id, self._layouts[value_id])
        self._unread_held = []

    def add(self, value: pb.Value, stored: StoredValue, *, always_whole: bool = False) -> None:
        if isinstance(stored, bytes):
            self.bytes += len(stored)
            whole.fill(value, stored)
        elif always_whole or not self._shares:
            layout = self._layouts[stored[0]]
            self.bytes += layout.size
            self._needed += [extent for extent, _ in layout.extents()]
            self._wholes.append((value, layout))
        else:
            value.id = stored[0]
            if stored[0] not in self._held:
                self._define(stored[0])
        if self.bytes > _MAX_RESPONSE_BYTES:
            raise LimitExceededError("response size", self.bytes, _MAX_RESPONSE_BYTES)

    def _define(self, value_id: bytes) -> None:
        layout = self._layouts[value_id]
        plan: list[Piece | _Copy] = []
        for piece in layout.pieces:
            for item in (piece,) if isinstance(piece, bytes) else self._known.split(piece):
                last = plan[-1] if plan else None
                if isinstance(item, bytes):
                    self.bytes += len(item)
                elif isinstance(item, tuple):
                    self.bytes += item[1]
                    self._needed.append(item)
                elif isinstance(last, _Copy) and (last.source, last.offset + last.length) == (item.source, item.offset):
                    last.length += item.length
                    continue
                self.bytes += 24
                plan.append(item)
        self._plans.append((value_id, plan))
        self._held.add(value_id)
        self._known.add(value_id, layout)

    async def finish(self, new_definition: Callable[[], pb.Definition] | None = None) -> None:
        """`new_definition` is the `add` of the response's definitions. It can be called again after more `add`s."""
        self._txn.reserve(size := sum(length for _, length in self._needed))
        self._reserved += size
        chunks = await Chunks.load(self._txn, self._prefix, self._needed)
        for value, layout in self._wholes:
            parts = ([piece] if isinstance(piece, bytes) else chunks.of(piece) for piece in layout.pieces)
            whole.fill(value, b"".join(chunk for part in parts for chunk in part))
        for value_id, plan in self._plans:
            assert new_definition
            definition, part = new_definition(), None
            definition.id = value_id
            for item in plan:
                if isinstance(item, _Copy):
                    part = definition.parts.add(source_id=item.source, offset=item.offset, length=item.length)
                else:
                    part = part or definition.parts.add()
                    part.chunks.extend([item] if isinstance(item, bytes) else chunks.of(item))
        self._wholes, self._plans, self._needed = [], [], []

    def next_response(self) -> None:
        """Call it in a stream once a response is sent. The caller still holds its values; `prepare` starts afresh."""
        self._txn.reserve(-self._reserved)
        self.bytes, self._reserved, self._layouts = 0, 0, {}
