"""Turns the values of a write into chunks and layouts, and commits them."""

import asyncio
import os
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.format.records import Generation, StoredValue
from checkpointd_server.engine.settings import (
    ABANDONED_AFTER,
    COMMIT_BYTES,
    COMMIT_RECORDS,
    MAX_LOCAL_ID_BYTES,
    MAX_PIECES,
    MAX_VALUE_ID_BYTES,
)
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import layouts, whole
from checkpointd_server.engine.values.chunks import OFF_LOOP_BYTES, Chunks, load_layouts
from checkpointd_server.engine.values.layouts import Extent, Group, Layout, Piece
from checkpointd_server.errors import InvalidArgumentError, LimitExceededError, ValueNotHeldError
from checkpointd_server.stores.base import Record

_LITERAL_BYTES = 48
_CHUNK_BYTES = 64 << 10
_INLINE_BYTES = 8 << 10
_INLINE_BYTES_FOR_A_WRITE = 256 << 10
_MATCH_FROM = 32 << 10


class ValueWriter:
    """The values of one write. Call `resolve`, then `store` for each value, and then `stage` or `next_batch`."""

    def __init__(self, generation: Generation, id_prefix: bytes | None = None) -> None:
        self.id_prefix = id_prefix or os.urandom(8)
        """It is random, so that an id never means another value, even after a restore from a backup."""
        self.log_end = generation.log_end
        self._prefix = generation.prefix
        self._layouts: dict[bytes, Layout] = {}
        self._new: list[bytes] = []
        self._groups: dict[Group, bytes] = {}
        self._extents: dict[bytes, Extent] = {}
        self._pieces = 0
        self._inline_bytes = 0
        self._pending: deque[Record] = deque()
        """These are not sealed yet. A record comes after those that it names, so a value that is stored is whole."""
        self._staged_in_epoch: int | None = None

    def _value_id(self, name: bytes) -> bytes:
        """A request names a value by its id, or by the local id of one of its definitions."""
        return self.id_prefix + name if len(name) <= MAX_LOCAL_ID_BYTES else name

    async def resolve(
        self,
        txn: Transaction,
        definitions: Sequence[pb.Definition],
        values: Iterable[pb.Value],
        predecessors: Mapping[bytes, StoredValue] | None = None,
    ) -> None:
        """`predecessors` gives, by local id, the stored values that definitions are likely to repeat."""
        named, defined = {value.id for value in values}, {b""}
        for definition in definitions:
            defined.add(definition.id)
            for part in definition.parts:
                named.add(part.source_id)
        self._layouts = await load_layouts(txn, self._prefix, map(self._value_id, named - defined))
        for layout in self._layouts.values():
            self._groups |= layout.groups
        for definition in definitions:
            if predecessors and definition.id in predecessors:
                await self._learn(txn, predecessors[definition.id], definition.ByteSize())
            self._define(definition, txn.settings.max_checkpoint_bytes)

    async def _learn(self, txn: Transaction, stored: StoredValue, offered: int) -> None:
        """Finds the chunks that a sender with a cold cache repeats. It reads at most a few times what was sent."""
        if isinstance(stored, tuple) and stored[1] <= 4 * offered:
            for layout in (await load_layouts(txn, self._prefix, [stored[0]])).values():
                self._groups |= layout.groups
                chunks = await Chunks.load(txn, self._prefix, (extent for extent, _ in layout.extents()))
                self._extents |= {data: (at, len(data)) for at, data in zip(chunks.offsets, chunks.data, strict=True)}

    def _define(self, definition: pb.Definition, max_bytes: int) -> None:
        pieces: list[Piece] = []
        for part in definition.parts:
            if part.length:
                source = self._layout(part.source_id)
                if part.offset + part.length > source.size:
                    raise InvalidArgumentError(f"a part reaches past the end of its source, of {source.size} bytes")
                layouts.extend(pieces, source.slice(part.offset, part.length))
            self._append(pieces, part.chunks)
            if self._pieces + len(pieces) > MAX_PIECES:
                raise LimitExceededError("chunks in one write", self._pieces + len(pieces), MAX_PIECES, "chunks")
        layout = Layout(pieces)
        if not layout.size:
            raise InvalidArgumentError("a definition is empty, but every value has at least one byte")
        if layout.size > max_bytes:
            raise LimitExceededError("checkpoint size", layout.size, max_bytes)
        self._add(self._value_id(definition.id), layout)

    def _layout(self, name: bytes) -> Layout:
        if layout := self._layouts.get(self._value_id(name)):
            return layout
        if len(name) <= MAX_LOCAL_ID_BYTES:
            raise InvalidArgumentError(f"the local id 0x{name.hex()} is used before it is defined")
        raise ValueNotHeldError("the thread no longer holds a value that this write names: send it whole")

    def _append(self, pieces: list[Piece], chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            if len(chunk) >= _LITERAL_BYTES:
                if not (extent := self._extents.get(chunk)):
                    extent = self._extents[chunk] = (self.log_end, len(chunk))
                    self._pending.append((keys.chunk(self._prefix, *extent), chunk))
                    self.log_end += len(chunk)
                layouts.extend(pieces, [extent])
            elif chunk:
                pieces.append(chunk)

    def _add(self, value_id: bytes, layout: Layout) -> None:
        top = layouts.fold(layout, self._groups)
        for group, group_id in layout.groups.items():
            if group not in self._groups:
                self._groups[group] = group_id
                self._pending.append((keys.layout(self._prefix, group_id), msgspec.msgpack.encode(group)))
        self._pending.append((keys.layout(self._prefix, value_id), msgspec.msgpack.encode(top)))
        self._layouts[value_id] = layout
        self._new.append(value_id)
        self._pieces += len(layout.pieces)

    def store(self, value: pb.Value) -> StoredValue:
        if value.id:
            return self._value_id(value.id), self._layout(value.id).size
        data = whole.to_bytes(value)
        if len(data) <= (_INLINE_BYTES if self._inline_bytes < _INLINE_BYTES_FOR_A_WRITE else 16):
            self._inline_bytes += len(data)
            return data
        pieces: list[Piece] = []
        self._append(pieces, (data[at : at + _CHUNK_BYTES] for at in range(0, len(data), _CHUNK_BYTES)))
        value_id = os.urandom(MAX_VALUE_ID_BYTES)
        self._add(value_id, Layout(pieces))
        return value_id, len(data)

    async def next_batch(self, codec: Codec) -> tuple[list[Record], bool]:
        """Seals the records for one commit, and tells whether they are the last. `drop` them once they are stored."""
        record_keys, bodies, size = list[bytes](), list[bytes](), 0
        for key, body in self._pending:
            if size >= COMMIT_BYTES or len(bodies) >= COMMIT_RECORDS:
                break
            record_keys.append(key)
            bodies.append(body)
            size += len(body)
        sealing = zip(record_keys, map(codec.seal, record_keys, bodies), strict=True)
        batch = list(sealing) if size < OFF_LOOP_BYTES else await asyncio.to_thread(lambda: list(sealing))
        return batch, len(batch) == len(self._pending)

    def drop(self, batch: list[Record]) -> None:
        for _ in batch:
            self._pending.popleft()

    def can_resume(self, txn: Transaction, generation: Generation) -> bool:
        """Whether what an earlier attempt staged is still there."""
        return self._staged_in_epoch == txn.header.epoch and self._prefix == generation.prefix

    async def stage(self, txn: Transaction, generation: Generation) -> None:
        """Commits all batches but the last, which stays in the transaction. No reader sees them until they are named.

        Call it before any other change to the header.
        """
        generation.log_end = max(generation.log_end, self.log_end)
        while True:
            batch, last = await self.next_batch(txn.codec)
            for key, sealed in batch:
                txn.put(key, sealed, generation)
            if last:
                txn.after_commit.append(self._cache_layouts)
                return
            txn.collect_by(txn.now + ABANDONED_AFTER)  # This write may never finish.
            await txn.commit()
            self.drop(batch)
            self._staged_in_epoch = txn.header.epoch

    def _cache_layouts(self, txn: Transaction) -> None:
        for value_id in self._new:
            txn.layouts.add(keys.layout(self._prefix, value_id), self._layouts[value_id])


def cold_definitions(definitions: Iterable[pb.Definition]) -> set[bytes]:
    """The local ids of the large values that copy nothing, as those of a sender with a cold cache do."""
    return {
        definition.id
        for definition in definitions
        if definition.ByteSize() >= _MATCH_FROM and not any(part.length for part in definition.parts)
    }
