"""Export: a whole thread as a stream of parts."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import (
    CheckpointRecord,
    Generation,
    ReceiptRecord,
    ThreadState,
    WritesRecord,
)
from checkpointd_server.engine.history import views
from checkpointd_server.engine.history.append import values_of
from checkpointd_server.engine.history.changes import read_graph
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint, open_generation, written_values
from checkpointd_server.engine.history.rows import existing
from checkpointd_server.engine.history.tree import Tree, load_tree
from checkpointd_server.engine.txn.runner import CallContext
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values.read import ValueReader
from checkpointd_server.errors import UnavailableError

Send = Callable[[pb.ExportResponse], Awaitable[None]]

_MESSAGE_BYTES = 1 << 20
_PARTS_AT_A_TIME = 256


async def export_thread(context: CallContext, request: pb.ExportRequest, send: Send) -> None:
    started = False

    async def operation(txn: Transaction) -> None:
        nonlocal started
        if started:
            raise UnavailableError("the thread was pruned or deleted while it was exported: export it again")
        state = existing(txn, request.thread_id)
        response = pb.ExportResponse(parts=[pb.ThreadPart(thread=views.thread(state))])
        response.parts[0].thread.generation = state.first_generation_number
        if graph := await read_graph(txn, state):
            response.parts[0].thread.graph.CopyFrom(graph)
        size = 0
        async for part in _generations(txn, state):
            if (size := size + part.ByteSize()) > _MESSAGE_BYTES:
                started = True
                await send(response)
                response, size = pb.ExportResponse(), part.ByteSize()
            response.parts.append(part)
        await send(response)

    await context.runner.read(keys.thread(context.tenant, request.thread_id), operation, context.reserve)


async def _generations(txn: Transaction, state: ThreadState) -> AsyncIterator[pb.ThreadPart]:
    for number in range(state.first_generation_number, state.generation_number + 1):
        generation = await open_generation(txn, number)
        assert generation
        async for part in _history(txn, generation):
            yield part
        async for page in txn.scan(keys.under(generation.prefix + b"e"), 50):
            for record in page:
                yield pb.ThreadPart(receipt=views.receipt(txn.codec.load(*record, ReceiptRecord)))
        yield pb.ThreadPart(end=True) if number == state.generation_number else pb.ThreadPart(release=True)


async def _history(txn: Transaction, generation: Generation) -> AsyncIterator[pb.ThreadPart]:
    tree = await load_tree(txn, generation)
    records = await tree.compute(lambda: _in_commit_order(tree))
    reader, local_ids = ValueReader(txn, generation.prefix, pb.Sharing(), oldest_first=True), dict[bytes, bytes]()
    at = 0
    while ahead := records[at : at + _PARTS_AT_A_TIME]:
        await views.prepare(reader, [StoredCheckpoint(one) for one in ahead if isinstance(one, CheckpointRecord)])
        await reader.prepare(written_values(one for one in ahead if isinstance(one, WritesRecord)))
        batch = pb.ExportResponse()
        for record in ahead:
            _fill(batch.parts.add(), record, reader)
            await asyncio.sleep(0)  # Small values need no read, at which other calls would get their turn.
            if reader.bytes > _MESSAGE_BYTES:
                break
        defined = pb.ThreadPart()
        await reader.finish(defined.definitions.add)
        at += len(batch.parts)
        definitions = {definition.id: definition for definition in defined.definitions}
        for part in batch.parts:
            _localize(part, definitions, local_ids)
            yield part
        reader.next_response()
    txn.reserve(-sum(tree.sizes.values()))


def _in_commit_order(tree: Tree) -> list[CheckpointRecord | WritesRecord]:
    records: list[CheckpointRecord | WritesRecord] = [*tree.orphans]
    for checkpoint in tree.checkpoints.values():
        records += [checkpoint.record, *checkpoint.writes]
    return sorted(records, key=lambda record: record.sequence)


def _fill(part: pb.ThreadPart, record: CheckpointRecord | WritesRecord, reader: ValueReader) -> None:
    if isinstance(record, CheckpointRecord):
        views.fill_checkpoint(part.checkpoint, StoredCheckpoint(record), reader)
    else:
        part.writes.MergeFrom(pb.TaskWrites(namespace=record.namespace, checkpoint_id=record.checkpoint_id))
        part.writes.status = record.status  # type: ignore[assignment]
        views.fill_writes(part.writes, record, record.writes, reader)
        part.writes.resumed_ids.extend(record.resumed_ids)
        for interrupt in record.interrupts:
            part.writes.interrupts.append(views.interrupt(interrupt))
            part.writes.interrupts[-1].unchanged = interrupt.unchanged
            reader.bytes += len(interrupt.value or b"")
        if record.answer:
            part.writes.answer.CopyFrom(views.answer(record.answer))
            reader.bytes += len(record.answer.value)


def _localize(part: pb.ThreadPart, definitions: dict[bytes, pb.Definition], local_ids: dict[bytes, bytes]) -> None:
    """Moves the definitions that the part is the first to use into it, and puts local ids in place of stored ids."""
    values = list(values_of([part.checkpoint], [part.writes]))
    new = {value.id for value in values if value.id and value.id not in local_ids}
    while new:  # The definitions were made in the order of the parts.
        definition = definitions.pop(next(iter(definitions)))
        new.remove(definition.id)
        number = len(local_ids) + 1
        local_ids[definition.id] = number.to_bytes((number.bit_length() + 7) // 8)
        definition.id = local_ids[definition.id]
        for piece in definition.parts:
            piece.source_id = piece.source_id and local_ids[piece.source_id]
        part.definitions.append(definition)
    for value in values:
        if value.id:
            value.id = local_ids[value.id]
