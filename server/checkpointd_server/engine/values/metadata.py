"""Metadata: the one value that the server reads, in order to filter."""

from typing import Any

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.settings import MAX_NESTING
from checkpointd_server.engine.values import whole
from checkpointd_server.errors import InvalidArgumentError, LimitExceededError


def parse(value: pb.Value, name: str = "metadata") -> dict[str, Any]:
    """Extensions stay as bytes, and are compared as such."""
    data = whole.to_bytes(value)
    try:
        text = whole.json_of(data)
        parsed = msgspec.json.decode(text) if text else msgspec.msgpack.decode(data) if data else {}
    except RecursionError:
        raise LimitExceededError(f"nesting of {name}", MAX_NESTING + 1, MAX_NESTING, "levels or more") from None
    except (msgspec.DecodeError, ValueError, TypeError):
        raise InvalidArgumentError(f"{name} is neither valid MessagePack in `data` nor valid JSON in `json`") from None
    if not isinstance(parsed, dict) or not {str}.issuperset(map(type, parsed)):
        raise InvalidArgumentError(f"{name} must be a map with text keys")
    if len(data) > MAX_NESTING:
        check_nesting(parsed, name)
    return parsed


def check_nesting(value: object, name: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        children = (one.values() if isinstance(one, dict) else one for one in level)
        if not (level := [child for some in children for child in some if isinstance(child, dict | list)]):  # type: ignore[attr-defined]
            return
    raise LimitExceededError(f"nesting of {name}", MAX_NESTING + 1, MAX_NESTING, "levels or more")


def matches(metadata: dict[str, Any], wanted: dict[str, Any]) -> bool:
    return all(equal(metadata.get(key), value) for key, value in wanted.items())


def equal(left: object, right: object) -> bool:
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(equal(value, right[key]) for key, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(equal, left, right))
    return left == right and isinstance(left, bool) == isinstance(right, bool)
