"""What differs between two states."""

from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from checkpointd._encoding.forms import Opaque
from checkpointd._views.plain import compact

Change = dict[str, Any]
"""It has a `path` of keys and indexes, and the `old` value, the `new` one or both."""


def changes(old: Any, new: Any) -> list[Change]:
    return list(_changes([], old, new))


def path_text(path: Sequence[Any]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def _identity(value: Any) -> Hashable:
    """Gives something to compare values by. Unlike `==`, it tells true from 1, and finds NaN equal to itself."""
    if isinstance(value, str | Opaque) or value is None:
        return value
    if isinstance(value, dict):
        return frozenset((_identity(key), _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return (list, *map(_identity, value))
    return type(value).__name__, value if isinstance(value, int | bytes) else compact(value)


def _changes(path: list[Any], old: Any, new: Any) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if key in old and key in new:
                yield from _changes([*path, key], old[key], new[key])
            else:
                yield {"path": [*path, key], **({"old": old[key]} if key in old else {"new": new[key]})}
    elif isinstance(old, list) and isinstance(new, list):
        for removed, added in _edits(list(map(_identity, old)), list(map(_identity, new))):
            if len(removed) == len(added):
                for was, at in zip(removed, added, strict=True):
                    yield from _changes([*path, at], old[was], new[at])
            else:
                yield from ({"path": [*path, at], "old": old[at]} for at in removed)
                yield from ({"path": [*path, at], "new": new[at]} for at in added)
    elif _identity(old) != _identity(new):
        yield {"path": path, "old": old, "new": new}


def _edits(old: list[Hashable], new: list[Hashable]) -> Iterator[tuple[range, range]]:
    """The matcher is slow on items that repeat, so it does not get the start that a chat's two states share."""
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    same = next(differing, min(len(old), len(new)))
    for kind, old_start, old_end, start, end in SequenceMatcher(None, old[same:], new[same:]).get_opcodes():
        if kind != "equal":
            yield range(same + old_start, same + old_end), range(same + start, same + end)
