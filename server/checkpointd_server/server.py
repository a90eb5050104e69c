"""Puts the layers together, and runs them until told to stop."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from checkpointd._console.command import what_is_missing
from checkpointd._units import format_duration
from checkpointd_server import logs, telemetry
from checkpointd_server.api.access import Access
from checkpointd_server.api.admission import Admission
from checkpointd_server.api.audit import Audit
from checkpointd_server.api.key_file import parse_keys
from checkpointd_server.api.methods import SERVICES
from checkpointd_server.api.reloading import Reloading
from checkpointd_server.api.service import Service
from checkpointd_server.api.tokens import Tokens
from checkpointd_server.console import run_console
from checkpointd_server.engine.encryption.policy import Policy
from checkpointd_server.engine.encryption.store import EncryptingStore
from checkpointd_server.engine.settings import Settings
from checkpointd_server.engine.sweeper import Sweeper
from checkpointd_server.engine.txn.runner import Runner
from checkpointd_server.engine.watchers import Watchers
from checkpointd_server.errors import ServiceError, StartupError
from checkpointd_server.readings import readings
from checkpointd_server.rpc import addresses, streams, unary
from checkpointd_server.rpc.addresses import Address
from checkpointd_server.rpc.health import Health
from checkpointd_server.rpc.pipeline import Pipelines
from checkpointd_server.rpc.tls import Tls
from checkpointd_server.stores import open_store, place_of, upgrade_store
from checkpointd_server.stores.base import FORMAT, Store
from checkpointd_server.telemetry import variables

log = logging.getLogger("checkpointd")

_DRAIN_SECONDS = 20.0
_ENVELOPE_BYTES = 32 << 20
"""Room for what a request holds beside its values."""
_OWN_PORT = ("grpc.so_reuseport", 0)
"""Or a second server would share the port in silence."""
_NEVER = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Options:
    store: str
    listen: str
    settings: Settings = field(default_factory=Settings)
    upgrade: bool = False
    sweep_seconds: float = 5.0
    tokens: Path | None = None
    keys: Path | None = None
    audit: str = "changes"
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    allow_anonymous: bool = False
    health: str | None = None
    metrics: str | None = None
    console: str | None = None
    allow_host: tuple[str, ...] = ()
    otlp: bool = False
    """Follow the OTEL_* variables. Inside another program they are meant for that program."""
    max_calls: int = 1024
    max_bytes: int = 512 << 20
    connection_seconds: float = 300.0
    slow_seconds: float = 0.0


@asynccontextmanager
async def serving(options: Options, reloads: list[asyncio.Event] | None = None) -> AsyncIterator[str]:
    """Gives the address that it listens on. On the way out, calls in progress get time to finish.

    It adds to `reloads` the events that make it load its files again.
    """
    listen = addresses.resolve("--listen", options.listen)
    _check_exposure(options, listen)
    addresses.check_free(listen)
    console = _console_flags(options, options.console) if options.console else None
    tokens = Reloading("token file", [options.tokens], Tokens) if options.tokens else None
    keys = Reloading("key file", [options.keys], parse_keys) if options.keys else None
    tls = (
        Tls(options.tls_cert, options.tls_key, options.tls_client_ca) if options.tls_cert and options.tls_key else None
    )
    files: list[Reloading[Any]] = [one for one in (tokens, keys, tls and tls.files) if one]
    if reloads is not None:
        reloads += [one.asked for one in files]
    if tokens and not tokens.value:
        log.warning("the token file is empty, so every call is refused: add a token with `checkpointd token`")
    access = Access(tokens)
    admission = Admission(options.max_calls, options.max_bytes, access.has_several_tenants)
    async with AsyncExitStack() as stack:
        recorder = _start_telemetry(options)
        stack.push_async_callback(asyncio.to_thread, recorder.close)
        store = await open_store(options.store)
        stack.push_async_callback(store.close)
        await _check_format(store, options.upgrade)
        runner = Runner(await _encrypting(recorder.instrument(store), keys), options.settings)
        monitor, sweeper, watchers = Health(runner), Sweeper(runner), Watchers(runner)
        recorder.expose(*readings(runner, sweeper, admission, monitor, files))
        await monitor.report(True)
        await monitor.probe()
        audit = Audit(everything=options.audit == "all")
        service = Service(runner, access, admission, recorder, watchers, audit, options.slow_seconds)
        pipelines = Pipelines(service)
        server = _grpc_server(options, service, pipelines, monitor)
        address = _bind(server, listen, tls)
        if options.health:
            await stack.enter_async_context(_probes(addresses.resolve("--health", options.health), monitor))
        if console:
            # The server's certificate need not name this machine, so the console then gets a plain port on loopback.
            own = _bind(server, Address("--console", "127.0.0.1", 0, True), None) if tls else address
            console.append(f"--address={own}")
        await server.start()
        stack.push_async_callback(server.stop, _DRAIN_SECONDS)
        stack.callback(pipelines.drain)
        stack.callback(watchers.drain)
        stack.push_async_callback(monitor.drain)
        loops = (monitor.watch(), sweeper.run(options.sweep_seconds), watchers.run(), *(one.watch() for one in files))
        for background in loops:
            stack.push_async_callback(_cancel, asyncio.create_task(background))
        if console:
            stack.push_async_callback(_cancel, asyncio.create_task(run_console(console)))
        yield address


def _check_exposure(options: Options, listen: Address) -> None:
    if bool(options.tls_cert) != bool(options.tls_key):
        raise StartupError("--tls-cert and --tls-key go together")
    if options.tls_client_ca and not options.tls_cert:
        raise StartupError("--tls-client-ca needs --tls-cert and --tls-key")
    if listen.loopback:
        return
    if not (options.tokens or options.tls_client_ca or options.allow_anonymous):
        raise StartupError(
            f"anyone who can reach {listen} could read and delete every thread:"
            " give --tokens or --tls-client-ca, or else --allow-anonymous"
        )
    if not options.tls_cert:
        log.warning("calls and tokens cross the network unencrypted: give --tls-cert and --tls-key")


def _console_flags(options: Options, text: str) -> list[str]:
    listen = addresses.resolve("--console", text)
    if options.tls_client_ca:
        raise StartupError(
            "--console would let people in without a client certificate: run `checkpointd console` with one instead"
        )
    if not listen.loopback:
        if not (options.tokens or options.allow_anonymous):
            raise StartupError(
                f"anyone who can reach {listen} could read and delete every thread:"
                " give --tokens, or else --allow-anonymous"
            )
        log.warning("the console serves plain HTTP: put a proxy with TLS in front of it")
    if advice := what_is_missing():
        raise StartupError(advice)
    addresses.check_free(listen)
    return [f"--listen={listen}", "--allow-anonymous", *(f"--allow-host={name}" for name in options.allow_host)]


async def _check_format(store: Store, upgrade: bool) -> None:
    if store.opened_format == FORMAT:
        return
    if upgrade:
        await upgrade_store(store)
        log.info("the store has been upgraded to format %d", FORMAT)
    else:
        log.warning(
            "the store has format %d, so earlier releases can still use it, and what needs format %d is refused:"
            " run `checkpointd upgrade` once every replica runs this release",
            store.opened_format,
            FORMAT,
        )


async def _encrypting(store: Store, keys: Reloading[dict[bytes, bytes]] | None) -> Store:
    policy = Policy(store, lambda: keys.value if keys else {})
    try:
        await (policy.turn_on() if keys else policy.read())
    except ServiceError as error:
        raise StartupError(str(error)) from None
    if keys:
        log.info("encrypting with the key %s", policy.key_id.hex())
        if policy.allows_plain:
            log.warning("what was stored before encryption is still plain: run `checkpointd rekey`")
    return EncryptingStore(store, policy)


def _start_telemetry(options: Options) -> telemetry.Telemetry:
    address = addresses.resolve("--metrics", options.metrics) if options.metrics else None
    if not address and options.otlp and (standard := variables.prometheus_address()):
        address = addresses.resolve("OTEL_EXPORTER_PROMETHEUS_HOST and _PORT", standard)
    return telemetry.start((address.host, address.port) if address else None, options.otlp)


def _grpc_server(options: Options, service: Service, pipelines: Pipelines, monitor: Health) -> grpc.aio.Server:
    handlers = unary.handlers(service) | pipelines.handlers() | streams.handlers(service)
    by_service = {one.full_name: {name: handlers[name] for name in one.methods_by_name} for one in SERVICES}
    generic = [grpc.method_handlers_generic_handler(*one) for one in by_service.items()]
    server = grpc.aio.server(handlers=generic, options=_grpc_options(options))
    health_pb2_grpc.add_HealthServicer_to_server(monitor.servicer, server)
    reflection.enable_server_reflection([*by_service, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    return server


def _grpc_options(options: Options) -> list[tuple[str, int]]:
    return [
        _OWN_PORT,
        ("grpc.max_receive_message_length", options.settings.max_checkpoint_bytes + _ENVELOPE_BYTES),
        ("grpc.max_send_message_length", -1),
        # No compression: gRPC would inflate a small request a thousandfold before admission can count it.
        ("grpc.compression_enabled_algorithms_bitset", 1),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 4000),
        ("grpc.http2.max_ping_strikes", 0),
        # A client looks for new replicas only when a connection ends. Calls in progress still finish.
        ("grpc.max_connection_age_ms", min(int(options.connection_seconds * 1000) or _NEVER, _NEVER)),
    ]


@asynccontextmanager
async def _probes(address: Address, monitor: Health) -> AsyncIterator[None]:
    """Health alone, without TLS, which Kubernetes' gRPC probes do not speak."""
    addresses.check_free(address)
    server = grpc.aio.server(options=[_OWN_PORT])
    health_pb2_grpc.add_HealthServicer_to_server(monitor.servicer, server)
    log.info("health on %s", _bind(server, address, None))
    await server.start()
    try:
        yield
    finally:
        await server.stop(None)


def _bind(server: grpc.aio.Server, address: Address, tls: Tls | None) -> str:
    try:
        port = (
            server.add_secure_port(str(address), tls.credentials()) if tls else server.add_insecure_port(str(address))
        )
    except RuntimeError:
        raise StartupError(f"cannot listen on {address}: give {address.flag} another address") from None
    return f"{address.host}:{port}"


async def _cancel(task: asyncio.Task[None]) -> None:
    """On Python 3.11 a driver that uses `wait_for`, as Redis's does, can swallow a cancellation."""
    while task.cancel():
        await asyncio.wait([task], timeout=0.1)


def _log_settings(options: Options) -> None:
    settings = options.settings
    checks = [name for name, file in (("tokens", options.tokens), ("certificates", options.tls_client_ca)) if file]
    facts = {
        "store": place_of(options.store),
        "ttl": format_duration(timedelta(microseconds=settings.ttl)) if settings.ttl else "never",
        "keep_last": settings.keep_last or "all",
        "keep_interrupted": settings.keep_interrupted,
        "access": " and ".join(checks) or "anonymous",
        "tls": bool(options.tls_cert),
    }
    log.info("starting", extra=facts)


async def _serve_until_signalled(options: Options, on_started: Callable[[], None]) -> None:
    def set_on(number: int, events: list[asyncio.Event]) -> None:
        signal.signal(number, lambda *_: [loop.call_soon_threadsafe(one.set) for one in events if not loop.is_closed()])

    stop, reloads = asyncio.Event(), list[asyncio.Event]()
    loop = asyncio.get_running_loop()
    if sys.platform != "win32":
        set_on(signal.SIGHUP, reloads)
    _log_settings(options)
    async with serving(options, reloads) as address:
        for number in (signal.SIGTERM, signal.SIGINT):
            set_on(number, [stop])
        log.info("listening on %s", address)
        on_started()
        gc.freeze()  # Or each full collection would hold the loop while it looks at all that has been imported.
        sys.setswitchinterval(0.0005)  # A call takes the interpreter back many times from a thread that computes.
        await stop.wait()
        log.info("draining")
    log.info("stopped")


def run(options: Options, log_format: str = "text") -> None:
    main = _serve_until_signalled(options, logs.configure(log_format).begin)
    if sys.platform == "win32":
        asyncio.run(main)
    else:
        import uvloop

        uvloop.run(main)
