"""Metrics and spans for calls. Ids go on spans only; values, labels and error texts go nowhere."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.metrics import Histogram, Observation
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from checkpointd_server.errors import CODES
from checkpointd_server.stores.base import Store
from checkpointd_server.telemetry import CallSpan, Reading, Telemetry
from checkpointd_server.telemetry.exporters import Exporters
from checkpointd_server.telemetry.stores import InstrumentedStore, current_call

_CODE_NAMES = {"OK": "OK", "CANCELLED": "CANCELLED"} | CODES
_FAULTS = {"UNAVAILABLE", "DATA_LOSS", "INTERNAL", "STORE_FULL"}
"""The server's own failures. A conflict or a refusal is the server doing its job."""
_BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30]
_W3C = TraceContextTextMapPropagator()


class Recording(Telemetry):
    def __init__(self, exporters: Exporters) -> None:
        self._exporters, self._meter, self.tracer = exporters, exporters.meter, exporters.tracer
        self.duration = self._histogram("rpc.server.call.duration", "How long calls take")
        self.outcomes = self._tally("calls", "outcome", list(_CODE_NAMES), "Calls that have ended")
        self.resumes = self._tally("resumes", "result", ["hit", "miss"], "Reads of a thread's latest checkpoint")
        self.received = 0
        self.expose(Reading("received", "By", "The size of requests", lambda: self.received, grows=True))

    def begin(self, method: str, traceparent: str) -> CallSpan:
        return _RecordedSpan(self, method, traceparent)

    def instrument(self, store: Store) -> Store:
        duration = self._histogram("db.client.operation.duration", "How long store operations take")
        counts = InstrumentedStore(store, self.tracer, duration)
        self.expose(
            Reading("stored", "By", "The size of committed records", lambda: counts.stored_bytes, grows=True),
            Reading("stale_commits", "{commit}", "Commits that had to be redone", lambda: counts.stale_commits, True),
        )
        return counts

    def expose(self, *readings: Reading) -> None:
        meter = self._meter
        for reading in readings:
            create: Any = meter.create_observable_counter if reading.grows else meter.create_observable_gauge
            create(f"checkpointd.{reading.name}", [partial(_observe, reading)], reading.unit, reading.description)

    def close(self) -> None:
        self._exporters.close()

    def _histogram(self, name: str, description: str) -> Histogram:
        return self._meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=_BUCKETS)

    def _tally(self, name: str, label: str, values: list[str], description: str) -> dict[str, int]:
        """Each series starts at zero, or an alert on its increase would miss the first event."""
        counts = dict.fromkeys(values, 0)
        self.expose(Reading(name, "{call}", description, lambda: counts, grows=True, label=label))
        return counts


class _RecordedSpan(CallSpan):
    def __init__(self, recording: Recording, method: str, traceparent: str) -> None:
        self._recording, self._method = recording, method
        self._span: trace.Span | None = None
        if recording.tracer:
            parent = _W3C.extract({"traceparent": traceparent}, Context())
            span = recording.tracer.start_span(method, parent, trace.SpanKind.SERVER)
            if span.is_recording():
                self._span, self.trace_id = span, f"{span.get_span_context().trace_id:032x}"
            current_call.set(self._span)
        self._began = time.perf_counter()

    def end(self, outcome: str, tenant: str, request: Any, response: Any, received: int) -> None:
        recording = self._recording
        attributes = {
            "rpc.system.name": "grpc",
            "rpc.method": self._method,
            "rpc.response.status_code": _CODE_NAMES[outcome],
        }
        if outcome in _FAULTS:
            attributes["error.type"] = outcome
        recording.duration.record(time.perf_counter() - self._began, attributes)
        recording.outcomes[outcome] += 1
        recording.received += received
        if self._method.endswith("/Get") and outcome == "OK" and _asks_for_the_latest(request):
            recording.resumes["hit" if response.HasField("checkpoint") else "miss"] += 1
        if span := self._span:
            own = {"outcome": outcome, "tenant": tenant, "thread.id": getattr(request, "thread_id", "")}
            span.set_attributes(attributes | {f"checkpointd.{name}": value for name, value in own.items() if value})
            if outcome in _FAULTS:
                span.set_status(trace.StatusCode.ERROR)
            span.end()
            current_call.set(None)


def _asks_for_the_latest(request: Any) -> bool:
    return not (request.checkpoint_id or request.namespace or request.generation)


def _observe(reading: Reading, _: object) -> list[Observation]:
    if isinstance(read := reading.read(), Mapping):
        return [Observation(number, {reading.label: value}) for value, number in read.items()]
    return [Observation(read)]
