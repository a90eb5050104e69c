"""How long a thread and its checkpoints stay: expiry, keep-last, and removing what has to go."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ThreadState, WritesRecord
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint, latest, runs_of, set_head
from checkpointd_server.engine.history.lineage import tagged
from checkpointd_server.engine.history.tree import Tree, is_transient, load_tree, value_ids
from checkpointd_server.engine.settings import ABANDONED_AFTER, COMMIT_BYTES, COMMIT_RECORDS, SECOND
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values.collect import collect_values
from checkpointd_server.errors import HeldError, quote

_ORDER_RECORD_BYTES = 21
_RUN_RECORD_BYTES = 5


class Removal(NamedTuple):
    checkpoints: Sequence[StoredCheckpoint]
    writes: Sequence[WritesRecord]
    """These belong to checkpoints that stay, or to none."""
    marked: Sequence[StoredCheckpoint] = ()
    """The new form of the checkpoints that stay only for their descendants."""

    def visible(self, tree: Tree) -> int:
        """How many of the checkpoints that it affects can be read until now."""
        affected = (tree.checkpoints[one.record.namespace, one.record.id] for one in (*self.checkpoints, *self.marked))
        return sum(not one.record.pruned for one in affected)


def touch(txn: Transaction, state: ThreadState, *, relist: bool = True) -> None:
    """Marks the thread as written now. In the middle of a run, its place in listings may lag by a second."""
    state.created = state.created or txn.now
    state.updated = txn.now
    if relist or txn.now - state.listed > SECOND:
        state.listed = txn.now
    stamp_expiry(txn, state)


def stamp_expiry(txn: Transaction, state: ThreadState) -> None:
    ttl = txn.settings.ttl if state.ttl is None else state.ttl
    waits = txn.settings.keep_interrupted and state.current.status == pb.STATUS_INTERRUPTED
    state.expires = txn.now + ttl if ttl and not waits and not state.hold else 0


def keep_last(txn: Transaction, state: ThreadState) -> int:
    return 0 if state.hold else txn.settings.keep_last if state.keep_last is None else state.keep_last


def apply_anew(txn: Transaction, state: ThreadState) -> None:
    """Follows a change of the thread's retention. Its time to live starts now."""
    stamp_expiry(txn, state)
    if keep_last(txn, state):
        txn.collect_by(txn.now)


def check_not_held(txn: Transaction) -> None:
    if (state := txn.state) and state.hold:
        raise HeldError(f"the thread {quote(state.thread_id)} is on hold, and keeps all until an admin lifts that")


async def collect(txn: Transaction) -> None:
    """Applies keep-last, and frees what removed checkpoints and abandoned writes have left behind."""
    if not (state := txn.state):
        txn.delete_thread()
    else:
        tree = await load_tree(txn, state.current)
        if keep := keep_last(txn, state):
            await remove(txn, state, tree, all_but_last(txn, state, tree, keep))
        await collect_values(txn, state.current, value_ids(tree.checkpoints.values(), tree.orphans))
        state.current.untrimmed = 0
    txn.header.collect_due = 0


def all_but_last(txn: Transaction, state: ThreadState, tree: Tree, keep: int) -> Removal:
    """What keep-last removes. A checkpoint or an owner that is not there may yet arrive, for a while."""
    long_ago = txn.now - ABANDONED_AFTER
    seen, kept = Counter[str](), list[StoredCheckpoint]()
    for one in reversed(tree.checkpoints.values()):
        if not one.record.pruned and seen[one.record.namespace] < keep:
            seen[one.record.namespace] += 1
            kept.append(one)
    # An ancestor that stays only for its deltas has moved on, and so have its subgraphs.
    live = {one.record.sequence for one in kept}

    def is_live(one: StoredCheckpoint) -> bool:
        if not is_transient(one):
            return True
        owner = tree.owner(one)
        return owner.record.sequence in live if owner else one.record.time > long_ago

    while len(alive := [one for one in kept if is_live(one)]) < len(kept):
        kept, live = alive, {one.record.sequence for one in alive}
    needed = tree.with_delta_ancestors([*kept, *tagged(tree, state.tags.values())], txn.codec)
    return Removal(
        [one for one in tree.checkpoints.values() if one.record.sequence not in needed],
        [record for record in tree.orphans if record.time <= long_ago],
        [new for one in tree.checkpoints.values() if (new := needed.get(one.record.sequence, one)) is not one],
    )


async def remove(txn: Transaction, state: ThreadState, tree: Tree, removal: Removal) -> None:
    """Changes the tree too. A large removal takes several commits, and the last stays in the transaction.

    Marks go first, and then the newest checkpoints. So none that can be read ever lacks an ancestor that it needs.
    """
    if not any(removal):
        return
    generation, runs = state.current, runs_of(tree.checkpoints.values(), tree.orphans)
    prefix = generation.prefix

    def delete_writes(records: Sequence[WritesRecord]) -> None:
        for record in records:
            key = keys.writes(prefix, record.namespace, record.checkpoint_id, record.sequence)
            txn.delete(key, tree.sizes[key], generation)

    def refresh_head() -> None:
        set_head(generation, latest(one for one in tree.checkpoints.values() if not one.record.pruned))
        txn.new_epoch()
        txn.collect_by(txn.now)

    async def commit_if_full() -> None:
        if txn.changed_records >= COMMIT_RECORDS or txn.changed_bytes >= COMMIT_BYTES:
            refresh_head()
            await txn.commit()

    for one in removal.marked:
        place = one.record.namespace, one.record.id
        generation.pruned += not tree.checkpoints[place].record.pruned
        tree.checkpoints[place], key = one, keys.checkpoint(prefix, *place)
        txn.put(key, sealed := txn.codec.dump(key, one.record))
        generation.size += len(sealed) - tree.sizes[key]
        await commit_if_full()
    for one in reversed(removal.checkpoints):
        place = one.record.namespace, one.record.id
        key = keys.checkpoint(prefix, *place)
        txn.delete(key, tree.sizes[key], generation)
        for key in keys.order(prefix, one.record.namespace, one.record.sequence):
            txn.delete(key, _ORDER_RECORD_BYTES, generation)
        delete_writes(one.writes)
        del tree.checkpoints[place]
        generation.checkpoints -= 1
        generation.pruned -= one.record.pruned
        await commit_if_full()
    delete_writes(removal.writes)
    gone = {record.sequence for record in removal.writes}
    for some in (tree.orphans, *(one.writes for one in tree.checkpoints.values())):
        some[:] = [record for record in some if record.sequence not in gone]
    runs -= runs_of(tree.checkpoints.values(), tree.orphans)
    for run_id in runs:
        txn.delete(keys.run(prefix, state.tenant, run_id), _RUN_RECORD_BYTES, generation)
    if generation.last_run in runs:
        generation.last_run = ""
    refresh_head()
