"""The text that stands for a state in its thread's row: that of the last message, cut short."""

import sys
from collections.abc import Mapping
from typing import Any

import ormsgpack

from checkpointd._encoding.extensions import MESSAGE, Extension

_CHARACTERS = 120
_ROLES = ("user", "human", "assistant", "ai")
_LOOK_BACK = 10
"""A message that only calls a tool has no text, so an earlier one stands in."""


def preview_of(values: Mapping[str, Any]) -> str | None:
    """It looks under "messages", and else at the first list of messages. None means that the state has none."""
    for items in (values["messages"],) if "messages" in values else values.values():
        if type(items) is list and (_text(items[-1]) is not None if items else "messages" in values):
            text = next(filter(None, map(_text, reversed(items[-_LOOK_BACK:]))), "")
            return text[:_CHARACTERS].encode(errors="replace").decode()
    return None


def _text(message: Any) -> str | None:
    """None means that it is no message."""
    if type(message) is Extension and message.code == MESSAGE:  # An import has encoded it already.
        message = ormsgpack.unpackb(message.payload, ext_hook=lambda *_: None, option=ormsgpack.OPT_NON_STR_KEYS)
    if isinstance(message, dict) and "role" in message and "content" in message:
        content = message["content"]
    elif type(message) is tuple and len(message) == 2 and type(message[0]) is str and message[0] in _ROLES:
        content = message[1]
    elif (base := sys.modules.get("langchain_core.messages.base")) and isinstance(message, base.BaseMessage):
        content = message.content
    else:
        return None
    if isinstance(content, list):
        parts = (one.get("text") if isinstance(one, dict) and one.get("type") == "text" else one for one in content)
        content = "".join(part for part in parts if isinstance(part, str))
    return content.lstrip() if isinstance(content, str) else ""
