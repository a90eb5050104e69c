"""The stored form of a note.

A note says what a value's portable form leaves out. It is the type name of a record around that form, because
readers of every release and language look through a record that they do not know. A message holds its note as its
first entry instead, so that it stays a message for them.
"""

import binascii
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import ormsgpack

from checkpointd._encoding import extensions
from checkpointd._encoding.classes import Allowed

TUPLE, KEYS, MEMBER, INSTANCE, OBJECT, ARRAY = range(6)
"""A note is a list that starts with one of these kinds."""

LEAVES = frozenset({str, int, float, bool, bytes, type(None)})
_RECORD_START = b"\x93" + ormsgpack.packb(extensions.NOTE)
_MESSAGE_KEY = ormsgpack.packb("note")
_CHECKSUM_DIGITS = 8


@dataclass(slots=True)
class Noted:
    """A value that is about to be written as `shown`, with an encoded note."""

    note: bytes
    shown: Any
    is_message: bool = False


class InexactError(Exception):
    """A value cannot be stored exactly. The text is the reason, as a clause for the user's warning."""


class Describing(Protocol):
    """What the describer offers to the modules that describe one family of classes."""

    def prepared(self, value: Any) -> Any:
        """Returns plain data with a note on each part that needs one, tuples included."""

    def noted(self, note: list[Any], shown: Any) -> Noted:
        """Raises `InexactError` if something in the note cannot be stored exactly."""

    def inside(self, value: Any, describe: Callable[[], Any]) -> Any:
        """Calls `describe`, and meanwhile refuses any note that leads back to the value."""

    def lose(self, value: Any, reason: str) -> None:
        """Records that the value is stored inexactly."""


class Restoring(Protocol):
    """What the decoder offers for restoring one value."""

    allowed: Allowed | None

    def mark_partial(self) -> None:
        """Records that this object lacks an attribute which was not stored."""

    def holds_partial(self) -> bool:
        """Tells whether an object that has been decoded inside this one lacks an attribute."""

    def shown(self) -> Any:
        """Decodes the portable form, and applies the notes inside it."""

    def fields(self, *, is_record: bool, exact: bool) -> Any:
        """Decodes the fields of a record or a message, without building it.

        If `exact`, it raises `LookupError` when a class inside cannot be built. Otherwise it ignores all notes.
        """


def record_start(note: bytes, body: Iterable[bytes]) -> list[bytes]:
    """Returns the chunks of the record's payload that precede `body`. The checksum changes most, so it is apart."""
    start = _RECORD_START + _text(note, body)
    return [start[:-_CHECKSUM_DIGITS], start[-_CHECKSUM_DIGITS:]]


def extension(noted: Noted, body: bytes) -> ormsgpack.Ext:
    if noted.is_message:  # Its map has fewer than 15 entries, so the first byte holds their count.
        entry = _MESSAGE_KEY + _text(noted.note, [body])
        return ormsgpack.Ext(extensions.MESSAGE, bytes([body[0] + 1]) + entry + body[1:])
    return ormsgpack.Ext(extensions.RECORD, _RECORD_START + _text(noted.note, [body]) + body)


def split(code: int, payload: bytes) -> tuple[str, bytes] | None:
    """Returns the note's text and the bytes that it describes, if this record or message has a note."""
    if code == extensions.RECORD and payload.startswith(_RECORD_START):
        return _text_at(payload, len(_RECORD_START))
    if code == extensions.MESSAGE and payload.startswith(_MESSAGE_KEY, 1):
        text, rest = _text_at(payload, 1 + len(_MESSAGE_KEY))
        return text, bytes([payload[0] - 1]) + rest
    return None


def is_current(text: str, body: bytes) -> bool:
    """Another reader may have changed the value and kept its note, which then no longer describes it."""
    return text[-_CHECKSUM_DIGITS:] == f"{zlib.crc32(body):08x}"


def content(text: str) -> bytes:
    return binascii.a2b_base64(text[:-_CHECKSUM_DIGITS])


def _text(note: bytes, body: Iterable[bytes]) -> bytes:
    checksum = 0
    for chunk in body:
        checksum = zlib.crc32(chunk, checksum)
    return ormsgpack.packb(f"{binascii.b2a_base64(note, newline=False).decode()}{checksum:08x}")


def _text_at(payload: bytes, at: int) -> tuple[str, bytes]:
    marker = payload[at]
    start = at + 1 + {0xD9: 1, 0xDA: 2, 0xDB: 4}.get(marker, 0)
    end = start + (int.from_bytes(payload[at + 1 : start]) if start > at + 1 else marker & 0x1F)
    if type(text := ormsgpack.unpackb(payload[at:end])) is not str:
        raise TypeError("a note is not text")
    return text, payload[end:]
