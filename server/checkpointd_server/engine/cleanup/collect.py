"""What a thread's `collect_due` stands for: keep-last, and then freeing the values that nothing names."""

from functools import partial

from checkpointd_server.engine.cleanup.checkpoints import Remover
from checkpointd_server.engine.cleanup.pieces import Cleanup
from checkpointd_server.engine.cleanup.values import free_chunks, free_layouts
from checkpointd_server.engine.format.records import ThreadState
from checkpointd_server.engine.history import retention
from checkpointd_server.engine.history.retention import Removal
from checkpointd_server.engine.history.tree import Tree
from checkpointd_server.engine.settings import ABANDONED_AFTER
from checkpointd_server.engine.txn.transaction import Transaction


async def trim(cleanup: Cleanup) -> None:
    """Applies keep-last, and leaves the values to the sweeper."""
    remover = Remover(cleanup, _by_keep_last)

    async def piece(txn: Transaction) -> bool:
        if is_last := await _trim_some(remover, txn):
            txn.collect_by(txn.now)
        return is_last

    async def attempt() -> None:
        await cleanup.read(remover.plan)
        while not await cleanup.piece(piece):
            pass

    await cleanup.until_done(attempt)


async def collect(cleanup: Cleanup) -> None:
    """It does nothing if that is not due, as when another replica has begun."""
    remover = Remover(cleanup, _by_keep_last)

    async def plan(txn: Transaction) -> tuple[int, int] | None:
        due = txn.header.collect_due
        if not txn.state or not (0 < due <= txn.now or due == cleanup.claim):
            return None
        await remover.plan(txn)
        return txn.state.current.sequence, txn.state.current.log_end

    async def finish(sequence: int, log_end: int, txn: Transaction) -> None:
        """What was written since the plan may need another visit."""
        txn.header.collect_due = 0
        if (state := txn.state) and state.current.sequence > sequence and retention.keep_last(txn, state):
            retention.trim_soon(txn, state)
        if state and state.current.log_end > min(log_end, cleanup.settled_log or log_end):
            txn.collect_by(txn.now + ABANDONED_AFTER)
        await txn.commit(reschedule=True)

    async def attempt() -> None:
        if planned_at := await cleanup.read(plan):
            while not await cleanup.piece(partial(_trim_some, remover)):
                pass
            await free_layouts(cleanup)
            await free_chunks(cleanup)
            await cleanup.piece(partial(finish, *planned_at))

    await cleanup.until_done(attempt)


def _by_keep_last(txn: Transaction, state: ThreadState, tree: Tree) -> Removal:
    keep = retention.keep_last(txn, state)
    return retention.all_but_last(txn, state, tree, keep) if keep else Removal((), ())


async def _trim_some(remover: Remover, txn: Transaction) -> bool:
    if (is_last := await remover.piece(txn)) and txn.state:
        txn.state.current.untrimmed = 0
    return is_last
