"""What the server tells about itself.

The classes here do nothing. They are all that is loaded unless an exporter is configured.
"""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from checkpointd_server.errors import StartupError
from checkpointd_server.stores.base import Store


class Reading(NamedTuple):
    """A number that the server keeps anyway. It is read, on another thread, when metrics are collected."""

    name: str
    unit: str
    description: str
    read: Callable[[], float]
    grows: bool = False


class CallSpan:
    """One call, as telemetry sees it."""

    trace_id = ""

    def end(self, outcome: str, tenant: str, request: Any, response: Any, received: int) -> None:
        """`outcome` is OK, CANCELLED or an error's reason. `request` is None unless it was valid."""


_UNRECORDED = CallSpan()


class Telemetry:
    def begin(self, method: str, traceparent: str) -> CallSpan:
        return _UNRECORDED

    def instrument(self, store: Store) -> Store:
        return store

    def expose(self, *readings: Reading) -> None:
        pass

    def close(self) -> None:
        """Sends what is left. It can block for a few seconds."""


def start(prometheus: tuple[str, int] | None, otlp: bool) -> Telemetry:
    """`otlp` lets the OTEL_* variables turn exporters on."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        if prometheus:
            raise StartupError("--metrics needs the OpenTelemetry SDK: unset OTEL_SDK_DISABLED")
        return Telemetry()
    traces, metrics = (_protocol(signal) if otlp else None for signal in ("TRACES", "METRICS"))
    if not (traces or metrics or prometheus):
        return Telemetry()
    from checkpointd_server.telemetry.exporters import Exporters
    from checkpointd_server.telemetry.recording import Recording

    return Recording(Exporters(traces, metrics, prometheus))


def _protocol(signal: str) -> str | None:
    """None if the signal is not to be sent. Unlike the SDK, this does not assume a collector on localhost."""

    def setting(name: str) -> str:
        own, common = (os.environ.get(f"OTEL_EXPORTER_OTLP_{prefix}{name}", "") for prefix in (f"{signal}_", ""))
        return own.strip() or common.strip()

    exporter = os.environ.get(f"OTEL_{signal}_EXPORTER", "").strip().lower()
    if exporter not in ("", "otlp", "none"):
        raise StartupError(f"OTEL_{signal}_EXPORTER must be otlp or none. For Prometheus, give --metrics")
    if exporter == "none" or not (exporter or setting("ENDPOINT")):
        return None
    if (protocol := setting("PROTOCOL").lower() or "http/protobuf") not in ("grpc", "http/protobuf"):
        raise StartupError("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf")
    return protocol
