"""The forms that a value takes when the reader cannot build its class. Storing one again stores the original.

A user's serializer may have stored these classes by name, for example in a pickle. So this module and its
classes must keep their names.
"""

from dataclasses import dataclass, field
from typing import Any

from checkpointd._encoding.extensions import NOTE, RECORD, Extension


@dataclass(frozen=True, slots=True)
class Opaque:
    """A value that only its own runtime's serializer can read. Store it again, and that runtime gets it back."""

    language: str
    format: str
    data: bytes = field(repr=False)


class Typed:
    """A record whose class is not built here. It acts as its plain value, and is stored as the record again."""

    language: str
    type: str
    _note: str | None = None


class TypedDict(Typed, dict[Any, Any]):
    pass


class TypedList(Typed, list[Any]):
    pass


class TypedStr(Typed, str):
    pass


class _TypedInt(Typed, int):
    pass


class _TypedFloat(Typed, float):
    pass


class TypedSet(Typed, set[Any]):
    pass


class PlainMessage(dict[str, Any]):
    """A chat message, for a reader with no message classes."""


_TYPED: dict[type, type] = {
    dict: TypedDict,
    list: TypedList,
    str: TypedStr,
    set: TypedSet,
    int: _TypedInt,
    float: _TypedFloat,
}
_PLAIN = {typed: plain for plain, typed in _TYPED.items()}


def typed(language: str, name: str, value: Any) -> Any:
    if kind := _TYPED.get(type(value)):
        value = kind(value)
        value.language, value.type = language, name
    elif language == NOTE and isinstance(value, Typed):
        value._note = name
    return value


def record_of(value: Typed) -> Extension:
    record = Extension(RECORD, [value.language, value.type, _PLAIN[type(value)](value)])
    return Extension(RECORD, [NOTE, value._note, record]) if value._note else record
