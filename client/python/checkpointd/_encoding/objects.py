"""Python's own records: Pydantic models, dataclasses, named tuples, enums and a few collections."""

import dataclasses
import enum
from collections import deque
from typing import Any

from checkpointd._encoding.classes import Allowed, find_class, name_of, warn_unbuilt


def describe(value: Any, *, pickles: bool) -> tuple[str, Any] | None:
    """Returns the record's type name, and what it reads as in other languages."""
    cls = type(value)
    if cls is frozenset:
        return "frozenset", set(value)
    if cls is deque:
        return "deque", list(value)
    if is_model(cls):
        return name_of(cls), dump(value, pickles=pickles)
    if isinstance(value, enum.Enum):
        return name_of(cls), value.value
    if is_named_tuple(cls):
        return name_of(cls), value._asdict()
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls) if field.init or hasattr(value, field.name)]
        return name_of(cls), {name: getattr(value, name) for name in names}
    return None


def dump(model: Any, *, pickles: bool) -> Any:
    """Returns the model's dump, or its fields as they are if Pydantic cannot dump it, as with a set of models.

    If the serializer `pickles`, the `TypeError` is left to it, because release 0.1.0 reads that pickle exactly.
    """
    try:
        return model.model_dump()
    except Exception as error:
        if pickles and isinstance(error, TypeError):
            raise
        return model.root if model.__pydantic_root_model__ else vars(model) | (model.model_extra or {})


def build(name: str, value: Any, allowed: Allowed | None) -> Any:
    """Raises `LookupError` if the class cannot be found, or no longer fits. With no allow-list it imports nothing."""
    if name == "frozenset" and isinstance(value, set):  # It is a list if its members could not be built.
        return frozenset(value)
    if name == "bytearray" and isinstance(value, bytes):
        return bytearray(value)
    if name == "deque" and isinstance(value, list):
        return deque(value)
    if not allowed:
        raise LookupError(name)
    return construct(find_class(name, allowed), value)


def construct(cls: Any, value: Any) -> Any:
    """Builds a record through its class's constructor, which runs its validators."""
    try:
        if is_model(cls):
            return construct_model(cls, value)
        if issubclass(cls, enum.Enum):
            is_tuple = type(value) is list and any(type(member.value) is tuple for member in cls)
            return cls(hashable(value) if is_tuple else value)
        if is_named_tuple(cls):
            return cls(**value)
        if hasattr(cls, "__dataclass_fields__"):
            late = {field.name for field in dataclasses.fields(cls) if not field.init} & value.keys()
            built = cls(**{key: item for key, item in value.items() if key not in late})
            for key in late:
                object.__setattr__(built, key, value[key])
            return built
    except Exception as error:
        warn_unbuilt(name_of(cls), f"it does not take the stored fields: {type(error).__name__}")
    raise LookupError(name_of(cls))


def construct_model(cls: Any, fields: Any) -> Any:
    if cls.__pydantic_root_model__:
        fields = {"root": fields}
    try:
        model = cls(**fields)
        # A field is stored under its name. If it has an alias and a default, the constructor has ignored it.
        aliases = {name: field.validation_alias for name, field in cls.model_fields.items() if field.validation_alias}
        if ignored := (aliases.keys() & fields.keys()) - (model.model_fields_set - set(model.model_extra or ())):
            return cls(**{aliases[name] if name in ignored else name: item for name, item in fields.items()})
        return model
    except Exception:  # The class has changed since, or it requires a field by its alias.
        return cls.model_construct(**fields)


def hashable(value: Any) -> Any:
    """Turns lists back into the tuples that they were stored for."""
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def is_model(cls: type) -> bool:
    return hasattr(cls, "__pydantic_fields_set__") and hasattr(cls, "model_construct")


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_asdict")
