"""Pydantic models, dataclasses and named tuples, restored without running their constructors a second time.

The note holds the class, its fingerprint, and a map of details. Each detail is absent unless it applies.

- `nested`: the portable form is the bare fields, as in the dump of an outer model, and not a record.
- `hidden`: the attributes that the portable form lacks, or shows in another form.
- `absent`: the fields that the portable form shows and the object does not hold.
- `unset`, `extra`, `private`: Pydantic's fields that were not given, its extra fields' names, and its private values.
- `linked`: a hidden attribute shares an object with a field, as an index that `__post_init__` made does.
- `partial`: some attribute is not stored, so the constructor has to make it.
"""

import dataclasses
import enum
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from checkpointd._encoding import classes, extensions, messages, objects
from checkpointd._encoding.exact import attributes, fingerprints, notes
from checkpointd._encoding.exact.notes import LEAVES, Describing, InexactError, Noted, Restoring
from checkpointd._encoding.extensions import Extension

_DIFFERS = object()
_PRIVATE = "__pydantic_private__"


def handles(cls: type) -> bool:
    if objects.is_model(cls) or objects.is_named_tuple(cls):
        return True
    return dataclasses.is_dataclass(cls) and not issubclass(cls, enum.Enum | BaseException | dict | list | set | str)


def describe(value: Any, fields: Any, to: Describing, *, nested: bool = False) -> Any:
    """Returns what is written for an object whose portable form has these fields."""
    cls: Any = type(value)
    held = _held(value)
    is_root = _is_root(cls)
    by_name = {"root": fields} if is_root else fields if type(fields) is dict else {}
    matches = {name: _matched(item, by_name[name], to) for name, item in held.items() if name in by_name}
    matches = {name: match for name, match in matches.items() if match is not _DIFFERS}
    hidden = {name: item for name, item in held.items() if name not in matches}
    if is_root and matches:
        fields = matches["root"]
    elif matches:
        fields = {name: matches[name] if name in matches else to.prepared(item) for name, item in fields.items()}
    else:
        fields = to.prepared(fields)
    shown = fields if nested else Extension(extensions.RECORD, [extensions.LANGUAGE, classes.name_of(cls), fields])
    fingerprint = fingerprints.of(cls)
    if (
        not (nested or hidden or fingerprint.has_hooks or _is_validated(cls))
        and fingerprint.fields.keys() == held.keys()
    ):
        _reference(value, to)
        return shown  # Its constructor only assigns the fields.
    return _noted(value, held, hidden, by_name, shown, {"nested": True} if nested else {}, to)


def describe_message(value: Any, shape: dict[str, Any], to: Describing) -> Any:
    held, by_name = _held(value), messages.take_fields(dict(shape), {})
    hidden = {name: item for name, item in held.items() if not _identical(item, by_name.get(name, _DIFFERS))}
    described = _noted(value, held, hidden, by_name, shape, {}, to)
    if type(described) is not Noted:
        return Extension(extensions.MESSAGE, shape)
    described.is_message = True
    return described


def _is_root(cls: type) -> bool:
    return bool(getattr(cls, "__pydantic_root_model__", False))


def _is_validated(cls: type) -> bool:
    return hasattr(cls, "__pydantic_validator__")


def _held(value: Any) -> dict[str, Any]:
    if objects.is_model(type(value)):
        held: dict[str, Any] = vars(value) | (value.__pydantic_extra__ or {})
        held.pop(_PRIVATE, None)  # A root model keeps it here.
        return held
    own = attributes.of_state(object.__getstate__(value))
    return value._asdict() | own if objects.is_named_tuple(type(value)) else own


def _matched(held: Any, dumped: Any, to: Describing) -> Any:
    """Returns what to write so that other readers see `dumped` and Python gets `held`, if anything can."""
    kind = type(held)
    if held is dumped:
        return held if kind in LEAVES else to.prepared(held)
    if kind in (list, tuple, dict) and type(dumped) is kind:
        if len(held) != len(dumped) or (kind is dict and list(held) != list(dumped)):
            return _DIFFERS
        mine, theirs = (held.values(), dumped.values()) if kind is dict else (held, dumped)
        if LEAVES.issuperset(map(type, mine)) and LEAVES.issuperset(map(type, theirs)) and held == dumped:
            return to.prepared(held)
        items = [_matched(one, other, to) for one, other in zip(mine, theirs, strict=True)]
        if any(item is _DIFFERS for item in items):
            return _DIFFERS
        return to.prepared(dict(zip(held, items, strict=True)) if kind is dict else kind(items))
    if kind not in LEAVES and handles(kind) and not isinstance(held, tuple):
        return to.inside(held, partial(describe, held, dumped, to, nested=True))
    looks_alike = type(dumped) is kind or (isinstance(held, dict | list | str | int | float) and kind not in LEAVES)
    try:
        return to.prepared(held) if looks_alike and (held == dumped) is True else _DIFFERS
    except (ValueError, ArithmeticError):  # It holds an array, or a decimal that refuses comparison.
        return _DIFFERS


def _identical(held: Any, dumped: Any) -> bool:
    kind = type(held)
    if kind is not type(dumped):
        return False
    if kind is dict:
        return list(held) == list(dumped) and all(map(_identical, held.values(), dumped.values()))
    if kind is list:
        return len(held) == len(dumped) and all(map(_identical, held, dumped))
    return bool(held == dumped) if kind in LEAVES else held is dumped and kind is not tuple


def _reference(value: Any, to: Describing) -> Any:
    try:
        return classes.reference(type(value))
    except LookupError as error:
        to.lose(value, str(error))
        return None


def _noted(
    value: Any,
    held: dict[str, Any],
    hidden: dict[str, Any],
    by_name: dict[str, Any],
    shown: Any,
    details: dict[str, Any],
    to: Describing,
) -> Any:
    cls: Any = type(value)
    fingerprint = fingerprints.of(cls)
    # An outer model can still build a nested class that has no name, and the note tells the reader to let it.
    if not (reference := _reference(value, to)) and not details:
        return shown
    details["absent"] = [name for name in fingerprint.fields if name in by_name and name not in held]
    details["hidden"] = hidden
    if objects.is_model(cls):
        extra = list(value.__pydantic_extra__ or ())
        details["unset"] = sorted({*cls.model_fields, *extra} ^ value.__pydantic_fields_set__)
        details |= {"extra": extra, "private": dict(getattr(value, _PRIVATE, None) or {})}

    def note() -> Noted:
        return to.noted([notes.OBJECT, reference, fingerprint.stored, {k: v for k, v in details.items() if v}], shown)

    parts = (hidden, details.get("private", {}))
    if fingerprint.has_hooks and any(parts):
        shown_parts = _mutable_parts([item for name, item in held.items() if name not in hidden])
        details["linked"] = not shown_parts.isdisjoint(_mutable_parts([*hidden.values(), *parts[1].values()]))
    withheld = _withheld(value, parts)
    if not withheld:
        with suppress(InexactError):
            return note()
    for part in parts:
        for name in [name for name, item in part.items() if name in withheld or not _is_storable(item, to)]:
            del part[name]
            if name in by_name:  # The class's own serializer shows it, so its validator will read it.
                details["absent"].append(name)
            elif name not in withheld:
                to.lose(value, f"its attribute {name!r} cannot be stored")
    details["partial"] = True
    return note()


def _mutable_parts(values: list[Any]) -> set[int]:
    """Returns the ids of the changeable values in these and in their plain containers."""
    found = set[int]()
    while values:
        value = values.pop()
        if id(value) not in found and isinstance(value, dict | list | tuple):
            values += value.values() if isinstance(value, dict) else value
        if type(value).__hash__ is None:
            found.add(id(value))
    return found


def _withheld(value: Any, parts: Iterable[dict[str, Any]]) -> set[str]:
    """Returns the attributes that the class's own `__getstate__` keeps out of a pickle, and so out of a note."""
    if getattr(type(value).__getstate__, "__module__", "dataclasses").partition(".")[0] in ("dataclasses", "pydantic"):
        return set()
    state = value.__getstate__()
    maps = [one for one in (state, *state.values()) if type(one) is dict] if type(state) is dict else []
    return {
        name
        for part in parts
        for name, item in part.items()
        if all(one.get(name, _DIFFERS) is not item for one in maps)
    }


def _is_storable(item: Any, to: Describing) -> bool:
    try:
        to.noted([item], None)
    except InexactError:
        return False
    return True


def restore(source: Restoring, reference: Any, stored: list[bytes], details: dict[str, Any]) -> Any:
    if not reference or not handles(cls := classes.resolve(reference, source.allowed)):
        raise LookupError(reference)
    restored = _restore(source, cls, stored, details)
    if details.get("partial"):
        source.mark_partial()
    if details.get("linked"):  # A note holds copies. If the constructor makes an equal object, it has the links too.
        with suppress(Exception):
            built = objects.construct(cls, source.fields(is_record=not details.get("nested"), exact=False))
            if built == restored and _held(built) == _held(restored):
                return built
    return restored


def _restore(source: Restoring, cls: Any, stored: list[bytes], details: dict[str, Any]) -> Any:
    """Sets the stored attributes. If the class has changed, its constructor first builds it from the portable form."""
    fingerprint, is_record = fingerprints.of(cls), not details.get("nested")
    is_unchanged = stored == fingerprint.stored
    by_name = None
    # Code that sees the whole object may upgrade any field. Otherwise a field's own validators decide.
    if is_unchanged or (stored[0] == fingerprint.stored[0] and not fingerprint.has_hooks):
        with suppress(LookupError):  # A class inside cannot be built by name, but the constructor may know it.
            shown = source.fields(is_record=is_record, exact=True)
            by_name = {"root": shown} if _is_root(cls) else shown if type(shown) is dict else {}
    if fingerprint.has_hooks and source.holds_partial():
        by_name = None  # Its hook may set what an object inside lacks, such as a link to its parent.
    if by_name is None and not is_record and not _is_validated(cls):
        raise LookupError(cls)  # Only the outer model knows the classes of this one's fields.
    built = None
    if by_name is None or not is_unchanged or details.get("partial"):
        built = objects.construct(cls, source.fields(is_record=is_record, exact=False))
        if stored[0] != fingerprint.stored[0]:
            return built
    known = (by_name or {}) | (hidden := details.get("hidden", {}))
    kept = fingerprint.fields.keys() if is_unchanged else fingerprint.unchanged_fields(stored)
    absent = details.get("absent", ())
    held = {name: known[name] for name in fingerprint.fields if name in known and name in kept and name not in absent}
    if is_unchanged:
        held |= hidden
    if objects.is_model(cls):
        return _model(cls, built, held, known, kept, details)
    if issubclass(cls, tuple):
        items = [held.pop(name) if name in held else getattr(built, name) for name in fingerprint.fields]
        built = tuple.__new__(cls, items)
    elif built is None:
        built = object.__new__(cls)
    attributes.assign(built, held)
    return built


def _model(cls: Any, model: Any, held: dict[str, Any], known: dict[str, Any], kept: Any, details: Any) -> Any:
    extra_names = [name for name in details.get("extra", ()) if name not in cls.model_fields]
    extra = {name: held.pop(name, known[name]) for name in extra_names if name in known}
    private = {name: item for name, item in details.get("private", {}).items() if model is None or name in kept}
    given = {*cls.model_fields, *extra_names}.symmetric_difference(details.get("unset", ()))
    if model is None:
        model = object.__new__(cls)
        object.__setattr__(model, "__dict__", held)
    else:
        vars(model).update(held)
        given &= model.__pydantic_fields_set__ | held.keys() | extra.keys()
        extra = (model.__pydantic_extra__ or {}) | extra
        private = (getattr(model, _PRIVATE, None) or {}) | private
    object.__setattr__(model, "__pydantic_fields_set__", given)
    if not cls.__pydantic_root_model__:
        takes_extra = extra or cls.model_config.get("extra") == "allow"
        object.__setattr__(model, "__pydantic_extra__", extra if takes_extra else None)
    if private or cls.__private_attributes__ or not cls.__pydantic_root_model__:
        object.__setattr__(model, _PRIVATE, private if private or cls.__private_attributes__ else None)
    return model
