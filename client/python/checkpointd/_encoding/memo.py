"""Remembers the messages of a thread, so that the unchanged ones cost a comparison or a copy.

It never trusts identity. Users change old messages in place, and change the ones that they read.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

_new, _set = object.__new__, object.__setattr__


def instantiate(cls: type, fields: dict[str, Any]) -> Any:
    """A Pydantic model with these fields, as unpickling makes one."""
    model: Any = _new(cls)
    _set(model, "__dict__", fields)
    _set(model, "__pydantic_fields_set__", set(fields))
    _set(model, "__pydantic_extra__", {})
    _set(model, "__pydantic_private__", None)
    return model


class _Exactly:
    """A number that equals only one of its own type, where Python has True == 1 == 1.0."""

    __slots__ = ("number",)

    def __init__(self, number: float) -> None:
        self.number = number

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is type(self.number)
            and other == self.number
            and (bool(other) or repr(other) == repr(self.number))
        )


class _NotPlainError(Exception):
    pass


def _snapshot(value: Any) -> Any:
    kind = type(value)
    if kind is str or value is None or kind is bytes:
        return value
    if kind is dict:
        if value and not all(type(key) is str for key in value):
            raise _NotPlainError
        return {key: _snapshot(item) for key, item in value.items()}
    if kind is list:
        return [_snapshot(item) for item in value]
    if kind is int or kind is bool or kind is float:
        return _Exactly(value)
    raise _NotPlainError


def _thaw(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) is str else _thaw(item) for key, item in value.items()}
    if kind is list:
        return [_thaw(item) for item in value]
    return value.number if kind is _Exactly else value


class _Template:
    __slots__ = ("cls", "encoded", "makers", "snapshot")

    def __init__(self, message: Any, encoded: bytes) -> None:
        self.cls = type(message)
        self.encoded = encoded
        self.snapshot: dict[str, Any] = {}
        self.makers: list[tuple[str, Callable[[], Any]]] = []
        """For the fields that each copy needs afresh."""
        for name, value in message.__dict__.items():
            if type(value) is not str and value is not None:
                value = _snapshot(value)
                self.makers.append((name, type(value) if value in ({}, []) else partial(_thaw, value)))
            self.snapshot[name] = value


class MessageMemo:
    def __init__(self) -> None:
        self.bytes = 0
        self._by_name: dict[object, _Template] = {}
        self._by_payload: dict[int, _Template] = {}

    def encoded(self, message: Any) -> bytes | None:
        """The message's bytes, if one with the same content is known."""
        fields = message.__dict__
        try:
            known = self._by_name[fields["id"] or fields["content"]]
            if known.cls is type(message) and known.snapshot == fields and not message.__pydantic_extra__:
                return known.encoded
        except Exception:  # unknown, or it now holds something that cannot be hashed or compared
            pass
        return None

    def decoded(self, payload: bytes) -> Any:
        """A new message for these bytes, if they are known."""
        known = self._by_payload.get(hash(payload))
        if known is None or not known.encoded.endswith(payload) or len(known.encoded) - len(payload) > 6:
            return None
        fields = known.snapshot.copy()
        for name, make in known.makers:
            fields[name] = make()
        return instantiate(known.cls, fields)

    def add(self, message: Any, encoded: bytes, payload: bytes | None = None) -> None:
        """Give the payload for a message that was decoded from it."""
        try:
            template = _Template(message, encoded)
            self._by_name[template.snapshot["id"] or template.snapshot["content"]] = template
        except (_NotPlainError, TypeError, RecursionError):
            return
        if payload:
            self._by_payload[hash(payload)] = template
        self.bytes += 2 * len(encoded) + 1000
