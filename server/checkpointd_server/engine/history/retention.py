"""How long a thread and its checkpoints stay: expiry, and what keep-last keeps."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format.records import ThreadState, WritesRecord
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint
from checkpointd_server.engine.history.lineage import remembered, tagged
from checkpointd_server.engine.history.tree import Tree, is_transient
from checkpointd_server.engine.settings import ABANDONED_AFTER, SECOND
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import HeldError, quote

_TRIM_DELAY_FOR_A_CHECKPOINT = SECOND // 200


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


def trim_soon(txn: Transaction, state: ThreadState) -> None:
    """A trim reads all of the thread's checkpoints. So the more it has, the longer its writes are gathered for one."""
    txn.collect_by(txn.now + max(SECOND, _TRIM_DELAY_FOR_A_CHECKPOINT * state.current.checkpoints))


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
    kept += remembered(tree, [one for one in reversed(kept) if not one.record.namespace])
    needed = tree.with_delta_ancestors([*kept, *tagged(tree, state.tags.values())], txn.codec)
    return Removal(
        [one for one in tree.checkpoints.values() if one.record.sequence not in needed],
        [record for record in tree.orphans if record.time <= long_ago],
        [new for one in tree.checkpoints.values() if (new := needed.get(one.record.sequence, one)) is not one],
    )
