"""Checkpoints that another runtime wrote, in the form that LangGraph for Python can read and continue."""

from datetime import UTC
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from checkpointd._core import Loaded

_FIRST_VERSION = f"{1:032}.0"


def adopt(saved: CheckpointTuple, loaded: Loaded, *, has_bookkeeping: bool) -> CheckpointTuple:
    if has_bookkeeping:
        return saved
    checkpoint: Any = saved.checkpoint
    checkpoint["channel_values"] |= {f"branch:to:{node}": None for node in loaded.message.next}
    checkpoint |= {
        "v": 4,
        "ts": loaded.message.create_time.ToDatetime(UTC).isoformat(),
        "channel_versions": dict.fromkeys(checkpoint["channel_values"], _FIRST_VERSION),
        "versions_seen": {},
        "updated_channels": None,
    }
    metadata: Any = {"source": "loop", "step": 0, "parents": {}} | saved.metadata
    return saved._replace(metadata=metadata)
