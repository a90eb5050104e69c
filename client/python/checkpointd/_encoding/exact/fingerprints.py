"""Tells whether a class would treat its fields differently than when a value of it was stored.

A fingerprint hashes names and constants, and not bytecode or Pydantic's schema, so that it usually survives an
upgrade of Python or Pydantic. It does not follow the calls that a validator makes.
"""

import dataclasses
import functools
import inspect
import types
import typing
import zlib
from typing import Any, NamedTuple

_HOOKS = ("__new__", "__init__", "__post_init__", "model_post_init", "__setattr__")
_SETTINGS = ("extra", "strict", "use_enum_values", "str_strip_whitespace", "str_to_lower", "str_to_upper")
_HASH_BYTES = 3
_MAX_DEPTH = 8
"""An annotation can refer to itself."""


class Fingerprint(NamedTuple):
    has_hooks: bool
    """Whether the class has code that sees the whole object, such as a model validator or `__post_init__`."""
    fields: dict[str, bytes]
    """For each field, this hashes its name, its type and its own validators."""
    stored: list[bytes]
    """The hash of the hooks and settings, and the hashes of the fields, joined."""

    def unchanged_fields(self, stored: list[bytes]) -> set[str]:
        hashes = {stored[1][at : at + _HASH_BYTES] for at in range(0, len(stored[1]), _HASH_BYTES)}
        return {name for name, one in self.fields.items() if one in hashes}


@functools.lru_cache(1000)
def of(cls: Any) -> Fingerprint:
    methods = [vars(base).get(name) for base in cls.__mro__ for name in _HOOKS]
    hooks: list[Any] = [text for method in methods if method and (text := _function(method))]
    fields: dict[str, list[Any]]
    if decorators := getattr(cls, "__pydantic_decorators__", None):
        if hasattr(cls, "model_rebuild"):
            cls.model_rebuild(raise_errors=False)  # This resolves forward references, as the first use would.
        declared = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "model_fields", {})
        fields = {name: [field.annotation, *field.metadata] for name, field in declared.items()}
        for one in (*decorators.field_validators.values(), *decorators.validators.values()):
            for name in fields.keys() if "*" in one.info.fields else fields.keys() & one.info.fields:
                fields[name] += [one.info.mode, one.func]
        fields |= {name: [] for name in getattr(cls, "__private_attributes__", ())}
        whole = (*decorators.model_validators.values(), *decorators.root_validators.values())
        hooks += [[one.info.mode, one.func] for one in whole]
    else:
        declared = getattr(cls, "__dataclass_fields__", {})
        fields = {name: [] for name in declared or getattr(cls, "_fields", ())}
    for name, field in declared.items() if hooks else ():
        if type(field.default) is int:  # It may be a version number, which the hook upgrades to.
            fields[name].append(field.default)
    settings = [getattr(cls, "model_config", {}).get(name) for name in _SETTINGS]
    hashes = {name: _hash(name + _text(parts)) for name, parts in fields.items()}
    return Fingerprint(bool(hooks), hashes, [_hash(_text([hooks, settings])), b"".join(hashes.values())])


def _hash(text: str) -> bytes:
    return zlib.crc32(text.encode(errors="replace")).to_bytes(4)[:_HASH_BYTES]


def _text(part: Any, depth: int = _MAX_DEPTH) -> str:
    """Describes an annotation, a constraint or a validator in words that are the same in every process."""
    if part is None or isinstance(part, str | int | float):
        return repr(part)
    name, inner = getattr(part, "__name__", type(part).__name__), list[Any]()
    if isinstance(part, list | tuple):
        inner = list(part)
    elif origin := typing.get_origin(part):
        name = "" if origin in (typing.Union, types.UnionType) else _text(origin, depth - 1)
        inner = list(typing.get_args(part))
    elif isinstance(part, type):
        # A nested model has a fingerprint of its own. A TypedDict is stored as a plain map, and so has none.
        inner = list(part.__annotations__.items()) if hasattr(part, "__required_keys__") else []
    elif dataclasses.is_dataclass(part):
        inner = [getattr(part, field.name) for field in dataclasses.fields(part)[:1]]
    elif isinstance(part, functools.partial):
        inner = [part.func, *part.args]
    elif inspect.isroutine(part):
        return _function(part)
    elif hasattr(part, "__value__"):  # It is a type alias.
        inner = [part.__value__]
    return f"{name}({','.join(_text(one, depth - 1) for one in inner) if depth > 0 else ''})"


def _function(function: Any) -> str:
    """Returns no text for a function that Python or Pydantic provides."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    code = getattr(function, "__code__", None)
    if not code or (function.__module__ or "").partition(".")[0] in ("pydantic", "typing", "typing_extensions"):
        return ""
    if code.co_qualname.startswith("__create_fn__") or (function.__name__, code.co_name) == ("__new__", "<lambda>"):
        return ""  # Python generated it for a dataclass or a named tuple.
    return repr([function.__name__, sorted(_words(code) - {repr(function.__doc__)})])


def _words(code: types.CodeType) -> set[str]:
    words = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            words |= _words(constant)
        elif isinstance(constant, tuple | frozenset):
            words.update(repr(one) for one in constant if isinstance(one, str | int | float))
        elif constant is not None:
            words.add(repr(constant))
    return words
