"""Stored records as the contract's messages."""

from collections.abc import Iterable, Sequence
from typing import cast

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format.records import (
    Answer,
    Hold,
    Interrupt,
    ReceiptRecord,
    ThreadState,
    Write,
    WritesRecord,
)
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint, merge_writes
from checkpointd_server.engine.values import whole
from checkpointd_server.engine.values.read import ValueReader


def sharing_of(request: pb.GetRequest | pb.ListRequest | pb.ListDeltasRequest) -> pb.Sharing | None:
    return request.sharing if request.HasField("sharing") else None


async def prepare(reader: ValueReader, checkpoints: Sequence[StoredCheckpoint], *, state: bool = True) -> None:
    values = (value for one in checkpoints for value in one.values()) if state else ()
    await reader.prepare(values, (one.record.metadata for one in checkpoints))


def fill_checkpoint(view: pb.Checkpoint, stored: StoredCheckpoint, reader: ValueReader, *, state: bool = True) -> None:
    record = stored.record
    view.id, view.namespace, view.parent_id = record.id, record.namespace, record.parent_id
    view.runtime, view.run_id, view.status = record.runtime, record.run_id, cast(pb.Status, record.status)
    view.pruned, view.preview, view.restored = record.pruned, record.preview, record.restored
    view.edited, view.next_picked = record.edited, record.next_picked
    view.nodes.extend(record.nodes)
    view.next.extend(record.next)
    view.delta_keys.extend(record.delta_keys)
    view.create_time.FromMicroseconds(record.time)
    if owner := record.owner:
        view.owner.namespace, view.owner.checkpoint_id = owner.namespace, owner.checkpoint_id
        view.owner.persistent = owner.persistent
    if record.metadata is not None:
        reader.add(view.metadata, record.metadata, always_whole=True)
    reader.bytes += 100 + len(record.id) + len(record.namespace) + len(record.parent_id) + len(record.preview)
    if state:
        for views, values in ((view.values, record.values), (view.runtime_values, record.runtime_values)):
            for key, value in values.items():
                reader.bytes += len(key) + 20
                reader.add(views[key], value)
        last = {task.task_id: task.sequence for task in stored.writes if task.writes}
        recency = {task_id: rank for rank, task_id in enumerate(sorted(last, key=last.__getitem__))}
        for task, writes in merge_writes(stored.writes):
            fill_writes(view.writes.add(recency=recency[task.task_id]), task, writes, reader)


def fill_writes(view: pb.TaskWrites, task: WritesRecord, writes: Iterable[Write], reader: ValueReader) -> None:
    view.task_id, view.task_path, view.run_id, view.runtime = task.task_id, task.task_path, task.run_id, task.runtime
    reader.bytes += 50 + len(task.task_id) + len(task.task_path)
    for write in writes:
        reader.bytes += len(write.key) + 20
        reader.add(view.writes.add(index=write.index, key=write.key, amends=write.amends).value, write.value)


def thread(state: ThreadState) -> pb.Thread:
    current = state.current
    view = pb.Thread(
        thread_id=state.thread_id,
        revision=state.revision,
        labels=state.labels,
        status=cast(pb.Status, current.status),
        head_id=current.head_id,
        next=current.next,
        size_bytes=current.size + state.released_size,
        checkpoint_count=current.checkpoints - current.pruned,
        generation=state.generation_number,
        preview=current.preview,
        tags=state.tags,
        fixed_labels=state.fixed_labels,
    )
    if current.answered:
        view.answer_time.FromMicroseconds(current.answered)
    view.create_time.FromMicroseconds(state.created)
    view.update_time.FromMicroseconds(state.updated)
    if state.expires:
        view.expire_time.FromMicroseconds(state.expires)
    if state.ttl is not None:
        view.retention.ttl.FromMicroseconds(state.ttl)
    if state.keep_last is not None:
        view.retention.keep_last = state.keep_last
    if state.origin:
        view.forked_from.thread_id, view.forked_from.checkpoint_id = state.origin
    if state.hold:
        view.hold.CopyFrom(hold(state.hold))
    return view


def hold(record: Hold) -> pb.Hold:
    view = pb.Hold(reason=record.reason, by=record.by)
    view.create_time.FromMicroseconds(record.time)
    return view


def interrupt(record: Interrupt) -> pb.Interrupt:
    view = pb.Interrupt(id=record.id, node=record.node)
    if record.value is not None:
        whole.fill(view.value, record.value)
    return view


def answer(record: Answer) -> pb.Answer:
    view = pb.Answer(interrupt_id=record.interrupt_id, by=record.by)
    view.create_time.FromMicroseconds(record.time)
    whole.fill(view.value, record.value)
    return view


def receipt(record: ReceiptRecord) -> pb.Receipt:
    view = pb.Receipt(key=record.key, idempotency_key=record.idempotency_key)
    view.create_time.FromMicroseconds(record.time)
    for value, data in ((view.arguments, record.arguments), (view.result, record.result)):
        if data is not None:
            whole.fill(value, data)
    return view
