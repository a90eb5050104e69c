"""Copies one thread from another LangGraph saver, in the form in which a live run would have stored it."""

import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any, NamedTuple, cast

import ormsgpack
from google.protobuf.timestamp_pb2 import Timestamp
from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from checkpointd._archive import verify
from checkpointd._archive.verify import Moved
from checkpointd._errors import AlreadyExistsError, ConflictError, InvalidArgumentError, NotFoundError
from checkpointd._session.blob import Blob
from checkpointd._session.outbox import Save
from checkpointd._session.sharing import Outgoing
from checkpointd._session.value_cache import ThreadCache
from checkpointd._session.writer import Writer
from checkpointd._transport import streams
from checkpointd._transport.connection import Connection
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph import _declare as declare
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._handoff import task_ids as tasks
from checkpointd.langgraph._values import ValueMemo, Values

_Mark = tuple[str, str, str, int, int]
"""A checkpoint id and a namespace; for a write also its task, its index, and which of a task's answers it is."""


class Rules(NamedTuple):
    label_keys: Collection[str] = ()
    """The metadata that labels a thread. The latest value stands."""
    exclude_metadata: Collection[str] = ()
    retention: pb.Retention | None = None


class _Step(NamedTuple):
    message: pb.Checkpoint
    save: Save
    writes: list[Save]
    number: Any
    source: Any
    preview: str | None
    written_preview: str | None


class Source:
    """A thread as the old saver has it. Each distinct chunk is in memory once, however many checkpoints repeat it."""

    def __init__(
        self,
        thread_id: str,
        checkpoints: Iterable[CheckpointTuple],
        serde: SerializerProtocol,
        rules: Rules,
    ) -> None:
        """`checkpoints` come newest first within each namespace."""
        self.row = pb.Thread(thread_id=thread_id, retention=rules.retention)
        self._values = Values(serde, ValueMemo())
        self._chunks: dict[bytes, bytes] = {}
        self._excluded = rules.exclude_metadata
        self._parents: set[tuple[str, str]] = set()
        self.steps: list[_Step] = []
        for saved in checkpoints:
            self.steps.append(self._step(saved))
            for key in rules.label_keys:
                value = saved.metadata.get(key)  # `langgraph dev` sets an empty `user_id` where it knows of none.
                is_label = not self.steps[-1].message.namespace and isinstance(value, str | int) and value != ""
                if is_label and key not in self.row.labels:  # On protobuf 5, a map's `setdefault` stores "".
                    self.row.labels[key] = str(value)
        # The stock savers have no commit order. To them, the latest checkpoint is the one with the highest id.
        self.steps.sort(key=lambda step: (step.message.id, step.message.namespace))
        self._link()
        self.times = {step.message.create_time.ToMicroseconds() for step in self.steps}
        if self.times:
            self.row.create_time.FromMicroseconds(min(self.times))
            self.row.update_time.FromMicroseconds(max(self.times))

    def _step(self, saved: CheckpointTuple) -> _Step:
        namespace = saved.config["configurable"].get("checkpoint_ns", "")
        parent_id = saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else ""
        if any(isinstance(value, internals.TranscriptRef) for value in saved.checkpoint["channel_values"].values()):
            raise InvalidArgumentError("a thread with a TranscriptChannel cannot be copied from another saver")
        metadata = cast(CheckpointMetadata, {k: v for k, v in saved.metadata.items() if k not in self._excluded})
        save, head = convert.checkpoint_save(
            Writer(), namespace, parent_id, saved.checkpoint, metadata, {}, None, {}, self._values
        )
        message = cast(pb.Checkpoint, save.message)
        message.create_time.CopyFrom(_time_of(saved))
        message.status = message.status or (pb.STATUS_UNFINISHED if message.next else pb.STATUS_FINISHED)
        by_task: dict[str, list[tuple[str, Any]]] = {}
        for task_id, channel, value in saved.pending_writes or ():
            by_task.setdefault(task_id, []).append((channel, value))
        paths = _task_paths(saved, message, list(by_task), (namespace, message.id) in self._parents)
        self._parents.add((namespace, parent_id))
        writes = []
        for task_id, written in by_task.items():
            task = pb.TaskWrites(
                namespace=namespace, checkpoint_id=message.id, task_id=task_id, task_path=paths[task_id]
            )
            written.sort(key=lambda write: write[0] in WRITES_IDX_MAP)  # Ordinary writes count from 0.
            writes.append(convert.writes_save(Writer(), task, written, self._values))
        # The last status to be declared stands, and an answer says nothing of a question that is still open.
        writes.sort(key=lambda one: cast(pb.TaskWrites, one.message).task_id != internals.NULL_TASK)
        for blob in (*save.values.values(), *save.runtime_values.values(), *(b for one in writes for b in one.written)):
            blob.chunks = list(map(self._chunks.setdefault, blob.chunks, blob.chunks))
        preview = written_preview = None
        if self._values.is_portable and not namespace:
            preview = declare.preview_of_state(saved.checkpoint["channel_values"])
            written_preview = declare.preview_of_writes([write[1:] for write in saved.pending_writes or ()])
        return _Step(message, save, writes, head.step, metadata.get("source"), preview, written_preview)

    def _link(self) -> None:
        """Fills in what a checkpoint has from its parent: the nodes that made it, its run and its preview."""
        by_id = {(step.message.namespace, step.message.id): step for step in self.steps}
        for step in self.steps:
            parent = by_id.get((step.message.namespace, step.message.parent_id))
            message, goes_on = step.message, step.source == "loop"
            if goes_on and parent and isinstance(step.number, int) and parent.number == step.number - 1:
                message.nodes[:] = parent.message.next
            if not (message.run_id or message.namespace):  # Undo goes back by runs, so each input begins one.
                own = uuid.uuid5(uuid.NAMESPACE_OID, f"{self.row.thread_id}/{message.id}")
                message.run_id = parent.message.run_id if goes_on and parent else str(own)
            inherited = (parent.written_preview or parent.message.preview) if parent else ""
            message.preview = inherited if step.preview is None else step.preview

    def parts(self) -> Iterator[pb.ThreadPart]:
        """Writes come right after their checkpoint, so that they count for the deltas of all its children."""
        cache, local_ids = ThreadCache(), count(1)

        def spelled(part: pb.ThreadPart, values: Iterable[tuple[pb.Value, Blob]]) -> pb.ThreadPart:
            outgoing = Outgoing(cache, part.definitions.add, local_ids)
            for value, blob in values:
                outgoing.fill(value, Blob(blob.chunks))
            outgoing.acknowledged(b"", is_checkpoint=part.HasField("checkpoint"))
            return part

        yield pb.ThreadPart(thread=self.row)
        for step in self.steps:
            part = pb.ThreadPart(checkpoint=step.message)
            maps = (
                (part.checkpoint.values, step.save.values),
                (part.checkpoint.runtime_values, step.save.runtime_values),
            )
            yield spelled(part, [(views[key], blobs[key]) for views, blobs in maps for key in sorted(blobs)])
            for save in step.writes:
                part = pb.ThreadPart(writes=cast(pb.TaskWrites, save.message))
                yield spelled(part, zip((write.value for write in part.writes.writes), save.written, strict=True))
        yield pb.ThreadPart(end=True)


def _time_of(saved: CheckpointTuple) -> Timestamp:
    time = Timestamp()
    try:
        written = datetime.fromisoformat(saved.checkpoint["ts"])
    except (KeyError, TypeError, ValueError):
        raise InvalidArgumentError(f"the checkpoint {saved.checkpoint['id']!r} has no time in its `ts`") from None
    time.FromDatetime(written if written.tzinfo else written.replace(tzinfo=UTC))
    return time


def _task_paths(saved: CheckpointTuple, message: pb.Checkpoint, task_ids: list[str], has_child: bool) -> dict[str, str]:
    """A saver does not give the paths back, but a task's id is a hash of its path, so they can be recognised.

    The order of tasks decides that of a delta channel's items. Where the paths would change what
    the old saver has shown, made-up ones keep it.
    """
    paths, step = dict.fromkeys(task_ids, ""), saved.metadata.get("step")
    if task_ids and isinstance(step, int) and tasks.is_uuid(message.id):
        versions = saved.checkpoint["channel_versions"]
        nodes = [
            *message.next,
            *(name.removeprefix(internals.BRANCH) for name in versions if name.startswith(internals.BRANCH)),
        ]
        for path, task in tasks.scheduled(saved, step + 1, nodes, (), None).items():
            if (task_id := task.python_id(message.namespace)) in paths:
                paths[task_id] = path
    if has_child and sorted(task_ids, key=lambda task_id: (paths[task_id], task_id)) != task_ids:
        return {task_id: f"~imported, {position:010}" for position, task_id in enumerate(task_ids)}
    return paths


def _marks(parts: streams.Parts) -> set[_Mark]:
    """Values are left out, since their bytes depend on the encoder. Answers count, since each extends a write."""
    marks: set[_Mark] = set()
    for part, blobs in verify.resolved(parts):
        if part.HasField("checkpoint"):
            marks.add((part.checkpoint.id, part.checkpoint.namespace, "", 0, 0))
        task = part.writes
        for write, blob in zip(task.writes, blobs, strict=False):
            is_answers = write.key == internals.RESUME and task.task_id != internals.NULL_TASK
            answers = (
                ormsgpack.unpackb(blob.data(), ext_hook=lambda *_: None, option=ormsgpack.OPT_NON_STR_KEYS)
                if is_answers
                else ()
            )
            for answer in range(len(answers) if isinstance(answers, list) else 1):
                marks.add((task.checkpoint_id, task.namespace, task.task_id, write.index, answer))
    return marks


def copy_thread(connection: Connection, source: Source, send: Callable[..., pb.Thread], lease_id: str = "") -> Moved:
    """It never replaces a thread that has been written since it was copied. `send` makes the Import call."""
    if not source.steps:
        return Moved("gone")
    row = source.row
    while True:
        with suppress(AlreadyExistsError, ConflictError, NotFoundError):  # It has changed, so look again.
            condition = pb.Condition(lease_id=lease_id)
            if not (ours := verify.find_thread(connection, row.thread_id)):
                return Moved("copied", send(connection, source.parts, condition))
            held, offered = streams.export_thread(connection, row.thread_id, _marks), _marks(source.parts())
            if not held & offered and ours.create_time != row.create_time:
                return Moved("conflict")
            oldest = min(held, default=("",))[0]  # Anything older has been pruned.
            lacking = {mark for mark in offered - held if mark[0] >= oldest}
            # An import keeps the source's time, and any write since has left the database's.
            if ours.update_time.ToMicroseconds() not in source.times:
                return Moved("conflict" if any(not task_id for _, _, task_id, _, _ in lacking) else "present")
            if not lacking:
                return Moved("present")
            row.labels.update({**ours.labels, **row.labels})
            row.retention.MergeFrom(ours.retention)
            condition.expected_revision = ours.revision
            return Moved("updated", send(connection, source.parts, condition))
