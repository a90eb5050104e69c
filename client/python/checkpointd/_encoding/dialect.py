"""What a runtime adds to the encoding: its messages, its own types and its serializer."""

import sys
from typing import Any

from checkpointd._encoding import forms, records
from checkpointd._encoding.forms import Extension, Opaque


class Dialect:
    """That of a plain client, which builds no class that stored data names."""

    allowed: records.Allowed | None = None
    message_classes: frozenset[type] = frozenset()
    """Those that a `MessageMemo` can compare and copy."""
    envelope_classes: frozenset[type] = frozenset()
    """Those that `describe` makes records of, and that can hold the whole state."""

    def describe(self, value: Any) -> Extension | None:
        """The first say on a value that is not plain."""
        base = sys.modules.get("langchain_core.messages.base")
        if base and isinstance(value, base.BaseMessage):
            from checkpointd._encoding.messages import describe_message

            return Extension(forms.MESSAGE, describe_message(value))
        return None

    def serialize(self, value: Any) -> Opaque:
        """The last resort."""
        raise TypeError(f"{type(value).__name__} has no portable encoding: convert it to plain data or a dataclass")

    def build_message(self, fields: dict[str, Any]) -> Any:
        return forms.PlainMessage(fields)

    def usual_message(self, shape: dict[str, Any]) -> tuple[type, dict[str, Any]]:
        """The class and the fields of a message that names no class. Only a dialect with `message_classes` is asked."""
        raise NotImplementedError

    def build_record(self, language: str, name: str, value: Any) -> Any:
        if language == forms.LANGUAGE:
            try:
                return records.build(name, value, self.allowed)
            except LookupError:
                pass
        return forms.typed(language, name, value)

    def deserialize(self, opaque: Opaque) -> Any:
        return opaque
