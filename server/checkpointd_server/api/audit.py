"""The audit log: who changed what, who was refused, and on request who read what. It never has the content."""

import asyncio
import logging
from collections import Counter
from typing import Any

from checkpointd_server.api.methods import Method

log = logging.getLogger("checkpointd")

Facts = dict[str, object]

_REFUSALS_IN_A_SECOND = 10


class Audit:
    def __init__(self, everything: bool) -> None:
        self.everything = everything
        self._refusals = Counter[tuple[str, object]]()

    def call(self, method: Method, request: Any, response: Any, who: Facts, noted: Facts) -> None:
        """Failures are logged too: a call that timed out or was cancelled may have been committed."""
        facts = method.audit(request, response) if method.audit else None
        if facts is not None or noted or self.everything:
            places = _places(request, response) if self.everything else {}
            thread = {"thread_id": request.thread_id} if hasattr(request, "thread_id") else {}
            log.info("audit", extra={"call": method.name, **who, **thread, **places, **(facts or {}), **noted})

    def refusal(self, call: str, outcome: str, who: Facts) -> None:
        """Each outcome and tenant has its own allowance, so a flood of one kind hides no other."""
        kind = outcome, who.get("tenant")
        if kind not in self._refusals:
            asyncio.get_running_loop().call_later(1, self._summarize, kind)
        self._refusals[kind] += 1
        if self._refusals[kind] <= _REFUSALS_IN_A_SECOND:
            log.info("audit", extra={"call": call, "outcome": outcome, **who})

    def _summarize(self, kind: tuple[str, object]) -> None:
        if (left_out := self._refusals.pop(kind) - _REFUSALS_IN_A_SECOND) > 0:
            log.info("audit", extra={"outcome": kind[0], "tenant": kind[1], "more_calls": left_out})


def _places(request: Any, response: Any) -> Facts:
    """The threads that a listing has shown, and the namespaces that a call on memory has named or shown."""
    if threads := getattr(response, "threads", None):
        return {"thread_ids": [row.thread_id for row in threads]}
    if not request.DESCRIPTOR.file.name.endswith("memory.proto"):
        return {}
    items = [*getattr(request, "keys", ()), *getattr(response, "items", ())]
    items += (one.put if one.HasField("put") else one.delete for one in getattr(request, "writes", ()))
    named = [*(one.namespace for one in items), *(one.labels for one in getattr(response, "namespaces", ()))]
    named.append(getattr(request, "prefix", None) or getattr(request, "namespace", ()))
    return {"namespaces": sorted({tuple(labels) for labels in named if labels})}
