"""Long work on one thread. It is planned by a reader, and done in bounded commits that each check the plan."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Generation
from checkpointd_server.engine.history import checkpoints, retention
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint
from checkpointd_server.engine.history.tree import SMALL_TREE, Tree, load_tree
from checkpointd_server.engine.settings import SECOND
from checkpointd_server.engine.txn.runner import ContendedError, Runner
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.stores.base import Span

T = TypeVar("T")

_PLANS = 5
_CLAIMED_FOR = 30 * SECOND
"""Each piece keeps other sweepers off for so long. After a crash, they go on with the work."""
_OPEN_CHECKPOINTS = 4
"""So many of the latest checkpoints are read again for new writes."""


class OutdatedError(Exception):
    """The thread has changed in a way that the plan does not allow for."""


class Cleanup:
    def __init__(self, runner: Runner, thread: bytes) -> None:
        self.tree = Tree()
        self.news: list[StoredCheckpoint] = []
        """The checkpoints that are new or have new writes, since the tree was loaded. Clear it after use."""
        self.unseen: set[int] = set()
        """The sequence numbers of new writes that were not found, as their checkpoint is old or has yet to come."""
        self.claim = -1
        self.settled_log = 0
        """No write that is under way has chunks below this offset, since a new epoch has made it start over."""
        self._runner, self._thread = runner, thread
        self._basis: object = None

    async def until_done(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for _ in range(_PLANS):
            with suppress(OutdatedError):
                return await attempt()
        raise ContendedError

    async def read(self, operation: Callable[[Transaction], Awaitable[T]]) -> T:
        return await self._runner.read(self._thread, operation)

    async def load(self, txn: Transaction) -> Tree:
        """Begins a plan. It holds until another caller removes something, or changes what must be kept."""
        state, holds = txn.state, await self._holds(txn)
        if state and holds and not is_small(state.current):
            await self.catch_up(txn, state.current)
        if not (state and holds and self.is_current(state.current)):
            self.tree = await load_tree(txn, state.current) if state else Tree()
        if not holds:
            self.settled_log = 0
        self._basis, self.news, self.unseen = _basis(txn), [], set()
        return self.tree

    def is_current(self, generation: Generation) -> bool:
        return generation.sequence == self.tree.sequence and not self.unseen

    async def check(self, txn: Transaction) -> None:
        if not await self._holds(txn):
            raise OutdatedError

    async def _holds(self, txn: Transaction) -> bool:
        """After a failover that has lost writes, new records can have the sequence numbers of those in the tree."""
        if self._basis != _basis(txn):
            return False
        newest = dict([self.tree.newest[1]] if self.tree.newest else [])
        return await txn.get(newest) == newest

    async def piece(self, operation: Callable[[Transaction], Awaitable[T]], spans: Sequence[Span] = ()) -> T:
        """The spans come with the header. The fewer reads follow it, the less often another replica gets between."""

        async def checked(txn: Transaction) -> tuple[T, object]:
            await self.check(txn)
            return await operation(txn), _basis(txn)

        spans = [*spans, *self._new_order(), *([keys.only(self.tree.newest[1][0])] if self.tree.newest else [])]
        result, self._basis = await self._runner.between_writes(self._thread, checked, spans)
        return result

    def note_removal(self, txn: Transaction) -> None:
        txn.new_epoch()
        txn.header.collect_due = self.claim = txn.now + _CLAIMED_FOR
        txn.after_commit.append(self._settle)

    def _settle(self, txn: Transaction) -> None:
        self.settled_log = txn.state.current.log_end if txn.state else 0
        self.tree.newest = None  # The new epoch vouches for all that came before it.

    async def catch_up(self, txn: Transaction, generation: Generation) -> None:
        """Adds what was written since to the tree, at a cost that follows how much that is."""
        tree = self.tree
        if generation.sequence < tree.sequence:  # The database has lost writes.
            raise OutdatedError
        if generation.sequence == tree.sequence:
            return
        order = [record for found in await txn.ranges(self._new_order()) for record in found]
        hashes = {txn.codec.unseal(*record) for record in order if keys.sequence_of(record[0]) <= generation.sequence}
        places = islice(reversed(tree.checkpoints), _OPEN_CHECKPOINTS)
        hashes.update(keys.checkpoint_hash(*place) for place in (*places, ("", generation.head_id)))
        found = await txn.ranges([keys.checkpoint_with_writes(tree.prefix, hashed) for hashed in hashes])
        read = [(one, records) for records in found if (one := checkpoints.parse(txn.codec, generation, records))]
        tree.sizes.update((key, len(sealed)) for records in found for key, sealed in records)
        self.unseen.update(range(tree.sequence + 1, generation.sequence + 1))
        for one, records in sorted(read, key=lambda pair: pair[0].record.sequence):
            if not self.unseen.isdisjoint(numbers := one.sequences()):
                self.unseen.difference_update(numbers)
                tree.note_read(records, numbers)
                self.news.append(one)
                tree.checkpoints[one.record.namespace, one.record.id] = one
        tree.orphans = [one for one in tree.orphans if (one.namespace, one.checkpoint_id) not in tree.checkpoints]
        tree.sequence = generation.sequence

    def _new_order(self) -> list[Span]:
        tree = self.tree
        return [keys.order_after(tree.prefix, one, tree.sequence) for one in ("", None)] if tree.prefix else []


def is_small(generation: Generation) -> bool:
    """Such a tree can be loaded again while a writer waits."""
    return generation.checkpoints <= SMALL_TREE


def _basis(txn: Transaction) -> object:
    if not (state := txn.state):
        return ()
    return txn.header.epoch, state.current.prefix, state.tags, state.hold, retention.keep_last(txn, state)
