"""The limit on how deep a value nests."""

from collections.abc import Mapping
from typing import Any

from checkpointd._encoding.forms import MAX_NESTING
from checkpointd._errors import LimitExceededError

_LEAVES = frozenset({str, int, float, bool, bytes, type(None)})


def too_deep() -> LimitExceededError:
    return LimitExceededError(f"nesting: a value is over the limit of {MAX_NESTING} levels, or holds itself", "nesting")


def depth(value: Any, inside: Mapping[int, Any], room: int) -> int:
    """Counts levels, and raises past `room`. `inside` gives, by id, what is encoded for an extension."""
    level, count = [value], 0
    while True:
        below: list[Any] = []
        found = False
        for one in level:
            one = inside.get(id(one), one)
            if isinstance(one, dict | list | tuple):
                found = True
                items = one.values() if isinstance(one, dict) else one
                if not _LEAVES.issuperset(map(type, items)):
                    below += [item for item in items if type(item) not in _LEAVES]
        if (count := count + found) > room:
            raise too_deep()
        if not below:
            return count
        level = below
