"""Export and Import: a whole thread as a stream of parts."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import history as stored
from checkpointd_server.engine import keys, records, revisions, views, whole
from checkpointd_server.engine.appends import Appendix, values_of
from checkpointd_server.engine.builder import Builder, check_vacant
from checkpointd_server.engine.download import Download
from checkpointd_server.engine.history import Step
from checkpointd_server.engine.records import CheckpointRecord, History, Life, ReceiptRecord, WritesRecord
from checkpointd_server.engine.runner import Once, Runner, answer_of
from checkpointd_server.engine.threads import identify, next_generation
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.engine.upload import Upload
from checkpointd_server.errors import (
    AlreadyExistsError,
    ConflictError,
    InvalidArgumentError,
    LeaseHeldError,
    NotFoundError,
    UnavailableError,
    quote,
)

Send = Callable[[pb.ExportResponse], Awaitable[None]]

_MESSAGE_BYTES = 1 << 20
_PARTS_AT_A_TIME = 256


async def export_thread(runner: Runner, tenant: str, request: pb.ExportRequest, send: Send) -> None:
    started = False

    async def operation(txn: Transaction) -> None:
        nonlocal started
        if started:
            raise UnavailableError("the thread was pruned or deleted while it was exported: export it again")
        if not (life := txn.life):
            raise NotFoundError(f"there is no thread {quote(request.thread_id)}")
        response = pb.ExportResponse(parts=[pb.ThreadPart(thread=views.thread(life))])
        response.parts[0].thread.generation = life.first_generation
        size = 0
        async for part in _generations(txn, life):
            if (size := size + part.ByteSize()) > _MESSAGE_BYTES:
                started = True
                await send(response)
                response, size = pb.ExportResponse(), part.ByteSize()
            response.parts.append(part)
        await send(response)

    await runner.read(keys.thread(tenant, request.thread_id), operation)


async def _generations(txn: Transaction, life: Life) -> AsyncIterator[pb.ThreadPart]:
    for number in range(life.first_generation, life.generation + 1):
        history = await stored.open_generation(txn, number)
        assert history
        async for part in _history(txn, history):
            yield part
        async for page in txn.scan(keys.under(history.space + b"e"), 50):
            for record in page:
                yield pb.ThreadPart(receipt=views.receipt(records.load(*record, ReceiptRecord)))
        yield pb.ThreadPart(end=True) if number == life.generation else pb.ThreadPart(release=True)


async def _history(txn: Transaction, history: History) -> AsyncIterator[pb.ThreadPart]:
    tree = await stored.load_tree(txn, history)
    events: list[CheckpointRecord | WritesRecord] = [*tree.orphans]
    for step in tree.steps.values():
        events += [step.checkpoint, *step.deliveries]
    events.sort(key=lambda event: event.sequence)
    download, labels = Download(txn, history.space, pb.Sharing(), oldest_first=True), dict[bytes, bytes]()
    at = 0
    while ahead := events[at : at + _PARTS_AT_A_TIME]:
        await views.prepare(download, (Step(event) for event in ahead if isinstance(event, CheckpointRecord)))
        await download.prepare(stored.written_values(event for event in ahead if isinstance(event, WritesRecord)))
        batch = pb.ExportResponse()
        for event in ahead:
            _fill(batch.parts.add(), event, download)
            if download.bytes > _MESSAGE_BYTES:
                break
        defined = pb.ThreadPart()
        await download.finish(defined.definitions.add)
        download.next_response()
        at += len(batch.parts)
        definitions = {definition.id: definition for definition in defined.definitions}
        for part in batch.parts:
            _label(part, definitions, labels)
            yield part


def _fill(part: pb.ThreadPart, event: CheckpointRecord | WritesRecord, download: Download) -> None:
    if isinstance(event, CheckpointRecord):
        views.fill_checkpoint(part.checkpoint, Step(event), download)
    else:
        part.writes.MergeFrom(pb.TaskWrites(namespace=event.namespace, checkpoint_id=event.checkpoint_id))
        part.writes.status = event.status  # type: ignore[assignment]
        views.fill_writes(part.writes, event, event.writes, download)


def _label(part: pb.ThreadPart, definitions: dict[bytes, pb.Definition], labels: dict[bytes, bytes]) -> None:
    """Moves the definitions that the part is the first to use into it, and puts labels in place of stored ids."""
    values = list(_values(part))
    new = {value.id for value in values if value.id and value.id not in labels}
    while new:  # they were made in the order of the parts
        definition = definitions.pop(next(iter(definitions)))
        new.remove(definition.id)
        number = len(labels) + 1
        labels[definition.id] = number.to_bytes((number.bit_length() + 7) // 8)
        definition.id = labels[definition.id]
        for piece in definition.parts:
            piece.source_id = piece.source_id and labels[piece.source_id]
        part.definitions.append(definition)
    for value in values:
        if value.id:
            value.id = labels[value.id]


def _values(part: pb.ThreadPart) -> Iterator[pb.Value]:
    return values_of([part.checkpoint], [part.writes])


async def import_thread(
    runner: Runner, tenant: str, first: pb.ImportRequest, rest: AsyncIterator[pb.ImportRequest]
) -> pb.ImportResponse:
    """The transport has checked that the parts come as `ThreadPart` says, up to and with `end`."""
    row, once = first.parts[0].thread, Once(first.request_id, pb.ImportResponse)
    builder = Builder(runner, tenant, row.thread_id, first.condition)

    async def answered(txn: Transaction) -> pb.ImportResponse | None:
        if (answer := await answer_of(txn, once)) is not None:
            identify(answer.thread, row.thread_id, txn.life)
        return answer

    async def look_at_target(txn: Transaction) -> pb.ImportResponse | None:
        if (answer := await answered(txn)) is None:
            check_vacant(txn, row.thread_id, first.condition)
        return answer

    def set_times(txn: Transaction, life: Life) -> None:
        life.created = row.create_time.ToMicroseconds() or row.update_time.ToMicroseconds() or txn.now
        life.updated = life.listed = row.update_time.ToMicroseconds() or txn.now
        revisions.stamp_expiry(txn, life)
        if row.expire_time.ToMicroseconds() > txn.now:
            life.expires = row.expire_time.ToMicroseconds()

    try:
        if answer := await runner.read(builder.thread, look_at_target):
            return answer
        intake = _Intake(runner, builder, row, await runner.now())
        await intake.add(first.parts[1:])
        async for request in rest:
            await intake.add(request.parts)
        response = await builder.publish(once, set_times)
    except (AlreadyExistsError, ConflictError, LeaseHeldError):
        if answer := await runner.read(builder.thread, answered):  # an earlier attempt has finished meanwhile
            return answer
        raise
    finally:
        await builder.abandon()
    if first.condition.expected_revision:
        runner.note_freed()
    return response


class _Intake:
    """Stores parts a batch at a time. Of earlier batches it keeps only names, and reads back what is copied."""

    def __init__(self, runner: Runner, builder: Builder, row: pb.Thread, now: int) -> None:
        self._runner, self._builder, self._now = runner, builder, now
        self._prefix = os.urandom(8)
        self._names: set[bytes] = set()
        """The keys of the generation's checkpoints and receipts, which are too long to be taken for its labels."""
        self._unflushed = False
        life = builder.life
        revisions.apply_changes(life, pb.ThreadChanges(labels=row.labels, retention=row.retention))
        if row.HasField("forked_from"):
            life.origin = (row.forked_from.thread_id, row.forked_from.checkpoint_id)
        if row.generation > 1:
            life.generation = life.first_generation = row.generation
            life.history = History(keys.space(life.prefix, row.generation), status=pb.STATUS_FINISHED)

    async def add(self, parts: Sequence[pb.ThreadPart]) -> None:
        batch: list[pb.ThreadPart] = []
        for part in parts:
            if not (part.release or part.end):
                batch.append(part)
            if part.release or len(batch) == _PARTS_AT_A_TIME:
                await self._store(batch)
                batch = []
            if part.release:
                await self._builder.add([next_generation(self._builder.life)])
                self._builder.life.history.size = 0  # as after a Release, the summary counts for no generation
                self._names.clear()
        await self._store(batch)

    async def _store(self, parts: list[pb.ThreadPart]) -> None:
        if not parts:
            return
        builder, life = self._builder, self._builder.life
        definitions = [definition for part in parts for definition in part.definitions]
        for definition in definitions:
            self._claim(definition.id, f"the label 0x{definition.id.hex()}")

        async def resolve(txn: Transaction) -> Upload:
            upload = Upload(life.history, self._prefix)
            await upload.resolve(txn, definitions, (value for part in parts for value in _values(part)))
            return upload

        if self._unflushed:
            await builder.flush()
        upload, self._unflushed = await self._runner.read(builder.thread, resolve), True
        for part in parts:
            if part.HasField("receipt"):
                await builder.add([self._receipt(part.receipt)])
                continue
            checkpoints = [part.checkpoint] if part.HasField("checkpoint") else []
            for checkpoint in checkpoints:
                hashed = keys.checkpoint_hash(checkpoint.namespace, checkpoint.id)
                self._claim(hashed, f"the checkpoint {quote(checkpoint.id)}")
            appendix = Appendix(upload, self._runner.settings.max_checkpoint_bytes, checkpoints, [part.writes])
            await builder.add(appendix.append(life, part.checkpoint.create_time.ToMicroseconds() or self._now))
        life.history.log_end, last = upload.log_end, False
        while not last:
            batch, last = await upload.take()
            await builder.add(batch)
            upload.drop(batch)

    def _receipt(self, receipt: pb.Receipt) -> tuple[bytes, bytes]:
        key = keys.receipt(self._builder.life.history.space, receipt.key)
        self._claim(key, f"the receipt {quote(receipt.key)}")
        arguments, result = (whole.to_bytes(value) or None for value in (receipt.arguments, receipt.result))
        time = receipt.create_time.ToMicroseconds() or self._now
        return key, records.dump(key, ReceiptRecord(time, receipt.key, receipt.idempotency_key, arguments, result))

    def _claim(self, name: bytes, what: str) -> None:
        if name in self._names:
            raise InvalidArgumentError(f"{what} comes twice in one generation")
        self._names.add(name)
