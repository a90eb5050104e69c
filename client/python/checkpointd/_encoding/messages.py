"""The parts of a message's portable shape that need no LangChain. `langchain.messages` has the rest.

A user's serializer may have stored `_Kept` by name, for example in a pickle. So this module and that class must keep
their names.
"""

from typing import Any

TOP_LEVEL = ("id", "name", "tool_call_id")


class _Kept(dict[str, Any]):
    """Holds what another runtime wrote in a message and LangChain has no field for.

    Only a read makes one, so a user's input cannot pick the role or the class of its message.
    """


def take_fields(shape: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """Moves a message's entries from its portable shape into `fields`, under LangChain's names."""
    if extras := shape.pop("extras", None):
        fields |= extras
    if calls := shape.pop("tool_calls", None):
        fields["tool_calls"] = [{"name": "", "args": {}, "id": None, **call, "type": "tool_call"} for call in calls]
    fields["content"] = shape.pop("content", "")
    for name in TOP_LEVEL:
        if name in shape:
            fields[name] = shape.pop(name)
    return fields
