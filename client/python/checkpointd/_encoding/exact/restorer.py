"""Rebuilds a value from its note."""

import enum
from collections.abc import Callable
from typing import Any

from checkpointd._encoding import classes
from checkpointd._encoding.exact import arrays, keys, models, notes, standard
from checkpointd._encoding.exact.notes import Restoring


def _tuple(source: Restoring) -> tuple[Any, ...]:
    return tuple(list.copy(source.shown()))


def _member(source: Restoring, reference: Any, name: str) -> enum.Enum:
    if not issubclass(cls := classes.resolve(reference, source.allowed), enum.Enum):
        raise LookupError(reference)
    member: enum.Enum = cls[name]
    return member


BY_KIND: dict[int, Callable[..., Any]] = {
    notes.TUPLE: _tuple,
    notes.KEYS: keys.restore,
    notes.MEMBER: _member,
    notes.INSTANCE: standard.restore,
    notes.OBJECT: models.restore,
    notes.ARRAY: arrays.restore,
}
"""Each takes the source and the rest of the note. If it raises, the value is read from its portable form."""
