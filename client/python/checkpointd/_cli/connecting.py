"""Connects a command to the server, and turns the client's errors into messages."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

import click

from checkpointd._cli import terminal
from checkpointd._cli.options import duration, not_empty, option
from checkpointd._client import Client
from checkpointd._errors import CheckpointdError, UnavailableError

Command = Callable[..., None]

_TLS_ADVICE = (
    "\nIf it serves TLS, give --address tls://HOST:PORT or CHECKPOINTD_TLS_CA,"
    " and for mutual TLS also CHECKPOINTD_TLS_CERT and CHECKPOINTD_TLS_KEY."
)


def connected(command: Command) -> Command:
    """Passes the command `client` and `as_json`. The token and the TLS files come from the environment."""

    @option(
        "--address",
        default="127.0.0.1:7733",
        metavar="HOST:PORT",
        callback=not_empty,
        help="The server; tls://HOST:PORT for TLS.",
    )
    @option("--timeout", type=duration, default="10s", help="How long to retry one call.")
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @wraps(command)
    def wrapper(address: str, timeout: timedelta, **arguments: Any) -> None:
        address = re.sub(r"^(tls://)?:", r"\g<1>127.0.0.1:", address.strip())
        try:
            with Client(address, timeout=timeout) as client:
                command(client=client, **arguments)
        except BrokenPipeError:
            raise  # The reader has gone, as `head` does, and click ends the command quietly.
        except (CheckpointdError, OSError) as error:
            # A server that wants TLS or a client certificate just hangs up, so gRPC can report no more than that.
            hung_up = isinstance(error, UnavailableError) and re.search("Socket closed|reset by peer", str(error))
            raise click.ClickException(terminal.safe(str(error)) + (_TLS_ADVICE if hung_up else "")) from None

    return wrapper
