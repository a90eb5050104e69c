"""Maps whose keys MessagePack would change or refuse, such as enums, UUIDs and frozen dataclasses."""

import datetime
import uuid
from collections.abc import Callable
from typing import Any

import ormsgpack

from checkpointd._encoding import extensions
from checkpointd._encoding.exact import notes
from checkpointd._encoding.exact.notes import LEAVES, Describing, Restoring

_PARSERS: dict[str, Callable[[str], Any]] = {
    "UUID": uuid.UUID,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}
"""Keys of these classes are read from their text, so that the note does not grow with the map."""


def is_plain(key: Any) -> bool:
    kind = type(key)
    if kind is int:
        return key in extensions.INTEGERS
    return kind in LEAVES or (kind is tuple and all(map(is_plain, key)))


def portable(keys: list[Any]) -> list[Any] | None:
    """Returns the keys as MessagePack writes them, or None if it refuses one."""
    try:
        data = ormsgpack.packb(dict.fromkeys(keys), option=extensions.PACK_OPTIONS)
    except TypeError:
        return None
    return list(ormsgpack.unpackb(data, option=ormsgpack.OPT_NON_STR_KEYS))


def describe(value: dict[Any, Any], shown: list[Any] | None, to: Describing) -> notes.Noted:
    keys = list(value)
    if shown is None or len(shown) < len(keys):
        shown = [hex(key) if type(key) is int and not is_plain(key) else str(key) for key in keys]
        shown = [text.encode(errors="replace").decode() for text in shown]
        if len(set(shown)) < len(keys):
            shown = [f"{text} #{at}" for at, text in enumerate(shown)]
    name = type(keys[0]).__name__
    note = [notes.KEYS, name if _are_parsed(name, shown, keys) else keys]
    return to.noted(note, dict(zip(shown, value.values(), strict=True)))


def _are_parsed(name: str, shown: list[Any], keys: list[Any]) -> bool:
    try:
        parsed = list(map(_PARSERS[name], shown))
    except (LookupError, ValueError, TypeError, AttributeError):
        return False
    return list(map(type, parsed)) == list(map(type, keys)) and repr(parsed) == repr(keys)


def restore(source: Restoring, keys: str | list[Any]) -> dict[Any, Any]:
    shown = source.shown()
    return dict(zip(map(_PARSERS[keys], shown) if isinstance(keys, str) else keys, shown.values(), strict=True))
