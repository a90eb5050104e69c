"""What the server's commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from checkpointd._cli.options import not_empty, option
from checkpointd_server.errors import ServiceError, StartupError

FILE: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE", "callback": not_empty}
store_option = option(
    "--store", default="sqlite:///checkpointd.db", metavar="URL", callback=not_empty, help="The database."
)


@contextmanager
def as_message() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise click.ClickException(f"the server needs {error.name}: run pip install 'checkpointd[server]'") from None
    except (StartupError, ServiceError) as error:
        raise click.ClickException(str(error)) from None


@contextmanager
def using(path: Path, action: str) -> Iterator[None]:
    """Turns what is wrong with a file, or with its content, into a message."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot {action} {path}: {getattr(error, 'strerror', error)}") from None
