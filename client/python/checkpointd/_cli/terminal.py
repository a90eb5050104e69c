"""Prints output. All text passes through `safe`, so that nothing stored can send control codes to a terminal."""

import json
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar

import click

from checkpointd._views.plain import jsonable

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


def short(text: str, length: int = 80) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def time(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M:%SZ")


def counted(count: int, noun: str) -> str:
    plural = "memories" if noun == "memory" else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


@contextmanager
def progress(items: Iterable[T], label: str, length: int | None = None) -> Iterator[Iterable[T]]:
    """Shows a progress bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield items
        return
    with click.progressbar(items, length, label, show_pos=True, file=sys.stderr) as bar:
        yield bar
