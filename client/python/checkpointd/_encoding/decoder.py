"""Decodes a value. Each call gives new objects."""

import datetime
import decimal
import json
import uuid
from contextlib import suppress
from typing import Any, Literal

import ormsgpack

from checkpointd._encoding import extensions, forms, messages, nesting, objects
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.exact import notes, restorer
from checkpointd._encoding.extensions import MAX_NESTING
from checkpointd._encoding.forms import Opaque, Typed
from checkpointd._encoding.langchain.memo import MessageMemo
from checkpointd._errors import CheckpointdError, DataLossError

_UNMEASURED_EXTENSIONS = 3
"""ormsgpack bounds its own nesting, but starts afresh inside each extension, and they share one stack."""


class _NotMessageError(Exception):
    pass


_Notes = Literal["apply", "keep", "drop"]
"""A note that is kept is not applied, but is stored again with its value."""


class Decoder:
    def __init__(self, dialect: Dialect, memo: MessageMemo | None = None, *, notes: _Notes = "apply") -> None:
        self._dialect = dialect
        self._memo = memo
        self._notes = notes
        self._open = self._depth = self._hooked = 0
        self._unbuilt = self._partial = 0
        """These count the values that were read without their class, and without one of their attributes."""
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
            if code != extensions.MESSAGE or not self._memo or self._notes != "apply":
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
            if noted := notes.split(code, payload):
                return self._noted(code, *noted)
            match code:
                case extensions.MESSAGE:
                    shape = self._inner(payload)
                    if "type" in shape and not isinstance(shape["role"], str):
                        shape["role"] = ""  # Release 0.1.0 wrote a subclass's own `role` field, whatever it held.
                    _text(shape["role"])
                    return self._dialect.build_message(shape)
                case extensions.RECORD:
                    # A plain client gives a record as plain data, and that includes what is inside it.
                    language, name, value = self._inner(payload, None if self._dialect.allowed else "keep")
                    built = self._dialect.build_record(_text(language), _text(name), value)
                    self._unbuilt += language == extensions.LANGUAGE and (built is value or isinstance(built, Typed))
                    return built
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
        value = self._dialect.deserialize(opaque)
        # LangGraph's serializer gives plain data in place of an object that it may not or cannot build.
        self._unbuilt += opaque.format == "msgpack" and type(value) in (str, list, dict, type(None))
        return value

    def _noted(self, code: int, text: str, body: bytes) -> Any:
        is_current, is_message = notes.is_current(text, body), code == extensions.MESSAGE
        if is_message:
            body = extensions.extension_header(code, len(body)) + body
        if is_current and self._notes == "apply":
            try:
                kind, *note = self._whole(notes.content(text))
                return restorer.BY_KIND[kind](_Source(self, body), *note)
            except Exception:  # If the bytes are at fault, reading them again below says so.
                self._unbuilt += 1
        if not is_current or self._notes == "drop":
            return self._inner(body)
        value = self._inner(body, "keep")
        return value if is_message else forms.typed(extensions.NOTE, text, value)

    def _whole(self, payload: bytes) -> Any:
        """Decodes a payload, or raises `LookupError` if a class inside it cannot be built."""
        before = self._unbuilt
        value = self._inner(payload)
        unbuilt, self._unbuilt = self._unbuilt - before, before
        if unbuilt:
            raise LookupError
        return value

    def _inner(self, payload: bytes, notes: _Notes | None = None) -> Any:
        depth, outer_notes, unbuilt = self._depth, self._notes, self._unbuilt
        if self._open >= _UNMEASURED_EXTENSIONS:
            outline = ormsgpack.unpackb(payload, ext_hook=lambda *_: None, option=ormsgpack.OPT_NON_STR_KEYS)
            self._depth += max(1, nesting.depth(outline, {}, 2 * MAX_NESTING - depth))
        self._open, self._notes = self._open + 1, notes or outer_notes
        try:
            return self.decode(payload)
        finally:
            self._open, self._depth, self._notes = self._open - 1, depth, outer_notes
            if notes:  # The caller expects plain data here.
                self._unbuilt = unbuilt


class _Source:
    """The stored bytes that a note describes. It is the decoder's side of `notes.Restoring`."""

    def __init__(self, decoder: Decoder, body: bytes) -> None:
        self.allowed = decoder._dialect.allowed
        self._decoder = decoder
        self._body = body
        self._partial_before = decoder._partial

    def mark_partial(self) -> None:
        self._decoder._partial += 1

    def holds_partial(self) -> bool:
        return self._decoder._partial > self._partial_before

    def shown(self) -> Any:
        return self._decoder._inner(self._body)

    def fields(self, *, is_record: bool, exact: bool) -> Any:
        code, start, _ = extensions.extension_at(self._body) if is_record else (0, 0, 0)
        payload = self._body[start:]
        found = self._decoder._whole(payload) if exact else self._decoder._inner(payload, "drop")
        return messages.take_fields(found, {}) if code == extensions.MESSAGE else found[2] if is_record else found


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
    if not isinstance(items, list):
        raise TypeError("a set holds no list")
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
