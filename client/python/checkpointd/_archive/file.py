"""The archive file, as docs/migration.md describes it: checksummed frames of the contract's messages."""

import re
import struct
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple, TypeVar

from google.protobuf.message import DecodeError

from checkpointd import _memory as memory
from checkpointd._errors import CheckpointdError, DataLossError, InvalidArgumentError
from checkpointd._transport.streams import Parts, batches
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1.memory_pb2 import Item, ListItemsResponse

M = TypeVar("M", pb.ExportResponse, ListItemsResponse)

_NAME = b"checkpointd archive "
_MAGIC = _NAME + b"1\n"
_MAGIC_WITH_MEMORIES = _NAME + b"2\n"
"""Only an archive that holds memories has this, so release 0.1.0 refuses those and reads the others."""
_START_BYTES = 64
_HEADER = struct.Struct(">II")
_MAX_MESSAGE_BYTES = 1200 << 20
"""This is above the largest checkpoint that a server can be set to take."""


def _checksum(before: int, body: bytes) -> int:
    """The checksum runs on from frame to frame, so that a missing or misplaced frame shows as damage too."""
    return zlib.crc32(body, zlib.crc32(len(body).to_bytes(4), before))


class ArchiveWriter:
    """Add the threads, call `end_section`, and with memories add the namespaces and call it again."""

    def __init__(self, file: IO[bytes], *, with_memories: bool = False) -> None:
        magic = _MAGIC_WITH_MEMORIES if with_memories else _MAGIC
        self._file = file
        self._checksum = zlib.crc32(magic)
        file.write(magic)

    def add(self, parts: Parts) -> None:
        """Adds one thread."""
        with self._whole_or_not_at_all():
            for batch in batches(parts):
                self._message(pb.ExportResponse(parts=batch))

    def add_namespace(self, items: Iterable[Item]) -> int:
        """Gives the count of its items."""
        count = 0
        with self._whole_or_not_at_all():
            for batch in memory.batches(items):
                self._message(ListItemsResponse(items=batch))
                count += len(batch)
        return count

    def end_section(self) -> None:
        self._frame(b"")

    @contextmanager
    def _whole_or_not_at_all(self) -> Iterator[None]:
        start, checksum = self._file.tell(), self._checksum
        try:
            yield
        except BaseException:
            self._file.seek(start)
            self._file.truncate()
            self._checksum = checksum
            raise

    def _message(self, message: M) -> None:
        self._frame(zlib.compress(message.SerializeToString(deterministic=True), 3))

    def _frame(self, body: bytes) -> None:
        self._checksum = _checksum(self._checksum, body)
        self._file.write(_HEADER.pack(len(body), self._checksum) + body)


class _Place(NamedTuple):
    offset: int
    checksum: int


class Entry(NamedTuple):
    """The place in the file at which a thread starts."""

    thread_id: str
    place: _Place


class Archive:
    """Checks the whole file when it is opened, so that nothing is imported from a damaged one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._size = file.seek(0, 2)
        self.entries: list[Entry] = []
        self.namespaces: dict[tuple[str, ...], list[_Place]] = {}
        start = self._read(0, min(_START_BYTES, self._size))
        if (magic := start[: len(_MAGIC)]) not in (_MAGIC, _MAGIC_WITH_MEMORIES):
            raise _refusal(start)
        place = self._find_threads(_Place(len(magic), zlib.crc32(magic)))
        if magic == _MAGIC_WITH_MEMORIES:
            place = self._find_namespaces(place)
        if place.offset != self._size:
            raise _damaged(place.offset, "there is more after its end")

    def _find_threads(self, place: _Place) -> _Place:
        is_open = False
        while True:
            message, following = self._frame(place, pb.ExportResponse)
            if message is None:
                break
            for at, part in enumerate(message.parts):
                if is_open == part.HasField("thread") or (at and not is_open):
                    raise _damaged(place.offset, "its parts are out of order")
                if not is_open:
                    self.entries.append(Entry(part.thread.thread_id, place))
                is_open = not part.end
            place = following
        if is_open:
            raise _damaged(place.offset, "a thread has no end")
        return following

    def _find_namespaces(self, place: _Place) -> _Place:
        while True:
            message, following = self._frame(place, ListItemsResponse)
            if message is None:
                return following
            if len(namespaces := {tuple(item.namespace) for item in message.items}) != 1:
                raise _damaged(place.offset, "a frame is not of one namespace")
            self.namespaces.setdefault(namespaces.pop(), []).append(place)
            place = following

    def items(self, labels: tuple[str, ...]) -> Iterator[Item]:
        for place in self.namespaces[labels]:
            if (message := self._frame(place, ListItemsResponse)[0]) is None:
                raise _damaged(place.offset, "it has changed since it was opened")
            yield from message.items

    def parts(self, entry: Entry) -> Iterator[pb.ThreadPart]:
        place = entry.place
        while True:
            message, place = self._frame(place, pb.ExportResponse)
            if message is None:
                raise _damaged(place.offset, "it has changed since it was opened")
            yield from message.parts
            if message.parts[-1].end:
                return

    def _frame(self, place: _Place, kind: type[M]) -> tuple[M | None, _Place]:
        length, checksum = _HEADER.unpack(self._read(place.offset, _HEADER.size))
        body = self._read(place.offset + _HEADER.size, length)
        if _checksum(place.checksum, body) != checksum:
            raise _damaged(place.offset, "a frame fails its checksum")
        following = _Place(place.offset + _HEADER.size + length, checksum)
        if not body:
            return None, following
        inflater = zlib.decompressobj()
        try:
            message = kind.FromString(inflater.decompress(body, _MAX_MESSAGE_BYTES))
        except (zlib.error, DecodeError):
            raise _damaged(place.offset, "a frame cannot be decoded") from None
        if not inflater.eof or inflater.unused_data or not message.ListFields():
            raise _damaged(place.offset, "a frame is not one whole message")
        return message, following

    def _read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            if offset + length > self._size or len(data := self._file.read(length)) < length:
                raise _damaged(offset, "it ends too soon")
            return data


def _refusal(start: bytes) -> CheckpointdError:
    """Says why a file that starts with these bytes cannot be read."""
    if re.match(_NAME + rb"[1-9]\d*\n", start):
        return InvalidArgumentError("the archive has a format that this release lacks: upgrade checkpointd")
    # What treats a file as text may convert its line ends, put a byte order mark first, or widen it to UTF-16.
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if text and (_MAGIC.startswith(start) or _MAGIC_WITH_MEMORIES.startswith(start)):
        return _damaged(len(start), "it ends too soon")
    if text.startswith(_NAME):
        return _damaged(0, "its first line has changed, as when a file is copied, piped or saved as text")
    return InvalidArgumentError("this is not a checkpointd archive. Name a stock saver's file as sqlite:///FILE")


def _damaged(offset: int, reason: str) -> DataLossError:
    return DataLossError(f"the archive is truncated or damaged at byte {offset:,}: {reason}. Use another copy of it")
