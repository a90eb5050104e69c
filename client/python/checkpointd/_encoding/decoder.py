"""Decodes a value. Each call gives new objects."""

import datetime
import decimal
import json
import uuid
from contextlib import suppress
from typing import Any

import ormsgpack

from checkpointd._encoding import forms, nesting, records
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.forms import MAX_NESTING, Opaque
from checkpointd._encoding.memo import MessageMemo
from checkpointd._errors import CheckpointdError, DataLossError

_UNMEASURED_EXTENSIONS = 3
"""ormsgpack bounds its own nesting, but starts afresh inside each extension, and they share one stack."""


class _NotMessageError(Exception):
    pass


class Decoder:
    def __init__(self, dialect: Dialect, memo: MessageMemo | None = None) -> None:
        self._dialect = dialect
        self._memo = memo
        self._extensions = self._depth = self._hooked = 0
        self._failure: BaseException | None = None

    def decode(self, data: bytes) -> Any:
        try:
            return ormsgpack.unpackb(data, ext_hook=self._hook, option=ormsgpack.OPT_NON_STR_KEYS)
        except (ormsgpack.MsgpackDecodeError, TypeError) as error:
            failure, self._failure = self._failure, None  # ormsgpack drops what its hook raises
            raise failure or DataLossError(f"a stored value is not in the portable encoding: {error}") from None

    def decode_chunks(self, chunks: list[bytes]) -> Any:
        """As `decode` of their concatenation. A list of messages is much faster this way."""
        if self._memo and len(chunks) > 1 and forms.extension_at(chunks[1])[0] == forms.MESSAGE:
            items = chunks[1:]
            if chunks[0] != forms.container_header(len(items), is_map=False):
                items = _whole_items(items)
            if chunks[0] == forms.container_header(len(items), is_map=False):
                with suppress(_NotMessageError):
                    return self._memo.decode_list(items, self._message, self._usual_messages)
        return self.decode(b"".join(chunks))

    def _usual_messages(self, chunks: list[bytes]) -> list[tuple[type, dict[str, Any]]]:
        """A short cut, for messages with no extension inside and no class of their own. Or else nothing."""
        found = []
        try:
            for chunk in chunks:
                code, start, end = forms.extension_at(chunk)
                shape = ormsgpack.unpackb(chunk[start:])
                if code != forms.MESSAGE or end != len(chunk) or "type" in shape:
                    return []
                found.append(self._dialect.usual_message(shape))
        except (ValueError, TypeError, LookupError, AttributeError):
            return []
        return found if self._dialect.message_classes.issuperset([cls for cls, _ in found]) else []

    def _message(self, chunk: bytes) -> tuple[Any, bool]:
        """And whether it is plain, so that a memo can copy it."""
        code, start, end = forms.extension_at(chunk)
        if code != forms.MESSAGE or end != len(chunk):
            raise _NotMessageError
        before = self._hooked
        message = self._value(code, chunk[start:])
        return message, self._hooked == before and type(message) in self._dialect.message_classes

    def _hook(self, code: int, payload: bytes) -> Any:
        self._hooked += 1
        try:
            if code != forms.MESSAGE or not self._memo:
                return self._value(code, payload)
            chunk = forms.extension_header(code, len(payload)) + payload
            if (message := self._memo.decoded(chunk)) is None:
                message, is_plain = self._message(chunk)
                if is_plain:
                    self._memo.note_decoded([message], [chunk])
            return message
        except BaseException as error:
            self._failure = error
            raise

    def _value(self, code: int, payload: bytes) -> Any:
        """One function, since each level of a value costs its frames, and Python allows a thousand."""
        try:
            match code:
                case forms.MESSAGE:
                    shape = self._inner(payload)
                    _text(shape["role"])
                    return self._dialect.build_message(shape)
                case forms.RECORD:
                    language, name, value = self._inner(payload)
                    return self._dialect.build_record(_text(language), _text(name), value)
                case forms.SET:
                    return _set_of(self._inner(payload))
                case forms.OPAQUE:
                    opaque = _opaque(*self._inner(payload))
                case _:
                    return _scalar(code, payload)
        except CheckpointdError:
            raise
        except RecursionError:
            raise nesting.too_deep() from None
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            raise DataLossError(f"a stored value has a malformed extension {code}: {type(error).__name__}") from None
        # What the user's own serializer raises, such as for a wrong key, is theirs to see.
        return self._dialect.deserialize(opaque)

    def _inner(self, payload: bytes) -> Any:
        depth = self._depth
        if self._extensions >= _UNMEASURED_EXTENSIONS:
            outline = ormsgpack.unpackb(payload, ext_hook=lambda *_: None, option=ormsgpack.OPT_NON_STR_KEYS)
            self._depth += max(1, nesting.depth(outline, {}, 2 * MAX_NESTING - depth))
        self._extensions += 1
        try:
            return self.decode(payload)
        finally:
            self._extensions, self._depth = self._extensions - 1, depth


def _scalar(code: int, payload: bytes) -> Any:
    match code:
        case forms.DATETIME:
            return datetime.datetime.fromisoformat(payload.decode())
        case forms.DATE:
            return datetime.date.fromisoformat(payload.decode())
        case forms.UUID:
            return uuid.UUID(bytes=payload)
        case forms.DECIMAL:
            return decimal.Decimal(payload.decode())
        case forms.JSON:
            return json.loads(payload)
    return Opaque("", str(code), payload)


def _set_of(items: Any) -> Any:
    try:
        return set(map(records.hashable, items))
    except TypeError:  # another language's set of maps
        return list(items)


def _opaque(language: Any, tag: Any, data: Any) -> Opaque:
    if not language or not isinstance(data, bytes):
        raise TypeError
    return Opaque(_text(language), _text(tag), data)


def _whole_items(chunks: list[bytes]) -> list[bytes]:
    """Joins the chunks of each large extension."""
    items, rest = list[bytes](), iter(chunks)
    for chunk in rest:
        parts, lacking = [chunk], forms.extension_at(chunk)[2] - len(chunk)
        while lacking > 0 and (part := next(rest, b"")):
            parts.append(part)
            lacking -= len(part)
        items.append(b"".join(parts))
    return items


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value
