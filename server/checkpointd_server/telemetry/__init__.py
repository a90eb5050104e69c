"""What the server tells about itself.

The classes here do nothing, and are all that is loaded unless an exporter is configured.
"""

from typing import Any


class Watch:
    """One call, as telemetry sees it."""

    trace_id = ""

    def end(self, outcome: str, tenant: str, request: Any, response: Any, size: int) -> None:
        """`outcome` is OK, CANCELLED or an error's reason. `request` is None unless it was valid."""


_UNWATCHED = Watch()


class Telemetry:
    def begin(self, method: str, traceparent: str) -> Watch:
        return _UNWATCHED
