"""Puts the three layers together, and runs them until told to stop."""

import asyncio
import errno
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from checkpointd_server import logs
from checkpointd_server.engine.runner import Runner
from checkpointd_server.engine.settings import Settings
from checkpointd_server.engine.sweeper import Sweeper
from checkpointd_server.errors import StartupError
from checkpointd_server.stores import open_store
from checkpointd_server.transport.health import Health
from checkpointd_server.transport.service import SERVICE, Service

log = logging.getLogger("checkpointd")

_DRAIN_SECONDS = 20.0
_ENVELOPE_BYTES = 32 << 20
"""Room for what a request holds beside its values."""


@dataclass(frozen=True, slots=True)
class Options:
    store: str
    listen: str
    settings: Settings = field(default_factory=Settings)
    sweep_seconds: float = 5.0


@asynccontextmanager
async def serving(options: Options) -> AsyncIterator[str]:
    """Gives the address that it listens on. On the way out, calls in progress get time to finish."""
    host = _check_listen(options.listen)
    async with AsyncExitStack() as stack:
        store = await open_store(options.store)
        stack.push_async_callback(store.close)
        runner = Runner(store, options.settings)
        monitor = Health(runner)
        server = grpc.aio.server(handlers=[Service(runner).handler()], options=_grpc_options(options))
        health_pb2_grpc.add_HealthServicer_to_server(monitor.servicer, server)
        reflection.enable_server_reflection([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        try:
            port = server.add_insecure_port(options.listen)
        except RuntimeError:
            raise StartupError(f"cannot listen on {options.listen}: give --listen another address") from None
        await monitor.report(True)
        await server.start()
        stack.push_async_callback(server.stop, _DRAIN_SECONDS)
        stack.push_async_callback(monitor.servicer.enter_graceful_shutdown)
        for chore in (monitor.watch(), Sweeper(runner).run(options.sweep_seconds)):
            stack.push_async_callback(_cancel, asyncio.create_task(chore))
        yield f"{host}:{port}"


def _grpc_options(options: Options) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),  # or a second server would share the port in silence
        ("grpc.max_receive_message_length", options.settings.max_checkpoint_bytes + _ENVELOPE_BYTES),
        ("grpc.max_send_message_length", -1),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 4000),
        ("grpc.http2.max_ping_strikes", 0),
    ]


def _check_listen(listen: str) -> str:
    """Tries the address first, because gRPC's own failure is a page of log that hides the cause."""
    host, _, port = listen.rpartition(":")
    if not host or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise StartupError(f"--listen must be HOST:PORT, such as 127.0.0.1:7733, not {listen!r}")
    try:
        family, kind, _, _, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartupError(f"{listen} is in use: stop what listens there, or give --listen another port") from None
        raise StartupError(f"cannot listen on {listen} ({error.strerror}): give --listen another address") from None
    return host


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


async def _serve_until_signalled(options: Options) -> None:
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    async with serving(options) as address:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        log.info("listening on %s", address)
        await stop.wait()
        log.info("draining")
    log.info("stopped")


def run(options: Options) -> None:
    logs.configure()
    if sys.platform == "win32":
        asyncio.run(_serve_until_signalled(options))
    else:
        import uvloop

        uvloop.run(_serve_until_signalled(options))
