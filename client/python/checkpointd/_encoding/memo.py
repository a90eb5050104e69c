"""Remembers the messages of a thread, so that the unchanged ones cost a comparison or a copy.

It never trusts identity. Users change old messages in place, and change the ones that they read. So a
message is known by the bytes of its fields, which tell True from 1 and never leave the process. One call
into native code packs or unpacks those of a whole block of messages.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import ormsgpack

from checkpointd._encoding import forms

_BLOCK = 16
_fields_of, _extra_of = attrgetter("__dict__"), attrgetter("__pydantic_extra__")
_exhaust = deque[Any](maxlen=0).extend


class _Known(NamedTuple):
    """One message, or a block of them that follow each other in a list."""

    classes: list[type]
    fields: bytes
    """A MessagePack array with the fields of each."""
    chunks: list[bytes]
    """Each in the portable encoding."""


def instantiate(cls: type, fields: dict[str, Any]) -> Any:
    """A Pydantic model with all these fields set, as unpickling makes one."""
    set_fields, set_names, set_extra, set_private = _slots(cls)
    model: Any = object.__new__(cls)
    set_fields(model, fields)
    set_names(model, _names(cls).copy())
    set_extra(model, {})
    set_private(model, None)
    return model


def _instantiate_all(classes: Sequence[type], fields: Sequence[dict[str, Any]]) -> list[Any]:
    """As `instantiate` for each, with the loops in native code."""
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
    # Those of the base that all models share, so that they fit every class in the list.
    return [next(vars(base)[name] for base in reversed(cls.__mro__) if name in vars(base)).__set__ for name in names]


@cache
def _names(cls: Any) -> set[str]:
    return set(cls.model_fields)


def fields_of(messages: Sequence[Any]) -> bytes:
    """Empty if one of them holds more than plain data."""
    try:
        if any(map(_extra_of, messages)):
            return b""
        return ormsgpack.packb(list(map(_fields_of, messages)), option=forms.PACK_OPTIONS)
    except (AttributeError, TypeError):
        return b""


def _name(message: Any) -> object:
    """What to look it up by."""
    fields = getattr(message, "__dict__", None) or {}
    return name if type(name := fields.get("id") or fields.get("content")) is str else None


class MessageMemo:
    def __init__(self) -> None:
        self.bytes = 0
        self._single: dict[object, _Known] = {}
        self._blocks: dict[object, _Known] = {}
        """Both by the name of the first message."""
        self._read_single: dict[bytes, _Known] = {}
        self._read_blocks: dict[bytes, _Known] = {}
        """By the first chunk. Only what a read gave, since a message need not come back exactly as it went in."""

    def encoded(self, message: Any) -> bytes | None:
        """The message's bytes, if one with the same content is known."""
        known = self._single.get(_name(message))
        return known.chunks[0] if known and _matches(known, [message]) else None

    def note_encoded(self, message: Any, fields: bytes, chunk: bytes) -> None:
        """`fields` are those from before it was encoded: another thread may have changed it meanwhile."""
        if fields and fields == fields_of([message]):
            self._add(self._single, message, _Known([type(message)], fields, [chunk]))

    def encode_list(self, items: Sequence[Any], encode: Callable[[Any], list[bytes]]) -> list[bytes]:
        """The chunks of the items. `encode` gives those of one that is not known."""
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
        """A new message for these bytes, if they are known."""
        return _copies(known)[0] if (known := self._read_single.get(chunk)) else None

    def note_decoded(self, messages: list[Any], chunks: list[bytes]) -> None:
        """One message or a block, of plain data, that nobody else has seen yet."""
        if fields := fields_of(messages):
            by_name, by_chunk = (self._single, self._read_single)
            if len(messages) == _BLOCK:
                by_name, by_chunk = (self._blocks, self._read_blocks)
            by_chunk[chunks[0]] = known = _Known(list(map(type, messages)), fields, chunks)
            self._add(by_name, messages[0], known)

    def decode_list(
        self,
        chunks: list[bytes],
        decode: Callable[[bytes], tuple[Any, bool]],
        parse_block: Callable[[list[bytes]], list[tuple[type, dict[str, Any]]]],
    ) -> list[Any]:
        """Each chunk is a message. `decode` gives one that is not known, and whether it may be remembered.

        `parse_block` may give the classes and fields of several.
        """
        messages: list[Any] = []
        start = 0
        """Of the latest messages that may be remembered, and are in no block."""
        while (at := len(messages)) < len(chunks):
            following = chunks[at : at + _BLOCK]
            is_new = at == start and len(following) == _BLOCK and chunks[at] not in self._read_single
            if (block := self._read_blocks.get(chunks[at])) and block.chunks == following:
                messages += _copies(block)
            elif is_new and (parsed := parse_block(following)):
                messages += _instantiate_all(*zip(*parsed, strict=True))
                self.note_decoded(messages[at:], following)
            else:
                known = self._read_single.get(chunks[at])
                message, is_plain = (_copies(known)[0], True) if known else decode(chunks[at])
                messages.append(message)
                if is_plain:
                    if at + 1 - start == _BLOCK:
                        self.note_decoded(messages[start:], chunks[start : at + 1])
                        start = at + 1
                    continue
            if start < at:
                self._note_each(messages[start:at], chunks[start:at])
            start = len(messages)
        self._note_each(messages[start:], chunks[start:])
        return messages

    def _note_each(self, messages: list[Any], chunks: list[bytes]) -> None:
        for message, chunk in zip(messages, chunks, strict=True):
            if chunk not in self._read_single:
                self.note_decoded([message], [chunk])

    def _add(self, by_name: dict[object, _Known], first: Any, known: _Known) -> None:
        by_name[_name(first)] = known
        self.bytes += 2 * len(known.fields) + 400


def _matches(known: _Known, messages: Sequence[Any]) -> bool:
    return list(map(type, messages)) == known.classes and fields_of(messages) == known.fields


def _copies(known: _Known) -> list[Any]:
    fields = ormsgpack.unpackb(known.fields, option=ormsgpack.OPT_NON_STR_KEYS)
    return [instantiate(known.classes[0], fields[0])] if len(fields) == 1 else _instantiate_all(known.classes, fields)


def _joined(run: list[_Known]) -> _Known:
    fields = b"".join([forms.container_header(len(run), is_map=False), *(known.fields[1:] for known in run)])
    return _Known([known.classes[0] for known in run], fields, [known.chunks[0] for known in run])
