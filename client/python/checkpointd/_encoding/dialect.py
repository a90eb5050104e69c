"""What a runtime adds to the encoding: its messages, its own types and its serializer."""

import sys
from typing import Any

from checkpointd._encoding import extensions, forms, objects
from checkpointd._encoding.classes import Allowed
from checkpointd._encoding.extensions import Extension
from checkpointd._encoding.forms import Opaque


class Dialect:
    """The dialect of a plain client, which builds no class that stored data names. A saver subclasses it."""

    allowed: Allowed | None = None
    pickles = False
    """Whether `serialize` falls back on pickle."""
    message_classes: frozenset[type] = frozenset()
    """A `MessageMemo` can compare and copy the messages of these classes."""
    envelope_classes: frozenset[type] = frozenset()
    """`describe` makes records of these classes, and one of them can hold the whole state."""

    def describe(self, value: Any) -> Extension | None:
        """Returns the extension for one of the runtime's own values. The encoder asks this before anything else."""
        base = sys.modules.get("langchain_core.messages.base")
        if base and isinstance(value, base.BaseMessage):
            from checkpointd._encoding.langchain.messages import describe_message

            return Extension(extensions.MESSAGE, describe_message(value))
        return None

    def serialize(self, value: Any) -> Opaque:
        """Stores a value that the portable encoding has no form for."""
        raise TypeError(f"{type(value).__name__} has no portable encoding: convert it to plain data or a dataclass")

    def build_message(self, fields: dict[str, Any]) -> Any:
        return forms.PlainMessage(fields)

    def usual_message(self, shape: dict[str, Any]) -> tuple[type, dict[str, Any]]:
        """Returns the class and fields of a message that names no class. It is needed only with `message_classes`."""
        raise NotImplementedError

    def build_record(self, language: str, name: str, value: Any) -> Any:
        if language == extensions.LANGUAGE:
            try:
                return objects.build(name, value, self.allowed)
            except LookupError:
                pass
        return forms.typed(language, name, value)

    def deserialize(self, opaque: Opaque) -> Any:
        return opaque
