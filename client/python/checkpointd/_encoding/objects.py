"""Python's own records: Pydantic models, dataclasses, named tuples, enums and a few collections."""

import dataclasses
import enum
import importlib
import logging
from collections import deque
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

log = logging.getLogger("checkpointd")

Allowed = Callable[[str, str], bool]
"""Whether stored data may have this module imported and this class of it built."""


def describe(value: Any) -> tuple[str, Any] | None:
    """The record's type name and what it reads as elsewhere."""
    cls = type(value)
    if cls is frozenset:
        return "frozenset", set(value)
    if cls is deque:
        return "deque", list(value)
    if _is_model(cls):
        return name_of(cls), value.model_dump()
    if isinstance(value, enum.Enum):
        return name_of(cls), value.value
    if _is_named_tuple(cls):
        return name_of(cls), value._asdict()
    if dataclasses.is_dataclass(cls):
        return name_of(cls), {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
    return None


def name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def build(name: str, value: Any, allowed: Allowed | None) -> Any:
    """Raises `LookupError` if the class is not to be had, or no longer fits. None allows no import."""
    if name == "frozenset":
        return frozenset(value)
    if name == "bytearray" and isinstance(value, bytes):
        return bytearray(value)
    if name == "deque":
        return deque(value)
    if not allowed:
        raise LookupError(name)
    cls = find_class(name, allowed)
    try:
        if _is_model(cls):
            return build_model(cls, value)
        if issubclass(cls, enum.Enum):
            is_tuple = type(value) is list and any(type(member.value) is tuple for member in cls)
            return cls(hashable(value) if is_tuple else value)
        if _is_named_tuple(cls):
            return cls(**value)
        if hasattr(cls, "__dataclass_fields__"):
            late = {field.name for field in dataclasses.fields(cls) if not field.init} & value.keys()
            built = cls(**{key: item for key, item in value.items() if key not in late})
            for key in late:
                object.__setattr__(built, key, value[key])
            return built
    except Exception as error:
        _warn(name, f"it does not take the stored fields: {type(error).__name__}")
    raise LookupError(name)


def hashable(value: Any) -> Any:
    """Tuples are stored as lists."""
    return tuple(map(hashable, value)) if type(value) is list else value


def build_model(cls: Any, fields: Any) -> Any:
    if cls.__pydantic_root_model__:
        fields = {"root": fields}
    try:
        return cls(**fields)
    except Exception:  # the model has changed since, or reads its fields by alias
        return cls.model_construct(**fields)


def find_class(name: str, allowed: Allowed) -> Any:
    module, _, path = name.partition(":")
    if not allowed(module, path.rpartition(".")[2]):
        _warn(name, "the serializer's allowed_msgpack_modules does not list it")
        raise LookupError(name)
    try:
        cls = reduce(getattr, path.split("."), importlib.import_module(module))
    except Exception as error:
        _warn(name, f"it cannot be imported: {type(error).__name__}")
        raise LookupError(name) from None
    # Only a class that has this very name: the path must not lead from an allowed name to another class.
    if not isinstance(cls, type) or ("." in path and name_of(cls) != name):
        raise LookupError(name)
    return cls


def _is_model(cls: type) -> bool:
    return hasattr(cls, "__pydantic_fields_set__") and hasattr(cls, "model_construct")


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_asdict")


@lru_cache(1000)
def _warn(name: str, reason: str) -> None:
    log.warning("a stored %r is read as its plain fields, because %s", name, reason)
