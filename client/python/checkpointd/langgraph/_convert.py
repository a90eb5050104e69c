"""LangGraph's checkpoints in the contract's terms, as docs/encoding.md has them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointMetadata, CheckpointTuple

from checkpointd import _arguments as arguments
from checkpointd._session.blob import Blob, whole_bytes
from checkpointd._session.outbox import Save
from checkpointd._session.session import Loaded
from checkpointd._session.writer import Writer
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._handoff import adapt as handoff
from checkpointd.langgraph._values import Values

RUNTIME = handoff.RUNTIME
BOOKKEEPING = "checkpoint"
TRANSCRIPTS = "transcripts"
_SIGNAL_STATUS = {
    internals.INTERRUPT: pb.STATUS_INTERRUPTED,
    internals.ERROR: pb.STATUS_FAILED,
    internals.RESUME: pb.STATUS_UNFINISHED,
}


class SnapshotConfig(dict[str, Any]):
    """A config that also knows the revision at which it was read. It compares and prints as a plain one."""

    revision: int


@dataclass(slots=True)
class Head:
    """A stored checkpoint, as far as its child needs it."""

    id: str
    versions: Mapping[str, Any]
    values: dict[str, Blob]
    runtime_values: dict[str, Blob]
    next: Sequence[str]
    step: Any
    transcripts: dict[str, dict[str, Any]] = field(default_factory=dict)
    is_latest: bool = False
    """It was the latest of its namespace when it was read or written."""
    preview: str = ""

    def blob(self, channel: str) -> Blob | None:
        return (self.runtime_values if internals.is_control(channel) else self.values).get(channel)


def config_of(thread_id: str, namespace: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


def read(loaded: Loaded, values: Values) -> tuple[CheckpointTuple, Head]:
    message = loaded.message
    metadata: Any = values.decode(Blob([whole_bytes(message.metadata)])) if message.HasField("metadata") else {}
    blobs = loaded.runtime_values.copy()
    own = blobs.pop(BOOKKEEPING, None) if message.runtime.startswith("langgraph-") else None
    checkpoint: Any = values.decode(own) if own else {}
    transcripts = checkpoint.pop(TRANSCRIPTS, {})
    if message.edited:  # A pointer may no longer fit its list, and LangGraph takes the plain list too.
        transcripts = {}
    blobs = (blobs if own else {}) | loaded.values
    checkpoint["id"] = message.id
    checkpoint["channel_values"] = {
        channel: internals.TranscriptRef(pointer["id"], pointer["head"])
        if (pointer := transcripts.get(channel))
        else values.decode(blob)
        for channel, blob in blobs.items()
    }
    if own and message.restored:
        checkpoint["ts"] = message.create_time.ToDatetime(UTC).isoformat()
        if message.edited:
            _follow_edit(checkpoint, message)
    config = SnapshotConfig(config_of(loaded.thread_id, message.namespace, message.id))
    config.revision = loaded.revision
    saved = CheckpointTuple(
        cast(RunnableConfig, config),
        checkpoint,
        metadata,
        config_of(loaded.thread_id, message.namespace, message.parent_id) if message.parent_id else None,
        [(task.task_id, write.key, values.decode(blob)) for task, write, blob in loaded.writes],
    )
    saved = handoff.adopt(saved, loaded, has_bookkeeping=own is not None)
    versions, step = dict(saved.checkpoint["channel_versions"]), saved.metadata.get("step")
    # Another runtime's control channels may have been translated, so they are not carried over as they are.
    runtime_values = loaded.runtime_values if message.runtime == RUNTIME else {}
    head = Head(message.id, versions, loaded.values, runtime_values, message.next[:], step, transcripts)
    head.preview = message.preview
    return saved, head


def _follow_edit(checkpoint: Checkpoint, message: pb.Checkpoint) -> None:
    """A restore has changed the values or the next nodes, and has left LangGraph's own channels as they were."""
    versions_as_text(checkpoint)
    versions, given = checkpoint["channel_versions"], checkpoint["channel_values"]
    newest = max((int(str(one).partition(".")[0]) for one in versions.values()), default=0)
    if message.next_picked:
        for channel in [one for one in given if internals.is_signal(one) or one in (internals.START, internals.TASKS)]:
            del given[channel]
        for channel in (internals.BRANCH + node for node in message.next):
            given[channel], versions[channel] = internals.trigger_value(channel), f"{newest + 1:032}.0"
        checkpoint["updated_channels"] = None
    for channel in given:
        versions.setdefault(channel, f"{newest + 1:032}.0")


def versions_as_text(checkpoint: Checkpoint) -> None:
    """Makes text of the integer versions of the stock MongoDB saver, so that a run can compare them with its own."""
    for versions in (checkpoint["channel_versions"], *checkpoint["versions_seen"].values()):
        versions.update({channel: f"{one:032}.0" for channel, one in versions.items() if isinstance(one, int)})


def checkpoint_save(
    writer: Writer,
    namespace: str,
    parent_id: str,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    changed: Mapping[str, Any],
    parent: Head | None,
    transcripts: Mapping[str, tuple[Blob, dict[str, Any]]],
    values: Values,
) -> tuple[Save, Head]:
    versions, given = checkpoint["channel_versions"], checkpoint["channel_values"]
    message = pb.Checkpoint(
        id=arguments.identifier("checkpoint id", checkpoint["id"]),
        namespace=namespace,
        parent_id=parent_id,
        runtime=RUNTIME,
        next=next_nodes(checkpoint),
        run_id=str(metadata.get("run_id") or ""),
    )
    save = Save(writer, message)
    for channel in given:
        blob = transcripts[channel][0] if channel in transcripts else None
        # A version is compared only with the parent's: on another branch it can mean another value.
        unchanged = parent and channel in versions and parent.versions.get(channel) == versions[channel]
        if not blob and parent and unchanged and channel not in changed and channel not in parent.transcripts:
            blob = parent.blob(channel)
        blobs = save.runtime_values if internals.is_control(channel) else save.values
        blobs[arguments.text("channel", channel)] = blob or values.encode(channel, given[channel])
    pointers = {channel: pointer for channel, (_, pointer) in transcripts.items()}
    own = {key: value for key, value in checkpoint.items() if key not in ("id", "channel_values")}
    message.runtime_values[BOOKKEEPING].data = values.bookkeeping(own | {TRANSCRIPTS: pointers} if pointers else own)
    message.metadata.data = values.bookkeeping(metadata)

    counted = cast(Mapping[str, Any], metadata.get(internals.DELTA_COUNTERS) or {})
    message.delta_keys.extend(key for key in counted if key in versions and key not in save.values)
    step = metadata.get("step")
    if metadata.get("source") == "loop":
        follows = parent and isinstance(step, int) and parent.step == step - 1
        message.nodes.extend(parent.next if parent and follows else _last_to_run(checkpoint))
    elif metadata.get("source") == "update" and message.next:
        message.status = pb.STATUS_INTERRUPTED  # Nothing runs it until someone resumes.
    if namespace and (enclosing := [one for one in metadata.get("parents") or () if one != namespace]):
        owner = max(enclosing, key=len)
        message.owner.namespace, message.owner.checkpoint_id = owner, metadata["parents"][owner]
        message.owner.persistent = ":" not in namespace  # `checkpointer=True` leaves the task ids out.
    return save, Head(message.id, dict(versions), save.values, save.runtime_values, message.next[:], step, pointers)


def writes_save(writer: Writer, task: pb.TaskWrites, writes: Sequence[tuple[str, Any]], values: Values) -> Save:
    save, task.runtime = Save(writer, task), RUNTIME
    for position, (channel, value) in enumerate(writes):
        index = WRITES_IDX_MAP.get(channel, position)
        amends = index >= 0 and task.task_id == internals.NULL_TASK
        task.writes.add(index=index, key=arguments.text("channel", channel), amends=amends)
        save.written.append(values.encode(channel, value))
    channels = {channel for channel, _ in writes}
    # A task's own resume values come with its results, and say nothing of tasks that still wait.
    signals = (signal for signal in _SIGNAL_STATUS if signal != internals.RESUME or task.task_id == internals.NULL_TASK)
    task.status = next((_SIGNAL_STATUS[signal] for signal in signals if signal in channels), pb.STATUS_UNSPECIFIED)
    return save


def next_nodes(checkpoint: Checkpoint) -> list[str]:
    """LangGraph does not tell a saver, so they are derived from the channels that trigger nodes."""
    versions, seen, given = checkpoint["channel_versions"], checkpoint["versions_seen"], checkpoint["channel_values"]
    sends = given.get(internals.TASKS)
    triggered = []
    for channel, value in given.items():
        if not (channel == internals.START or channel.startswith((internals.BRANCH, internals.JOIN))):
            continue
        node = channel.rpartition(":")[2]
        if channel != internals.START and isinstance(value, tuple | list) and value and isinstance(value[-1], bool):
            if not value[-1]:  # This node is deferred, and waits for the rest of the graph.
                continue
            value = value[0]
        if channel.startswith(internals.JOIN) and "+".join(sorted(value or ())) != "+".join(
            sorted(channel.split(":")[1].split("+"))
        ):
            continue
        if channel not in seen.get(node, ()) or seen[node][channel] != versions.get(channel):
            triggered.append(node)
    sent = [send.node for send in sends if hasattr(send, "node")] if isinstance(sends, list | tuple) else []
    return list(dict.fromkeys([*sent, *sorted(triggered)]))


def _last_to_run(checkpoint: Checkpoint) -> list[str]:
    """Gives the nodes that have seen the newest trigger."""
    newest = {
        node: max(str(version).partition(".")[0].zfill(32) for version in seen.values())
        for node, seen in checkpoint["versions_seen"].items()
        if seen and (node == internals.START or not node.startswith(internals.RESERVED))
    }
    latest = max(newest.values(), default="")
    return sorted(node for node, version in newest.items() if version == latest)
