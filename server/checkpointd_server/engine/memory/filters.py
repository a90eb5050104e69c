"""The filter of a search, as memory.proto defines it."""

import operator
from collections.abc import Callable
from typing import Any

import msgspec

from checkpointd_server.engine.settings import MAX_NESTING
from checkpointd_server.engine.values.metadata import check_nesting, equal
from checkpointd_server.errors import InvalidArgumentError, LimitExceededError, quote

Test = Callable[[Any], bool]

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_ABSENT = object()


def parse_map(name: str, text: str) -> dict[str, Any]:
    try:
        parsed: dict[str, Any] = msgspec.json.decode(text, type=dict)
    except RecursionError:
        raise LimitExceededError(f"nesting of the {name}", MAX_NESTING + 1, MAX_NESTING, "levels or more") from None
    except msgspec.DecodeError as error:
        raise InvalidArgumentError(f"the {name} must be a map in JSON: {error}") from None
    if text.count("{") + text.count("[") > MAX_NESTING:
        check_nesting(parsed, f"the {name}")
    return parsed


def compile_filter(text: str) -> Callable[[str], bool] | None:
    """Gives a test for an item's JSON text, or None if every item matches."""
    if not text or not (conditions := parse_map("filter", text)):
        return None
    test = _fields(conditions)
    return lambda value: test(msgspec.json.decode(value))


def _fields(conditions: dict[str, Any]) -> Test:
    if misplaced := next((key for key in conditions if key.startswith("$")), None):
        raise InvalidArgumentError(
            f'the filter has {quote(misplaced)} where a field belongs. Write {{"field": {{"$gt": 1}}}}; all the fields'
            " must match"
        )
    tests = [(key, _condition(condition)) for key, condition in conditions.items()]

    def matches(value: Any) -> bool:
        return type(value) is dict and all(
            (found := _at(value, key)) is not _ABSENT and one(found) for key, one in tests
        )

    return matches


def _at(value: Any, key: str) -> Any:
    if key in value:
        return value[key]
    for name in key.split("."):
        value = value.get(name, _ABSENT) if type(value) is dict else _ABSENT
    return value


def _condition(condition: Any) -> Test:
    if type(condition) is not dict:
        return _operator("$eq", condition)
    if not any(key.startswith("$") for key in condition):
        return _fields(condition)
    tests = [_operator(name, operand) for name, operand in condition.items()]
    return lambda value: all(test(value) for test in tests)


def _operator(name: str, operand: Any) -> Test:
    if name in ("$eq", "$ne"):
        return lambda value: equal(value, operand) == (name == "$eq")
    if name in ("$in", "$nin"):
        if type(operand) is not list:
            raise InvalidArgumentError(f"the filter's {name} takes a list")
        is_among = _membership(operand)
        return lambda value: is_among(value) == (name == "$in")
    if not (compare := _ORDERS.get(name)):
        raise InvalidArgumentError(
            f"the filter has the unknown operator {quote(name)}: use $eq, $ne, $gt, $gte, $lt, $lte, $in or $nin"
        )
    kinds = next((kinds for kinds in ((int, float), (str,)) if type(operand) in kinds), ())
    return lambda value: type(value) in kinds and compare(value, operand)


def _membership(options: list[Any]) -> Test:
    """A list of ids can be long, so scalars are looked up. To Python, True would equal 1."""
    nested = [one for one in options if type(one) in (dict, list)]
    scalars = {(type(one) is bool, one) for one in options if type(one) not in (dict, list)}
    return lambda value: (
        any(equal(value, one) for one in nested)
        if type(value) in (dict, list)
        else (type(value) is bool, value) in scalars
    )
