"""Files with a secret or its hash on each line. No error quotes them, since anything may have been pasted there."""

import os
from collections.abc import Callable
from pathlib import Path


def read_lines(data: bytes, take: Callable[[int, list[str]], None]) -> None:
    """Gives `take` the number and the fields of each line that has any, and names the line where it raises."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text: save it as UTF-8") from None
    for number, line in enumerate(text.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            try:
                take(number, fields)
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None


def add_line(path: Path, line: str, parse: Callable[[bytes], object], mode: int = 0o666) -> None:
    """Adds nothing to a file that `parse` would refuse."""
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.seek(0)
        before = file.read()
        parse(before + (added := b"\n" * (before[-1:] not in b"\n") + line.encode() + b"\n"))
        file.write(added)
        file.flush()
        os.fsync(file.fileno())
