"""Turns stored values into what LangGraph's serializer would have written, without loading a user's class."""

import hashlib
import json
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from checkpointd._encoding import extensions
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.exact import notes
from checkpointd._encoding.forms import Opaque
from checkpointd._encoding.langchain.messages import usual_message
from checkpointd._encoding.messages import take_fields
from checkpointd._errors import InvalidArgumentError
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._migration.back.losses import Loss
from checkpointd.langgraph._migration.transcoding import ONE_ARGUMENT, PYDANTIC_2
from checkpointd.langgraph._values import GraphDialect, ValueMemo, Values

_STOCK = JsonPlusSerializer()
_PICKLING = JsonPlusSerializer(pickle_fallback=True)
"""This one only dumps, for digests."""


class Boxed(NamedTuple):
    """A plain value that a saver must give to its serializer, and not keep as JSON."""

    value: Any


class TargetSerde:
    """The serializer of the saver that is written to. Unless the user gave one, extensions pass through it unread."""

    def __init__(self, own: SerializerProtocol | None) -> None:
        self.own = own

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        kind, data = (self.own or _STOCK).dumps_typed(obj.value if isinstance(obj, Boxed) else obj)
        return kind, bytes(data)  # MongoDB takes no bytearray.

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return self.own.loads_typed(data) if self.own else _unread(*data)

    def digest(self, value: Any) -> bytes:
        """A value has the same digest before it is written and after it is read."""
        nested = [self.loads_typed(self.dumps_typed(value)) if self.own else value]  # as it is in a checkpoint
        return hashlib.sha256(_PICKLING.dumps_typed(nested)[1]).digest()

    def reader(self, losses: set[Loss]) -> Values:
        """Gives what decodes the values of one thread, and adds to `losses`."""
        return _StockValues(self.own, losses)


def _unread(kind: str, data: bytes) -> Any:
    if kind == "msgpack":
        return ormsgpack.unpackb(data, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)
    if kind == "json":
        return json.loads(data)
    if kind in ("null", "bytes", "bytearray"):
        return _STOCK.loads_typed((kind, data))
    raise InvalidArgumentError(
        f"it holds {kind!r} data, which only the application's own serializer can read: name that with --serde"
    )


def _instance(name: str, content: Any) -> ormsgpack.Ext:
    """LangGraph calls the class with a map as its keywords, which suits models, dataclasses and named tuples alike."""
    module, _, path = name.partition(":")
    if isinstance(content, dict):
        return ormsgpack.Ext(PYDANTIC_2, _STOCK.dumps_typed([module, path, content, "model_validate_json"])[1])
    return ormsgpack.Ext(ONE_ARGUMENT, _STOCK.dumps_typed([module, path, content])[1])


class _StockDialect(GraphDialect):
    def __init__(self, own: SerializerProtocol | None, losses: set[Loss]) -> None:
        super().__init__(own or _STOCK, None)
        self._own, self._losses = own, losses

    def build_message(self, fields: dict[str, Any]) -> Any:
        if "type" in fields and fields["type"][0] == extensions.LANGUAGE:
            return _instance(fields["type"][1], take_fields(fields, {}))
        cls, content = usual_message(fields)
        return _instance(f"{cls.__module__}:{cls.__name__}", content)

    def build_record(self, language: str, name: str, value: Any) -> Any:
        if language not in (extensions.LANGUAGE, "langgraph"):
            return value
        if name == "langgraph.types:TimeoutPolicy":  # A Send takes nothing else for its timeout.
            return internals.TimeoutPolicy(**value)
        return _instance(name, value) if ":" in name else super().build_record(language, name, value)

    def deserialize(self, opaque: Opaque) -> Any:
        if opaque.language != extensions.LANGUAGE:
            self._losses.add(Loss.OPAQUE)
            return {"language": opaque.language, "format": opaque.format, "data": opaque.data}
        return self._own.loads_typed((opaque.format, opaque.data)) if self._own else _unread(opaque.format, opaque.data)


class _StockDecoder(Decoder):
    """Reads only portable forms, since they hold what LangGraph's serializer keeps."""

    def __init__(self, dialect: Dialect, losses: set[Loss]) -> None:
        super().__init__(dialect, notes="drop")
        self._losses = losses
        self._messages: dict[bytes, Any] = {}

    def _hook(self, code: int, payload: bytes) -> Any:
        """Each checkpoint repeats the messages of the one before, and each is translated once."""
        if code != extensions.MESSAGE:
            return super()._hook(code, payload)
        if payload not in self._messages:
            self._messages[payload] = super()._hook(code, payload)
        return self._messages[payload]

    def _noted(self, code: int, text: str, body: bytes) -> Any:
        if notes.is_current(text, body) and _adds_content(notes.content(text)):
            self._losses.add(Loss.TYPES)
        return super()._noted(code, text, body)


def _adds_content(note: bytes) -> bool:
    """Most models have a note that only spares them a second validation."""
    parts = ormsgpack.unpackb(note, ext_hook=lambda *_: None, option=ormsgpack.OPT_NON_STR_KEYS)
    if not isinstance(parts, list):
        return True
    if parts[0] == notes.OBJECT and isinstance(parts[-1], dict):
        return not parts[-1].keys().isdisjoint(("hidden", "private"))
    return bool(parts[0] != notes.TUPLE)


class _StockValues(Values):
    def __init__(self, own: SerializerProtocol | None, losses: set[Loss]) -> None:
        super().__init__(own or _STOCK, ValueMemo())
        self._decoder = _StockDecoder(_StockDialect(own, losses), losses)


def json_metadata(data: bytes, losses: set[Loss]) -> dict[str, Any]:
    """The stock savers keep metadata as JSON, which in PostgreSQL has no NUL and no NaN."""
    stored = Decoder(Dialect(), notes="drop").decode(data) if data else {}
    if (metadata := _as_json(stored)) != stored:
        losses.add(Loss.METADATA)
    return dict(metadata)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {_as_json(str(key)): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | set | frozenset):
        return list(map(_as_json, value))
    if value is None or isinstance(value, int) or (isinstance(value, float) and abs(value) < 1e16):
        return value  # PostgreSQL would give a larger float back as an integer.
    return str(value).replace("\0", "")
