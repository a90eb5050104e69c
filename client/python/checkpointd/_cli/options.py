"""Option types that the commands share."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import click

from checkpointd._units import parse_duration, parse_size

F = TypeVar("F", bound=Callable[..., Any])


def option(name: str, **settings: Any) -> Callable[[F], F]:
    """An option that can also be given as a variable: `--keep-last` as CHECKPOINTD_KEEP_LAST."""
    variable = "CHECKPOINTD_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, **settings)


def duration(text: str | timedelta) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def size(text: str | int) -> int:
    try:
        return parse_size(str(text))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
