"""Decodes a value. Each call gives new objects."""

import datetime
import decimal
import json
import uuid
from contextlib import suppress
from typing import Any

import ormsgpack

from checkpointd._encoding import extensions, nesting, objects
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.extensions import MAX_NESTING
from checkpointd._encoding.forms import Opaque
from checkpointd._encoding.langchain.memo import MessageMemo
from checkpointd._errors import CheckpointdError, DataLossError

_UNMEASURED_EXTENSIONS = 3
"""ormsgpack bounds its own nesting, but starts afresh inside each extension, and they share one stack."""


class _NotMessageError(Exception):
    pass


class Decoder:
    def __init__(self, dialect: Dialect, memo: MessageMemo | None = None) -> None:
        self._dialect = dialect
        self._memo = memo
        self._open = self._depth = self._hooked = 0
        self._failure: BaseException | None = None

    def decode(self, data: bytes) -> Any:
        try:
            return ormsgpack.unpackb(data, ext_hook=self._hook, option=ormsgpack.OPT_NON_STR_KEYS)
        except (ormsgpack.MsgpackDecodeError, TypeError) as error:
            failure, self._failure = self._failure, None  # ormsgpack drops the error that its hook raises.
            raise failure or DataLossError(f"a stored value is not in the portable encoding: {error}") from None

    def decode_chunks(self, chunks: list[bytes]) -> Any:
        """Decodes the joined chunks. A list of messages is much faster this way than through `decode`."""
        if self._memo and len(chunks) > 1 and extensions.extension_at(chunks[1])[0] == extensions.MESSAGE:
            items = chunks[1:]
            if chunks[0] != extensions.container_header(len(items), is_map=False):
                items = _whole_items(items)
            if chunks[0] == extensions.container_header(len(items), is_map=False):
                with suppress(_NotMessageError):
                    return self._memo.decode_list(items, self._message, self._usual_messages)
        return self.decode(b"".join(chunks))

    def _usual_messages(self, chunks: list[bytes]) -> list[tuple[type, dict[str, Any]]]:
        """Returns the class and fields of each message, or nothing if one holds an extension or names a class."""
        found = []
        try:
            for chunk in chunks:
                if "type" in (shape := ormsgpack.unpackb(_message_payload(chunk))):
                    return []
                found.append(self._dialect.usual_message(shape))
        except (ValueError, TypeError, LookupError, AttributeError):
            return []
        return found if self._dialect.message_classes.issuperset([cls for cls, _ in found]) else []

    def _message(self, chunk: bytes) -> tuple[Any, bool]:
        """Returns the message, and whether it holds only plain data, so that a memo can copy it."""
        before = self._hooked
        message = self._value(extensions.MESSAGE, _message_payload(chunk))
        return message, self._hooked == before and type(message) in self._dialect.message_classes

    def _hook(self, code: int, payload: bytes) -> Any:
        self._hooked += 1
        try:
            if code != extensions.MESSAGE or not self._memo:
                return self._value(code, payload)
            chunk = extensions.extension_header(code, len(payload)) + payload
            if (message := self._memo.decoded(chunk)) is None:
                message, is_plain = self._message(chunk)
                if is_plain:
                    self._memo.note_decoded([message], [chunk])
            return message
        except BaseException as error:
            self._failure = error
            raise

    def _value(self, code: int, payload: bytes) -> Any:
        """Decodes an extension. This is one function because a deep value must fit in Python's 1,000 frames."""
        try:
            match code:
                case extensions.MESSAGE:
                    shape = self._inner(payload)
                    _text(shape["role"])
                    return self._dialect.build_message(shape)
                case extensions.RECORD:
                    language, name, value = self._inner(payload)
                    return self._dialect.build_record(_text(language), _text(name), value)
                case extensions.SET:
                    return _set_of(self._inner(payload))
                case extensions.OPAQUE:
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
        if self._open >= _UNMEASURED_EXTENSIONS:
            outline = ormsgpack.unpackb(payload, ext_hook=lambda *_: None, option=ormsgpack.OPT_NON_STR_KEYS)
            self._depth += max(1, nesting.depth(outline, {}, 2 * MAX_NESTING - depth))
        self._open += 1
        try:
            return self.decode(payload)
        finally:
            self._open, self._depth = self._open - 1, depth


def _message_payload(chunk: bytes) -> bytes:
    code, start, end = extensions.extension_at(chunk)
    if code != extensions.MESSAGE or end != len(chunk):
        raise _NotMessageError
    return chunk[start:]


def _scalar(code: int, payload: bytes) -> Any:
    match code:
        case extensions.DATETIME:
            return datetime.datetime.fromisoformat(payload.decode())
        case extensions.DATE:
            return datetime.date.fromisoformat(payload.decode())
        case extensions.UUID:
            return uuid.UUID(bytes=payload)
        case extensions.DECIMAL:
            return decimal.Decimal(payload.decode())
        case extensions.JSON:
            return json.loads(payload)
    return Opaque("", str(code), payload)


def _set_of(items: Any) -> Any:
    try:
        return set(map(objects.hashable, items))
    except TypeError:  # Another language can put maps in a set.
        return list(items)


def _opaque(language: Any, tag: Any, data: Any) -> Opaque:
    if not language or not isinstance(data, bytes):
        raise TypeError
    return Opaque(_text(language), _text(tag), data)


def _whole_items(chunks: list[bytes]) -> list[bytes]:
    """Joins the chunks of each large extension."""
    items, rest = list[bytes](), iter(chunks)
    for chunk in rest:
        parts, lacking = [chunk], extensions.extension_at(chunk)[2] - len(chunk)
        while lacking > 0 and (part := next(rest, b"")):
            parts.append(part)
            lacking -= len(part)
        items.append(b"".join(parts))
    return items


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value
