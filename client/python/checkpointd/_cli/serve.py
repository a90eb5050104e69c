"""`checkpointd serve`. It is the one place where the client loads the server."""

from datetime import timedelta

import click

from checkpointd._cli.options import duration, option, size
from checkpointd._units import microseconds

_MAX_CHECKPOINT_BYTES = 1 << 30


@click.command()
@option("--store", default="sqlite:///checkpointd.db", metavar="URL", help="The database.")
@option("--listen", default="127.0.0.1:7733", metavar="HOST:PORT", help="Where to serve gRPC.")
@option("--ttl", type=duration, help="Expire a thread this long after its last write, such as 30d.")
@option("--keep-interrupted", is_flag=True, help="Never expire a thread that waits for a person.")
@option("--keep-last", type=click.IntRange(0, 2**31 - 1), metavar="N", help="Keep only a thread's latest checkpoints.")
@option("--sweep-interval", type=duration, default="5s", help="How often to free expired data.")
@option("--max-checkpoint-size", type=size, default="256MiB", help="Refuse a larger checkpoint.")
def serve(
    store: str,
    listen: str,
    ttl: timedelta | None,
    keep_interrupted: bool,
    keep_last: int | None,
    sweep_interval: timedelta,
    max_checkpoint_size: int,
) -> None:
    """Run the server."""
    try:
        from checkpointd_server import server
        from checkpointd_server.engine.settings import Settings
        from checkpointd_server.errors import StartupError
    except ModuleNotFoundError as error:
        raise click.ClickException(f"the server needs {error.name}: run pip install 'checkpointd[server]'") from None
    if not sweep_interval:
        raise click.ClickException("--sweep-interval must be more than zero")
    if not 0 < max_checkpoint_size <= _MAX_CHECKPOINT_BYTES:
        raise click.ClickException("--max-checkpoint-size must be between 1 byte and 1GiB")
    settings = Settings(microseconds(ttl or timedelta()), keep_last or 0, keep_interrupted, max_checkpoint_size)
    try:
        server.run(server.Options(store, listen, settings, sweep_interval.total_seconds()))
    except StartupError as error:
        raise click.ClickException(str(error)) from None
