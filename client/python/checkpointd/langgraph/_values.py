"""Turns channel values and writes into blobs and back, in the portable encoding or by the user's own serializer."""

import hashlib
import io
import pickle
from functools import partial
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Interrupt, Send

from checkpointd._encoding import extensions, nesting
from checkpointd._encoding.cuts import split_large
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.encoder import Encoder, encode
from checkpointd._encoding.exact import arrays
from checkpointd._encoding.extensions import Extension
from checkpointd._encoding.forms import Opaque
from checkpointd._encoding.langchain import messages
from checkpointd._encoding.langchain.memo import MessageMemo
from checkpointd._errors import LimitExceededError
from checkpointd._session.blob import Blob
from checkpointd.langgraph import _internals as internals

_LANGGRAPH = "langgraph"


class ValueMemo:
    """What has been encoded or decoded for one thread, so that an unchanged item need not be done again."""

    def __init__(self) -> None:
        self.messages = MessageMemo()
        self.sealed: dict[bytes, bytes] = {}
        """The bytes that the user's serializer gave for an item, by the digest of that item."""
        self.sealed_bytes = 0

    def weight(self) -> int:
        return self.messages.bytes + self.sealed_bytes


class GraphDialect(Dialect):
    message_classes = frozenset(messages.ROLES)
    usual_message = staticmethod(messages.usual_message)
    envelope_classes = frozenset({Send, internals.DeltaSnapshot, internals.Overwrite})

    def __init__(self, serde: SerializerProtocol, learner: ValueMemo | None) -> None:
        self.allowed = partial(internals.allows, serde)
        self.pickles = bool(getattr(serde, "pickle_fallback", False))
        self._serde = serde
        self._learner = learner

    def describe(self, value: Any) -> Extension | None:
        kind = type(value)
        if isinstance(value, BaseMessage):
            return Extension(extensions.MESSAGE, messages.describe_message(value, pickles=self.pickles))
        if kind is Send or kind is Interrupt:
            first, second, optional = ("node", "arg", "timeout") if kind is Send else ("value", "id", "response_schema")
            fields = {first: getattr(value, first), second: getattr(value, second)}
            if (extra := getattr(value, optional, None)) is not None:
                fields[optional] = extra
            return Extension(extensions.RECORD, [_LANGGRAPH, kind.__name__, fields])
        if kind is internals.DeltaSnapshot or kind is internals.Overwrite:
            return Extension(extensions.RECORD, [_LANGGRAPH, kind.__name__.lstrip("_"), value.value])
        return None

    def serialize(self, value: Any) -> Opaque:
        tag, data = self._serde.dumps_typed(value)
        return Opaque(extensions.LANGUAGE, tag, bytes(data))

    def build_message(self, fields: dict[str, Any]) -> Any:
        return messages.build_message(fields, self.allowed)

    def build_record(self, language: str, name: str, value: Any) -> Any:
        if language == _LANGGRAPH:
            if name == "Send":
                if not hasattr(Send, "timeout"):  # This LangGraph cannot limit a task's time.
                    value.pop("timeout", None)
                elif isinstance(value.get("timeout"), dict):  # as JavaScript writes it
                    value["timeout"] = internals.TimeoutPolicy(**value["timeout"])
                return Send(value.pop("node"), value.pop("arg", None), **value)
            if name == "Interrupt":
                return Interrupt(value.pop("value", None), **value)
            if name == "DeltaSnapshot":
                return internals.DeltaSnapshot(value)
            if name == "Overwrite":
                return internals.Overwrite(value)
        return super().build_record(language, name, value)

    def deserialize(self, opaque: Opaque) -> Any:
        if opaque.language != extensions.LANGUAGE:
            return opaque
        value = self._serde.loads_typed((opaque.format, opaque.data))
        if self._learner and (digest := _digest(value)):
            _remember(self._learner, digest, _encoded(opaque))
        return arrays.writable(value)


class Values:
    """Encodes and decodes the values of one call on one thread."""

    def __init__(self, serde: SerializerProtocol, memo: ValueMemo) -> None:
        self.is_portable = internals.is_stock(serde)
        self._memo = memo
        self._dialect = GraphDialect(serde, None if self.is_portable else memo)
        self._decoder = Decoder(self._dialect, memo.messages)

    def decode(self, blob: Blob) -> Any:
        return self._decoder.decode_chunks(blob.chunks)

    def bookkeeping(self, value: Any) -> bytes:
        """Encodes metadata or versions. The server and other runtimes read them, so they are never encrypted."""
        return Encoder(self._dialect).whole(value)

    def encode(self, channel: str, value: Any, *, exact: bool = True) -> Blob:
        """If not `exact`, it stores only the portable form, which is the same in every release."""
        if value is None and internals.is_signal(channel):
            return Blob([b"\xc0"])
        if not self.is_portable and not internals.is_signal(channel):
            return Blob(split_large(self._sealed(value)))
        try:
            if exact and channel != internals.ERROR:  # A task's error is text, as on LangGraph's own savers.
                return Blob(encode(value, channel, self._dialect, self._memo.messages))
            return Blob(Encoder(self._dialect).chunks(value))
        except LimitExceededError:
            if not self._dialect.pickles:
                raise
        except TypeError:
            pass
        # The serializer may still manage the whole value, for example with pickle. Otherwise it says why not.
        try:
            return Blob(split_large([_encoded(self._dialect.serialize(value))]))
        except RecursionError:
            raise nesting.too_deep() from None

    def _sealed(self, value: Any) -> list[bytes]:
        if type(value) is list:
            return [extensions.container_header(len(value), is_map=False), *map(self._sealed_item, value)]
        if type(value) is internals.DeltaSnapshot:
            chunks = [
                b"\x93" + ormsgpack.packb(_LANGGRAPH) + ormsgpack.packb("DeltaSnapshot"),
                *self._sealed(value.value),
            ]
            return [extensions.extension_header(extensions.RECORD, sum(map(len, chunks))), *chunks]
        return [self._sealed_item(value)]

    def _sealed_item(self, item: Any) -> bytes:
        """An encrypting serializer gives new bytes each time, so an unchanged item must not go through it again."""
        digest = _digest(item)
        if not (data := self._memo.sealed.get(digest)):
            data = _encoded(item if isinstance(item, Opaque) else self._dialect.serialize(item))
            if digest:
                _remember(self._memo, digest, data)
        return data


def _encoded(opaque: Opaque) -> bytes:
    return Encoder(Dialect()).whole(opaque)


def _remember(memo: ValueMemo, digest: bytes, data: bytes) -> None:
    if digest not in memo.sealed:
        memo.sealed[digest] = data
        memo.sealed_bytes += len(data) + 150


def _digest(value: Any) -> bytes:
    """Hashes the exact content, or returns no bytes if it cannot. The pickle is only hashed, and never loaded."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer)
    pickler.fast = True  # Pickle's memo would make the bytes depend on the identity of objects.
    try:
        # Which fields of a message were set explicitly is no content, and differs once it has been read back.
        pickler.dump((type(value), vars(value), value.model_extra) if isinstance(value, BaseMessage) else value)
    except Exception:
        return b""
    return hashlib.blake2b(buffer.getbuffer(), digest_size=20).digest()
