"""Decodes a value. Each call gives new objects."""

import datetime
import decimal
import json
import uuid
from typing import Any

import ormsgpack

from checkpointd._encoding import forms, nesting, records
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.forms import MAX_NESTING, Opaque
from checkpointd._encoding.memo import MessageMemo
from checkpointd._errors import CheckpointdError, DataLossError

_UNMEASURED_EXTENSIONS = 3
"""ormsgpack bounds its own nesting, but starts afresh inside each extension, and they share one stack."""


class Decoder:
    def __init__(self, dialect: Dialect, memo: MessageMemo | None = None) -> None:
        self._dialect = dialect
        self._memo = memo
        self._extensions = self._depth = 0
        self._failure: BaseException | None = None

    def decode(self, data: bytes) -> Any:
        try:
            return ormsgpack.unpackb(data, ext_hook=self._hook, option=ormsgpack.OPT_NON_STR_KEYS)
        except (ormsgpack.MsgpackDecodeError, TypeError) as error:
            failure, self._failure = self._failure, None  # ormsgpack drops what its hook raises
            raise failure or DataLossError(f"a stored value is not in the portable encoding: {error}") from None

    def _hook(self, code: int, payload: bytes) -> Any:
        if code == forms.MESSAGE and self._memo and (message := self._memo.decoded(payload)) is not None:
            return message
        try:
            try:
                value = self._extension(code, payload)
            except CheckpointdError:
                raise
            except RecursionError:
                raise nesting.too_deep() from None
            except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
                raise DataLossError(
                    f"a stored value has a malformed extension {code}: {type(error).__name__}"
                ) from None
            # What the user's own serializer raises, such as for a wrong key, is theirs to see.
            return self._dialect.deserialize(value) if code == forms.OPAQUE else value
        except BaseException as error:
            self._failure = error
            raise

    def _extension(self, code: int, payload: bytes) -> Any:
        match code:
            case forms.MESSAGE:
                shape = self._inner(payload)
                if not isinstance(shape["role"], str):
                    raise TypeError
                message = self._dialect.build_message(shape)
                if self._memo and type(message) in self._dialect.message_classes and not message.__pydantic_extra__:
                    self._memo.add(message, forms.extension_header(code, len(payload)) + payload, payload)
                return message
            case forms.RECORD:
                language, name, value = self._inner(payload)
                return self._dialect.build_record(_text(language), _text(name), value)
            case forms.OPAQUE:
                language, tag, data = self._inner(payload)
                if not language or not isinstance(data, bytes):
                    raise TypeError
                return Opaque(_text(language), _text(tag), data)
            case forms.SET:
                items = self._inner(payload)
                try:
                    return set(map(records.hashable, items))
                except TypeError:  # another language's set of maps
                    return list(items)
            case forms.DATETIME:
                return datetime.datetime.fromisoformat(payload.decode())
            case forms.DATE:
                return datetime.date.fromisoformat(payload.decode())
            case forms.UUID:
                return uuid.UUID(bytes=payload)
            case forms.DECIMAL:
                return decimal.Decimal(payload.decode())
            case forms.JSON:
                return json.loads(payload)
        return Opaque("", str(code), payload)

    def _inner(self, payload: bytes) -> Any:
        depth = self._depth
        if self._extensions >= _UNMEASURED_EXTENSIONS:
            outline = ormsgpack.unpackb(payload, ext_hook=lambda *_: None, option=ormsgpack.OPT_NON_STR_KEYS)
            self._depth += max(1, nesting.depth(outline, {}, 2 * MAX_NESTING - depth))
        self._extensions += 1
        try:
            return self.decode(payload)
        finally:
            self._extensions, self._depth = self._extensions - 1, depth


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value
