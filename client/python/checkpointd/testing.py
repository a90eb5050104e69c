"""The real server, inside your test process.

with checkpointd.testing.serve() as address:
    graph = builder.compile(checkpointer=RemoteSaver(address))
"""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from checkpointd._errors import CheckpointdError

__all__ = ["serve"]


@contextmanager
def serve(store: str = "memory://") -> Iterator[str]:
    """Runs a server on a free loopback port, in a thread of its own, and gives its address."""
    try:
        from checkpointd_server.errors import StartupError
        from checkpointd_server.server import Options, serving
    except ModuleNotFoundError as error:
        raise ImportError(f"the server needs {error.name}: run pip install 'checkpointd[server]'") from None
    started: Future[str] = Future()
    stop: Future[None] = Future()

    async def main() -> None:
        try:
            async with serving(Options(store, "127.0.0.1:0")) as address:
                started.set_result(address)
                await asyncio.wrap_future(stop)
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(CheckpointdError(str(error)) if isinstance(error, StartupError) else error)

    thread = threading.Thread(target=lambda: asyncio.run(main()), name="checkpointd", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stop.set_result(None)
        thread.join()
