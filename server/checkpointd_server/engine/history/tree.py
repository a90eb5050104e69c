"""A whole generation in memory, for the calls that copy or remove parts of it."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

import msgspec

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec, missing
from checkpointd_server.engine.format.records import Generation, WritesRecord
from checkpointd_server.engine.history import heap
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint, parse, written_values
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values.chunks import ids_of
from checkpointd_server.stores.base import Record

T = TypeVar("T")

SMALL_TREE = 500
"""A pass over so many checkpoints takes no longer than a few calls do."""
PRUNED_MARK_FORMAT = 2
"""Release 0.1.0 would read a checkpoint that is marked as pruned, and rebuild less than its state."""


@dataclass
class Tree:
    """All of a generation but its values."""

    prefix: bytes = b""
    sequence: int = 0
    """It has the records up to here."""
    checkpoints: dict[tuple[str, str], StoredCheckpoint] = field(default_factory=dict)
    """By namespace and id, in commit order."""
    orphans: list[WritesRecord] = field(default_factory=list)
    """Writes whose checkpoint is not there."""
    sizes: dict[bytes, int] = field(default_factory=dict)
    """The size of each record, by key."""
    newest: tuple[int, Record] | None = None
    """The last in commit order of the records that were read, with its sequence number."""

    def note_read(self, found: Sequence[Record], sequences: Iterable[int]) -> None:
        for sequence, record in zip(sequences, found, strict=False):
            if not self.newest or sequence > self.newest[0]:
                self.newest = sequence, record

    async def compute(self, work: Callable[[], T]) -> T:
        """Does a pass over a large tree in a thread, so that other calls go on."""
        return work() if len(self.checkpoints) <= SMALL_TREE else await asyncio.to_thread(work)

    def parent(self, one: StoredCheckpoint) -> StoredCheckpoint | None:
        return self.checkpoints.get((one.record.namespace, one.record.parent_id))

    def owner(self, one: StoredCheckpoint) -> StoredCheckpoint | None:
        owner = one.record.owner
        return self.checkpoints.get((owner.namespace, owner.checkpoint_id)) if owner else None

    def with_delta_ancestors(self, kept: Iterable[StoredCheckpoint], codec: Codec) -> dict[int, StoredCheckpoint]:
        """These checkpoints and those that their delta keys are rebuilt from, by sequence number.

        An ancestor may have other delta keys, which need older ancestors in turn. With two keys whose snapshots
        seldom meet, that would keep the whole history. So where the format allows it, such an ancestor is given as
        a copy that is marked as pruned, and that declares only the delta keys whose chains stay.
        """
        pending = list(kept)
        needed, whole = {one.record.sequence: one for one in pending}, set[tuple[int, str]]()
        while pending:
            one = pending.pop()
            for key in one.record.delta_keys:
                child = one
                while (child.record.sequence, key) not in whole and (parent := self.parent(child)):
                    whole.add((child.record.sequence, key))
                    if parent.record.sequence not in needed and codec.format < PRUNED_MARK_FORMAT:
                        pending.append(parent)
                    needed[parent.record.sequence] = parent
                    if key in parent.record.values:
                        break
                    child = parent
        for sequence, one in needed.items():
            staying = [key for key in one.record.delta_keys if (sequence, key) in whole]
            if len(staying) < len(one.record.delta_keys) and self.parent(one):
                record = msgspec.structs.replace(one.record, delta_keys=staying, pruned=True)
                needed[sequence] = StoredCheckpoint(record, one.writes)
        return needed


def is_transient(one: StoredCheckpoint) -> bool:
    """Whether it is of a subgraph that starts afresh at each call."""
    return bool(one.record.owner and not one.record.owner.persistent)


def value_ids(checkpoints: Iterable[StoredCheckpoint], orphans: Iterable[WritesRecord]) -> set[bytes]:
    return ids_of(value for one in checkpoints for value in one.values()) | ids_of(written_values(orphans))


async def load_tree(txn: Transaction, generation: Generation) -> Tree:
    tree, last = Tree(generation.prefix, generation.sequence), list[Record]()
    kept = heap.keep_for(tree) if generation.checkpoints > SMALL_TREE else []

    def add(found: list[Record]) -> None:
        if one := parse(txn.codec, generation, found):
            tree.checkpoints[one.record.namespace, one.record.id] = one
            tree.note_read(found, one.sequences())
            kept.append(one)
        else:
            written = [record for record in found if keys.split_checkpoint(record[0])[1]]
            early = (txn.codec.load(*record, WritesRecord) for record in written)
            orphans = [record for record in early if record.sequence <= generation.sequence]
            tree.orphans += orphans
            tree.note_read(written, (record.sequence for record in orphans))

    async for page in txn.scan(keys.under(generation.prefix + b"c")):
        txn.reserve(sum(len(sealed) for _, sealed in page))
        tree.sizes.update((key, len(sealed)) for key, sealed in page)
        by_checkpoint = groupby([*last, *page], lambda record: keys.split_checkpoint(record[0])[0])
        *whole, last = (list(found) for _, found in by_checkpoint)
        for found in whole:
            add(found)
    add(last)
    if len(tree.checkpoints) < generation.checkpoints:
        raise missing("a checkpoint")
    in_order = await tree.compute(lambda: sorted(tree.checkpoints.items(), key=lambda item: item[1].record.sequence))
    tree.checkpoints = dict(in_order)
    return tree
