"""Stored records as the contract's messages."""

from collections.abc import Iterable
from typing import cast

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import whole
from checkpointd_server.engine.download import Download
from checkpointd_server.engine.history import Step, merge_writes
from checkpointd_server.engine.records import Life, ReceiptRecord, Write, WritesRecord


async def prepare(download: Download, steps: Iterable[Step], *, state: bool = True) -> None:
    steps = list(steps)
    values = (value for step in steps for value in step.stored_values()) if state else ()
    await download.prepare(values, (step.checkpoint.metadata for step in steps))


def fill_checkpoint(view: pb.Checkpoint, step: Step, download: Download, *, state: bool = True) -> None:
    record = step.checkpoint
    view.id, view.namespace, view.parent_id = record.id, record.namespace, record.parent_id
    view.runtime, view.run_id, view.status = record.runtime, record.run_id, cast(pb.Status, record.status)
    view.nodes.extend(record.nodes)
    view.next.extend(record.next)
    view.delta_keys.extend(record.delta_keys)
    view.create_time.FromMicroseconds(record.time)
    if owner := record.owner:
        view.owner.namespace, view.owner.checkpoint_id = owner.namespace, owner.checkpoint_id
        view.owner.persistent = owner.persistent
    if record.metadata is not None:
        download.add(view.metadata, record.metadata, always_whole=True)
    download.bytes += 100 + len(record.id) + len(record.namespace) + len(record.parent_id)
    if state:
        for views, values in ((view.values, record.values), (view.runtime_values, record.runtime_values)):
            for key, value in values.items():
                download.bytes += len(key) + 20
                download.add(views[key], value)
        last = {delivery.task_id: delivery.sequence for delivery in step.deliveries if delivery.writes}
        recency = {task_id: rank for rank, task_id in enumerate(sorted(last, key=last.__getitem__))}
        for delivery, writes in merge_writes(step.deliveries):
            fill_writes(view.writes.add(recency=recency[delivery.task_id]), delivery, writes, download)


def fill_writes(view: pb.TaskWrites, delivery: WritesRecord, writes: Iterable[Write], download: Download) -> None:
    view.task_id, view.task_path, view.run_id = delivery.task_id, delivery.task_path, delivery.run_id
    view.runtime = delivery.runtime
    download.bytes += 50 + len(delivery.task_id) + len(delivery.task_path)
    for write in writes:
        download.bytes += len(write.key) + 20
        download.add(view.writes.add(index=write.index, key=write.key, amends=write.amends).value, write.value)


def thread(life: Life) -> pb.Thread:
    history = life.history
    view = pb.Thread(
        thread_id=life.thread_id,
        revision=life.revision,
        labels=life.labels,
        status=cast(pb.Status, history.status),
        head_id=history.head_id,
        next=history.next,
        size_bytes=history.size + life.released_size,
        checkpoint_count=history.checkpoints,
        generation=life.generation,
    )
    view.create_time.FromMicroseconds(life.created)
    view.update_time.FromMicroseconds(life.updated)
    if life.expires:
        view.expire_time.FromMicroseconds(life.expires)
    if life.ttl is not None:
        view.retention.ttl.FromMicroseconds(life.ttl)
    if life.keep_last is not None:
        view.retention.keep_last = life.keep_last
    if life.origin:
        view.forked_from.thread_id, view.forked_from.checkpoint_id = life.origin
    return view


def receipt(record: ReceiptRecord) -> pb.Receipt:
    view = pb.Receipt(key=record.key, idempotency_key=record.idempotency_key)
    view.create_time.FromMicroseconds(record.time)
    for value, data in ((view.arguments, record.arguments), (view.result, record.result)):
        if data is not None:
            whole.fill(value, data)
    return view
