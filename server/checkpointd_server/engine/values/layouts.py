"""How a value is put together from the thread's log of chunks, and how that is stored in few bytes.

A layout is a list of pieces: extents of the log, and literals too short to deserve a record. A list
that only grows is a header and one extent. Edits and interleaved writes break it into many, and
storing them all at each step would be quadratic. So long layouts are folded into a tree, at borders
that depend on the pieces alone: successive versions share all groups but those around a change.
"""

import asyncio
import hashlib
import zlib
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import accumulate

import msgspec

Extent = tuple[int, int]
"""Offset and length."""
Piece = bytes | Extent
Element = bytes | Extent | tuple[bytes]
"""In a stored layout: a piece, or the id of a group of elements."""
Group = tuple[Element, ...]

_FLAT = 12
_UNFOLDED = 4
"""The first pieces hold lengths, which change with every append."""
_MEAN_GROUP = 8
_MAX_GROUP = 32
_MANY_EXTENTS = 5000


class Layout:
    __slots__ = ("ends", "groups", "pieces", "size", "weight")

    def __init__(self, pieces: list[Piece], groups: dict[Group, bytes] | None = None) -> None:
        self.pieces = pieces
        self.groups = groups or {}
        """The ids of the groups in its stored form."""
        self.ends = list(accumulate(len(piece) if isinstance(piece, bytes) else piece[1] for piece in pieces))
        self.size = self.ends[-1] if pieces else 0
        self.weight = 400 + 200 * len(pieces)

    def slice(self, offset: int, length: int) -> list[Piece]:
        end = offset + length
        first, last = bisect_right(self.ends, offset), bisect_right(self.ends, end - 1)
        pieces = self.pieces[first : last + 1]
        pieces[-1] = _trim(pieces[-1], 0, self.ends[last] - end)
        pieces[0] = _trim(pieces[0], offset - (self.ends[first - 1] if first else 0), 0)
        return pieces

    def extents(self) -> Iterator[tuple[Extent, int]]:
        """Each with its position in the value."""
        for piece, end in zip(self.pieces, self.ends, strict=True):
            if not isinstance(piece, bytes):
                yield piece, end - piece[1]


def _trim(piece: Piece, front: int, back: int) -> Piece:
    if isinstance(piece, bytes):
        return piece[front : len(piece) - back]
    return (piece[0] + front, piece[1] - front - back)


def extend(pieces: list[Piece], more: list[Piece]) -> None:
    """Appends, and joins extents that meet."""
    if pieces and more:
        last, first = pieces[-1], more[0]
        if not isinstance(last, bytes) and not isinstance(first, bytes) and last[0] + last[1] == first[0]:
            pieces[-1] = (last[0], last[1] + first[1])
            more = more[1:]
    pieces += more


def merge(extents: Iterable[Extent]) -> list[Extent]:
    """The same bytes as sorted extents that neither overlap nor touch."""
    merged: list[Extent] = []
    for offset, length in sorted(extents):
        if merged and offset <= sum(merged[-1]):
            merged[-1] = (merged[-1][0], max(merged[-1][1], offset + length - merged[-1][0]))
        else:
            merged.append((offset, length))
    return merged


async def merge_off_loop(extents: Collection[Extent]) -> list[Extent]:
    return merge(extents) if len(extents) < _MANY_EXTENTS else await asyncio.to_thread(merge, extents)


def fold(layout: Layout, stored: Mapping[Group, bytes]) -> list[Element]:
    """The layout's stored form. Fills in `layout.groups`, where lower groups come first."""
    level: list[Element] = list(layout.pieces[_UNFOLDED:])
    tail: list[Element] = []
    while len(level) > _FLAT:
        above: list[Element] = []
        start = 0
        for end, element in enumerate(level[:-1], 1):
            if end - start >= _MAX_GROUP or (end - start > 1 and _is_border(element)):
                group = tuple(level[start:end])
                layout.groups[group] = group_id = stored.get(group) or _name(group)
                above.append((group_id,))
                start = end
        if not above:
            break
        level, tail = above, level[start:] + tail
    return [*layout.pieces[:_UNFOLDED], *level, *tail]


def unfold(top: Group, groups: Mapping[bytes, Group]) -> Layout:
    pieces: list[Piece] = []
    used: dict[Group, bytes] = {}

    def visit(elements: Group) -> None:
        for element in elements:
            if isinstance(element, bytes) or len(element) == 2:
                pieces.append(element)
            else:
                used[groups[element[0]]] = element[0]
                visit(groups[element[0]])

    visit(top)
    return Layout(pieces, used)


def parse(data: bytes) -> Group:
    return tuple(element if isinstance(element, bytes) else tuple(element) for element in msgspec.msgpack.decode(data))


def _is_border(element: Element) -> bool:
    first = element if isinstance(element, bytes) else element[0]
    mixed = zlib.crc32(first) if isinstance(first, bytes) else first * 2654435761 >> 16
    return mixed % _MEAN_GROUP == 0


def _name(group: Group) -> bytes:
    """14 bytes, which no value's id has."""
    return hashlib.blake2b(msgspec.msgpack.encode(group), digest_size=14).digest()
