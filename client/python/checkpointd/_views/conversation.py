"""A list of messages as a conversation. Every runtime stores its messages in the one shape of docs/encoding.md."""

from dataclasses import dataclass, field
from typing import Any

_ROLES = {"human": "user", "ai": "assistant"} | {one: one for one in ("user", "assistant", "system", "tool", "remove")}


@dataclass(slots=True, kw_only=True)
class ToolCall:
    id: Any
    name: str
    args: Any
    result: "Message | None" = None


@dataclass(slots=True, kw_only=True)
class Message:
    index: int
    """Its place in the stored list."""
    role: str
    text: str
    id: Any = None
    name: str = ""
    failed: bool = False
    attachments: list[Any] = field(default_factory=list)
    """The content that is not text, such as images and reasoning."""
    tool_calls: list[ToolCall] = field(default_factory=list)


def as_message(value: Any) -> dict[str, Any] | None:
    """Gives the stored shape, also of the short forms that LangGraph takes as input. None is for anything else."""
    match value:
        case {"role": str(), "content": _}:
            return dict(value)
        case {"type": str(kind), "content": _} if kind in _ROLES:
            return {**value, "role": _ROLES[kind]}
        case [str(role), str() | list() as content] if role in _ROLES:
            return {"role": _ROLES[role], "content": content}
    return None


def conversations(values: dict[str, Any]) -> dict[str, list[Message]]:
    """Gives the conversation of each key that holds a list of messages."""
    return {
        key: conversation(items)
        for key, items in values.items()
        if isinstance(items, list) and items and (any if key == "messages" else all)(map(as_message, items))
    }


def conversation(items: list[Any]) -> list[Message]:
    """A tool's result goes with the latest open call of its id. One that has no such call stays a message."""
    messages, open_calls = list[Message](), dict[str, list[ToolCall]]()
    for index, item in enumerate(items):
        shape = as_message(item) or {"role": "user" if isinstance(item, str) else "unknown", "content": item}
        message = _message(index, shape)
        if message.role == "tool" and (calls := open_calls.get(_call_key(shape.get("tool_call_id")))):
            calls.pop().result = message
            continue
        for call in reversed(message.tool_calls):  # Some models give every call the same id, or none.
            open_calls.setdefault(_call_key(call.id), []).append(call)
        messages.append(message)
    return messages


def _call_key(call_id: Any) -> str:
    return str(call_id or "")


def _message(index: int, shape: dict[str, Any]) -> Message:
    extras = shape["extras"] if isinstance(shape.get("extras"), dict) else shape
    texts, attachments = list[str](), list[Any]()
    for block in _listed(shape["content"]):
        match block:
            case str(text) | {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "tool_use" | "tool_call" | "function_call"} if shape.get("tool_calls"):
                pass  # The provider's own copy of a call.
            case _:
                attachments.append(block)
    return Message(
        index=index,
        role=_ROLES.get(shape["role"], shape["role"]),
        text="".join(texts),
        id=shape.get("id"),
        name=str(shape.get("name") or ""),
        failed=extras.get("status") == "error",
        attachments=attachments,
        tool_calls=list(map(_tool_call, _listed(shape.get("tool_calls")) + _listed(extras.get("invalid_tool_calls")))),
    )


def _tool_call(call: Any) -> ToolCall:
    match call:
        case {"function": {"name": name, "arguments": args}}:  # Input in OpenAI's form.
            return ToolCall(id=call.get("id"), name=str(name), args=args)
        case dict():
            return ToolCall(id=call.get("id"), name=str(call.get("name") or ""), args=call.get("args", {}))
    return ToolCall(id=None, name="", args=call)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
