"""Logs the calls that remove, copy or move history, with who asked."""

import logging
from typing import Any

log = logging.getLogger("checkpointd")

AUDITED = frozenset({"Delete", "Prune", "Fork", "Release", "UpdateThread", "Import"})


def record(method: str, who: dict[str, str], request: Any, response: Any, outcome: str) -> None:
    """Failures are logged too: a call that timed out or was cancelled may have been committed."""
    if method == "Prune" and request.validate_only:
        return
    if method == "UpdateThread" and not (request.reset_retention or request.changes.HasField("retention")):
        return
    facts = _asked(method, request) | ({} if response is None else _done(method, response))
    log.info("audit", extra={"call": method, "outcome": outcome, **who, **facts})


def _asked(method: str, request: Any) -> dict[str, object]:
    facts: dict[str, object] = {"thread_id": request.thread_id}
    if method == "Fork":
        facts |= {"target_thread_id": request.target_thread_id, "checkpoint_id": request.checkpoint_id}
    elif method == "Prune":
        facts |= {"keep_last": request.keep_last, "runs": len(request.run_ids), "released": request.released}
    elif method == "UpdateThread":
        retention = request.changes.retention
        facts["reset_retention"] = request.reset_retention
        if retention.HasField("ttl"):
            facts["ttl_seconds"] = retention.ttl.ToMicroseconds() / 1e6
        if retention.HasField("keep_last"):
            facts["keep_last"] = retention.keep_last
    return facts


def _done(method: str, response: Any) -> dict[str, object]:
    field = {"Delete": "deleted", "Prune": "removed_checkpoints", "Release": "generation"}.get(method)
    return {field: getattr(response, field)} if field else {}
