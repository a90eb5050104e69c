"""Turns the values of a write into chunks and layouts, and commits them."""

import asyncio
import os
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import keys, layouts, log, records, whole
from checkpointd_server.engine.layouts import Extent, Group, Layout, Piece
from checkpointd_server.engine.records import History, Stored
from checkpointd_server.engine.settings import ANSWER_LIFETIME, COMMIT_BYTES, COMMIT_RECORDS
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.errors import InvalidArgumentError, LimitExceededError, ValueNotHeldError
from checkpointd_server.stores.base import Record

LABEL_BYTES = 4
_LITERAL_BYTES = 48
_CHUNK_BYTES = 64 << 10
_INLINE_BYTES = 8 << 10
_INLINE_BYTES_FOR_A_WRITE = 256 << 10
_MAX_PIECES = 2_000_000
_MATCH_FROM = 32 << 10


class Upload:
    """The values of one write. Call `resolve`, `store` for each value, and then `stage` or `take`."""

    def __init__(self, history: History, prefix: bytes | None = None) -> None:
        self.prefix = prefix or os.urandom(8)
        """Random, so that an id never means another value, even after a restore from a backup."""
        self.space = history.space
        self.log_end = history.log_end
        self._layouts: dict[bytes, Layout] = {}
        self._new: list[bytes] = []
        self._groups: dict[Group, bytes] = {}
        self._extents: dict[bytes, Extent] = {}
        self._pieces = 0
        self._inline_bytes = 0
        self._pending: deque[Record] = deque()
        """Unsealed. A record comes after those that it names, so a value that is stored is whole."""
        self._staged_in_epoch: int | None = None

    def _id(self, name: bytes) -> bytes:
        return self.prefix + name if len(name) <= LABEL_BYTES else name

    async def resolve(
        self,
        txn: Transaction,
        definitions: Sequence[pb.Definition],
        values: Iterable[pb.Value],
        predecessors: Mapping[bytes, Stored] | None = None,
    ) -> None:
        """`predecessors` gives, by label, the stored values that definitions are likely to repeat."""
        named = {part.source_id for definition in definitions for part in definition.parts}
        named.update(value.id for value in values)
        held = {self._id(name) for name in named - {b""}} - {self._id(definition.id) for definition in definitions}
        self._layouts = await log.load_layouts(txn, self.space, held)
        for layout in self._layouts.values():
            self._groups |= layout.groups
        for definition in definitions:
            if predecessors and definition.id in predecessors:
                await self._learn(txn, predecessors[definition.id], definition.ByteSize())
            self._define(definition, txn.settings.max_checkpoint_bytes)

    async def _learn(self, txn: Transaction, stored: Stored, offered: int) -> None:
        """Finds the chunks that a sender with a cold cache repeats. It reads at most a few times as much."""
        if isinstance(stored, tuple) and stored[1] <= 4 * offered:
            for layout in (await log.load_layouts(txn, self.space, [stored[0]])).values():
                self._groups |= layout.groups
                chunks = await log.Chunks.load(txn, self.space, (extent for extent, _ in layout.extents()))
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
            if self._pieces + len(pieces) > _MAX_PIECES:
                raise LimitExceededError("chunks in one write", self._pieces + len(pieces), _MAX_PIECES, "chunks")
        layout = Layout(pieces)
        if not layout.size:
            raise InvalidArgumentError("a definition is empty, and no value is")
        if layout.size > max_bytes:
            raise LimitExceededError("checkpoint size", layout.size, max_bytes)
        self._add(self._id(definition.id), layout)

    def _layout(self, name: bytes) -> Layout:
        if layout := self._layouts.get(self._id(name)):
            return layout
        if len(name) <= LABEL_BYTES:
            raise InvalidArgumentError(f"the label 0x{name.hex()} is used before it is defined")
        raise ValueNotHeldError("the thread no longer holds a value that this write names: send it whole")

    def _append(self, pieces: list[Piece], chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            if len(chunk) >= _LITERAL_BYTES:
                if not (extent := self._extents.get(chunk)):
                    extent = self._extents[chunk] = (self.log_end, len(chunk))
                    self._pending.append((keys.chunk(self.space, *extent), chunk))
                    self.log_end += len(chunk)
                layouts.extend(pieces, [extent])
            elif chunk:
                pieces.append(chunk)

    def _add(self, value_id: bytes, layout: Layout) -> None:
        top = layouts.fold(layout, self._groups)
        for group, group_id in layout.groups.items():
            if group not in self._groups:
                self._groups[group] = group_id
                self._pending.append((keys.layout(self.space, group_id), msgspec.msgpack.encode(group)))
        self._pending.append((keys.layout(self.space, value_id), msgspec.msgpack.encode(top)))
        self._layouts[value_id] = layout
        self._new.append(value_id)
        self._pieces += len(layout.pieces)

    def store(self, value: pb.Value) -> Stored:
        if value.id:
            return self._id(value.id), self._layout(value.id).size
        data = whole.to_bytes(value)
        if len(data) <= (_INLINE_BYTES if self._inline_bytes < _INLINE_BYTES_FOR_A_WRITE else 16):
            self._inline_bytes += len(data)
            return data
        pieces: list[Piece] = []
        self._append(pieces, (data[at : at + _CHUNK_BYTES] for at in range(0, len(data), _CHUNK_BYTES)))
        value_id = os.urandom(13)
        self._add(value_id, Layout(pieces))
        return value_id, len(data)

    async def take(self) -> tuple[list[Record], bool]:
        """The next commit's worth of records, sealed, and whether they are the last. `drop` them afterwards."""
        batch, size = list[Record](), 0
        for record in self._pending:
            if size >= COMMIT_BYTES or len(batch) >= COMMIT_RECORDS:
                break
            batch.append(record)
            size += len(record[1])
        sealed = _seal(batch) if size < log.OFF_LOOP_BYTES else await asyncio.to_thread(_seal, batch)
        return sealed, len(batch) == len(self._pending)

    def drop(self, batch: list[Record]) -> None:
        for _ in batch:
            self._pending.popleft()

    def can_resume(self, txn: Transaction, history: History) -> bool:
        """Whether what an earlier attempt staged is still there."""
        return self._staged_in_epoch == txn.header.epoch and self.space == history.space

    async def stage(self, txn: Transaction, history: History) -> None:
        """Commits all but the last records, unseen since nothing names them yet, and puts the last.

        Call it before any other change to the header.
        """
        history.log_end = max(history.log_end, self.log_end)
        while True:
            batch, last = await self.take()
            for key, sealed in batch:
                txn.put(key, sealed, history)
            if last:
                return
            txn.tidy_by(txn.now + ANSWER_LIFETIME)  # in case this write never finishes
            await txn.commit()
            self.drop(batch)
            self._staged_in_epoch = txn.header.epoch

    def remember(self, txn: Transaction) -> None:
        """Call it after the commit."""
        for value_id in self._new:
            txn.layouts.add(keys.layout(self.space, value_id), self._layouts[value_id])


def cold_definitions(definitions: Iterable[pb.Definition]) -> set[bytes]:
    """The labels of large values that copy nothing."""
    return {
        definition.id
        for definition in definitions
        if not any(part.length for part in definition.parts) and definition.ByteSize() >= _MATCH_FROM
    }


def _seal(batch: list[Record]) -> list[Record]:
    return [(key, records.seal(key, data)) for key, data in batch]
