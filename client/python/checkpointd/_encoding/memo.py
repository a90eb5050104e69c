"""Remembers the messages of a thread, so that the unchanged ones cost a comparison or a copy.

It never trusts identity. Users change old messages in place, and change the ones that they read.
"""

import marshal
from collections.abc import Callable
from functools import partial
from typing import Any

_new, _set = object.__new__, object.__setattr__
_NO_REFERENCES = 2
"""The last version of marshal whose bytes do not depend on which objects are shared."""


def instantiate(cls: type, fields: dict[str, Any]) -> Any:
    """A Pydantic model with these fields, as unpickling makes one."""
    model: Any = _new(cls)
    _set(model, "__dict__", fields)
    _set(model, "__pydantic_fields_set__", set(fields))
    _set(model, "__pydantic_extra__", {})
    _set(model, "__pydantic_private__", None)
    return model


class _Exactly:
    """Plain data that equals only the very same, where Python has True == 1 and ignores the order of keys.

    These bytes never leave the process.
    """

    __slots__ = ("data",)

    def __init__(self, value: Any) -> None:
        self.data = marshal.dumps(value, _NO_REFERENCES)
        if marshal.loads(self.data) != value:  # it takes an array for bytes
            raise ValueError

    def __eq__(self, other: Any) -> bool:
        return marshal.dumps(other, _NO_REFERENCES) == self.data


class _Template:
    __slots__ = ("cls", "encoded", "makers", "snapshot")

    def __init__(self, message: Any, encoded: bytes) -> None:
        self.cls = type(message)
        self.encoded = encoded
        self.snapshot: dict[str, Any] = {}
        self.makers: list[tuple[str, Callable[[], Any]]] = []
        """For the fields that each copy needs afresh."""
        for name, value in message.__dict__.items():
            kind = type(value)
            if (kind is dict or kind is list) and not value:
                value = kind()
                self.makers.append((name, kind))
            elif kind is not str and value is not None:
                value = _Exactly(value)
                self.makers.append((name, partial(marshal.loads, value.data)))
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
        except Exception:  # it holds more than plain data
            return
        if payload:
            self._by_payload[hash(payload)] = template
        self.bytes += 2 * len(encoded) + 1000
