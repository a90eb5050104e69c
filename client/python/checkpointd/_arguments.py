"""Callers' arguments as the contract's fields, with a clear error for what cannot be one."""

from collections.abc import Iterable, Mapping
from typing import Any, cast
from uuid import UUID

from checkpointd._errors import InvalidArgumentError
from checkpointd._model import STATUSES, Status
from checkpointd._units import Duration, parse_duration
from checkpointd._v1 import checkpointd_pb2 as pb

Id = str | int | UUID
"""A number or a UUID stands for its text, so 1 and "1" are one thread."""


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidArgumentError(f"the {name} must be text, not {type(value).__name__}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InvalidArgumentError(f"the {name} holds a lone surrogate, which is not Unicode text") from None
    return value


def texts(name: str, values: Iterable[object]) -> list[str]:
    if isinstance(values, str):
        raise InvalidArgumentError(f"give a list of {name}s, not one text")
    return [identifier(name, value) for value in values]


def identifier(name: str, value: object) -> str:
    if type(value) is str and value.isascii():
        return value
    if isinstance(value, int | UUID) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        raise InvalidArgumentError(f"the {name} must be text, a number or a UUID, not {type(value).__name__}")
    return text(name, value)


def thread(value: object) -> str:
    if not (thread_id := identifier("thread id", value)):
        raise InvalidArgumentError("the thread id is empty")
    return thread_id


def optional_id(name: str, value: object) -> str:
    return "" if value is None else identifier(name, value)


def number(name: str, value: object, lowest: int = 0, highest: int = 2**31 - 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not lowest <= value <= highest:
        raise InvalidArgumentError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return value


def revision(value: object) -> int | None:
    return None if value is None else number("the revision", value, 0, 2**53)


def generation(value: object) -> int:
    return number("generation", value, -(2**31))


def status(value: Status | None) -> pb.Status:
    codes = {None: 0} | {name: code for code, name in STATUSES.items()}
    if value not in codes:
        raise InvalidArgumentError(f"status must be one of {', '.join(STATUSES.values())}, not {value!r}")
    return cast(pb.Status, codes[value])


def labels(given: Mapping[str, Id] | None) -> dict[str, str]:
    return {text("label name", name): identifier("label value", value) for name, value in (given or {}).items()}


def values(given: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidArgumentError(f"values must be a dict with text keys, not {type(given).__name__}")
    return given


def changes(
    given: Mapping[str, Id] | None, ttl: Duration | None, keep_last: int | None, fixed: Mapping[str, Id] | None = None
) -> pb.ThreadChanges | None:
    if not given and not fixed and ttl is None and keep_last is None:
        return None
    result = pb.ThreadChanges(labels=labels(given), fixed_labels=labels(fixed))
    if ttl is not None:
        result.retention.ttl.FromTimedelta(parse_duration(ttl))
    if keep_last is not None:
        result.retention.keep_last = number("keep_last", keep_last)
    return result
