"""The limit on how deep a value nests."""

from collections.abc import Mapping
from typing import Any

from checkpointd._encoding.extensions import MAX_NESTING
from checkpointd._errors import LimitExceededError

_LEAVES = frozenset({str, int, float, bool, bytes, type(None)})
_QUICK_BYTES = 16 << 10
_OTHER_BYTES = bytes({*range(256)} - {*range(0x80, 0xA0), *range(0xDC, 0xE0)})
"""These bytes start neither an array nor a map."""


def too_deep() -> LimitExceededError:
    return LimitExceededError(
        f"nesting: a value is over the limit of {MAX_NESTING} levels, or holds itself. Store it in a flatter form.",
        "nesting",
    )


def may_exceed(data: bytes, levels: int) -> bool:
    """Tells quickly whether an encoded value can be too deep, by counting the bytes that can start a level."""
    return len(data) > levels and (len(data) > _QUICK_BYTES or len(data.translate(None, _OTHER_BYTES)) > levels)


def depth(value: Any, inside: Mapping[int, Any], room: int) -> int:
    """Counts the levels, and raises if they exceed `room`. `inside` maps an object's id to what is encoded for it."""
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
