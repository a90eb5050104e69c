"""What the saver tells the server beside the state, so that others need not read that: previews and interrupts."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.types import Interrupt

from checkpointd._encoding.previews import preview_of
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._values import Values

_MAX_INTERRUPT_BYTES = 1 << 20


def preview_of_state(channel_values: Mapping[str, Any]) -> str | None:
    """None means that these values do not tell, as those of a delta channel seldom do."""
    lists = {}
    for channel, value in channel_values.items():
        if type(value) is internals.DeltaSnapshot:
            value = value.value
        elif type(value) is internals.TranscriptWrite and value.entries:
            value = [entry.value for entry in value.entries[-3:]]
        if type(value) is list and not internals.is_control(channel):
            lists[channel] = value
    return preview_of(lists)


def preview_of_writes(writes: Sequence[tuple[str, Any]]) -> str | None:
    lists = {}
    for channel, value in writes:
        if not internals.is_control(channel):
            value = value.value if type(value) is internals.Overwrite else value
            lists[channel] = value if type(value) is list else [value]
    return preview_of(lists) or None


def interrupts(task: pb.TaskWrites, raised: Any, values: Values, loop: internals.Loop | None) -> list[pb.Interrupt]:
    """Where they cannot be declared it gives none, and the server reads them from the task's writes."""
    if not isinstance(raised, list | tuple) or not all(isinstance(one, Interrupt) and one.id for one in raised):
        return []
    node = (loop and loop.node_of(task.task_id)) or ""
    if not node and task.task_path.startswith(internals.PULL_PATH):
        node = task.task_path.removeprefix(internals.PULL_PATH)
    declared = [
        pb.Interrupt(
            id=one.id,
            node=node,
            value=pb.Value(data=values.encode(internals.INTERRUPT, one.value).data()),
            unchanged=loop is not None and not loop.may_have_answered(one.id),
        )
        for one in raised
    ]
    return declared if sum(one.ByteSize() for one in declared) <= _MAX_INTERRUPT_BYTES else []
