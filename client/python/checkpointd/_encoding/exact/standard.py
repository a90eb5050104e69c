"""The standard library's containers and scalars, and their subclasses.

A value is rebuilt by the standard class that it derives from, so a subclass's own constructor never runs. A class
that derives from none of these is never built from a note.
"""

import array
import collections
import datetime
import decimal
import fractions
import pathlib
import time
import types
import uuid
import zoneinfo
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from checkpointd._encoding import classes, extensions
from checkpointd._encoding.exact import attributes, notes
from checkpointd._encoding.exact.notes import Describing, InexactError, Restoring
from checkpointd._encoding.extensions import Extension


class _Form(NamedTuple):
    build: Callable[..., Any]
    """This takes the standard class, the value's class, the content if there is one, and the arguments."""
    content: type | None = None
    """A container's content has this plain type. Other readers see it, so the note does not repeat it."""
    arguments: Callable[[Any], Any] = lambda value: ()
    shown: Callable[[Any], Any] = str
    """This gives other readers something to see for a scalar that has no portable form."""


def _new(base: Any, cls: Any, *arguments: Any) -> Any:
    return base.__new__(cls, *arguments)


def _initialized(base: Any, cls: Any, *arguments: Any) -> Any:
    built = base.__new__(cls, *arguments)
    base.__init__(built, *arguments)
    return built


def _called(base: Any, cls: Any, *arguments: Any) -> Any:
    return cls(*arguments)


def _empty(base: Any, cls: Any) -> Any:
    return object.__new__(cls)


def _mapping(base: Any, cls: Any, items: dict[Any, Any], *factory: Any) -> Any:
    built = _initialized(base, cls, *factory)
    for key, item in items.items():
        base.__setitem__(built, key, item)
    return built


def _reduced(base: Any, build: Callable[..., Any] = _new) -> _Form:
    return _Form(build, arguments=lambda value: base.__reduce__(value)[1])


def _clock(base: Any) -> _Form:
    return _Form(_new, arguments=lambda value: base.__reduce_ex__(value, 4)[1], shown=base.isoformat)


def _factory(value: Any) -> list[Any]:
    try:
        return [value.default_factory and classes.reference(value.default_factory)]
    except LookupError:
        raise InexactError("its default_factory cannot be found by name") from None


def _zone_arguments(zone: Any) -> Any:
    if isinstance(zone, zoneinfo.ZoneInfo) and zone.key:
        return [zone.key]
    maker, arguments, *_ = zone.__reduce__()
    if maker is not type(zone):
        raise InexactError("only pickle can store its time zone")
    return arguments


_TEXT = _Form(_called, arguments=lambda value: [str(value)])
_LARGE_INTEGER = _Form(
    lambda base, cls, data: int.__new__(cls, int.from_bytes(data, signed=True)),
    arguments=lambda value: [int.to_bytes(value, value.bit_length() // 8 + 1, signed=True)],
    shown=decimal.Decimal,
)
_FORMS: dict[type, _Form] = {
    dict: _Form(_mapping, dict),
    collections.OrderedDict: _Form(_mapping, dict),
    collections.defaultdict: _Form(_mapping, dict, _factory),
    list: _Form(_initialized, list),
    collections.deque: _Form(_initialized, list, lambda value: [value.maxlen]),
    tuple: _Form(_new, list),
    set: _Form(_initialized, set),
    frozenset: _Form(_new, set),
    str: _Form(_new, str),
    bytes: _Form(_new, bytes),
    bytearray: _Form(_initialized, bytes),
    int: _Form(_new, int),
    float: _Form(_new, float),
    complex: _Form(_new, arguments=lambda value: [value.real, value.imag]),
    decimal.Decimal: _reduced(decimal.Decimal),
    fractions.Fraction: _Form(_new),
    uuid.UUID: _Form(_empty),
    range: _reduced(range),
    slice: _reduced(slice),
    datetime.datetime: _clock(datetime.datetime),
    datetime.time: _clock(datetime.time),
    datetime.date: _reduced(datetime.date),
    datetime.timedelta: _reduced(datetime.timedelta),
    datetime.tzinfo: _Form(_called, arguments=_zone_arguments),
    time.struct_time: _reduced(time.struct_time),
    pathlib.PurePath: _TEXT,
    array.array: _Form(_new, arguments=lambda value: [value.typecode, value.tobytes()], shown=list),
    types.SimpleNamespace: _Form(_new, shown=lambda value: dict(vars(value))),
    collections.UserDict: _Form(_empty, shown=dict),
    collections.ChainMap: _Form(_empty, shown=dict),
    collections.UserList: _Form(_empty, shown=list),
    collections.UserString: _Form(_empty),
}
_PYDANTIC_TEXT = ("_BaseUrl", "_BaseMultiHostUrl", "Url", "MultiHostUrl", "NameEmail")
_SERIALIZER_KEEPS = (datetime.timedelta, datetime.timezone, zoneinfo.ZoneInfo, pathlib.PosixPath, pathlib.WindowsPath)
"""LangGraph's serializer reads these back exactly."""


@lru_cache(1000)
def _form_of(cls: type) -> tuple[type, _Form] | None:
    for base in cls.__mro__:
        if form := _FORMS.get(base):
            return base, form
        if base.__module__ == "builtins" and issubclass(base, BaseException):
            return base, _reduced(base, _initialized)
        if base.__name__ in _PYDANTIC_TEXT and base.__module__.startswith("pydantic"):
            return base, _TEXT
    return None


def handles(cls: type) -> bool:
    return _form_of(cls) is not None


def describe(value: Any, shown: Any, to: Describing) -> Any:
    """Returns what is written for a value whose portable form is `shown`, or None if it has none."""
    cls: Any = type(value)
    found = _form_of(cls)
    assert found
    base, form = found
    if shown is not None and (cls in _SERIALIZER_KEEPS or (cls is datetime.time and not value.tzinfo)):
        return shown
    if base is int and int(value) not in extensions.INTEGERS:
        form = _LARGE_INTEGER
    derived = cls.__mro__[: cls.__mro__.index(base)]
    if form.build is not _called and any(isinstance(vars(one).get("__new__"), type(len)) for one in derived):
        raise InexactError("only pickle can store what its class keeps in native code")
    arguments = list(form.arguments(value))
    content = to.prepared(str.__str__(value) if base is str else form.content(value)) if form.content else None
    if cls is collections.deque:
        shown = Extension(extensions.RECORD, [extensions.LANGUAGE, "deque", content])
        if value.maxlen is None:
            return shown
    elif form.content and isinstance(shown, Extension):  # Earlier releases build the subclass from that extension.
        arguments.insert(0, content)
        content = None
    elif form.content:
        shown = content
    elif shown is None:
        shown = to.prepared(form.shown(value))
    state = None if form is _TEXT else value.__getstate__()
    if not hasattr(cls, "__setstate__"):
        state = attributes.of_state(state) or None
    kind = [notes.INSTANCE, classes.reference(cls), form is _LARGE_INTEGER]
    return to.noted([*kind, content is not None, arguments, state], shown)


def restore(source: Restoring, reference: Any, is_large: bool, is_shown: bool, arguments: list[Any], state: Any) -> Any:
    cls = classes.resolve(reference, source.allowed)
    if not (found := _form_of(cls)):
        raise LookupError(reference)
    base, form = found[0], _LARGE_INTEGER if is_large else found[1]
    if is_shown:
        content = source.shown()
        arguments.insert(0, list(content) if type(content) is collections.deque else content)
    if form.content and not isinstance(arguments[0], form.content):
        raise LookupError(reference)
    if base is collections.defaultdict and arguments[1]:
        arguments[1] = classes.resolve(arguments[1], source.allowed, type | types.FunctionType)
    built = form.build(base, cls, *arguments)
    if state is not None and hasattr(cls, "__setstate__"):
        built.__setstate__(state)
    elif state:
        attributes.assign(built, state)
    return built
