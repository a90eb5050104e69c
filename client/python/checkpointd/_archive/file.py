"""The archive file, as docs/migration.md describes it: checksummed frames of Export's messages."""

import re
import struct
import threading
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from google.protobuf.message import DecodeError

from checkpointd._errors import CheckpointdError, DataLossError, InvalidArgumentError
from checkpointd._transport.streams import Parts, batches
from checkpointd._v1 import checkpointd_pb2 as pb

_NAME = b"checkpointd archive "
_MAGIC = _NAME + b"1\n"
_START_BYTES = 64
_HEADER = struct.Struct(">II")
_MAX_MESSAGE_BYTES = 1200 << 20
"""This is above the largest checkpoint that a server can be set to take."""


def _checksum(before: int, body: bytes) -> int:
    """The checksum runs on from frame to frame, so that a missing or misplaced frame shows as damage too."""
    return zlib.crc32(body, zlib.crc32(len(body).to_bytes(4), before))


class ArchiveWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._checksum = zlib.crc32(_MAGIC)
        file.write(_MAGIC)

    def add(self, parts: Parts) -> None:
        """Adds one thread. If its stream breaks, the file is left as it was before."""
        start, checksum = self._file.tell(), self._checksum
        try:
            for batch in batches(parts):
                self._frame(zlib.compress(pb.ExportResponse(parts=batch).SerializeToString(deterministic=True), 3))
        except BaseException:
            self._file.seek(start)
            self._file.truncate()
            self._checksum = checksum
            raise

    def finish(self) -> None:
        self._frame(b"")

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
        if not (start := self._read(0, min(_START_BYTES, self._size))).startswith(_MAGIC):
            raise _refusal(start)
        place, is_open = _Place(len(_MAGIC), zlib.crc32(_MAGIC)), False
        while True:
            message, following = self._frame(place)
            if message is None:
                break
            for at, part in enumerate(message.parts):
                if is_open == part.HasField("thread") or (at and not is_open):
                    raise _damaged(place.offset, "its parts are out of order")
                if not is_open:
                    self.entries.append(Entry(part.thread.thread_id, place))
                is_open = not part.end
            place = following
        if is_open or following.offset != self._size:
            raise _damaged(place.offset, "a thread has no end" if is_open else "there is more after its end")

    def parts(self, entry: Entry) -> Iterator[pb.ThreadPart]:
        place = entry.place
        while True:
            message, place = self._frame(place)
            if message is None:
                raise _damaged(place.offset, "it has changed since it was opened")
            yield from message.parts
            if message.parts[-1].end:
                return

    def _frame(self, place: _Place) -> tuple[pb.ExportResponse | None, _Place]:
        length, checksum = _HEADER.unpack(self._read(place.offset, _HEADER.size))
        body = self._read(place.offset + _HEADER.size, length)
        if _checksum(place.checksum, body) != checksum:
            raise _damaged(place.offset, "a frame fails its checksum")
        following = _Place(place.offset + _HEADER.size + length, checksum)
        if not body:
            return None, following
        inflater = zlib.decompressobj()
        try:
            message = pb.ExportResponse.FromString(inflater.decompress(body, _MAX_MESSAGE_BYTES))
        except (zlib.error, DecodeError):
            raise _damaged(place.offset, "a frame cannot be decoded") from None
        if not inflater.eof or inflater.unused_data or not message.parts:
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
    if text and _MAGIC.startswith(start):
        return _damaged(len(start), "it ends too soon")
    if text.startswith(_NAME):
        return _damaged(0, "its first line has changed, as when a file is copied, piped or saved as text")
    return InvalidArgumentError("this is not a checkpointd archive. Name a stock saver's file as sqlite:///FILE")


def _damaged(offset: int, reason: str) -> DataLossError:
    return DataLossError(f"the archive is truncated or damaged at byte {offset:,}: {reason}. Use another copy of it")
