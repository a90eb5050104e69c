"""Warns about a value that is stored but will not read back exactly."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from checkpointd._encoding import classes
from checkpointd._encoding.exact import attributes
from checkpointd._encoding.exact.notes import LEAVES

_MAX_SEARCHED = 100_000


def warn(part: Any, whole: Any, place: str, reason: str) -> None:
    if classes.is_first_warning(name := classes.name_of(type(part))):
        text = "the %r in %r%s may not read back as it was stored, because %s"
        classes.log.warning(text, name, place, _path(part, whole), reason)


def _path(part: Any, whole: Any) -> str:
    """Returns the subscripts and attributes that lead from the whole to the part, or no text if it is not found."""
    queue, seen = deque([(whole, "")]), set[int]()
    while queue and len(seen) < _MAX_SEARCHED:
        value, path = queue.popleft()
        if value is part:
            return path
        if id(value) not in seen:
            seen.add(id(value))
            queue += ((item, path + step) for step, item in _parts(value) if type(item) not in LEAVES)
    return ""


def _parts(value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from ((f"[{key!r:.60}]" if type(key) is str else "[...]", item) for key, item in value.items())
    if isinstance(value, dict | set | frozenset):
        yield from (("", key) for key in value)
    elif isinstance(value, list | tuple | deque):
        yield from ((f"[{at}]", item) for at, item in enumerate(value))
    elif not isinstance(value, type):
        yield from ((f".{name}", item) for name, item in attributes.of_state(object.__getstate__(value)).items())
