"""A client span for each call, in programs that have set OpenTelemetry up. The others never import it."""

import sys
from concurrent.futures import Future
from typing import Any

_tracer: Any = None
_has_asked = False


def _api() -> Any:
    """Gives the tracing API, once the program has given it a provider."""
    global _tracer, _has_asked
    trace = sys.modules.get("opentelemetry.trace")
    if _tracer is None:
        if _has_asked and getattr(trace, "_TRACER_PROVIDER", True) is None:
            return None  # This is a short cut, since the public way reads the environment each time.
        # The module may be half imported, by another thread.
        if trace is None or not hasattr(trace, "use_span"):
            return None
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            _has_asked = True
            return None
        _tracer = trace.get_tracer("checkpointd")
    return trace


def current_span() -> Any:
    """Gives the parent for a call that will be sent later, perhaps by another thread."""
    return trace.get_current_span() if (trace := _api()) else None


def trace_call(method: str, request: Any, outcome: Future[Any], parent: Any = None) -> str:
    """Starts a span that covers the retries and ends with `outcome`. Gives its W3C traceparent, or nothing."""
    if not (trace := _api()):
        return ""
    attributes = {"rpc.system.name": "grpc", "rpc.method": method}
    if thread_id := getattr(request, "thread_id", ""):
        attributes["checkpointd.thread.id"] = thread_id
    context = None if parent is None else trace.set_span_in_context(parent)
    span = _tracer.start_span(method, context, trace.SpanKind.CLIENT, attributes)

    def end(done: Future[Any]) -> None:
        if error := done.exception():
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(trace.StatusCode.ERROR)
        span.end()

    outcome.add_done_callback(end)
    ids = span.get_span_context()
    return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}" if ids.is_valid else ""
