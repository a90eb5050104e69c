"""Reads and sets an object's attributes as pickle does, without running its class's code."""

import types
from typing import Any


def of_state(state: Any) -> dict[str, Any]:
    """Flattens what `object.__getstate__` gives: nothing, a dict, or a dict and the slots."""
    own, slots = state if type(state) is tuple else (state, None)
    found = {**(own or {}), **(slots or {})}
    found.pop("__orig_class__", None)  # `typing` sets this on a `Box[int]()`, and it is no part of the value.
    return found


def assign(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        if isinstance(slot := getattr(type(target), name, None), types.MemberDescriptorType):
            slot.__set__(target, value)
        else:
            vars(target)[name] = value
