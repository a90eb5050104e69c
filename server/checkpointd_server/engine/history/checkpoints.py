"""Reads checkpoints with their writes, as of the transaction's header, and makes their records."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec, missing
from checkpointd_server.engine.format.records import (
    CheckpointRecord,
    Generation,
    StoredValue,
    ThreadState,
    Write,
    WritesRecord,
)
from checkpointd_server.engine.settings import MAX_NEXT_IN_HEADER
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.stores.base import Record, Span


@dataclass(slots=True)
class StoredCheckpoint:
    """A checkpoint and the records of its writes, in commit order."""

    record: CheckpointRecord
    writes: list[WritesRecord] = field(default_factory=list)

    def sequences(self) -> list[int]:
        return [self.record.sequence, *(one.sequence for one in self.writes)]

    def values(self) -> list[StoredValue | None]:
        record = self.record
        return [record.metadata, *record.values.values(), *record.runtime_values.values(), *written_values(self.writes)]


def written_values(records: Iterable[WritesRecord]) -> Iterator[StoredValue]:
    for record in records:
        for write in record.writes:
            yield write.value


def size_of(values: Iterable[StoredValue | None]) -> int:
    size = 0
    for value in values:
        if value:
            size += len(value) if isinstance(value, bytes) else value[1]
    return size


def merge_writes(records: Iterable[WritesRecord]) -> list[tuple[WritesRecord, list[Write]]]:
    """The writes that stand, in the contract's order. Each task's come with one of its records."""
    slots: dict[tuple[str, int], tuple[WritesRecord, Write]] = {}
    for record in records:
        for write in record.writes:
            if write.index < 0 or (record.task_id, write.index) not in slots:
                slots[record.task_id, write.index] = record, write
    tasks: dict[tuple[str, str], tuple[WritesRecord, list[Write]]] = {}
    for record, write in sorted(slots.values(), key=lambda slot: (slot[0].task_path, slot[0].task_id, slot[1].index)):
        tasks.setdefault((record.task_path, record.task_id), (record, []))[1].append(write)
    return list(tasks.values())


def feeds(writes: WritesRecord, child: CheckpointRecord) -> bool:
    """Whether these writes of a parent went into this child, and not into a later branch."""
    return not child.restored and (writes.sequence < child.sequence or writes.run_id == child.run_id)


def runs_of(checkpoints: Iterable[StoredCheckpoint], writes: Iterable[WritesRecord] = ()) -> set[str]:
    runs = {record.run_id for record in writes}
    for one in checkpoints:
        runs.update([one.record.run_id], (record.run_id for record in one.writes))
    return runs - {""}


def set_head(generation: Generation, head: StoredCheckpoint | None) -> None:
    generation.head_id, generation.next, generation.status, generation.preview, generation.answered = "", [], 0, "", 0
    if head:
        generation.head_id, generation.next = head.record.id, head.record.next[:MAX_NEXT_IN_HEADER]
        generation.status, generation.preview = head.record.status, head.record.preview
        for record in head.writes:
            generation.status = record.status or generation.status
            generation.answered = record.answer.time if record.answer else generation.answered


def amendments(records: Iterable[WritesRecord]) -> list[WritesRecord]:
    """What is left of a checkpoint's writes when the thread goes on from it afresh."""
    return [
        msgspec.structs.replace(record, writes=writes, status=0, interrupts=[], resumed_ids=[])
        for record in records
        if (writes := [write for write in record.writes if write.amends])
    ]


def latest(checkpoints: Iterable[StoredCheckpoint], namespace: str = "") -> StoredCheckpoint | None:
    within = (one for one in checkpoints if one.record.namespace == namespace)
    return max(within, key=lambda one: one.record.sequence, default=None)


def generation_number(state: ThreadState, asked: int) -> int:
    """A request counts from the first generation with a positive number, and back from the current one otherwise."""
    return asked if asked > 0 else state.generation_number + asked


async def open_generation(txn: Transaction, asked: int) -> Generation | None:
    if not (state := txn.state):
        return None
    number = generation_number(state, asked)
    if number == state.generation_number:
        return state.current
    if not state.first_generation_number <= number < state.generation_number:
        return None
    key = keys.summary(keys.generation_prefix(state.prefix, number))
    if not (found := await txn.get([key])):
        raise missing("a released generation")
    return txn.codec.load(key, found[key], Generation)


def first_span(generation: Generation, namespace: str, checkpoint_id: str) -> Span:
    """What `find` reads first."""
    if checkpoint_id or not namespace:
        hashed = keys.checkpoint_hash(namespace, checkpoint_id or generation.head_id)
        return keys.checkpoint_with_writes(generation.prefix, hashed)
    return keys.newest_first(generation.prefix, namespace, generation.sequence + 1, 1)


async def find(txn: Transaction, generation: Generation, namespace: str, checkpoint_id: str) -> StoredCheckpoint | None:
    """An empty id stands for the latest of the namespace. The checkpoint may be marked as pruned."""
    (found,) = await txn.ranges([first_span(generation, namespace, checkpoint_id)])
    if namespace and not checkpoint_id:
        return next(iter(await named_by(txn, generation, found)), None)
    checkpoint = parse(txn.codec, generation, found)
    if not checkpoint and not namespace and generation.head_id and checkpoint_id in ("", generation.head_id):
        raise missing("the latest checkpoint")
    return checkpoint


async def named_by(txn: Transaction, generation: Generation, order: Sequence[Record]) -> list[StoredCheckpoint]:
    """The checkpoints that these order records name."""
    spans = [keys.checkpoint_with_writes(generation.prefix, txn.codec.unseal(*record)) for record in order]
    checkpoints = [one for found in await txn.ranges(spans) if (one := parse(txn.codec, generation, found))]
    if len(checkpoints) < len(order):
        raise missing("a checkpoint")
    return checkpoints


def parse(codec: Codec, generation: Generation, found: list[Record]) -> StoredCheckpoint | None:
    """`found` are the records under one checkpoint's hash. What was committed after the header is left out."""
    if not found or keys.split_checkpoint(found[0][0])[1]:
        return None
    record = codec.load(*found[0], CheckpointRecord)
    if record.sequence > generation.sequence:
        return None
    writes = (codec.load(*one, WritesRecord) for one in found[1:])
    return StoredCheckpoint(record, [one for one in writes if one.sequence <= generation.sequence])


def seal_checkpoint(codec: Codec, prefix: bytes, record: CheckpointRecord) -> list[Record]:
    """Its own record, and then its order records."""
    key = keys.checkpoint(prefix, record.namespace, record.id)
    sealed = [(key, codec.dump(key, record))]
    for order_key in keys.order(prefix, record.namespace, record.sequence):
        sealed.append((order_key, codec.seal(order_key, keys.checkpoint_hash(record.namespace, record.id))))
    return sealed


def seal_writes(codec: Codec, prefix: bytes, record: WritesRecord) -> Record:
    key = keys.writes(prefix, record.namespace, record.checkpoint_id, record.sequence)
    return key, codec.dump(key, record)


def seal_run(codec: Codec, prefix: bytes, tenant: str, run_id: str) -> Record:
    key = keys.run(prefix, tenant, run_id)
    return key, codec.seal(key, b"")


def next_generation(codec: Codec, state: ThreadState) -> Record:
    """Starts an empty generation, and gives the record that keeps the summary of the old one."""
    old, key = state.current, keys.summary(state.current.prefix)
    state.generation_number += 1
    state.released_size += old.size
    state.tags = {}
    state.current = Generation(keys.generation_prefix(state.prefix, state.generation_number), status=pb.STATUS_FINISHED)
    return key, codec.dump(key, old)
