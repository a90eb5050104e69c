"""Names a class for stored data, and finds it again under the serializer's allow-list."""

import collections
import datetime
import decimal
import fractions
import importlib
import logging
import operator
import sys
import threading
import types
import typing
import uuid
import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any

from cachetools import LRUCache

log = logging.getLogger("checkpointd")

Allowed = Callable[[str, str], bool]
"""Tells whether stored data may have this module imported, and this class of it built."""


def name_of(cls: Any) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


_DATA_CLASSES = (
    *(bool, int, float, complex, str, bytes, bytearray, tuple, list, dict, set, frozenset, range, slice, Any),
    *(collections.Counter, collections.OrderedDict, collections.defaultdict, collections.deque),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone, zoneinfo.ZoneInfo),
    *(decimal.Decimal, fractions.Fraction, uuid.UUID),
)
_ALWAYS_ALLOWED: dict[str, Any] = {name_of(cls): cls for cls in _DATA_CLASSES}
"""These only hold data, and finding one imports nothing."""
_CONSTANTS: dict[str, Any] = {"None": type(None), "...": ...}


def find_class(name: str, allowed: Allowed, kinds: Any = type) -> Any:
    """Raises `LookupError` if the class is not allowed or does not exist."""
    module, _, path = name.partition(":")
    if not allowed(module, path.rpartition(".")[2]):
        warn_unbuilt(name, "the serializer's allowed_msgpack_modules does not list it")
        raise LookupError(name)
    try:
        cls = reduce(getattr, path.split("."), importlib.import_module(module))
    except Exception as error:
        warn_unbuilt(name, f"it cannot be imported: {type(error).__name__}")
        raise LookupError(name) from None
    # The path must not lead from an allowed name to a class that has another.
    if not isinstance(cls, kinds) or ("." in path and name_of(cls) != name):
        raise LookupError(name)
    return cls


def reference(cls: Any) -> Any:
    """Returns plain data from which `resolve` finds a class, a function, or the argument of a generic model.

    Raises `LookupError` if there is no such data, as for a class that is defined inside a function.
    """
    if generic := getattr(cls, "__pydantic_generic_metadata__", None):
        origin, arguments = generic["origin"], generic["args"]
    else:
        origin, arguments = typing.get_origin(cls), typing.get_args(cls)
    if origin is typing.Literal:
        return ["Literal", list(arguments)]
    if origin:
        # A generic model has a name of its own, but only in a process that happened to use it at module level.
        with suppress(LookupError):
            is_union = origin in (typing.Union, types.UnionType)
            parts = ["Union" if is_union else reference(origin), list(map(reference, arguments))]
            return [*parts, name_of(cls)] if generic else parts
    if cls is None or cls is type(None) or cls is ...:
        return "..." if cls is ... else "None"
    if isinstance(cls, type | types.FunctionType) and _loaded(name := name_of(cls)):
        return name
    raise LookupError("its class cannot be found by name")


def resolve(stored: Any, allowed: Allowed | None, kinds: Any = type) -> Any:
    """Reverses `reference`. Without an allow-list it finds only the standard library's data classes."""
    if type(stored) is str:
        if found := _ALWAYS_ALLOWED.get(stored) or _CONSTANTS.get(stored):
            return found
        if not allowed:
            raise LookupError(stored)
        return find_class(stored, allowed, kinds)
    origin, arguments, *name = stored
    if origin == "Literal":
        return typing.Literal[tuple(arguments)]
    if name and allowed and allowed(*name[0].split(":", 1)) and _loaded(name[0]):
        return find_class(name[0], allowed)
    # Each argument is resolved here, because `typing` would evaluate one that is text.
    found = tuple(resolve(argument, allowed) for argument in arguments)
    return reduce(operator.or_, found) if origin == "Union" else resolve(origin, allowed)[found]


def _loaded(name: str) -> bool:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, part, None)
    return found is not None


_warned = LRUCache[str, bool](1000)
_warned_lock = threading.Lock()


def is_first_warning(name: str) -> bool:
    """A process warns once about each class, whether it meets that class in a write or in a read."""
    with _warned_lock:
        is_first, _warned[name] = name not in _warned, True
    return is_first


def warn_unbuilt(name: str, reason: str) -> None:
    if is_first_warning(name):
        log.warning("a stored %r is read as its plain fields, because %s", name, reason)
