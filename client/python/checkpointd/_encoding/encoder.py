"""Encodes a value, and cuts its bytes into chunks that stay the same while their items do."""

from collections.abc import Collection
from functools import partial
from itertools import chain
from typing import Any

import ormsgpack

from checkpointd._encoding import extensions, losses, nesting, portable
from checkpointd._encoding.cuts import cut_item, cut_run, split_large
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.exact import notes
from checkpointd._encoding.exact.describer import Describer, StartOver
from checkpointd._encoding.exact.notes import Noted
from checkpointd._encoding.extensions import MAX_NESTING, Extension
from checkpointd._encoding.langchain.memo import MessageMemo, fields_of
from checkpointd._errors import LimitExceededError

_TEXT_KEYS_ONLY = extensions.PACK_OPTIONS & ~ormsgpack.OPT_NON_STR_KEYS
_NOTE_LEVELS = 2
"""JavaScript clients of release 0.1.0 count this many levels for the record around a noted value."""
_CONTAINERS = frozenset({list, tuple, dict})
_FEW = 32
_CUT_FROM = 256
_CUT_NESTED_FROM = 4 << 10
_JOIN_UNDER = 128
_MESSAGE_NESTING = 100
"""A remembered message is not measured again, so only a shallow one is remembered."""


def encode(value: Any, place: str, dialect: Dialect, memo: MessageMemo | None = None) -> list[bytes]:
    """Returns the chunks of a value that Python will read back exactly. `place` names it in a warning."""
    if type(value) is bytearray:  # Every release reads this record as a bytearray.
        return Encoder(dialect).chunks(value)
    describer = Describer(dialect, lambda note, inner: Encoder(dialect, None, inner).whole(note))
    while True:
        try:
            chunks = Encoder(dialect, memo, describer).chunks(describer.walked(value))
        except StartOver:
            describer.losses.clear()
            continue
        except (LimitExceededError, RecursionError):
            chunks = Encoder(dialect).chunks(value)
            describer.losses = [(value, "it nests too deep for the classes inside it to be stored")]
        # Release 0.1.0 reads such keys only from a pickle of the whole value.
        if pickled := describer.has_refused_keys and describer.pickled(value):
            return Encoder(dialect).chunks(pickled)
        for part, reason in describer.losses:
            losses.warn(part, value, place, reason)
        return chunks


class Encoder:
    """Encodes one value. Make a new encoder for the next, since it remembers objects by their identity.

    Without a describer it writes only portable forms. Use that for a value that is compared, such as metadata.
    """

    def __init__(self, dialect: Dialect, memo: MessageMemo | None = None, describer: Describer | None = None) -> None:
        self._dialect = dialect
        self._memo = memo
        self._describer = describer
        self._watched = describer if describer and not describer.walks else None
        """This describer must be told if plain data turns out to need a note."""
        self._options = _TEXT_KEYS_ONLY if self._watched else extensions.PACK_OPTIONS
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
        if type(value) is bytearray:  # MessagePack would turn it into bytes.
            value = Extension(extensions.RECORD, [extensions.LANGUAGE, "bytearray", bytes(value)])
        # These are nearly always cut, so packing them whole first would be wasted.
        if (type(value) is list and len(value) > 1) or self._leads_to_messages(value):
            chunks = self._cut(value, MAX_NESTING)
        else:
            before, data = self._messages, self.whole(value)
            cut = len(data) >= _CUT_FROM or self._messages > before
            chunks = self._cut(value, MAX_NESTING) if cut and self._is_container(value) else [data]
        return split_large(chunks, self._memo.pieces if self._memo else cut_item)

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
        if isinstance(stand_in, Noted):
            return not stand_in.is_message and self._is_container(stand_in.shown)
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
        if isinstance(stand_in, Noted):
            chunks = self._cut(stand_in.shown, room - _NOTE_LEVELS)
            chunks = [*notes.record_start(stand_in.note, chunks), *chunks]
            return [extensions.extension_header(extensions.RECORD, sum(map(len, chunks))), *chunks]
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
        small, key = bytearray(), b""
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
                continue
            if lead := small + key if alone else small:
                chunks += cut_run(bytes(lead))
            small = bytearray()
            if not alone:
                chunks.append(key + data)
            else:
                chunks += self._cut(item, room) if self._is_container(item) else [data]
        return chunks + cut_run(bytes(small)) if small else chunks

    def _key(self, key: Any) -> bytes:
        return self._pack(key) if type(key) is str else self._pack({key: None})[1:-1]

    def _pack(self, value: Any) -> bytes:
        try:
            data = ormsgpack.packb(value, default=self._default, option=self._options)
        except ormsgpack.MsgpackEncodeError as error:
            failure, self._failure = self._failure, None  # ormsgpack drops the error that its hook raises.
            if isinstance(failure, RecursionError) or (not failure and "ecursion" in str(error)):
                raise nesting.too_deep() from None
            if self._watched and not failure:  # It has met a key that is not text.
                self._watched.start_walking()
            raise failure or TypeError(str(error)) from None
        # A bytearray is packed as bytes are, and those start with one of three markers.
        if (0xC4 in data or 0xC5 in data or 0xC6 in data) and self._watched and _holds_bytearray(value):
            self._watched.start_walking()
        return data

    def _default(self, value: Any) -> Any:
        try:
            stand_in = self._stand_in_once(value)
            if isinstance(stand_in, Noted):
                self._messages += stand_in.is_message
                self._inside[id(value)] = stand_in.shown if stand_in.is_message else [[stand_in.shown]]
                return notes.extension(stand_in, self._pack(stand_in.shown))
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
        """Returns what is written for a value that is not plain: an extension, a plain value, or either with a note."""
        kind = type(value)
        if kind in self._dialect.message_classes and self._memo:
            encoded = self._memo.encoded(value) or self._message(value, self._memo)
            if isinstance(encoded, bytes):
                return Extension(extensions.MESSAGE, encoded[extensions.extension_at(encoded)[1] :])
            return encoded
        if kind is Extension or kind is Noted:
            return value
        return self._describer.describe(value) if self._describer else portable.describe(value, self._dialect)

    def _message(self, message: Any, memo: MessageMemo) -> bytes | Extension | Noted:
        """Returns the message's bytes, or its stand-in if it has a note or is so deep that it must be measured."""
        fields = fields_of([message])
        described: Extension | Noted | None = self._dialect.describe(message)
        assert isinstance(described, Extension)
        if self._describer and (self._describer.walks or "type" in described.payload):
            # The memo cannot tell a tuple from a list, so a message that it will remember must not either.
            described = self._describer.refined(message, described, may_keep_tuples=not fields)
        assert described
        if isinstance(described, Noted):
            return described
        payload = self._pack(described.payload)
        may_be_deep = nesting.may_exceed(payload, _MESSAGE_NESTING)
        if may_be_deep and nesting.depth(described.payload, self._inside, MAX_NESTING) > _MESSAGE_NESTING:
            return described
        memo.note_encoded(
            message, fields, encoded := extensions.extension_header(extensions.MESSAGE, len(payload)) + payload
        )
        return encoded


def _holds_bytearray(value: Any) -> bool:
    level = [value]
    while level:
        kinds = set(map(type, level))
        if bytearray in kinds or kinds.isdisjoint(_CONTAINERS):
            return bytearray in kinds
        containers = (one.values() if type(one) is dict else one for one in level if type(one) in _CONTAINERS)
        level = list(chain.from_iterable(containers))
    return False
