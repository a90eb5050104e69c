"""The start of a value, of a bounded size whatever the value's. The page asks for the rest a piece at a time."""

import difflib
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from checkpointd._console.callers import Json
from checkpointd._encoding.forms import Opaque
from checkpointd._errors import NotFoundError
from checkpointd._views.diff import Change, path_text
from checkpointd._views.plain import compact, jsonable

Path = Sequence[str | int]

ABSENT: Any = object()
_CHARACTERS, _PIECE_CHARACTERS, _SUMMARY_CHARACTERS = 400, 20_000, 80
_ENTRIES, _FEW_ENTRIES, _LEVELS = 100, 12, 3
_CHANGES, _DIFFED_LINES, _SHOWN_LINES = 50, 3000, 200


def outline(value: Any, characters: int = _CHARACTERS, offset: int = 0, level: int = 0) -> Json:
    if isinstance(value, str):
        end = min(len(value), offset + characters)
        return {"kind": "text", "text": value[offset:end], "size": len(value), "end": end}
    if isinstance(value, Opaque):
        return {"kind": "opaque", "text": f"{value.format} of {value.language}, {len(value.data):,} bytes"}
    if not isinstance(value, dict | list | tuple | set | frozenset):
        return {"kind": "scalar", "text": _scalar(value)}
    # A nested container that is large starts closed and empty.
    count = _ENTRIES if not level else _FEW_ENTRIES if level < _LEVELS and len(value) <= _FEW_ENTRIES else 0
    entries = islice(_entries(value), offset, offset + count)
    return {
        "kind": "map" if isinstance(value, dict) else "list",
        "size": len(value),
        "summary": summary(value),
        "entries": [[name, outline(item, characters, 0, level + 1)] for name, item in entries],
    }


def piece(value: Any, offset: int) -> Json:
    return outline(value, _PIECE_CHARACTERS if isinstance(value, str) else _CHARACTERS, offset)


def _scalar(value: Any) -> str:
    if isinstance(value, bytes | bytearray):
        return f"{len(value):,} bytes"
    plain = jsonable(value)
    return (plain if isinstance(plain, str) else compact(plain))[:_CHARACTERS]


def _entries(value: Any) -> Iterable[tuple[str | int, Any]]:
    return ((_name(key), item) for key, item in value.items()) if isinstance(value, dict) else enumerate(value)


def _name(key: Any) -> str:
    return key if isinstance(key, str) else compact(key)


def summary(value: Any, levels: int = 2) -> str:
    if isinstance(value, str):
        return value[:_SUMMARY_CHARACTERS]
    if not isinstance(value, dict | list | tuple | set | frozenset):
        return str(outline(value)["text"])
    is_map = isinstance(value, dict)
    first = islice(_entries(value), 4 if levels else 0)
    parts = [f"{summary(name)}: " * is_map + summary(item, levels - 1) for name, item in first]
    text = ", ".join(parts + ["…"] * (len(value) > len(parts)))[: 2 * _SUMMARY_CHARACTERS]
    return f"{{{text}}}" if is_map else f"[{text}]"


def key_in(container: dict[Any, Any], part: str | int) -> Any:
    """The page names a key that is not text by its JSON."""
    return part if part in container else next((key for key in container if _name(key) == part), ABSENT)


def find(value: Any, path: Path) -> Any:
    """Gives `ABSENT` if nothing is there."""
    for part in path:
        if isinstance(value, dict):
            value = value.get(key_in(value, part), ABSENT)
        elif isinstance(value, list | tuple | set | frozenset) and isinstance(part, int):
            value = next(islice(value, part, None), ABSENT)
        else:
            return ABSENT
    return value


def get(value: Any, path: Path) -> Any:
    if (found := find(value, path)) is ABSENT:
        raise NotFoundError(f"the state has no {path_text(path)}")
    return found


def outline_changes(changes: Sequence[Change], limit: int = _CHANGES) -> Json:
    """Each key gets its share of the limit, so that a long list of messages hides no other key."""
    by_key: dict[str, list[Change]] = {}
    for change in changes:
        by_key.setdefault(change["path"][0], []).append(change)
    share = max(1, limit // max(1, len(by_key)))
    shown = [change for some in sorted(by_key.values(), key=len) for change in some[:share]][:limit]
    return {"changes": list(map(_outline_change, shown)), "total": len(changes), "keys": list(by_key)[:limit]}


def _outline_change(change: Change) -> Json:
    shown: Json = {side: outline(change[side]) for side in ("old", "new") if side in change}
    path = [part if type(part) is int else _name(part) for part in change["path"]]
    return {"path": path, **shown, "lines": _changed_lines(change.get("old"), change.get("new"))}


def _changed_lines(old: Any, new: Any) -> list[str] | None:
    """In a file, the start of each side would seldom show what has changed."""
    if not (isinstance(old, str) and isinstance(new, str) and 2 < old.count("\n") + new.count("\n") < _DIFFED_LINES):
        return None
    lines = list(islice(difflib.unified_diff(old.split("\n"), new.split("\n"), n=2), 3, 3 + _SHOWN_LINES))
    is_whole = len(lines) < _SHOWN_LINES and max(map(len, lines)) <= 10 * _CHARACTERS
    return ["@" if line.startswith("@") else line for line in lines] if is_whole else None
