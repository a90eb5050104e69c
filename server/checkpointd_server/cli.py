"""The commands that run on the server's side. Their help works without the server's dependencies."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from checkpointd._cli.options import duration, not_empty, option, size
from checkpointd._units import microseconds
from checkpointd_server.api.tokens import Tokens, issue
from checkpointd_server.engine.settings import Settings
from checkpointd_server.errors import StartupError
from checkpointd_server.stores import open_store, upgrade_store
from checkpointd_server.stores.base import FORMAT

_MAX_CHECKPOINT_BYTES = 1 << 30
_FILE: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE", "callback": not_empty}
_store_option = option(
    "--store", default="sqlite:///checkpointd.db", metavar="URL", callback=not_empty, help="The database."
)


@click.command()
@_store_option
@option("--upgrade", is_flag=True, help="First do what `checkpointd upgrade` does.")
@option("--listen", default="127.0.0.1:7733", metavar="HOST:PORT", help="Where to serve gRPC.")
@option("--ttl", type=duration, help="Expire a thread this long after its last write, such as 30d.")
@option("--keep-interrupted", is_flag=True, help="Never expire a thread that waits for a person.")
@option("--keep-last", type=click.IntRange(0, 2**31 - 1), metavar="N", help="Keep only a thread's latest checkpoints.")
@option("--sweep-interval", type=duration, default="5s", help="How often to free expired data.")
@option("--max-checkpoint-size", type=size, default="256MiB", help="Refuse a larger checkpoint.")
@option("--tokens", **_FILE, help="Require a bearer token from this file. See `checkpointd token`.")
@option("--tls-cert", **_FILE, help="Serve TLS with this PEM certificate chain.")
@option("--tls-key", **_FILE, help="The certificate's PEM key.")
@option("--tls-client-ca", **_FILE, help="Require a client certificate from one of these PEM authorities.")
@option("--allow-anonymous", is_flag=True, help="Listen beyond loopback without tokens or client certificates.")
@option("--max-calls", type=click.IntRange(1), default=1024, metavar="N", help="Refuse calls beyond so many in flight.")
@option("--max-bytes", type=size, default="512MiB", help="Refuse calls beyond so many bytes in flight.")
@option("--max-connection-age", type=duration, default="5m", help="Have clients reconnect this often; 0 for never.")
@option("--health", metavar="HOST:PORT", help="Also serve gRPC health here, without TLS.")
@option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here, at /metrics.")
@option("--slow-call", type=duration, default="1s", help="Log a call that takes longer than this; 0 for none.")
@option("--log-format", type=click.Choice(["text", "json"]), default="text", help="How to write the log, on stderr.")
def serve(
    *,
    ttl: timedelta | None,
    keep_interrupted: bool,
    keep_last: int | None,
    sweep_interval: timedelta,
    max_checkpoint_size: int,
    max_connection_age: timedelta,
    slow_call: timedelta,
    log_format: str,
    **options: Any,
) -> None:
    """Run the server."""
    try:
        from checkpointd_server import server
    except ModuleNotFoundError as error:
        raise click.ClickException(f"the server needs {error.name}: run pip install 'checkpointd[server]'") from None
    if not sweep_interval:
        raise click.ClickException("--sweep-interval must be more than zero")
    if not 0 < max_checkpoint_size <= _MAX_CHECKPOINT_BYTES:
        raise click.ClickException("--max-checkpoint-size must be between 1 byte and 1GiB")
    if not options["max_bytes"]:
        raise click.ClickException("--max-bytes must be more than zero")
    settings = Settings(microseconds(ttl or timedelta()), keep_last or 0, keep_interrupted, max_checkpoint_size)
    options |= {
        "sweep_seconds": sweep_interval.total_seconds(),
        "connection_seconds": max_connection_age.total_seconds(),
        "slow_seconds": slow_call.total_seconds(),
    }
    with _as_message():
        server.run(server.Options(settings=settings, otlp=True, **options), log_format)


@click.command()
@_store_option
def upgrade(store: str) -> None:
    """Move a store to this release's format.

    Run it once every replica runs this release. They can keep running, and they notice it by themselves.
    Earlier releases cannot open the store afterwards, so take a backup first if you may want to go back.
    """

    async def run() -> int:
        opened = await open_store(store, create=False)
        before = opened.opened_format
        try:
            await upgrade_store(opened)
        finally:
            await opened.close()
        return before

    with _as_message():
        before = asyncio.run(run())
    click.echo(f"upgraded from format {before} to {FORMAT}" if before < FORMAT else f"already at format {FORMAT}")


@contextmanager
def _as_message() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        raise click.ClickException(str(error)) from None


@click.command()
@click.argument("name")
@option("--tokens", **_FILE, required=True, help="The server's token file. It is created if need be.")
@click.option("--tenant", default="default", help="Whose threads the token reaches.")
@click.option("--access", type=click.Choice(["read", "write"]), default="write", help="Write includes read.")
def token(name: str, tokens: Path, tenant: str, access: str) -> None:
    """Make a token, print it, and add its hash to the token file.

    NAME stands for the token in the audit log.
    """
    try:
        secret, line = issue(name, tenant, access)
        with tokens.open("a+b") as file:
            file.seek(0)
            Tokens(before := file.read())
            file.write(b"\n" * (before[-1:] not in b"\n") + line.encode() + b"\n")
    except OSError as error:
        raise click.ClickException(f"cannot write {tokens}: {error.strerror}") from None
    except ValueError as error:
        raise click.ClickException(f"cannot add to {tokens}: {error}") from None
    click.echo(secret)
