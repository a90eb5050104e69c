"""Durations and sizes as people write them."""

import re
from datetime import timedelta

from checkpointd._errors import InvalidArgumentError

Duration = timedelta | float | str
"""A timedelta, seconds, or text such as "30d", "1h30m" or "2 weeks"."""

_DAY = 86400
_UNITS = {
    "y yr yrs year years": 365 * _DAY,
    "mo month months": 30 * _DAY,
    "w wk wks week weeks": 7 * _DAY,
    "d day days": _DAY,
    "h hr hrs hour hours": 3600,
    "m min mins minute minutes": 60,
    "s sec secs second seconds": 1,
    "ms msec millisecond milliseconds": 0.001,
}
_SECONDS = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}
_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"
_TERM = rf"{_NUMBER}\s*([A-Za-z]+)[\s,]*"
_ISO_8601 = rf"P((?:{_NUMBER}[YMWD])*)(?:T((?:{_NUMBER}[HMS])+))?"
_MAX_SECONDS = 100 * 365 * _DAY
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}


def parse_duration(value: Duration) -> timedelta:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str) and (written := _seconds_in(value.strip())) is not None:
        seconds = written
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    else:
        raise InvalidArgumentError(
            f"{value!r} is not a duration: write a number and a unit, such as 90s, 15m, 12h or 30d"
        )
    if not 0 <= seconds <= _MAX_SECONDS:
        raise InvalidArgumentError(f"{value!r} is not between 0 and 100 years")
    return timedelta(seconds=seconds)


def _seconds_in(text: str) -> float | None:
    if iso := re.fullmatch(_ISO_8601, text.upper()):
        text = iso[1].replace("M", "mo") + (iso[3] or "").lower()
    if not re.fullmatch(f"(?:{_TERM})+", text):
        return 0 if text == "0" else None
    terms = re.findall(_TERM, text)
    # A lone capital M is a month to some and a minute to others, and as a TTL the wrong guess would erase threads.
    if any(unit == "M" or unit.lower() not in _SECONDS for _, unit in terms):
        return None
    return sum(float(number) * _SECONDS[unit.lower()] for number, unit in terms)


def format_duration(duration: timedelta) -> str:
    """Writes it in the largest unit that leaves no remainder."""
    seconds = duration.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.15g}{unit}"


def microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)


def parse_size(text: str) -> int:
    match = re.fullmatch(rf"\s*{_NUMBER}\s*([a-z]*)\s*", text.lower())
    if not match or match[2] not in _BYTES:
        raise InvalidArgumentError(f"{text!r} is not a size: write a number and a unit, such as 500kB or 256MiB")
    return int(float(match[1]) * _BYTES[match[2]])
