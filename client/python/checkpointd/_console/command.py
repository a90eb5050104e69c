"""The command `console`. Its help works without the console's dependencies."""

import os
import re
import socket
import sys
import threading
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

import click

from checkpointd._errors import CheckpointdError

PAGE = Path(__file__).with_name("page")


def what_is_missing() -> str | None:
    """Gives the advice for an install that cannot serve the console."""
    for module in ("starlette", "uvicorn"):
        if not find_spec(module):
            return f"the console needs {module}: run pip install 'checkpointd[console]'"
    if not (PAGE / "index.html").exists():
        return (
            "this install lacks the console's page, which npm builds: install Node 20.19 or later, and then"
            " reinstall checkpointd without pip's cache. In a clone, run `make build-console`"
        )
    return None


@click.command()
@click.option(
    "--address",
    default="127.0.0.1:7733",
    metavar="HOST:PORT",
    envvar="CHECKPOINTD_ADDRESS",
    show_envvar=True,
    help="The server; tls://HOST:PORT for TLS.",
)
@click.option("--listen", default="127.0.0.1:7734", metavar="HOST:PORT", help="Where to serve the page.")
@click.option("--read-only", is_flag=True, help="Refuse every change, whatever a token allows.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A DNS name under which people open the console.")
@click.option("--allow-anonymous", is_flag=True, help="Listen beyond loopback though the server needs no token.")
def console(address: str, listen: str, read_only: bool, allow_host: tuple[str, ...], allow_anonymous: bool) -> None:
    """Serve the console: see runs, go back in them and answer them, in a browser."""
    if advice := what_is_missing():
        raise click.ClickException(advice)
    import uvicorn

    from checkpointd._console.app import application
    from checkpointd._console.callers import Callers

    os.environ.pop("CHECKPOINTD_TOKEN", None)  # A client would fall back on it for everyone who has not signed in.
    host, listener = _bind(listen)
    bound, port = listener.getsockname()[:2]
    try:
        callers = Callers(
            re.sub(r"^(tls://)?:", r"\g<1>127.0.0.1:", address.strip()),
            read_only=read_only,
            needs_tokens=not (allow_anonymous or ip_address(bound).is_loopback),
        )
        callers.check_exposure()
    except CheckpointdError as error:
        raise click.ClickException(str(error)) from None
    app = application(callers, PAGE, [host, *allow_host])
    config = uvicorn.Config(
        app, log_level="error", server_header=False, ws="none", lifespan="off", timeout_graceful_shutdown=2
    )
    click.echo(f"console on http://{'localhost' if ip_address(bound).is_unspecified else host}:{port}")
    uvicorn.Server(config).run([listener])


def _bind(listen: str) -> tuple[str, socket.socket]:
    if not (match := re.fullmatch(r"(\S*):([0-9]{1,5})", listen.strip())) or int(match[2]) > 65535 or "/" in listen:
        raise click.ClickException(f"--listen must be HOST:PORT, such as 127.0.0.1:7734, not {listen!r}")
    host = match[1] or "0.0.0.0"
    try:
        family, _, _, _, place = socket.getaddrinfo(host.strip("[]"), match[2], type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(place, family=family)
    except (OSError, UnicodeError) as error:
        raise click.ClickException(f"cannot listen on {listen} ({error}): give --listen another address") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return host, listener


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":  # `serve --console` runs this, and holds the other end of its input.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if sys.platform != "win32":
        os.nice(5)  # Where they share a core, the agents' saves come first.
    console()
