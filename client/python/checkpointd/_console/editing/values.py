"""Values as text that a person can edit, and that text as values again."""

import copy
import datetime
import decimal
import json
import math
import uuid
from collections.abc import Callable
from typing import Any, NoReturn

from checkpointd._console.callers import Json
from checkpointd._console.editing.records import has_note, renew_note
from checkpointd._console.outline import Path, key_in
from checkpointd._encoding.forms import Typed, typed
from checkpointd._errors import InvalidArgumentError
from checkpointd._views.plain import jsonable

_PARSERS: dict[type, Callable[[str], Any]] = {
    datetime.datetime: datetime.datetime.fromisoformat,
    datetime.date: datetime.date.fromisoformat,
    decimal.Decimal: decimal.Decimal,
    uuid.UUID: uuid.UUID,
}


def as_text(value: Any) -> Json:
    if isinstance(value, str) or type(value) in _PARSERS:
        return {"text": jsonable(value), "is_text": True}
    return {"text": json.dumps(jsonable(value), ensure_ascii=False, indent=2), "is_text": False}


def _is_editable(value: Any) -> bool:
    """Tells whether `from_text` would give the same classes back."""
    if isinstance(value, Typed):
        return isinstance(value, str | int | float) and not has_note(value)
    return isinstance(value, str) or type(value) in _PARSERS or _is_json(value)


def check_editable(value: Any, name: str) -> None:
    if not _is_editable(value):
        raise InvalidArgumentError(f"{name} holds more than JSON can say: edit a value inside it, or use a client")


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))


def from_text(text: str, old: Any, name: str) -> Any:
    check_editable(old, name)
    new = _parse(text, old, name)
    if isinstance(old, datetime.datetime) and old.tzinfo and new.tzinfo:
        zoned = (new.replace(tzinfo=old.tzinfo, fold=fold) for fold in (0, 1))
        return next((one for one in zoned if one.utcoffset() == new.utcoffset()), new)
    if not isinstance(old, Typed):
        return new
    if type(record := typed(old.language, old.type, new)) is not type(old):
        raise InvalidArgumentError(f"{name} is a {old.type}, so it takes a value such as {jsonable(old)}")
    return record


def _parse(text: str, old: Any, name: str) -> Any:
    if isinstance(old, str):
        # A browser gives every line end of a field as a line feed.
        return text.replace("\n", "\r\n") if "\r\n" in old and "\r" not in text else text
    if parse := _PARSERS.get(type(old)):
        try:
            return parse(text.strip())
        except (ValueError, ArithmeticError):
            raise InvalidArgumentError(f"{name} must be a {type(old).__name__}, such as {jsonable(old)}") from None
    new = parse_json(text, name)
    return float(new) if isinstance(old, float) and type(new) is int else new


def parse_json(text: str, name: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is no number")

    try:
        return json.loads(text.strip("\ufeff\xa0"), parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f'{name} is not JSON ({error}). Text needs straight double quotes: "yes"') from None


def with_value(container: Any, path: Path, new: Any) -> Any:
    """Copies only what is on the path, so that all else is stored again as it was."""
    if not path:
        return new
    if not isinstance(container, dict | list):
        raise InvalidArgumentError(f"an item of a {type(container).__name__} cannot be edited here: use a client")
    copied: Any = copy.copy(container)
    key = key_in(container, path[0]) if isinstance(container, dict) else path[0]
    copied[key] = with_value(copied[key], path[1:], new)
    if has_note(copied):
        renew_note(copied, key)
    return copied
