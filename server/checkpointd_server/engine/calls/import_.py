"""Import: a whole thread from a stream of parts."""

import os
from collections.abc import AsyncIterator, Sequence

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Generation, Hold, ReceiptRecord, ThreadState
from checkpointd_server.engine.history import retention
from checkpointd_server.engine.history.append import PendingAppend, values_of
from checkpointd_server.engine.history.changes import apply_changes, replace_graph
from checkpointd_server.engine.history.checkpoints import next_generation
from checkpointd_server.engine.history.staging import StagedThread, Target
from checkpointd_server.engine.history.tree import PRUNED_MARK_FORMAT
from checkpointd_server.engine.settings import MAX_LOCAL_ID_BYTES, MAX_TAGS
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import whole
from checkpointd_server.engine.values.write import ValueWriter
from checkpointd_server.errors import InvalidArgumentError, PermissionDeniedError, quote
from checkpointd_server.stores.base import Record

_PARTS_AT_A_TIME = 256


def validate(request: pb.ImportRequest) -> None:
    """Checks one message of the stream."""
    validation.text("request id", request.request_id)
    validation.condition(request.condition)
    if request.condition.writer_id:
        raise InvalidArgumentError("an import takes no writer id")
    for part in request.parts:
        validation.definitions(part.definitions)
        names = [value.id for value in values_of([part.checkpoint], [part.writes])]
        names += (piece.source_id for definition in part.definitions for piece in definition.parts)
        if any(len(name) > MAX_LOCAL_ID_BYTES for name in names):
            raise InvalidArgumentError("an import names values only by the local ids that it defines")
        if part.definitions and part.WhichOneof("part") not in ("checkpoint", "writes"):
            raise InvalidArgumentError("only a checkpoint or writes can bring definitions")
        _validate_part(part)


def _validate_part(part: pb.ThreadPart) -> None:
    match part.WhichOneof("part"):
        case "thread":
            row = part.thread
            validation.thread(row)
            validation.text("origin", row.forked_from.thread_id, row.forked_from.checkpoint_id)
            validation.labels(row.labels)
            validation.retention(row.retention)
            validation.graph(row.graph)
            if row.HasField("hold"):
                validation.text("reason", row.hold.reason, required=True)
                validation.text("name of who placed the hold", row.hold.by)
                validation.time("create_time", row.hold.create_time)
            validation.count("tags of a thread", len(row.tags), MAX_TAGS)
            validation.text("tag", *row.tags, required=True)
            if not set(row.fixed_labels) <= set(row.labels):
                raise InvalidArgumentError("`fixed_labels` names a label that the thread lacks")
            if not 0 <= row.generation <= 2**30:
                raise InvalidArgumentError("the generation must be between 0 and 2^30")
            for name in ("create_time", "update_time", "expire_time"):
                validation.time(name, getattr(row, name))
        case "checkpoint":
            validation.text("checkpoint id", part.checkpoint.id, required=True)
            validation.time("create_time", part.checkpoint.create_time)
            validation.checkpoint(part.checkpoint)
        case "writes":
            validation.task_writes(task := part.writes)
            if task.HasField("answer"):
                validation.answer(task.answer)
                validation.time("create_time", task.answer.create_time)
                if {field.name for field, _ in task.ListFields()} != {"checkpoint_id", "answer"}:
                    raise InvalidArgumentError("the writes that hold an answer have only it and the checkpoint id")
        case "receipt":
            validation.text("receipt key", part.receipt.key, required=True)
            validation.text("idempotency key", part.receipt.idempotency_key, required=True)
            validation.time("create_time", part.receipt.create_time)
            for name in ("arguments", "result"):
                if part.receipt.HasField(name):
                    validation.small_value(f"receipt {name}", getattr(part.receipt, name))
        case _ if not (part.release or part.end):
            raise InvalidArgumentError("a part is empty, or of a kind that this release lacks: upgrade checkpointd")


def audit(row: pb.Thread, _: object) -> dict[str, object]:
    return {"held": True} if row.HasField("hold") else {}


async def in_order(requests: AsyncIterator[pb.ImportRequest]) -> AsyncIterator[pb.ImportRequest]:
    """Raises unless the stream is one `thread`, other parts, and one `end`."""
    begun = ended = False
    async for request in requests:
        for part in request.parts:
            if ended or begun == part.HasField("thread"):
                raise InvalidArgumentError("an import is one `thread` part, then the others, and then one `end`")
            begun, ended = True, part.end
        if not begun:
            raise InvalidArgumentError("the first message of an import must start with the `thread` part")
        yield request
    if not ended:
        raise InvalidArgumentError("the stream ended before its `end` part, so nothing was imported")


async def import_thread(
    context: CallContext, first: pb.ImportRequest, rest: AsyncIterator[pb.ImportRequest]
) -> pb.ImportResponse:
    """The messages must come from `in_order`."""
    row = first.parts[0].thread
    target = Target(context, row.thread_id, RequestKey(first.request_id, pb.ImportResponse), first.condition)
    if row.HasField("hold"):
        context.runner.codec.require(2, "a hold")
        if context.access != "admin":
            raise PermissionDeniedError(f"the thread {quote(row.thread_id)} is on hold: import it with an admin token")

    def set_times(txn: Transaction, state: ThreadState) -> None:
        if row.HasField("hold"):
            state.hold = Hold(row.hold.reason, row.hold.by, row.hold.create_time.ToMicroseconds() or txn.now)
        state.created = row.create_time.ToMicroseconds() or row.update_time.ToMicroseconds() or txn.now
        state.updated = state.listed = row.update_time.ToMicroseconds() or txn.now
        retention.stamp_expiry(txn, state)
        if row.expire_time.ToMicroseconds() > txn.now and not state.hold:
            state.expires = row.expire_time.ToMicroseconds()

    async def create() -> pb.ImportResponse:
        async with StagedThread(target) as staged:
            importer = _Importer(target, staged, row, await context.runner.now())
            await importer.add(first.parts[1:])
            async for request in rest:
                await importer.add(request.parts)
            await importer.finish(row)
            return await staged.publish(set_times)

    response = await target.create_once(create)
    if first.condition.expected_revision:
        context.runner.wake_sweeper.set()
    return response


class _Importer:
    """Stores parts a batch at a time. Of earlier batches it keeps only names, and reads back what is copied."""

    def __init__(
        self, target: Target[pb.ImportResponse], staged: StagedThread[pb.ImportResponse], row: pb.Thread, now: int
    ) -> None:
        self._runner, self._thread, self._staged, self._now = target.context.runner, target.thread, staged, now
        self._codec = self._runner.codec
        self._id_prefix = os.urandom(8)
        self._names: set[bytes] = set()
        """The generation's local ids, and the keys of its checkpoints and receipts, which are longer."""
        self._has_unflushed = False
        state = staged.state
        fixed = {name: row.labels[name] for name in row.fixed_labels}
        changes = pb.ThreadChanges(labels=row.labels, retention=row.retention, fixed_labels=fixed)
        apply_changes(self._codec, state, changes)
        if row.HasField("forked_from"):
            state.origin = (row.forked_from.thread_id, row.forked_from.checkpoint_id)
        if row.generation > 1:
            state.generation_number = state.first_generation_number = row.generation
            state.current = Generation(keys.generation_prefix(state.prefix, row.generation), status=pb.STATUS_FINISHED)

    async def add(self, parts: Sequence[pb.ThreadPart]) -> None:
        batch: list[pb.ThreadPart] = []
        for part in parts:
            if not (part.release or part.end):
                batch.append(part)
            if part.release or len(batch) == _PARTS_AT_A_TIME:
                await self._store(batch)
                batch = []
            if part.release:
                await self._staged.add([next_generation(self._codec, self._staged.state)])
                self._staged.state.current.size = 0  # As after a Release, the summary counts for no generation.
                self._names.clear()
        await self._store(batch)

    async def finish(self, row: pb.Thread) -> None:
        for name, checkpoint_id in row.tags.items():
            self._codec.require(2, "a tag")
            if keys.checkpoint_hash("", checkpoint_id) not in self._names:
                raise InvalidArgumentError(f"the tag {quote(name)} names a checkpoint that the thread lacks")
        self._staged.state.tags = dict(row.tags)
        await self._staged.add(replace_graph(self._codec, self._staged.state, row.graph))

    async def _store(self, parts: list[pb.ThreadPart]) -> None:
        if not parts:
            return
        staged, generation = self._staged, self._staged.state.current
        definitions = [definition for part in parts for definition in part.definitions]
        for definition in definitions:
            self._check_unique(definition.id, f"the local id 0x{definition.id.hex()}")

        async def resolve(txn: Transaction) -> ValueWriter:
            values = ValueWriter(generation, self._id_prefix)
            named = values_of([part.checkpoint for part in parts], [part.writes for part in parts])
            await values.resolve(txn, definitions, named)
            return values

        if self._has_unflushed:
            await staged.flush()
        values, self._has_unflushed = await self._runner.read(self._thread, resolve), True
        for part in parts:
            await staged.add([self._receipt(part.receipt)] if part.HasField("receipt") else self._append(values, part))
        generation.log_end, last = values.log_end, False
        while not last:
            batch, last = await values.next_batch(self._codec)
            await staged.add(batch)
            values.drop(batch)

    def _append(self, values: ValueWriter, part: pb.ThreadPart) -> list[Record]:
        new = [part.checkpoint] if part.HasField("checkpoint") else []
        pending = PendingAppend(values, self._runner.settings.max_checkpoint_bytes, new, [part.writes])
        if part.checkpoint.restored or part.writes.HasField("answer"):
            self._codec.require(2, "a thread that has been undone, restored or answered")
        for record in pending.checkpoints:
            if record.pruned:
                self._codec.require(PRUNED_MARK_FORMAT, "a thread whose delta keys keep pruned checkpoints")
            self._check_unique(keys.checkpoint_hash(record.namespace, record.id), f"the checkpoint {quote(record.id)}")
            has_parent = keys.checkpoint_hash(record.namespace, record.parent_id) in self._names
            record.had_parent = has_parent and bool(record.delta_keys)
        return pending.append(
            self._codec, self._staged.state, part.checkpoint.create_time.ToMicroseconds() or self._now
        )

    def _receipt(self, receipt: pb.Receipt) -> Record:
        key = keys.receipt(self._staged.state.current.prefix, receipt.key)
        self._check_unique(key, f"the receipt {quote(receipt.key)}")
        arguments, result = (whole.to_bytes(value) or None for value in (receipt.arguments, receipt.result))
        time = receipt.create_time.ToMicroseconds() or self._now
        return key, self._codec.dump(key, ReceiptRecord(time, receipt.key, receipt.idempotency_key, arguments, result))

    def _check_unique(self, name: bytes, what: str) -> None:
        if name in self._names:
            raise InvalidArgumentError(f"{what} comes twice in one generation")
        self._names.add(name)
