"""Reads what LangGraph's serializer wrote into values for the portable encoding, without loading a user's class."""

from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde import jsonplus
from langgraph.types import Interrupt, Send

from checkpointd._encoding import extensions
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.encoder import Encoder
from checkpointd._encoding.extensions import Extension
from checkpointd._encoding.forms import Opaque
from checkpointd._encoding.langchain.messages import describe_message
from checkpointd._errors import InvalidArgumentError
from checkpointd.langgraph import _internals as internals

# LangGraph's MessagePack extensions. They are a stored format, so they do not change.
ONE_ARGUMENT, _ARGUMENTS, _KEYWORDS, _METHOD, _PYDANTIC_1, PYDANTIC_2, _ARRAY, _DELTA_SNAPSHOT = range(8)
_SCALARS = {"uuid:UUID", "decimal:Decimal", "datetime:datetime", "datetime:date"}
_NOT_RECORDS = {"datetime:time", "langgraph.store.base:Item", "langgraph.store.base:SearchItem"}
"""They are built from keywords, but are neither dataclasses nor named tuples."""
_MEMO_BYTES = 64 << 20
_MAX_EXTENSION_DEPTH = 32
"""ormsgpack counts afresh inside each extension, and they share one stack."""


class Transcoder:
    """Stands in for a stock saver's serializer.

    A model or a dataclass becomes a record under its class's name. What only its class can interpret
    stays in LangGraph's own bytes, as an opaque value, and the application's serializer reads it later.
    """

    def __init__(self) -> None:
        try:
            self.stock = jsonplus.JsonPlusSerializer(allowed_msgpack_modules=None)
        except TypeError:
            raise InvalidArgumentError(
                "this LangGraph's serializer has no allow-list, so it would load any class that the source names."
                " Run the import in an environment with the latest LangGraph: your application can keep its own."
            ) from None
        """It loads only the types that LangGraph lists as safe."""
        self._messages: dict[bytes, Any] = {}
        self._memo_bytes = self._depth = 0

    def forget_messages(self) -> None:
        self._messages, self._memo_bytes = {}, 0

    def dumps_typed(self, value: Any) -> tuple[str, Any]:
        """The PostgreSQL saver sends an old checkpoint's Sends through its serializer and back."""
        return "loaded", value

    def loads_typed(self, typed: tuple[str, Any]) -> Any:
        kind, data = typed
        if kind == "loaded":
            return data
        if kind == "msgpack":
            return self._unpack(data)
        if kind in ("null", "bytes", "bytearray", "json"):
            return self.stock.loads_typed((kind, data))
        raise InvalidArgumentError(
            f"it holds {kind!r} data, which only the application's own serializer can read:"
            " bring it over with RemoteSaver(fallback=...)"
        )

    def _unpack(self, data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=self._extension, option=ormsgpack.OPT_NON_STR_KEYS)

    def _extension(self, code: int, payload: bytes) -> Any:
        if code == PYDANTIC_2 and (message := self._messages.get(payload)):
            return message
        whole = extensions.extension_header(code, len(payload)) + payload
        value = None
        if (code in (PYDANTIC_2, _DELTA_SNAPSHOT) or code <= _METHOD) and self._depth < _MAX_EXTENSION_DEPTH:
            self._depth += 1
            try:
                value = self._translate(code, payload, whole)
            except (TypeError, ValueError, LookupError):
                value = None
            finally:
                self._depth -= 1
        return Opaque(extensions.LANGUAGE, "msgpack", whole) if value is None else value

    def _translate(self, code: int, payload: bytes, whole: bytes) -> Any:
        """Gives None for a value that must stay opaque."""
        if code == _DELTA_SNAPSHOT:
            return internals.DeltaSnapshot(self._unpack(payload))
        module, name, content, *_ = self._unpack(payload)
        path = f"{module}:{name}"
        if path in _SCALARS:
            return self.stock.loads_typed(("msgpack", whole))
        if path == "builtins:set":
            return set(content)
        if path == "collections:deque":
            return Extension(extensions.RECORD, [extensions.LANGUAGE, name, content])
        if path == "builtins:frozenset":
            return frozenset(content)
        if path == "langgraph.types:Send":
            timed = {"timeout": self.stock.loads_typed(("msgpack", whole)).timeout} if len(content) > 2 else {}
            return Send(content[0], content[1], **timed)
        if path == "langgraph.types:Interrupt":
            return Interrupt(**content)
        if path == "langgraph.types:Overwrite":
            return internals.Overwrite(content["value"])
        if code == PYDANTIC_2 and (cls := _MESSAGES.get(path)):
            return self._message(cls(**content), payload)
        if code in (PYDANTIC_2, _KEYWORDS) and path not in _NOT_RECORDS:
            return Extension(extensions.RECORD, [extensions.LANGUAGE, path, content])
        return None

    def _message(self, message: BaseMessage, payload: bytes) -> Extension:
        """Each checkpoint repeats the messages of the one before, and each is translated once."""
        if self._memo_bytes > _MEMO_BYTES:
            self.forget_messages()
        self._memo_bytes += 2 * len(payload) + 200
        encoded = self._messages[payload] = Extension(
            extensions.MESSAGE, Encoder(Dialect()).whole(describe_message(message))
        )
        return encoded


def _message_classes() -> dict[str, type[BaseMessage]]:
    from langchain_core import messages

    classes = (getattr(messages, name) for name in messages.__all__ if name.endswith(("Message", "MessageChunk")))
    return {f"{cls.__module__}:{cls.__name__}": cls for cls in classes if isinstance(cls, type)}


_MESSAGES = _message_classes()
