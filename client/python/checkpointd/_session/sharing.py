"""Values on the wire: each is written as the chunks that are new, and as copies from values that both sides hold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count

from checkpointd._errors import DataLossError
from checkpointd._session.blob import Blob, whole_bytes
from checkpointd._session.value_cache import MIN_COPY_BYTES, Places, ThreadCache
from checkpointd._v1 import checkpointd_pb2 as pb

_WHOLE_UNDER = 128


class Outgoing:
    """Spells out the values of one write. Use it under the cache's lock."""

    def __init__(
        self, cache: ThreadCache, new_definition: Callable[[], pb.Definition], numbers: Iterator[int] | None = None
    ) -> None:
        """`numbers` gives the local ids, where they must differ from those of other writes."""
        self._numbers = numbers or count(1)
        self._cache = cache
        self._new_definition = new_definition
        self._local_ids: dict[Blob, bytes] = {}
        self._places: Places = {}
        self._joints: dict[Blob, list[int]] = {}
        self._named: list[Blob] = []
        self._new_bytes = 0

    def fill(self, value: pb.Value, blob: Blob) -> Blob:
        """Gives the blob to remember for this value: an equal one, if that is held already."""
        if blob.size < _WHOLE_UNDER:
            value.data = blob.data()
            return blob
        if blob not in self._local_ids and not self._cache.holds(blob):
            blob = self._held_equal(blob) or self._define(blob)
        value.id = self._local_ids.get(blob) or blob.id
        self._named.append(blob)
        return blob

    def acknowledged(self, prefix: bytes, *, is_checkpoint: bool) -> None:
        for blob, local_id in self._local_ids.items():
            blob.id = prefix + local_id
        self._cache.add(self._named, self._new_bytes, is_checkpoint=is_checkpoint, joints=self._joints)

    def _find(self, chunk: bytes) -> tuple[Blob, int] | None:
        if len(chunk) < MIN_COPY_BYTES:
            return None
        place = self._places.get(chunk) or self._cache.places.get(chunk)
        return place if place and (place[0] in self._local_ids or self._cache.holds(place[0])) else None

    def _held_equal(self, blob: Blob) -> Blob | None:
        place = self._find(next((chunk for chunk in blob.chunks if len(chunk) >= MIN_COPY_BYTES), b""))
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
                # Both values then share one copy in memory.
                chunks[at : at + length] = source.chunks[start : start + length]
                offset, end = source.offset(start), source.offset(start + length)
                source_id = self._local_ids.get(source) or source.id
                part = definition.parts.add(source_id=source_id, offset=offset, length=end - offset)
                at += length
            else:
                part = part or definition.parts.add()
                part.chunks.append(chunks[at])
                fresh.append(at)
                self._new_bytes += len(chunks[at]) + 100
                at += 1
        self._local_ids[blob] = definition.id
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
