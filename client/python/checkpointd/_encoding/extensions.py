"""The MessagePack extensions of the encoding: their codes, and the headers that frame them."""

from dataclasses import dataclass
from typing import Any

import ormsgpack

DATETIME, DATE, UUID, DECIMAL, SET, MESSAGE, RECORD, OPAQUE, JSON = range(1, 10)

LANGUAGE = "py"
NOTE = "py+"
"""A record of this language holds a note: see `exact.notes`."""
INTEGERS = range(-(1 << 63), 1 << 64)
MAX_NESTING = 200
PACK_OPTIONS = (
    ormsgpack.OPT_NON_STR_KEYS
    | ormsgpack.OPT_PASSTHROUGH_BIG_INT
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
    | ormsgpack.OPT_REPLACE_SURROGATES
)
"""With these options ormsgpack packs only plain data by itself, and calls our hook for everything else."""


@dataclass(slots=True)
class Extension:
    """An extension that is about to be written. A payload of type `bytes` is already encoded."""

    code: int
    payload: Any


def extension_header(code: int, length: int) -> bytes:
    if length in (1, 2, 4, 8, 16):
        return bytes((0xD3 + length.bit_length(), code & 0xFF))
    marker, width = (0xC7, 1) if length < 1 << 8 else (0xC8, 2) if length < 1 << 16 else (0xC9, 4)
    return bytes((marker,)) + length.to_bytes(width) + bytes((code & 0xFF,))


_HEADER_BYTES = {0xC7: 3, 0xC8: 4, 0xC9: 6, 0xD4: 2, 0xD5: 2, 0xD6: 2, 0xD7: 2, 0xD8: 2}


def extension_at(data: bytes) -> tuple[int, int, int]:
    """Returns the code, payload start and payload end of the extension that starts the bytes, or three zeros."""
    if not (start := _HEADER_BYTES.get(data[0] if data else 0, 0)) or len(data) < start:
        return 0, 0, 0
    return data[start - 1], start, start + (1 << data[0] - 0xD4 if start == 2 else int.from_bytes(data[1 : start - 1]))


def container_header(length: int, *, is_map: bool) -> bytes:
    if length < 16:
        return bytes(((0x80 if is_map else 0x90) + length,))
    marker = 0xDE if is_map else 0xDC
    return bytes((marker,)) + length.to_bytes(2) if length < 1 << 16 else bytes((marker + 1,)) + length.to_bytes(4)
