"""The SDK's providers, and where they send. They are the server's own: the global ones stay untouched."""

import importlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from opentelemetry.metrics import Meter, NoOpMeter
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Tracer

from checkpointd_server.errors import StartupError
from checkpointd_server.telemetry import variables

log = logging.getLogger("checkpointd")

_FLUSH_SECONDS = 3.0


class Exporters:
    def __init__(self, traces: str | None, metrics: str | None, prometheus: tuple[str, int] | None) -> None:
        """`traces` and `metrics` are OTLP protocols."""
        self.tracer: Tracer | None = None
        self.meter: Meter = NoOpMeter("checkpointd")
        self._closers: list[Callable[[], object]] = []
        defaults = {
            "service.name": "checkpointd",
            "service.version": version("checkpointd"),
            "service.instance.id": f"{socket.gethostname()}:{os.getpid()}",
        }
        resource = Resource.create(defaults).merge(OTELResourceDetector().detect())
        readers = [self._serve_prometheus(*prometheus)] if prometheus else []
        if metrics:
            exporter = _otlp(metrics, "METRICS", "metric_exporter", "OTLPMetricExporter")
            readers.append(PeriodicExportingMetricReader(exporter))
        if readers:
            meters = MeterProvider(readers, resource, AlwaysOffExemplarFilter(), shutdown_on_exit=False)
            self.meter = meters.get_meter("checkpointd")
            self._closers.append(meters.shutdown)
        if traces:
            tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
            tracers.add_span_processor(
                BatchSpanProcessor(_otlp(traces, "TRACES", "trace_exporter", "OTLPSpanExporter"))
            )
            self.tracer = tracers.get_tracer("checkpointd")
            self._closers.append(tracers.shutdown)

    def close(self) -> None:
        """A collector that is down must not hold up a restart."""
        deadline = time.monotonic() + _FLUSH_SECONDS
        threads = [threading.Thread(target=close, daemon=True) for close in self._closers]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _serve_prometheus(self, host: str, port: int) -> MetricReader:
        from opentelemetry.exporter.prometheus import PrometheusMetricReader
        from prometheus_client import start_http_server

        reader = PrometheusMetricReader()
        try:
            server, _ = start_http_server(port, host.strip("[]"))
        except OSError as error:
            raise StartupError(f"cannot listen on {host}:{port} ({error.strerror}): change --metrics") from None
        self._closers.append(server.shutdown)
        log.info("metrics on http://%s:%d/metrics", host, server.server_port)
        return reader


def _otlp(protocol: str, signal: str, module: str, name: str) -> Any:
    package = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{protocol.partition('/')[0]}.{module}")
    if protocol != "grpc":
        return getattr(package, name)(endpoint=variables.http_endpoint(signal))
    for variable in (f"OTEL_EXPORTER_OTLP_{signal}_COMPRESSION", "OTEL_EXPORTER_OTLP_COMPRESSION"):
        if os.environ.get(variable, "").strip().lower() == "none":  # It is standard, but the gRPC exporter refuses it.
            del os.environ[variable]
    return getattr(package, name)()
