"""The encoding's extensions, and the forms in which a value waits for a reader that can build it."""

from dataclasses import dataclass, field
from typing import Any

DATETIME, DATE, UUID, DECIMAL, SET, MESSAGE, RECORD, OPAQUE, JSON = range(1, 10)

LANGUAGE = "py"
MAX_NESTING = 200


@dataclass(frozen=True, slots=True)
class Opaque:
    """A value that only its own runtime's serializer can read. Store it again, and that runtime gets it back."""

    language: str
    format: str
    data: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Extension:
    """An extension as it is to be written. A `bytes` payload is already encoded."""

    code: int
    payload: Any


class Typed:
    """A record whose class is not built here. It acts as its plain value, and is stored as the record again."""

    language: str
    type: str


class TypedDict(Typed, dict[Any, Any]):
    pass


class TypedList(Typed, list[Any]):
    pass


class TypedStr(Typed, str):
    pass


class TypedSet(Typed, set[Any]):
    pass


class PlainMessage(dict[str, Any]):
    """A chat message, for a reader with no message classes."""


_TYPED: dict[type, type] = {dict: TypedDict, list: TypedList, str: TypedStr, set: TypedSet}
_PLAIN = {typed: plain for plain, typed in _TYPED.items()}


def typed(language: str, name: str, value: Any) -> Any:
    if kind := _TYPED.get(type(value)):
        value = kind(value)
        value.language, value.type = language, name
    return value


def record_of(value: Typed) -> Extension:
    return Extension(RECORD, [value.language, value.type, _PLAIN[type(value)](value)])


def extension_header(code: int, length: int) -> bytes:
    if length in (1, 2, 4, 8, 16):
        return bytes((0xD3 + length.bit_length(), code & 0xFF))
    marker, width = (0xC7, 1) if length < 1 << 8 else (0xC8, 2) if length < 1 << 16 else (0xC9, 4)
    return bytes((marker,)) + length.to_bytes(width) + bytes((code & 0xFF,))


def container_header(length: int, *, is_map: bool) -> bytes:
    if length < 16:
        return bytes(((0x80 if is_map else 0x90) + length,))
    marker = 0xDE if is_map else 0xDC
    return bytes((marker,)) + length.to_bytes(2) if length < 1 << 16 else bytes((marker + 1,)) + length.to_bytes(4)
