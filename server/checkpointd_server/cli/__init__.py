"""The commands that run on the server's side. Their help works without the server's dependencies."""

import asyncio
from datetime import timedelta
from typing import Any

import click

from checkpointd._cli.options import duration, option, size
from checkpointd._units import microseconds
from checkpointd_server.cli.access import revoke, token, tokens
from checkpointd_server.cli.common import FILE, as_message, store_option
from checkpointd_server.cli.encryption import key, keys, rekey
from checkpointd_server.engine.settings import Settings
from checkpointd_server.stores import open_store, upgrade_store
from checkpointd_server.stores.base import FORMAT

__all__ = ["key", "keys", "rekey", "revoke", "serve", "token", "tokens", "upgrade"]

_MAX_CHECKPOINT_BYTES = 1 << 30


@click.command()
@store_option
@option("--upgrade", is_flag=True, help="First do what `checkpointd upgrade` does.")
@option("--listen", default="127.0.0.1:7733", metavar="HOST:PORT", help="Where to serve gRPC.")
@option("--ttl", type=duration, help="Expire a thread this long after its last write, such as 30d.")
@option("--keep-interrupted", is_flag=True, help="Never expire a thread that waits for a person.")
@option("--keep-last", type=click.IntRange(0, 2**31 - 1), metavar="N", help="Keep only a thread's latest checkpoints.")
@option("--sweep-interval", type=duration, default="5s", help="How often to free expired data.")
@option("--max-checkpoint-size", type=size, default="256MiB", help="Refuse a larger checkpoint.")
@option("--tokens", **FILE, help="Require a bearer token from this file. See `checkpointd token`.")
@option("--keys", **FILE, help="Encrypt what is stored with a key from this file. See `checkpointd key`.")
@option("--audit", type=click.Choice(["changes", "all"]), default="changes", help="With all, log reads and saves too.")
@option("--tls-cert", **FILE, help="Serve TLS with this PEM certificate chain.")
@option("--tls-key", **FILE, help="The certificate's PEM key.")
@option("--tls-client-ca", **FILE, help="Require a client certificate from one of these PEM authorities.")
@option("--allow-anonymous", is_flag=True, help="Listen beyond loopback without tokens or client certificates.")
@option("--max-calls", type=click.IntRange(1), default=1024, metavar="N", help="Refuse calls beyond so many in flight.")
@option("--max-bytes", type=size, default="512MiB", help="Refuse calls beyond so many bytes in flight.")
@option("--max-connection-age", type=duration, default="5m", help="Have clients reconnect this often; 0 for never.")
@option("--health", metavar="HOST:PORT", help="Also serve gRPC health here, without TLS.")
@option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here, at /metrics.")
@option("--console", metavar="HOST:PORT", help="Serve the console here, for a browser.")
@option("--allow-host", multiple=True, metavar="NAME", help="A DNS name under which people open the console.")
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
    with as_message():
        from checkpointd_server import server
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
    with as_message():
        server.run(server.Options(settings=settings, otlp=True, **options), log_format)


@click.command()
@store_option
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

    with as_message():
        before = asyncio.run(run())
    click.echo(f"upgraded from format {before} to {FORMAT}" if before < FORMAT else f"already at format {FORMAT}")
