"""Reads checkpoints with their writes, as of the transaction's header."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from checkpointd_server.engine import keys, records
from checkpointd_server.engine.records import CheckpointRecord, History, Life, Stored, Write, WritesRecord
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.stores.base import Record, Span

MAX_NEXT_IN_HEADER = 64


@dataclass(slots=True)
class Step:
    """A checkpoint and the deliveries of its writes, in commit order."""

    checkpoint: CheckpointRecord
    deliveries: list[WritesRecord] = field(default_factory=list)

    def stored_values(self) -> Iterator[Stored | None]:
        yield self.checkpoint.metadata
        yield from self.checkpoint.values.values()
        yield from self.checkpoint.runtime_values.values()
        yield from written_values(self.deliveries)


@dataclass(slots=True)
class Tree:
    """All of a generation but its values."""

    steps: dict[tuple[str, str], Step] = field(default_factory=dict)
    """By namespace and id, in commit order."""
    orphans: list[WritesRecord] = field(default_factory=list)
    """Writes whose checkpoint is not there."""
    sizes: dict[bytes, int] = field(default_factory=dict)

    def parent(self, step: Step) -> Step | None:
        return self.steps.get((step.checkpoint.namespace, step.checkpoint.parent_id))

    def owner(self, step: Step) -> Step | None:
        owner = step.checkpoint.owner
        return self.steps.get((owner.namespace, owner.checkpoint_id)) if owner else None

    def with_delta_ancestors(self, kept: Iterable[Step]) -> set[int]:
        """The sequence numbers of these steps, and of those that their delta keys are rebuilt from."""
        needed, walked = set[int](), set[tuple[int, str]]()
        pending = list(kept)
        while pending:
            step = pending.pop()
            if step.checkpoint.sequence in needed:
                continue
            needed.add(step.checkpoint.sequence)
            for key in step.checkpoint.delta_keys:
                child = step
                while (child.checkpoint.sequence, key) not in walked and (parent := self.parent(child)):
                    walked.add((child.checkpoint.sequence, key))
                    pending.append(parent)  # it stays readable, so it keeps what it needs in turn
                    if key in parent.checkpoint.values:
                        break
                    child = parent
        return needed


def written_values(deliveries: Iterable[WritesRecord]) -> Iterator[Stored]:
    return (write.value for delivery in deliveries for write in delivery.writes)


def merge_writes(deliveries: Iterable[WritesRecord]) -> list[tuple[WritesRecord, list[Write]]]:
    """The writes that stand, in the contract's order, each task's with one of its deliveries."""
    slots: dict[tuple[str, int], tuple[WritesRecord, Write]] = {}
    for delivery in deliveries:
        for write in delivery.writes:
            if write.index < 0 or (delivery.task_id, write.index) not in slots:
                slots[delivery.task_id, write.index] = delivery, write
    tasks: dict[tuple[str, str], tuple[WritesRecord, list[Write]]] = {}
    for delivery, write in sorted(slots.values(), key=lambda slot: (slot[0].task_path, slot[0].task_id, slot[1].index)):
        tasks.setdefault((delivery.task_path, delivery.task_id), (delivery, []))[1].append(write)
    return list(tasks.values())


def feeds(delivery: WritesRecord, child_sequence: int, child_run: str) -> bool:
    """Whether these writes of a parent went into this child, and not into a later branch."""
    return delivery.sequence < child_sequence or delivery.run_id == child_run


def set_head(history: History, step: Step | None) -> None:
    history.head_id, history.next, history.status = "", [], 0
    if step:
        history.head_id, history.next = step.checkpoint.id, step.checkpoint.next[:MAX_NEXT_IN_HEADER]
        declared = [step.checkpoint.status, *(delivery.status for delivery in step.deliveries if delivery.status)]
        history.status = declared[-1]


def latest(steps: Iterable[Step], where: Callable[[CheckpointRecord], bool] = lambda c: not c.namespace) -> Step | None:
    return max((step for step in steps if where(step.checkpoint)), key=lambda s: s.checkpoint.sequence, default=None)


def generation_number(life: Life, generation: int) -> int:
    return generation if generation > 0 else life.generation + generation


async def open_generation(txn: Transaction, generation: int) -> History | None:
    if not (life := txn.life):
        return None
    number = generation_number(life, generation)
    if number == life.generation:
        return life.history
    if not life.first_generation <= number < life.generation:
        return None
    key = keys.summary(keys.space(life.prefix, number))
    if not (found := await txn.get([key])):
        raise records.missing("a released generation")
    return records.load(key, found[key], History)


def first_span(history: History, namespace: str, checkpoint_id: str) -> Span:
    """What `find_step` reads first."""
    if checkpoint_id or not namespace:
        hashed = keys.checkpoint_hash(namespace, checkpoint_id or history.head_id)
        return keys.checkpoint_with_writes(history.space, hashed)
    return keys.newest_first(history.space, namespace, history.sequence + 1, 1)


async def find_step(txn: Transaction, history: History, namespace: str, checkpoint_id: str) -> Step | None:
    """The latest of the namespace, if the id is empty."""
    (found,) = await txn.ranges([first_span(history, namespace, checkpoint_id)])
    if namespace and not checkpoint_id:
        return next(iter(await steps_at(txn, history, found)), None)
    step = _parse_step(history, found)
    if not step and not namespace and history.head_id and checkpoint_id in ("", history.head_id):
        raise records.missing("the latest checkpoint")
    return step


async def steps_at(txn: Transaction, history: History, order: Sequence[Record]) -> list[Step]:
    """The steps that these order records name."""
    spans = [keys.checkpoint_with_writes(history.space, records.unseal(*record)) for record in order]
    steps = [step for found in await txn.ranges(spans) if (step := _parse_step(history, found))]
    if len(steps) < len(order):
        raise records.missing("a checkpoint")
    return steps


def _parse_step(history: History, found: list[Record]) -> Step | None:
    if not found or keys.split_checkpoint(found[0][0])[1]:
        return None
    checkpoint = records.load(*found[0], CheckpointRecord)
    if checkpoint.sequence > history.sequence:
        return None
    deliveries = (records.load(*record, WritesRecord) for record in found[1:])
    return Step(checkpoint, [delivery for delivery in deliveries if delivery.sequence <= history.sequence])


async def load_tree(txn: Transaction, history: History) -> Tree:
    tree, grouped = Tree(), dict[bytes, list[Record]]()
    async for page in txn.scan(keys.under(history.space + b"c")):
        for key, sealed in page:
            grouped.setdefault(keys.split_checkpoint(key)[0], []).append((key, sealed))
            tree.sizes[key] = len(sealed)
    steps = []
    for found in grouped.values():
        if step := _parse_step(history, found):
            steps.append(step)
        else:
            early = (records.load(*record, WritesRecord) for record in found if keys.split_checkpoint(record[0])[1])
            tree.orphans += [delivery for delivery in early if delivery.sequence <= history.sequence]
    if len(steps) < history.checkpoints:
        raise records.missing("a checkpoint")
    steps.sort(key=lambda step: step.checkpoint.sequence)
    tree.steps = {(step.checkpoint.namespace, step.checkpoint.id): step for step in steps}
    return tree


def checkpoint_keys(space: bytes, checkpoint: CheckpointRecord) -> list[bytes]:
    """That of its record, and then those of its order records."""
    key = keys.checkpoint(space, keys.checkpoint_hash(checkpoint.namespace, checkpoint.id))
    return [key, *keys.order(space, checkpoint.namespace, checkpoint.sequence)]


def checkpoint_records(space: bytes, checkpoint: CheckpointRecord) -> list[Record]:
    key, *order = checkpoint_keys(space, checkpoint)
    hashed = keys.split_checkpoint(key)[0]
    return [(key, records.dump(key, checkpoint)), *((one, records.seal(one, hashed)) for one in order)]


def writes_key(space: bytes, delivery: WritesRecord) -> bytes:
    return keys.writes(space, keys.checkpoint_hash(delivery.namespace, delivery.checkpoint_id), delivery.sequence)


def writes_record(space: bytes, delivery: WritesRecord) -> Record:
    key = writes_key(space, delivery)
    return key, records.dump(key, delivery)


def run_record(space: bytes, tenant: str, run_id: str) -> Record:
    key = keys.run(space, tenant, run_id)
    return key, records.seal(key, b"")


def runs_of(steps: Iterable[Step], deliveries: Iterable[WritesRecord] = ()) -> set[str]:
    runs = {delivery.run_id for delivery in deliveries}
    for step in steps:
        runs.update([step.checkpoint.run_id], (delivery.run_id for delivery in step.deliveries))
    return runs - {""}
