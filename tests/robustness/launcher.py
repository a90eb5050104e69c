"""`checkpointd`, changed for the harness: `python launcher.py BUG serve ...`, where BUG is "none" or one to plant."""

import asyncio
import sys

from checkpointd._cli import main
from checkpointd_server.engine import sweeper
from checkpointd_server.engine.calls import put
from checkpointd_server.engine.calls.memory import write as write_items
from checkpointd_server.engine.history import conditions, staging
from checkpointd_server.engine.txn.runner import Runner
from checkpointd_server.engine.values import write
from checkpointd_server.stores.sqlite import SqliteStore


def skipped_revision_check():
    async def passes(txn, condition):
        pass

    conditions.check_condition = passes


def reply_before_commit():
    commit, behind = SqliteStore.commit, set()

    async def later(self, change):
        await asyncio.sleep(0.005)
        await commit(self, change)

    async def hasty(self, change):
        if not change.puts or hash(change.version) % 20:
            return await commit(self, change)
        behind.add(asyncio.create_task(later(self, change)))
        return True

    SqliteStore.commit = hasty


def retry_applied_twice():
    run = Runner.write

    async def forgetful(self, thread, operation, request=None, frees=False):
        return await run(self, thread, operation, frees=frees)

    Runner.write = forgetful


def sweeper_ignores_fresh_write():
    free_some = sweeper._Visit.free_some

    async def trusting(self, txn):
        if txn.state and txn.state.expires:  # the index said that it was due
            txn.delete_thread()
        return await free_some(self, txn)

    sweeper._Visit.free_some = trusting


def lost_lease_accepted():
    check = conditions.check_lease
    conditions.check_lease = lambda txn, lease_id: None if lease_id else check(txn, lease_id)


def half_fork():
    flush = staging.StagedThread.flush

    async def lossy(self):
        self._records.popitem()
        await flush(self)

    staging.StagedThread.flush = lossy


def item_condition_checked_only_once():
    """An attempt that has lost a race does not check again."""
    apply = write_items._apply

    async def trusting(tenant, labels, writes, began, txn):
        response = await apply(tenant, labels, writes, began, txn)
        for one in writes.values():
            one.ClearField("expected_revision")
        return response

    write_items._apply = trusting


def item_vectors_never_reloaded():
    from checkpointd_server.engine.memory import ranking  # NumPy would slow every other start.

    catch_up = ranking._caught_up

    async def lazy(copy, dimensions, txn):
        return copy or await catch_up(copy, dimensions, txn)

    ranking._caught_up = lazy


def _ignore_in_conditions(field):
    check = conditions.check_condition

    async def without(txn, condition):
        condition.ClearField(field)
        await check(txn, condition)

    conditions.check_condition = without


def lost_writes_unnoticed():
    async def passes(txn, generation, new):
        pass

    _ignore_in_conditions("min_revision")
    put._check_history = passes


def claims_ignored():
    _ignore_in_conditions("respect_claim")


RUN_BUGS = {bug.__name__: bug for bug in (lost_writes_unnoticed, claims_ignored)}
"""Only a saver's runs meet these, so tests/runs must catch them."""
BUGS = {
    bug.__name__: bug
    for bug in (
        skipped_revision_check,
        reply_before_commit,
        retry_applied_twice,
        sweeper_ignores_fresh_write,
        lost_lease_accepted,
        half_fork,
        item_condition_checked_only_once,
        item_vectors_never_reloaded,
    )
}

if __name__ == "__main__":
    # Small commits, so that small forks and values are staged in several, as large ones are in production.
    staging.PIECE_RECORDS, write.COMMIT_BYTES = 12, 64 << 10
    if (name := sys.argv.pop(1)) != "none":
        (BUGS | RUN_BUGS)[name]()
    main()
