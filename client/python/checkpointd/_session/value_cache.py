"""Which values the server holds for a thread, so that only the rest is sent or fetched."""

import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, count, islice, repeat
from operator import attrgetter
from typing import Any

from checkpointd._encoding import forms
from checkpointd._encoding.memo import MessageMemo
from checkpointd._errors import DataLossError
from checkpointd._v1 import checkpointd_pb2 as pb

_WHOLE_UNDER = 128
_COPY_FROM = 48
"""A shorter chunk costs less than naming it."""
_RECENT = 8
_NEAR = 8
_MAX_HELD_IDS = 256
_SLACK_BYTES = 8 << 20


class Blob:
    """An encoded value."""

    __slots__ = ("_ends", "chunks", "id", "size")

    def __init__(self, chunks: list[bytes], value_id: bytes = b"") -> None:
        self.chunks = chunks
        self.size = sum(map(len, chunks))
        self.id = value_id
        """Under which the server held it, when last heard of."""
        self._ends: list[int] | None = None

    def data(self) -> bytes:
        return b"".join(self.chunks)

    def offsets(self) -> list[int]:
        """Of each chunk, and then of the end."""
        self._ends = self._ends or [0, *accumulate(map(len, self.chunks))]
        return self._ends

    def offset(self, at: int) -> int:
        """That of one chunk. Most copies start near the front of a value, and run to its end."""
        if at <= _NEAR:
            return sum(map(len, self.chunks[:at]))
        return self.size if at == len(self.chunks) else self.offsets()[at]

    def slice(self, offset: int, length: int) -> list[bytes]:
        if offset < 0 or length < 0 or offset + length > self.size:
            raise DataLossError("the server's answer copies from beyond the end of a value")
        offsets = self.offsets()
        first, last = bisect_right(offsets, offset) - 1, bisect_right(offsets, offset + length - 1) - 1
        chunks = self.chunks[first : last + 1]
        chunks[-1] = chunks[-1][: offset + length - offsets[last]]
        chunks[0] = chunks[0][offset - offsets[first] :]
        return chunks


_Places = dict[bytes, tuple[Blob, int]]
_size_of = attrgetter("size")


class ThreadMemory:
    """All that a client remembers of one thread. Forgetting any of it costs bytes, never correctness."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.messages = MessageMemo()
        self.sealed: dict[bytes, bytes] = {}
        """For a user's serializer: by the digest of an item, the bytes that it gave."""
        self.sealed_bytes = 0
        self.heads: OrderedDict[tuple[str, str], Any] = OrderedDict()
        """For a saver: by namespace and id, the checkpoints that it last read or wrote."""
        self.counted = 0
        self.forget_values()

    def forget_values(self) -> None:
        self._blobs: dict[bytes, Blob] = {}
        """Oldest first."""
        self._places: _Places = {}
        """For each chunk, the latest value that has it."""
        self._current: list[Blob] = []
        self._bytes = 0
        self._shrink_at = (64, _SLACK_BYTES)

    def weight(self) -> int:
        return 3000 + 3000 * len(self.heads) + self._bytes + self.messages.bytes + self.sealed_bytes

    def offer(self) -> dict[bytes, Blob]:
        """The values to name in a read."""
        with self.lock:
            current = sorted(self._current, key=_size_of, reverse=True)[: _MAX_HELD_IDS - _RECENT]
            recent = islice(reversed(self._blobs.values()), _RECENT)
            return {blob.id: blob for blob in (*current, *recent) if self.holds(blob)}

    def holds(self, blob: Blob) -> bool:
        return self._blobs.get(blob.id) is blob

    def place(self, chunk: bytes) -> tuple[Blob, int] | None:
        return self._places.get(chunk)

    def add(
        self, blobs: Iterable[Blob], new_bytes: int, *, is_checkpoint: bool, joints: Mapping[Blob, list[int]] = {}
    ) -> None:
        """`joints` gives, for a blob made of held ones, the chunks that are new or start a copy.

        Its other chunks are still found where they were copied from.
        """
        with self.lock:
            blobs = [blob for blob in blobs if blob.id]
            for blob in sorted(blobs, key=_size_of):  # a chunk is best found in its largest value
                if not self.holds(blob):
                    if blob in joints:
                        self._places.update({blob.chunks[at]: (blob, at) for at in joints[blob]})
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
        self._places.update(zip(blob.chunks, zip(repeat(blob), count())))  # noqa: B905

    def _shrink(self) -> None:
        """Drops the values that later ones cover, and then old ones that the state has left behind."""
        for blob in sorted(self._current, key=_size_of):
            self._index(blob)
        keep = {*self._current, *islice(reversed(self._blobs.values()), _RECENT)}
        owned: dict[Blob, int] = {}
        for chunk, (blob, _) in self._places.items():
            if len(chunk) >= _COPY_FROM:
                owned[blob] = owned.get(blob, 0) + len(chunk) + 100
        state = sum(blob.size for blob in self._current)
        room = _SLACK_BYTES // 2 + state
        for blob in reversed(self._blobs.values()):
            if blob in owned and blob not in keep and (room := room - owned[blob] - 200 - 48 * len(blob.chunks)) > 0:
                keep.add(blob)
        self._blobs = {value_id: blob for value_id, blob in self._blobs.items() if blob in keep}
        self._places = {chunk: place for chunk, place in self._places.items() if place[0] in keep}
        self._bytes = sum(owned.get(blob, 0) + 200 + 48 * len(blob.chunks) for blob in keep)
        self._shrink_at = (2 * len(self._blobs) + 64, 2 * self._bytes + _SLACK_BYTES // 2)
        if self.messages.bytes + self.sealed_bytes > 16 * state + _SLACK_BYTES:
            self.messages, self.sealed, self.sealed_bytes = MessageMemo(), {}, 0


class Memory:
    """The threads used last, within a bound in bytes."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._threads: OrderedDict[str, ThreadMemory] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, thread_id: str) -> ThreadMemory:
        """Also counts what the thread has gained, so call it again after adding much."""
        with self._lock:
            memory = self._threads.get(thread_id) or self._threads.setdefault(thread_id, ThreadMemory())
            self._threads.move_to_end(thread_id)
            weight = memory.weight()
            self._bytes, memory.counted = self._bytes + weight - memory.counted, weight
            if weight > self._max_bytes:  # it alone goes, and not all the others first
                self._threads.move_to_end(thread_id, last=False)
            while self._bytes > self._max_bytes:
                self._bytes -= self._threads.popitem(last=False)[1].counted
            return memory

    def forget(self, thread_id: str) -> None:
        with self._lock:
            if memory := self._threads.pop(thread_id, None):
                self._bytes -= memory.counted


class Outgoing:
    """Spells out the values of one write. Use it under the memory's lock."""

    def __init__(
        self, memory: ThreadMemory, new_definition: Callable[[], pb.Definition], numbers: Iterator[int] | None = None
    ) -> None:
        """`numbers` gives the labels, where they must differ from those of other writes."""
        self._numbers = numbers or count(1)
        self._memory = memory
        self._new_definition = new_definition
        self._labels: dict[Blob, bytes] = {}
        self._places: _Places = {}
        self._joints: dict[Blob, list[int]] = {}
        self._named: list[Blob] = []
        self._new_bytes = 0

    def fill(self, value: pb.Value, blob: Blob) -> Blob:
        """Gives the blob to remember for this value: an equal one, if that is held already."""
        if blob.size < _WHOLE_UNDER:
            value.data = blob.data()
            return blob
        if blob not in self._labels and not self._memory.holds(blob):
            blob = self._twin(blob) or self._define(blob)
        value.id = self._labels.get(blob) or blob.id
        self._named.append(blob)
        return blob

    def acknowledged(self, prefix: bytes, *, is_checkpoint: bool) -> None:
        for blob, label in self._labels.items():
            blob.id = prefix + label
        self._memory.add(self._named, self._new_bytes, is_checkpoint=is_checkpoint, joints=self._joints)

    def _find(self, chunk: bytes) -> tuple[Blob, int] | None:
        if len(chunk) < _COPY_FROM:
            return None
        place = self._places.get(chunk) or self._memory.place(chunk)
        return place if place and (place[0] in self._labels or self._memory.holds(place[0])) else None

    def _twin(self, blob: Blob) -> Blob | None:
        place = self._find(next((chunk for chunk in blob.chunks if len(chunk) >= _COPY_FROM), b""))
        return place[0] if place and place[0].size == blob.size and place[0].chunks == blob.chunks else None

    def _define(self, blob: Blob) -> Blob:
        definition, chunks = self._new_definition(), blob.chunks
        number = next(self._numbers)
        definition.id = number.to_bytes((number.bit_length() + 7) // 8)
        part, at, fresh = None, 0, list[int]()
        joints = self._joints[blob] = []
        while at < len(chunks):
            joints.append(at)
            if place := self._find(chunks[at]):
                source, start = place
                length = _common_length(chunks, at, source.chunks, start)
                chunks[at : at + length] = source.chunks[start : start + length]  # one copy in memory
                offset, end = source.offset(start), source.offset(start + length)
                source_id = self._labels.get(source) or source.id
                part = definition.parts.add(source_id=source_id, offset=offset, length=end - offset)
                at += length
            else:
                part = part or definition.parts.add()
                part.chunks.append(chunks[at])
                fresh.append(at)
                self._new_bytes += len(chunks[at]) + 100
                at += 1
        self._labels[blob] = definition.id
        self._places.update((chunks[at], (blob, at)) for at in fresh)
        return blob


def _common_length(left: list[bytes], left_at: int, right: list[bytes], right_at: int) -> int:
    """Compares slices of growing size, which is much faster than one chunk at a time."""
    most = min(len(left) - left_at, len(right) - right_at)
    length, stride = 1, 8
    while length < most and stride:
        stride = min(stride, most - length)
        if left[left_at + length : left_at + length + stride] == right[right_at + length : right_at + length + stride]:
            length, stride = length + stride, stride * 4
        else:
            stride //= 8 if stride >= 8 else 2
    return length


class Incoming:
    """The values of one answer."""

    def __init__(self, definitions: Sequence[pb.Definition], offered: Mapping[bytes, Blob]) -> None:
        self.blobs = dict(offered)
        self.new_bytes = 0
        self.define(definitions)

    def define(self, definitions: Sequence[pb.Definition]) -> None:
        for definition in definitions:
            chunks: list[bytes] = []
            for part in definition.parts:
                if part.length:
                    chunks += self._blob(part.source_id).slice(part.offset, part.length)
                sent = part.chunks[:]
                chunks += sent
                self.new_bytes += sum(map(len, sent)) + 100 * len(sent)
            self.blobs[definition.id] = Blob(chunks, definition.id)

    def of(self, value: pb.Value) -> Blob:
        return self._blob(value.id) if value.id else Blob([whole_bytes(value)])

    def _blob(self, value_id: bytes) -> Blob:
        if not (blob := self.blobs.get(value_id)):
            raise DataLossError("the server's answer names a value that it does not define")
        return blob


def whole_bytes(value: pb.Value) -> bytes:
    if text := value.json.encode():
        return forms.extension_header(forms.JSON, len(text)) + text
    return value.data
