"""Encodes a value, and cuts its bytes into chunks that stay the same while their items do."""

import datetime
import decimal
import uuid
from collections.abc import Collection
from functools import partial
from typing import Any

import ormsgpack

from checkpointd._encoding import extensions, forms, nesting, objects
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.extensions import MAX_NESTING, Extension
from checkpointd._encoding.forms import Opaque, Typed
from checkpointd._encoding.langchain.memo import MessageMemo, fields_of

_PLAIN_BASES: tuple[Any, ...] = (dict, list, float)
_FEW = 32
_CUT_FROM = 256
_CUT_NESTED_FROM = 4 << 10
_JOIN_UNDER = 128
_JOIN_UP_TO = 512
_CHUNK_BYTES = 64 << 10
_MESSAGE_NESTING = 100
"""A remembered message is not measured again, so only a shallow one is remembered."""


class Encoder:
    """Encodes one value. Make a new encoder for the next, since it remembers objects by their identity."""

    def __init__(self, dialect: Dialect, memo: MessageMemo | None = None) -> None:
        self._dialect = dialect
        self._memo = memo
        self._messages = 0
        self._failure: BaseException | None = None
        self._stand_ins: dict[int, tuple[Any, Any]] = {}
        """Maps an id to its object, which is kept so that the id is not reused, and to what is written for it."""
        self._inside: dict[int, Any] = {}

    def whole(self, value: Any, room: int = MAX_NESTING) -> bytes:
        data = self._pack(value)
        if type(value) is not str and nesting.may_exceed(data, room):
            nesting.depth(value, self._inside, room)
        return data

    def chunks(self, value: Any) -> list[bytes]:
        if type(value) is bytearray:  # which MessagePack would turn into bytes
            value = Extension(extensions.RECORD, [extensions.LANGUAGE, "bytearray", bytes(value)])
        if (type(value) is list and len(value) > 1) or self._leads_to_messages(value):  # not worth packing twice
            chunks = self._cut(value, MAX_NESTING)
        else:
            before, data = self._messages, self.whole(value)
            cut = len(data) >= _CUT_FROM or self._messages > before
            chunks = self._cut(value, MAX_NESTING) if cut and self._is_container(value) else [data]
        return split_large(chunks)

    def _leads_to_messages(self, value: Any, levels: int = 5) -> bool:
        """Looks quickly for a list of messages, as in a `Send` of the whole state. What holds one is always cut."""
        kind = type(value)
        if not levels or kind is str:
            return False
        if kind is list:
            return bool(value) and (
                type(value[0]) in self._dialect.message_classes or self._leads_to_messages(value[0], levels - 1)
            )
        if kind is dict:
            return len(value) <= _FEW and any(self._leads_to_messages(item, levels - 1) for item in value.values())
        if kind in self._dialect.envelope_classes:
            return self._leads_to_messages(self._stand_in_once(value).payload[2], levels - 1)
        return False

    def _is_container(self, value: Any) -> bool:
        if type(value) in (list, dict, tuple):
            return True
        stand_in = self._stand_ins.get(id(value), (None, None))[1]
        if isinstance(stand_in, Extension):
            return stand_in.code in (extensions.RECORD, extensions.SET)
        return type(stand_in) in (list, dict)

    def _cut(self, value: Any, room: int) -> list[bytes]:
        if type(value) is dict:
            return [extensions.container_header(len(value), is_map=True), *self._entries(value.items(), True, room - 1)]
        if type(value) in (list, tuple):
            if self._memo and value and type(value[0]) in self._dialect.message_classes:
                items = list(value)  # Another thread may be appending to the list.
                chunks = self._memo.encode_list(items, partial(self._item, room - 1))
                return [extensions.container_header(len(items), is_map=False), *chunks]
            return [extensions.container_header(len(value), is_map=False), *self._entries(value, False, room - 1)]
        stand_in = self._stand_ins[id(value)][1]
        if not isinstance(stand_in, Extension):
            return self._cut(stand_in, room)
        chunks = self._cut(stand_in.payload, room + (stand_in.code == extensions.RECORD))
        return [extensions.extension_header(stand_in.code, sum(map(len, chunks))), *chunks]

    def _item(self, room: int, item: Any) -> list[bytes]:
        if self._memo and type(item) in self._dialect.message_classes and room > _MESSAGE_NESTING:
            encoded = self._message(item, self._memo)
            if isinstance(encoded, bytes):
                self._messages += 1
                return [encoded]
        return self._entries([item], False, room)

    def _entries(self, entries: Collection[Any], keyed: bool, room: int) -> list[bytes]:
        chunks: list[bytes] = []
        small = key = b""
        memo, message_classes = self._memo, self._dialect.message_classes
        looks_ahead = len(entries) <= _FEW and room > _MESSAGE_NESTING + _FEW
        for item in entries:
            if keyed:
                key, item = self._key(item[0]), item[1]
            if memo and not keyed and not small and type(item) in message_classes and (known := memo.encoded(item)):
                chunks.append(known)
                continue
            if looks_ahead and self._leads_to_messages(item):
                data, alone = b"", True
            else:
                before, data = self._messages, self.whole(item, room)
                alone = len(data) >= _CUT_NESTED_FROM or self._messages > before
            if not alone and len(data) < _JOIN_UNDER:
                small += key + data
                if len(small) >= _JOIN_UP_TO:
                    chunks.append(small)
                    small = b""
                continue
            if lead := small + key if alone else small:
                chunks.append(lead)
            small = b""
            if not alone:
                chunks.append(key + data)
            else:
                chunks += self._cut(item, room) if self._is_container(item) else [data]
        return [*chunks, small] if small else chunks

    def _key(self, key: Any) -> bytes:
        return self._pack(key) if type(key) is str else self._pack({key: None})[1:-1]

    def _pack(self, value: Any) -> bytes:
        try:
            return ormsgpack.packb(value, default=self._default, option=extensions.PACK_OPTIONS)
        except ormsgpack.MsgpackEncodeError as error:
            failure, self._failure = self._failure, None  # ormsgpack drops the error that its hook raises.
            if isinstance(failure, RecursionError) or (not failure and "ecursion" in str(error)):
                raise nesting.too_deep() from None
            raise failure or TypeError(str(error)) from None

    def _default(self, value: Any) -> Any:
        try:
            stand_in = self._stand_in_once(value)
            if not isinstance(stand_in, Extension):
                self._inside[id(value)] = stand_in
                return stand_in
            payload = stand_in.payload
            self._messages += stand_in.code == extensions.MESSAGE
            if type(payload) is not bytes:
                self._inside[id(value)] = [payload[2]] if stand_in.code == extensions.RECORD else payload
                if stand_in.code == extensions.RECORD and type(payload[2]) in (dict, list):
                    self._inside[id(value)] = payload[2]
                payload = self._pack(payload)
            return ormsgpack.Ext(stand_in.code, payload)
        except BaseException as error:
            self._failure = error
            raise

    def _stand_in_once(self, value: Any) -> Any:
        if id(value) not in self._stand_ins:
            self._stand_ins[id(value)] = (value, self._stand_in(value))
        return self._stand_ins[id(value)][1]

    def _stand_in(self, value: Any) -> Any:
        """Returns what is written for a value that is not plain: an extension, or a plain value."""
        kind = type(value)
        if kind in self._dialect.message_classes and self._memo:
            encoded = self._memo.encoded(value) or self._message(value, self._memo)
            if isinstance(encoded, bytes):
                return Extension(extensions.MESSAGE, encoded[extensions.extension_at(encoded)[1] :])
            return encoded
        if kind is Extension:
            return value
        if described := self._dialect.describe(value):
            return described
        if kind is datetime.datetime or kind is datetime.date:
            return Extension(
                extensions.DATETIME if kind is datetime.datetime else extensions.DATE, value.isoformat().encode()
            )
        if kind is uuid.UUID:
            return Extension(extensions.UUID, value.bytes)
        if kind is decimal.Decimal:
            return Extension(extensions.DECIMAL, str(value).encode())
        if kind is set:
            # Text hashes differently in each process, and the same set should give the same bytes.
            return Extension(extensions.SET, sorted(value) if all(type(item) is str for item in value) else list(value))
        if kind is forms.PlainMessage:
            return Extension(extensions.MESSAGE, dict(value))
        if isinstance(value, Typed):
            return forms.record_of(value)
        if kind is not Opaque:
            if record := objects.describe(value):
                return Extension(extensions.RECORD, [extensions.LANGUAGE, *record])
            if isinstance(value, str):
                return str.__str__(value)
            for plain in _PLAIN_BASES:
                if isinstance(value, plain):
                    return plain(value)
            if isinstance(value, int) and -(1 << 63) <= value < 1 << 64:
                return int(value)
            if isinstance(value, BaseException):
                return repr(value)
            value = self._dialect.serialize(value)
        if not value.language:  # It was read from an extension that this release does not know.
            return Extension(int(value.format), value.data)
        return Extension(extensions.OPAQUE, ormsgpack.packb([value.language, value.format, value.data]))

    def _message(self, message: Any, memo: MessageMemo) -> bytes | Extension:
        """Returns the message's bytes, or its extension if it is so deep that it must be measured in its place."""
        fields, described = fields_of([message]), self._dialect.describe(message)
        assert described
        payload = self._pack(described.payload)
        may_be_deep = nesting.may_exceed(payload, _MESSAGE_NESTING)
        if may_be_deep and nesting.depth(described.payload, self._inside, MAX_NESTING) > _MESSAGE_NESTING:
            return described
        memo.note_encoded(
            message, fields, encoded := extensions.extension_header(extensions.MESSAGE, len(payload)) + payload
        )
        return encoded


def split_large(chunks: list[bytes]) -> list[bytes]:
    if max(map(len, chunks)) <= _CHUNK_BYTES:
        return chunks
    return [chunk[at : at + _CHUNK_BYTES] for chunk in chunks for at in range(0, len(chunk), _CHUNK_BYTES)]
