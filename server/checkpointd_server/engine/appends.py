"""Put and PutWrites."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import history as stored
from checkpointd_server.engine import keys, prune, records, revisions
from checkpointd_server.engine.history import Step
from checkpointd_server.engine.records import SECOND, CheckpointRecord, History, Life, Stored, WritesRecord
from checkpointd_server.engine.runner import Once, Runner
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.engine.upload import Upload, cold_definitions
from checkpointd_server.errors import AlreadyExistsError, LimitExceededError, ServiceError, quote
from checkpointd_server.stores.base import Record

Response = TypeVar("Response", pb.PutResponse, pb.PutWritesResponse)

_MAX_NAMES_BYTES = 4 << 20
_TRIM_EVERY = 32
"""Keep-last is applied after so many checkpoints, or by the sweeper soon after the last."""


class Appendix:
    """Checkpoints and writes in their stored form, but for their time and place."""

    def __init__(
        self, upload: Upload, max_bytes: int, checkpoints: Sequence[pb.Checkpoint], writes: Sequence[pb.TaskWrites]
    ) -> None:
        self.upload = upload
        self.deliveries = [_writes_record(upload, task) for task in writes if task.writes or task.status]
        self.checkpoints = [_checkpoint_record(upload, checkpoint) for checkpoint in checkpoints]
        self.size = 0
        for delivery in self.deliveries:
            self.size += _check_size(delivery, stored.written_values([delivery]), max_bytes)
        for checkpoint in self.checkpoints:
            self.size += _check_size(checkpoint, Step(checkpoint).stored_values(), max_bytes)

    def append(self, life: Life, now: int) -> list[Record]:
        """Gives each its place in commit order, and moves the thread's head and status."""
        history, added = life.history, list[Record]()
        appended: list[WritesRecord | CheckpointRecord] = [*self.deliveries, *self.checkpoints]
        for record in appended:
            history.sequence += 1
            record.sequence, record.time = history.sequence, now
            if isinstance(record, WritesRecord):
                added.append(stored.writes_record(history.space, record))
                _declare_status(history, record)
            else:
                added += stored.checkpoint_records(history.space, record)
                _move_head(history, record)
            if record.run_id and record.run_id != history.last_run:
                history.last_run = record.run_id
                added.append(stored.run_record(history.space, life.tenant, record.run_id))
        return added


def values_of(checkpoints: Sequence[pb.Checkpoint], writes: Sequence[pb.TaskWrites]) -> Iterator[pb.Value]:
    for checkpoint in checkpoints:
        yield from checkpoint.values.values()
        yield from checkpoint.runtime_values.values()
    yield from (write.value for task in writes for write in task.writes)


async def put(runner: Runner, tenant: str, request: pb.PutRequest) -> pb.PutResponse:
    request.checkpoint.id = request.checkpoint.id or str(uuid.uuid4())
    return await _append(runner, tenant, request, pb.PutResponse)


async def put_writes(runner: Runner, tenant: str, request: pb.PutWritesRequest) -> pb.PutWritesResponse:
    if any(task.writes or task.status for task in request.writes):
        return await _append(runner, tenant, request, pb.PutWritesResponse)

    async def nothing(txn: Transaction) -> pb.PutWritesResponse:
        return pb.PutWritesResponse(revision=txn.revision)

    return await runner.read(keys.thread(tenant, request.thread_id), nothing)


async def _append(
    runner: Runner, tenant: str, request: pb.PutRequest | pb.PutWritesRequest, kind: type[Response]
) -> Response:
    checkpoints: list[pb.Checkpoint] = []
    follow_head = False
    if isinstance(request, pb.PutRequest):
        checkpoints, follow_head = request.earlier[:], request.follow_head
        checkpoints.append(request.checkpoint)
    writes, definitions = request.writes[:], request.definitions[:]
    changes = request.changes if request.HasField("changes") else None
    appendix: Appendix | None = None
    trim = False

    async def operation(txn: Transaction) -> Response:
        nonlocal appendix, trim
        revisions.check(txn, request.condition)
        life = txn.open_life(tenant, request.thread_id)
        history = life.history
        if changes:  # refused before anything is staged
            revisions.apply_changes(msgspec.structs.replace(life, labels=dict(life.labels)), changes)
        await _check_new(txn, history, checkpoints)
        parent_id = checkpoints[0].parent_id if checkpoints else ""
        if follow_head and not parent_id:
            parent_id = await _head_of(txn, history, checkpoints[0].namespace)
        if not (appendix and appendix.upload.can_resume(txn, history)):
            upload, cold = Upload(history), cold_definitions(definitions) if parent_id else None
            predecessors = await _predecessors(txn, history, checkpoints[0], parent_id, cold) if cold else {}
            await upload.resolve(txn, definitions, values_of(checkpoints, writes), predecessors)
            appendix = Appendix(upload, txn.settings.max_checkpoint_bytes, checkpoints, writes)
        await appendix.upload.stage(txn, history)
        if checkpoints:
            appendix.checkpoints[0].parent_id = parent_id

        before = (history.status, life.writer)
        for key, sealed in appendix.append(life, txn.now):
            txn.put(key, sealed, history)
        if changes:
            revisions.apply_changes(life, changes)
        revisions.advance(txn, life, request.condition.writer_id)
        revisions.touch(txn, life, relist=not life.writer or before != (history.status, life.writer))
        if checkpoints and 0 < revisions.keep_last(txn, life) < history.checkpoints:
            history.untrimmed += len(checkpoints)
            trim = history.untrimmed >= max(_TRIM_EVERY, history.checkpoints // 4)
            txn.tidy_by(txn.now + SECOND)
        txn.on_commit(appendix.upload.remember)

        response = kind(revision=life.revision, value_id_prefix=appendix.upload.prefix)
        if isinstance(response, pb.PutResponse):
            response.checkpoint_id, response.parent_id = appendix.checkpoints[-1].id, appendix.checkpoints[-1].parent_id
            response.create_time.FromMicroseconds(txn.now)
        return response

    thread = keys.thread(tenant, request.thread_id)
    response = await runner.write_once(thread, Once(request.request_id, kind), operation)
    runner.offered_bytes += appendix.size if appendix else 0
    if trim:
        with suppress(ServiceError):  # the write stands, and the sweeper will trim
            await runner.write(thread, prune.tidy, frees=True)
    return response


async def _check_new(txn: Transaction, history: History, checkpoints: Sequence[pb.Checkpoint]) -> None:
    for one in checkpoints:
        if await txn.probe(keys.checkpoint(history.space, keys.checkpoint_hash(one.namespace, one.id))):
            raise AlreadyExistsError(f"the checkpoint {quote(one.id)} is already stored, and history never changes")


async def _head_of(txn: Transaction, history: History, namespace: str) -> str:
    if not namespace:
        return history.head_id
    head = await stored.find_step(txn, history, namespace, "")
    return head.checkpoint.id if head else ""


async def _predecessors(
    txn: Transaction, history: History, checkpoint: pb.Checkpoint, parent_id: str, cold: set[bytes]
) -> dict[bytes, Stored]:
    parent = await stored.find_step(txn, history, checkpoint.namespace, parent_id)
    before = parent.checkpoint.values if parent else {}
    return {value.id: before[key] for key, value in checkpoint.values.items() if value.id in cold and key in before}


def _checkpoint_record(upload: Upload, checkpoint: pb.Checkpoint) -> CheckpointRecord:
    owner = checkpoint.owner
    return CheckpointRecord(
        sequence=0,
        time=0,
        namespace=checkpoint.namespace,
        id=checkpoint.id,
        parent_id=checkpoint.parent_id,
        metadata=upload.store(checkpoint.metadata) if checkpoint.HasField("metadata") else None,
        values={key: upload.store(value) for key, value in sorted(checkpoint.values.items())},
        runtime_values={key: upload.store(value) for key, value in sorted(checkpoint.runtime_values.items())},
        runtime=checkpoint.runtime,
        nodes=list(checkpoint.nodes),
        next=list(checkpoint.next),
        status=checkpoint.status or (pb.STATUS_UNFINISHED if checkpoint.next else pb.STATUS_FINISHED),
        delta_keys=list(checkpoint.delta_keys),
        owner=records.Owner(owner.namespace, owner.checkpoint_id, owner.persistent) if owner.checkpoint_id else None,
        run_id=checkpoint.run_id,
    )


def _writes_record(upload: Upload, task: pb.TaskWrites) -> WritesRecord:
    writes = [records.Write(write.index, write.key, upload.store(write.value), write.amends) for write in task.writes]
    place = (task.namespace, task.checkpoint_id, task.task_id, task.task_path)
    return WritesRecord(0, 0, *place, writes, task.status, task.run_id, task.runtime)


def _check_size(record: object, values: Iterator[Stored | None], max_bytes: int) -> int:
    size = sum(len(value) if isinstance(value, bytes) else value[1] for value in values if value)
    if size > max_bytes:
        raise LimitExceededError("checkpoint size", size, max_bytes)
    if (names := len(msgspec.msgpack.encode(record))) > _MAX_NAMES_BYTES:
        raise LimitExceededError("keys and names", names, _MAX_NAMES_BYTES)
    return size


def _declare_status(history: History, delivery: WritesRecord) -> None:
    if delivery.status and not delivery.namespace:
        if delivery.checkpoint_id == history.head_id:
            history.status = delivery.status
        else:
            history.early_status = (delivery.checkpoint_id, delivery.status)


def _move_head(history: History, checkpoint: CheckpointRecord) -> None:
    history.checkpoints += 1
    if not checkpoint.namespace:
        stored.set_head(history, Step(checkpoint))
        if history.early_status and history.early_status[0] == checkpoint.id:
            history.status, history.early_status = history.early_status[1], None
