"""Remembers the messages of a thread, so that the unchanged ones cost a comparison or a copy.

It never trusts identity. Users change old messages in place, and change the ones that they read. So a
message is known by its text, and by the bytes of its other fields, which tell True from 1 and never leave the process.
One call into native code packs or unpacks those of a whole block of messages.
"""

import gc
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import ormsgpack

from checkpointd._encoding import extensions
from checkpointd._encoding.cuts import cut_item

_BLOCK = 16
_fields_of, _extra_of = attrgetter("__dict__"), attrgetter("__pydantic_extra__")
_exhaust = deque[Any](maxlen=0).extend


class _Fields(NamedTuple):
    packed: bytes
    """This is a MessagePack array that holds the fields of each message, with nil for a content that is in `texts`."""
    texts: list[str | None]
    """A text cannot be changed in place, so all copies of a message share it."""


class _Known(NamedTuple):
    """One message, or a block of them that follow each other in a list."""

    classes: list[type]
    fields: _Fields
    chunks: list[bytes]
    """Each chunk is one message in the portable encoding."""


def instantiate(cls: type, fields: dict[str, Any]) -> Any:
    """Makes a Pydantic model with these fields and no validation, as unpickling does."""
    set_fields, set_names, set_extra, set_private = _slots(cls)
    model: Any = object.__new__(cls)
    set_fields(model, fields)
    set_names(model, _names(cls).copy())
    set_extra(model, {})
    set_private(model, None)
    return model


def _instantiate_all(classes: Sequence[type], fields: Sequence[dict[str, Any]]) -> list[Any]:
    """Does what `instantiate` does for each class, with the loops in native code."""
    set_fields, set_names, set_extra, set_private = _slots(classes[0])
    models: list[Any] = list(map(object.__new__, classes))
    _exhaust(map(set_fields, models, fields))
    _exhaust(map(set_names, models, map(set.copy, map(_names, classes))))
    _exhaust(map(set_extra, models, map(dict.copy, repeat({}))))
    _exhaust(map(set_private, models, repeat(None)))
    return models


@cache
def _slots(cls: type) -> list[Callable[[Any, Any], None]]:
    names = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
    # The setters come from the base that all models share, so that they fit every class in a list.
    return [next(vars(base)[name] for base in reversed(cls.__mro__) if name in vars(base)).__set__ for name in names]


@cache
def _names(cls: Any) -> set[str]:
    return set(cls.model_fields)


def fields_of(messages: Sequence[Any]) -> _Fields | None:
    """Gives None if one of the messages holds more than plain data."""
    try:
        if any(map(_extra_of, messages)):
            return None
        copies = list(map(dict.copy, map(_fields_of, messages)))
        texts: list[str | None] = []
        for fields in copies:
            if type(text := fields["content"]) is str:
                fields["content"] = None
                texts.append(text)
            else:
                texts.append(None)
        return _Fields(ormsgpack.packb(copies, option=extensions.PACK_OPTIONS), texts)
    except (AttributeError, TypeError, KeyError):
        return None


def _name(message: Any) -> object:
    """Returns the key under which the message is remembered."""
    fields = getattr(message, "__dict__", None) or {}
    return name if type(name := fields.get("id") or fields.get("content")) is str else None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """New messages are no garbage. Looking through them again and again would take longer than making them."""
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class MessageMemo:
    def __init__(self) -> None:
        self.bytes = 0
        self._single: dict[object, _Known] = {}
        self._blocks: dict[object, _Known] = {}
        """These two maps serve encoding. Their key is the name of the first message."""
        self._read_single: dict[bytes, _Known] = {}
        self._read_blocks: dict[bytes, _Known] = {}
        """These two serve decoding, by the first chunk. Only reads fill them: a stored tuple reads as a list."""
        self._pieces: dict[bytes, list[bytes]] = {}

    def pieces(self, chunk: bytes) -> list[bytes]:
        """Cuts a large chunk. A message is cut once, and not at each save of its list."""
        if not (pieces := self._pieces.get(chunk)):
            pieces = cut_item(chunk)
            if extensions.extension_at(chunk)[0] == extensions.MESSAGE:
                self._pieces[chunk] = pieces
                self.bytes += len(chunk)
        return pieces

    def encoded(self, message: Any) -> bytes | None:
        """Returns the message's bytes, if one with the same content is known."""
        known = self._single.get(_name(message))
        return known.chunks[0] if known and _matches(known, [message]) else None

    def note_encoded(self, message: Any, fields: _Fields | None, chunk: bytes) -> None:
        """Remembers a message, unless another thread changed it after `fields` were packed."""
        if fields and fields == fields_of([message]):
            self._add(self._single, message, _Known([type(message)], fields, [chunk]))

    def encode_list(self, items: Sequence[Any], encode: Callable[[Any], list[bytes]]) -> list[bytes]:
        """Returns the chunks of the items. `encode` is called for each item that is not remembered."""
        chunks: list[bytes] = []
        run: list[_Known] = []
        at = 0
        while at < len(items):
            name = _name(items[at])
            if (block := self._blocks.get(name)) and _matches(block, items[at : at + _BLOCK]):
                chunks += block.chunks
                at, run = at + _BLOCK, []
            elif (known := self._single.get(name)) and _matches(known, items[at : at + 1]):
                chunks += known.chunks
                at, run = at + 1, [*run, known]
                if len(run) == _BLOCK:
                    self._add(self._blocks, items[at - _BLOCK], _joined(run))
                    run = []
            else:
                chunks += encode(items[at])
                at, run = at + 1, []
        return chunks

    def decoded(self, chunk: bytes) -> Any:
        """Returns a new message for these bytes, if they are known."""
        return _copies(known)[0] if (known := self._read_single.get(chunk)) else None

    def note_decoded(self, messages: list[Any], chunks: list[bytes]) -> None:
        """Remembers one message or a block. The user must not have seen them yet, or they may have changed."""
        if fields := fields_of(messages):
            by_name, by_chunk = (self._single, self._read_single)
            if len(messages) == _BLOCK:
                by_name, by_chunk = (self._blocks, self._read_blocks)
            by_chunk[chunks[0]] = known = _Known(list(map(type, messages)), fields, chunks)
            self._add(by_name, messages[0], known)

    @_collector_paused()
    def decode_list(
        self,
        chunks: list[bytes],
        decode: Callable[[bytes], tuple[Any, bool]],
        parse_block: Callable[[list[bytes]], list[tuple[type, dict[str, Any]]]],
    ) -> list[Any]:
        """Returns a message for each chunk, a block at a time. The arguments decode what is not remembered.

        `decode` gives one message, and whether it may be remembered. `parse_block` gives the classes and fields
        of a whole block, or nothing if that block needs `decode`.
        """
        messages: list[Any] = []
        for at in range(0, len(chunks), _BLOCK):
            block = chunks[at : at + _BLOCK]
            if (known := self._read_blocks.get(block[0])) and known.chunks == block:
                messages += _copies(known)
            elif len(block) == _BLOCK and block[0] not in self._read_single and (parsed := parse_block(block)):
                messages += _instantiate_all(*zip(*parsed, strict=True))
                self.note_decoded(messages[at:], block)
            else:
                messages += self._decode_each(block, decode)
        return messages

    def _decode_each(self, chunks: list[bytes], decode: Callable[[bytes], tuple[Any, bool]]) -> list[Any]:
        decoded = [(self.decoded(chunk), True) if chunk in self._read_single else decode(chunk) for chunk in chunks]
        messages = [message for message, _ in decoded]
        if len(chunks) == _BLOCK and all(is_plain for _, is_plain in decoded):
            self.note_decoded(messages, chunks)
        else:
            for (message, is_plain), chunk in zip(decoded, chunks, strict=True):
                if is_plain and chunk not in self._read_single:
                    self.note_decoded([message], [chunk])
        return messages

    def _add(self, by_name: dict[object, _Known], first: Any, known: _Known) -> None:
        by_name[_name(first)] = known
        self.bytes += len(known.fields.packed) + 2 * sum(map(len, known.chunks)) + 400


def _matches(known: _Known, messages: Sequence[Any]) -> bool:
    return list(map(type, messages)) == known.classes and fields_of(messages) == known.fields


def _copies(known: _Known) -> list[Any]:
    fields = ormsgpack.unpackb(known.fields.packed, option=ormsgpack.OPT_NON_STR_KEYS)
    for one, text in zip(fields, known.fields.texts, strict=True):
        if text is not None:
            one["content"] = text
    return [instantiate(known.classes[0], fields[0])] if len(fields) == 1 else _instantiate_all(known.classes, fields)


def _joined(run: list[_Known]) -> _Known:
    packed = b"".join([extensions.container_header(len(run), is_map=False), *(one.fields.packed[1:] for one in run)])
    fields = _Fields(packed, [known.fields.texts[0] for known in run])
    return _Known([known.classes[0] for known in run], fields, [known.chunks[0] for known in run])
