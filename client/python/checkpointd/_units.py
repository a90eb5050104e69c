"""Durations and sizes as people write them."""

import re
from datetime import timedelta

from checkpointd._errors import InvalidArgumentError

Duration = timedelta | float | str
"""A timedelta, seconds, or text such as "30d" or "1h30m"."""

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_TERM = r"(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*"
_MAX_SECONDS = 100 * 365 * 86400
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}


def parse_duration(value: Duration) -> timedelta:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str) and (value.strip() == "0" or re.fullmatch(f"(?:{_TERM})+", value.strip())):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, value))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    else:
        raise InvalidArgumentError(
            f"{value!r} is not a duration: write a number and a unit, such as 90s, 15m, 12h or 30d"
        )
    if not 0 <= seconds <= _MAX_SECONDS:
        raise InvalidArgumentError(f"{value!r} is not between 0 and 100 years")
    return timedelta(seconds=seconds)


def microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)


def parse_size(text: str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", text.lower())
    if not match or match[2] not in _BYTES:
        raise InvalidArgumentError(f"{text!r} is not a size: write a number and a unit, such as 500kB or 256MiB")
    return int(float(match[1]) * _BYTES[match[2]])
