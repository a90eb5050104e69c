"""Adds checkpoints and writes to a generation, for Put and for Import."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.format.records import (
    Answer,
    CheckpointRecord,
    Generation,
    Interrupt,
    Owner,
    StoredValue,
    ThreadState,
    Write,
    WritesRecord,
)
from checkpointd_server.engine.history.checkpoints import (
    StoredCheckpoint,
    seal_checkpoint,
    seal_run,
    seal_writes,
    set_head,
    size_of,
    written_values,
)
from checkpointd_server.engine.settings import MAX_RECORD_NAMES_BYTES
from checkpointd_server.engine.values import whole
from checkpointd_server.engine.values.write import ValueWriter
from checkpointd_server.errors import LimitExceededError
from checkpointd_server.stores.base import Record


class PendingAppend:
    """Checkpoints and writes in their stored form, which still lack their time and their place in commit order."""

    def __init__(
        self, values: ValueWriter, max_bytes: int, checkpoints: Sequence[pb.Checkpoint], writes: Sequence[pb.TaskWrites]
    ) -> None:
        self.values = values
        self.writes: list[WritesRecord] = []
        self.checkpoints: list[CheckpointRecord] = []
        self.size = 0
        """The whole size of their values."""
        for task in writes:
            if has_content(task):
                self.writes.append(record := _writes_record(values, task))
                self.size += checked_size(record, size_of(written_values([record])), max_bytes)
        for checkpoint in checkpoints:
            self.checkpoints.append(one := _checkpoint_record(values, checkpoint))
            self.size += checked_size(one, size_of(StoredCheckpoint(one).values()), max_bytes)

    def append(self, codec: Codec, state: ThreadState, now: int) -> list[Record]:
        return append(codec, state, now, [*self.writes, *self.checkpoints])


def append(
    codec: Codec, state: ThreadState, now: int, records: Iterable[WritesRecord | CheckpointRecord]
) -> list[Record]:
    """Gives each its place in commit order, moves the thread's head and status, and returns the records to put."""
    generation, added = state.current, list[Record]()
    for record in records:
        generation.sequence += 1
        record.sequence, record.time = generation.sequence, now
        if isinstance(record, WritesRecord):
            added.append(seal_writes(codec, generation.prefix, record))
            if record.status and not record.namespace:
                _declare_status(generation, record)
            if record.answer and record.checkpoint_id == generation.head_id:
                generation.answered = record.answer.time
        else:
            added += seal_checkpoint(codec, generation.prefix, record)
            _count_checkpoint(generation, record)
        if record.run_id and record.run_id != generation.last_run:
            generation.last_run = record.run_id
            added.append(seal_run(codec, generation.prefix, state.tenant, record.run_id))
    return added


def has_content(task: pb.TaskWrites) -> bool:
    return bool(task.writes or task.status or task.interrupts or task.HasField("answer"))


def values_of(checkpoints: Sequence[pb.Checkpoint], writes: Sequence[pb.TaskWrites]) -> Iterator[pb.Value]:
    for checkpoint in checkpoints:
        yield from checkpoint.values.values()
        yield from checkpoint.runtime_values.values()
    for task in writes:
        for write in task.writes:
            yield write.value


def _checkpoint_record(values: ValueWriter, checkpoint: pb.Checkpoint) -> CheckpointRecord:
    owner = checkpoint.owner
    metadata: StoredValue | None = values.store(checkpoint.metadata) if checkpoint.HasField("metadata") else None
    return CheckpointRecord(
        sequence=0,
        time=0,
        namespace=checkpoint.namespace,
        id=checkpoint.id,
        parent_id=checkpoint.parent_id,
        metadata=metadata,
        values={key: values.store(value) for key, value in sorted(checkpoint.values.items())},
        runtime_values={key: values.store(value) for key, value in sorted(checkpoint.runtime_values.items())},
        runtime=checkpoint.runtime,
        nodes=list(checkpoint.nodes),
        next=list(checkpoint.next),
        status=checkpoint.status or (pb.STATUS_UNFINISHED if checkpoint.next else pb.STATUS_FINISHED),
        delta_keys=list(checkpoint.delta_keys),
        owner=Owner(owner.namespace, owner.checkpoint_id, owner.persistent) if owner.checkpoint_id else None,
        run_id=checkpoint.run_id,
        pruned=checkpoint.pruned,
        preview=checkpoint.preview,
        restored=checkpoint.restored,
        edited=checkpoint.restored and checkpoint.edited,
        next_picked=checkpoint.restored and checkpoint.next_picked,
    )


def _writes_record(values: ValueWriter, task: pb.TaskWrites) -> WritesRecord:
    writes = [Write(write.index, write.key, values.store(write.value), write.amends) for write in task.writes]
    place = (task.namespace, task.checkpoint_id, task.task_id, task.task_path)
    record = WritesRecord(0, 0, *place, writes, task.status, task.run_id, task.runtime)
    for one in task.interrupts:
        record.interrupts.append(Interrupt(one.id, one.node, whole.to_bytes(one.value) or None, one.unchanged))
    record.resumed_ids += task.resumed_ids
    if task.HasField("answer"):
        answer, time = task.answer, task.answer.create_time.ToMicroseconds()
        record.answer = Answer(answer.interrupt_id, whole.to_bytes(answer.value), answer.by, time)
    return record


def checked_size(record: object, size: int, max_bytes: int) -> int:
    if size > max_bytes:
        raise LimitExceededError("checkpoint size", size, max_bytes)
    if (names := len(msgspec.msgpack.encode(record))) > MAX_RECORD_NAMES_BYTES:
        raise LimitExceededError("keys and names", names, MAX_RECORD_NAMES_BYTES)
    return size


def _declare_status(generation: Generation, record: WritesRecord) -> None:
    if record.checkpoint_id == generation.head_id:
        generation.status = record.status
    else:
        generation.early_status = (record.checkpoint_id, record.status)


def _count_checkpoint(generation: Generation, record: CheckpointRecord) -> None:
    """A root checkpoint also becomes the head."""
    generation.checkpoints += 1
    if record.pruned:
        generation.pruned += 1
    elif not record.namespace:
        set_head(generation, StoredCheckpoint(record))
        if generation.early_status and generation.early_status[0] == record.id:
            generation.status, generation.early_status = generation.early_status[1], None
