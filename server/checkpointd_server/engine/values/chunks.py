"""Reads layouts and chunks: the stored side of values."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from itertools import starmap
from typing import cast

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec, missing
from checkpointd_server.engine.format.records import StoredValue
from checkpointd_server.engine.settings import COMMIT_RECORDS, PIECE_BYTES, PIECE_RECORDS
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import layouts
from checkpointd_server.engine.values.layouts import Extent, Group, Layout
from checkpointd_server.stores.base import Record

OFF_LOOP_BYTES = 1 << 20
"""From this size on, (de)compression runs in a thread, so that other calls go on."""


def ids_of(values: Iterable[StoredValue | None]) -> set[bytes]:
    return {value[0] for value in values if isinstance(value, tuple)}


async def load_groups(
    txn: Transaction, prefix: bytes, ids: Collection[bytes], *, required: bool = False
) -> dict[bytes, Group]:
    """Loads those of the layouts that exist, and the groups below them. Each level takes a round trip."""
    groups: dict[bytes, Group] = {}
    pending, asked = list(ids), set(ids)
    while some := pending[-PIECE_RECORDS:]:
        del pending[-PIECE_RECORDS:]
        for key, sealed in (await txn.get(keys.layout(prefix, one) for one in some)).items():
            group = groups[key[keys.PREFIX_BYTES + 1 :]] = layouts.parse(txn.codec.unseal(key, sealed))
            pending += (below := set(_groups_in(group)) - asked)
            asked |= below
    if required and len(groups) < len(asked):
        raise missing("a value")
    return groups


def _groups_in(group: Group) -> Iterator[bytes]:
    return (element[0] for element in group if not isinstance(element, bytes) and len(element) == 1)


async def load_layouts(txn: Transaction, prefix: bytes, ids: Iterable[bytes]) -> dict[bytes, Layout]:
    """Leaves out the values that the thread does not hold."""
    found: dict[bytes, Layout] = {}
    unknown = []
    for value_id in ids:
        if layout := txn.layouts.get(keys.layout(prefix, value_id)):
            found[value_id] = cast(Layout, layout)
        else:
            unknown.append(value_id)
    groups = await load_groups(txn, prefix, unknown) if unknown else {}
    for value_id in unknown:
        try:
            found[value_id] = layouts.unfold(groups[value_id], groups)
        except KeyError:
            continue
        txn.layouts.add(keys.layout(prefix, value_id), found[value_id])
    return found


def extents_in(group: Group) -> Iterator[Extent]:
    return (element for element in group if not isinstance(element, bytes) and len(element) == 2)


async def chunk_records(txn: Transaction, prefix: bytes, extents: list[Extent]) -> AsyncIterator[list[Record]]:
    """The records that cover sorted, disjoint extents: in order, each once, in bounded batches."""
    covered = 0
    for batch in _batches(extents):
        found = await txn.ranges([keys.chunks_ending(prefix, offset, offset + length) for offset, length in batch])
        # An extent can end inside a chunk, which is then the next one to end.
        short = [at for at, some in enumerate(found) if not some or sum(keys.extent_of(some[-1][0])) < sum(batch[at])]
        after = await txn.ranges([keys.chunks_ending(prefix, sum(batch[at]))._replace(limit=1) for at in short])
        for at, more in zip(short, after, strict=True):
            found[at] = found[at] + more
        fresh = []
        for (offset, length), some in zip(batch, found, strict=True):
            for record in some:
                start, size = keys.extent_of(record[0])
                if start > covered and start > offset:
                    break
                if start >= covered:
                    fresh.append(record)
                    covered = start + size
            if covered < offset + length:
                raise missing("a part of a value")
        yield fresh


def _batches(extents: list[Extent]) -> Iterator[list[Extent]]:
    batch: list[Extent] = []
    size = 0
    for offset, length in extents:
        for start in range(offset, offset + length, PIECE_BYTES):
            batch.append((start, min(PIECE_BYTES, offset + length - start)))
            size += batch[-1][1]
            if size >= PIECE_BYTES or len(batch) >= COMMIT_RECORDS:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


class Chunks:
    """A part of the log, in memory."""

    def __init__(self) -> None:
        self.offsets: list[int] = []
        self.data: list[bytes] = []

    @classmethod
    async def load(cls, txn: Transaction, prefix: bytes, extents: Iterable[Extent]) -> "Chunks":
        chunks = cls()
        async for batch in chunk_records(txn, prefix, layouts.merge(extents)):
            if sum(len(sealed) for _, sealed in batch) < OFF_LOOP_BYTES:
                chunks._add(txn.codec, batch)
            else:
                await asyncio.to_thread(chunks._add, txn.codec, batch)
        return chunks

    def _add(self, codec: Codec, batch: list[Record]) -> None:
        self.offsets += [keys.extent_of(key)[0] for key, _ in batch]
        self.data += starmap(codec.unseal, batch)

    def of(self, extent: Extent) -> list[bytes]:
        offset, end = extent[0], sum(extent)
        first, last = bisect_right(self.offsets, offset) - 1, bisect_right(self.offsets, end - 1) - 1
        chunks = self.data[first : last + 1]
        chunks[-1] = chunks[-1][: end - self.offsets[last]]
        chunks[0] = chunks[0][offset - self.offsets[first] :]
        return chunks
