"""Option types that the commands share."""

import json
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import click

from checkpointd._units import parse_duration, parse_size

F = TypeVar("F", bound=Callable[..., Any])

revision_option = click.option(
    "--revision", type=int, metavar="N", help="Only if the thread is still at this revision."
)


def option(name: str, *others: str, **settings: Any) -> Callable[[F], F]:
    """An option that can also be given as a variable: `--keep-last` as CHECKPOINTD_KEEP_LAST."""
    variable = "CHECKPOINTD_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *others, envvar=variable, show_envvar=True, **settings)


def not_empty(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
    """Refuses a variable that is set but empty, as a missing secret leaves it. click would take the default."""
    is_default = context.get_parameter_source(parameter.name or "") is click.core.ParameterSource.DEFAULT
    if is_default and str(parameter.envvar) in os.environ:
        raise click.ClickException(f"{parameter.envvar} is set but empty: give it a value, or unset it")
    return value


def duration(text: str | timedelta) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def json_value(text: str, name: str, for_text: str) -> Any:
    """Text is never taken for JSON, or the reverse, because `no` and `false` are different answers."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(
            f"{name} is not JSON ({error}): quote it for the shell, or {for_text} for text"
        ) from None


def size(text: str | int) -> int:
    try:
        return parse_size(str(text))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
