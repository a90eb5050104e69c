"""Prints output. All text passes through `safe`, so that nothing stored can send control codes to a terminal."""

import base64
import json
import math
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from typing import Any, TypeVar

import click

from checkpointd._encoding.forms import Opaque

T = TypeVar("T")

_JOINERS = "\u200c\u200d"


def safe(text: str) -> str:
    """Escapes what does not print, which includes line breaks and the marks that reverse a line."""
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() or one in _JOINERS else ascii(one)[1:-1] for one in text)


def say(line: str = "", *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(safe(line).encode(encoding, "backslashreplace").decode(encoding), err=err)


def warn(text: str) -> None:
    say(f"Warning: {text}", err=True)


def say_json(value: Any) -> None:
    click.echo(json.dumps(jsonable(value), indent=2))  # This is ASCII, with every control code escaped.


def jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if isinstance(key, str) else compact(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, bytes | bytearray):
        return {"$base64": base64.b64encode(value).decode()}
    if isinstance(value, Opaque):
        return {"$opaque": f"{value.language}/{value.format}", "bytes": len(value.data)}
    if isinstance(value, set | frozenset):
        return sorted(map(jsonable, value), key=compact)
    if isinstance(value, Iterable):
        return list(map(jsonable, value))
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.isoformat() if isinstance(value, date) else str(value)


def compact(value: Any) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([safe(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines if any(header) else lines[1:]:
        say("  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)).rstrip())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(one) else 1 + (unicodedata.east_asian_width(one) in "WF") for one in text)


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def time(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M:%SZ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress(items: Iterable[T], label: str, length: int | None = None) -> Iterator[Iterable[T]]:
    """Shows a progress bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield items
        return
    with click.progressbar(items, length, label, show_pos=True, file=sys.stderr) as bar:
        yield bar
