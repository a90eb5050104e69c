"""How a header or a record is sealed for the database: a CRC-32, a codec tag and the body."""

import threading
import zlib
from contextlib import suppress
from typing import TypeVar

import msgspec
import zstandard

from checkpointd_server.engine.format.records import Header
from checkpointd_server.errors import DataLossError, KeyMissingError, NewerFormatError, UpgradeRequiredError

T = TypeVar("T")

_RAW, _ZSTD = 0, 1
"""The tags of records. A header's tag also tells its format: it is one of these, plus 2 for each format after 1.

So a release refuses the headers of a later format, and cannot drop their fields by writing them again.
"""
_TAGS = 4
ENCRYPTED = 0x80
"""The tag of a header that is still encrypted, because its key is missing. The key's id follows."""
_COMPRESS_FROM = 512
_COMPRESS_HEADER_FROM = 2048
"""Each call reads the header, so only an unusually large one is compressed."""


class _Zstd(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


class Codec:
    """Seals and opens what one store holds."""

    def __init__(self, format: int) -> None:
        self.format = format
        """The store's format, as far as this replica knows. It only grows."""

    def require(self, format: int, feature: str) -> None:
        if self.format < format:
            raise UpgradeRequiredError(
                f"{feature} needs format {format}, and the store has format {self.format}: run `checkpointd upgrade`"
            )

    def seal(self, key: bytes, data: bytes, compress_from: int = _COMPRESS_FROM, tag: int = _RAW) -> bytes:
        """The CRC covers the key too, so a record in the wrong place counts as damage.

        It leaves out the generation's prefix, so that a fork can copy records as they are.
        """
        if len(data) >= compress_from and len(packed := _zstd.compress(data)) < 0.9 * len(data):
            tag, data = tag + _ZSTD, packed
        body = bytes((tag,)) + data
        return zlib.crc32(body, zlib.crc32(key[8:])).to_bytes(4) + body

    def verify(self, key: bytes, sealed: bytes) -> bytes:
        if len(sealed) < 5 or zlib.crc32(sealed[4:], zlib.crc32(key[8:])) != int.from_bytes(sealed[:4]):
            raise DataLossError("a stored record fails its checksum: restore the thread from a backup, or delete it")
        return sealed

    def unseal(self, key: bytes, sealed: bytes) -> bytes:
        if (tag := self.verify(key, sealed)[4]) >= _TAGS:
            if tag == ENCRYPTED:
                raise key_missing(sealed)
            raise NewerFormatError("a later release has written this thread: upgrade checkpointd on this replica")
        return _zstd.decompress(sealed[5:]) if tag & _ZSTD else sealed[5:]

    def dump(self, key: bytes, record: object) -> bytes:
        return self.seal(key, msgspec.msgpack.encode(record))

    def load(self, key: bytes, sealed: bytes, kind: type[T]) -> T:
        try:
            return msgspec.msgpack.decode(self.unseal(key, sealed), type=kind)
        except msgspec.DecodeError as error:
            raise DataLossError(f"a stored record cannot be read: {error}") from None

    def dump_header(self, header: Header) -> bytes:
        return self.seal(b"", msgspec.msgpack.encode(header), _COMPRESS_HEADER_FROM, 2 * (self.format - 1))

    def load_header(self, sealed: bytes) -> Header:
        if not sealed:
            return Header()
        header = self.load(b"", sealed, Header)
        # Another replica may have noticed an upgrade first, and its header must not go back to the old format.
        self.format = max(self.format, 1 + sealed[4] // 2)
        return header


def salvage_thread_id(damaged_header: bytes) -> str:
    """The id that a damaged header seems to hold, or nothing. Check it against the thread's key."""
    with suppress(msgspec.DecodeError, ValueError):
        state = msgspec.msgpack.decode(damaged_header[5:], type=Header).state
        return state.thread_id if state else ""
    return ""


def missing(what: str) -> DataLossError:
    return DataLossError(f"{what} is missing from the database: restore the thread from a backup, or delete it")


def key_missing(header: bytes) -> KeyMissingError:
    return KeyMissingError(
        f"this is encrypted with the key {header[5:13].hex()}, which the server lacks: put it back in the key file"
    )
