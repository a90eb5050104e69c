"""Turns LangChain's messages into the portable shape, and back."""

from functools import cache
from typing import Any, cast

import ormsgpack
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)

from checkpointd._encoding import classes, objects
from checkpointd._encoding.extensions import LANGUAGE
from checkpointd._encoding.langchain.memo import instantiate
from checkpointd._encoding.messages import TOP_LEVEL, _Kept, take_fields

_CLASSES: dict[str, type[BaseMessage]] = {
    "system": SystemMessage,
    "user": HumanMessage,
    "assistant": AIMessage,
    "tool": ToolMessage,
    "remove": RemoveMessage,
}
ROLES = {cls: role for role, cls in _CLASSES.items()}
_FOREIGN = "checkpointd"
"""This key of `additional_kwargs` keeps what another runtime wrote and LangChain has no field for."""


@cache
def _defaults(cls: type[BaseMessage]) -> dict[str, Any]:
    fields = cls.model_fields.items()
    defaults = {name: "" if f.is_required() else f.get_default(call_default_factory=True) for name, f in fields}
    return defaults | {"id": None}  # LangChain's own default is a random one, which all these messages would share


@cache
def _packed_defaults(cls: type[BaseMessage]) -> bytes:
    return ormsgpack.packb(_defaults(cls))


def describe_message(message: BaseMessage, *, pickles: bool = False) -> dict[str, Any]:
    cls = type(message)
    if is_core := (cls in ROLES or cls is ChatMessage) and not message.__pydantic_extra__:
        defaults = _defaults(cls)
        extras = {name: value for name, value in vars(message).items() if not _is(value, defaults.get(name))}
    else:
        extras = objects.dump(message, pickles=pickles)
    shape = {"role": ROLES.get(cls) or _role(message), "content": extras.pop("content", message.content)}
    for name in TOP_LEVEL:
        if isinstance(extras.get(name), str):
            shape[name] = extras.pop(name)
    if extras.get("tool_calls") and all(isinstance(call, dict) for call in extras["tool_calls"]):
        shape["tool_calls"] = [{k: v for k, v in call.items() if k != "type"} for call in extras.pop("tool_calls")]
    if not is_core or (cls is ChatMessage and shape["role"] in _CLASSES):
        shape["type"] = [LANGUAGE, classes.name_of(cls)]
    elif cls is ChatMessage:
        extras.pop("role", None)
    if isinstance(foreign := extras.get("additional_kwargs", {}).get(_FOREIGN), _Kept) and is_core:
        extras["additional_kwargs"] = {k: v for k, v in extras["additional_kwargs"].items() if k != _FOREIGN}
        if not extras["additional_kwargs"]:
            del extras["additional_kwargs"]
        extras |= foreign.get("extras", {})
        shape |= {name: value for name, value in foreign.items() if name != "extras"}
    return shape | {"extras": extras} if extras else shape


def _role(message: BaseMessage) -> str:
    inherited = (role for base, role in ROLES.items() if isinstance(message, base))
    return next(inherited, None) or (own if isinstance(own := getattr(message, "role", None), str) else message.type)


def _is(value: Any, default: Any) -> bool:
    return type(value) is type(default) and bool(value == default)


def build_message(shape: dict[str, Any], allowed: classes.Allowed | None) -> BaseMessage:
    """Builds the usual classes without validation, which would cost more than all else that a read does."""
    if allowed and "type" in shape and shape["type"][0] == LANGUAGE:
        try:
            if issubclass(own := classes.find_class(shape["type"][1], allowed), BaseMessage):
                return cast("BaseMessage", objects.construct_model(own, take_fields(shape, {})))
        except LookupError:
            pass
    return cast("BaseMessage", instantiate(*usual_message(shape)))


def usual_message(shape: dict[str, Any]) -> tuple[type, dict[str, Any]]:
    """Returns the class for the message's role, and all its fields."""
    cls = _CLASSES.get(role := shape.pop("role"), ChatMessage)
    fields: dict[str, Any] = ormsgpack.unpackb(_packed_defaults(cls))
    count, kind = len(fields), fields["type"]
    take_fields(shape, fields)
    if cls is ChatMessage:
        fields["role"] = role
    if shape or len(fields) > count or fields["type"] != kind:
        unknown = {name: fields.pop(name) for name in list(fields)[count:]}
        if fields["type"] != kind:  # The message had a class of its own, which could not be built.
            unknown["type"], fields["type"] = fields["type"], kind
        fields["additional_kwargs"][_FOREIGN] = _Kept(shape | {"extras": unknown} if unknown else shape)
    return cls, fields
