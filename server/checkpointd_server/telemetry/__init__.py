"""What the server tells about itself.

The classes here do nothing. They are all that is loaded unless an exporter is configured.
"""

import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from checkpointd_server.errors import StartupError
from checkpointd_server.stores.base import Store
from checkpointd_server.telemetry import variables

log = logging.getLogger("checkpointd")


class Reading(NamedTuple):
    """A number that the server keeps anyway. It is read, on another thread, when metrics are collected."""

    name: str
    unit: str
    description: str
    read: Callable[[], float | Mapping[str, float]]
    grows: bool = False
    label: str = ""
    """With a label, `read` gives a number for each of its values."""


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
    if variables.is_disabled():
        if prometheus:
            log.warning("no metrics are served, because OTEL_SDK_DISABLED is true")
        return Telemetry()
    if otlp:
        variables.tidy()
    traces, metrics = (variables.protocol(signal) if otlp else None for signal in ("TRACES", "METRICS"))
    if not (traces or metrics or prometheus):
        return Telemetry()
    from checkpointd_server.telemetry.exporters import Exporters
    from checkpointd_server.telemetry.recording import Recording

    secrets = variables.Secrets()
    if traces or metrics:
        for handler in logging.getLogger().handlers:
            handler.addFilter(secrets)
    try:
        return Recording(Exporters(traces, metrics, prometheus))
    except StartupError:
        raise
    except Exception as error:  # The SDK has no one class for a setting that it refuses.
        cause = " ".join(secrets.hide(str(error)).split())
        raise StartupError(f"cannot start telemetry ({cause}): check the OTEL_* variables") from None
