"""Removes checkpoints and writes.

Marks go first, and then the newest checkpoints. So none that can be read ever lacks an ancestor that it needs.
"""

from collections.abc import Callable
from functools import partial

from checkpointd_server.engine.cleanup.pieces import Cleanup, OutdatedError, is_small
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ThreadState, WritesRecord
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint, runs_of, set_head
from checkpointd_server.engine.history.retention import Removal
from checkpointd_server.engine.history.tree import Tree
from checkpointd_server.engine.settings import COMMIT_RECORDS, PIECE_BYTES, PIECE_RECORDS
from checkpointd_server.engine.txn.transaction import Transaction

Choose = Callable[[Transaction, ThreadState, Tree], Removal]
_Step = StoredCheckpoint | WritesRecord

_ORDER_RECORD_BYTES = 21
_RUN_RECORD_BYTES = 5


class Remover:
    """Call `plan` in a read, and then `piece` in each of the cleanup's pieces until it gives True."""

    def __init__(self, cleanup: Cleanup, choose: Choose, *, large_pieces: bool = False) -> None:
        self.has_begun = False
        self._cleanup, self._choose = cleanup, choose
        self._piece_records = COMMIT_RECORDS if large_pieces else PIECE_RECORDS
        self._removed = 0
        self._plan = _Plan(Tree(), Removal((), ()))

    @property
    def count(self) -> int:
        """How many checkpoints that could be read will be gone at the end."""
        return self._removed + self._plan.visible

    async def plan(self, txn: Transaction) -> None:
        tree, state = await self._cleanup.load(txn), txn.state
        self._plan = await tree.compute(
            lambda: _Plan(tree, self._choose(txn, state, tree) if state else Removal((), ()))
        )

    async def piece(self, txn: Transaction) -> bool:
        if not (state := txn.state):
            return True
        await self._follow(txn, state)
        plan, taken = self._plan, list[_Step]()
        for step in reversed(plan.steps):
            if txn.changed_records >= self._piece_records or txn.changed_bytes >= PIECE_BYTES:
                break
            self._apply(txn, state, step)
            taken.append(step)
        if taken:
            self._move_head(state, taken)
            self._cleanup.note_removal(txn)
            txn.after_commit.append(partial(self._forget, taken))
        return len(taken) == len(plan.steps)

    async def _follow(self, txn: Transaction, state: ThreadState) -> None:
        """New records leave a plan as it is, unless they build on what it removes."""
        cleanup = self._cleanup
        if is_small(state.current) and not self.has_begun and not cleanup.is_current(state.current):
            await self.plan(txn)  # So a removal that fits in one commit is atomic.
        await cleanup.catch_up(txn, state.current)
        for one in cleanup.news:
            if one.record.sequence > self._plan.sequence and self._plan.is_needed_by(one):
                raise OutdatedError
            if not self._plan.last_of_run.keys().isdisjoint(runs_of([one])):
                raise OutdatedError
        cleanup.news.clear()

    def _apply(self, txn: Transaction, state: ThreadState, step: _Step) -> None:
        generation, tree = state.current, self._cleanup.tree
        writes = [step] if isinstance(step, WritesRecord) else step.writes
        if isinstance(step, StoredCheckpoint):
            record = step.record
            key, was_pruned = keys.checkpoint(tree.prefix, record.namespace, record.id), _is_pruned(tree, step)
            if record.sequence in self._plan.marked:
                txn.put(key, sealed := txn.codec.dump(key, record))
                txn.after_commit.append(lambda _: tree.sizes.update({key: len(sealed)}))
                generation.size += len(sealed) - tree.sizes[key]
                generation.pruned += not was_pruned
                return
            txn.delete(key, tree.sizes[key], generation)
            for key in keys.order(tree.prefix, record.namespace, record.sequence):
                txn.delete(key, _ORDER_RECORD_BYTES, generation)
            generation.checkpoints -= 1
            generation.pruned -= was_pruned
        for one in writes:
            key = keys.writes(tree.prefix, one.namespace, one.checkpoint_id, one.sequence)
            txn.delete(key, tree.sizes[key], generation)
        for run_id in _runs_of(step):
            if self._plan.last_of_run.get(run_id) is step:
                if self._cleanup.unseen and generation.last_run == run_id:  # It may have written again.
                    raise OutdatedError
                txn.delete(keys.run(tree.prefix, state.tenant, run_id), _RUN_RECORD_BYTES, generation)
                generation.last_run = "" if generation.last_run == run_id else generation.last_run

    def _move_head(self, state: ThreadState, taken: list[_Step]) -> None:
        if ("", state.current.head_id) not in map(_place_of, taken):
            return
        if self._cleanup.unseen:
            raise OutdatedError
        gone = set(map(_sequence_of, taken))
        roots = (one for one in reversed(self._cleanup.tree.checkpoints.values()) if not one.record.namespace)
        head = next((one for one in roots if not (one.record.pruned or one.record.sequence in gone)), None)
        writes = [record for record in head.writes if record.sequence not in gone] if head else []
        set_head(state.current, head and StoredCheckpoint(head.record, writes))

    def _forget(self, taken: list[_Step], _: Transaction) -> None:
        """Makes the tree and the plan what the commit has left."""
        tree, plan, gone = self._cleanup.tree, self._plan, set(map(_sequence_of, taken))
        self.has_begun = True
        del plan.steps[-len(taken) :]
        for step in taken:
            if isinstance(step, WritesRecord):
                if one := tree.checkpoints.get(_place_of(step)):
                    one.writes = [record for record in one.writes if record.sequence not in gone]
                continue
            if not _is_pruned(tree, step):
                self._removed, plan.visible = self._removed + 1, plan.visible - 1
            if step.record.sequence in plan.marked:
                tree.checkpoints[_place_of(step)].record = step.record
            else:  # Writes that it has got since the plan are left, as if they had come later.
                planned = {record.sequence for record in step.writes}
                tree.orphans += [
                    record for record in tree.checkpoints.pop(_place_of(step)).writes if record.sequence not in planned
                ]
        tree.orphans = [record for record in tree.orphans if record.sequence not in gone]


class _Plan:
    def __init__(self, tree: Tree, removal: Removal) -> None:
        self.sequence = tree.sequence
        self.visible = removal.visible(tree)
        writes = {record.sequence: record for record in removal.writes}
        self.steps: list[_Step] = [*writes.values(), *removal.checkpoints, *removal.marked]
        """The next one is the last."""
        self.marked = {one.record.sequence for one in removal.marked}
        self._places = {_place_of(one) for one in (*removal.checkpoints, *removal.marked)}
        gone = {*writes, *(one.record.sequence for one in removal.checkpoints)}
        kept = [one for one in tree.checkpoints.values() if one.record.sequence not in gone]
        written = (*tree.orphans, *(record for one in kept for record in one.writes))
        staying = {one.record.run_id for one in kept} | {one.run_id for one in written if one.sequence not in gone}
        self.last_of_run = {run: step for step in reversed(self.steps) for run in _runs_of(step) if run not in staying}
        """For each run that goes, the step that takes the last of it."""
        self._fed = {_place_of(record) for record in writes.values()}

    def is_needed_by(self, new: StoredCheckpoint) -> bool:
        parent = new.record.namespace, new.record.parent_id
        return parent in self._places or parent in self._fed


def _place_of(step: _Step) -> tuple[str, str]:
    if isinstance(step, WritesRecord):
        return step.namespace, step.checkpoint_id
    return step.record.namespace, step.record.id


def _sequence_of(step: _Step) -> int:
    return step.sequence if isinstance(step, WritesRecord) else step.record.sequence


def _runs_of(step: _Step) -> set[str]:
    return runs_of([], [step]) if isinstance(step, WritesRecord) else runs_of([step])


def _is_pruned(tree: Tree, step: StoredCheckpoint) -> bool:
    """Whether it was marked before this removal."""
    return tree.checkpoints[_place_of(step)].record.pruned
