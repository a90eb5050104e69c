"""`checkpointd`, changed for the harness: `python launcher.py BUG serve ...`, where BUG is "none" or one to plant."""

import asyncio
import sys

from checkpointd._cli import main
from checkpointd_server.engine import builder, revisions, runner, sweeper, upload
from checkpointd_server.stores.sqlite import SqliteStore


def skipped_revision_check():
    revisions.check_revision = lambda txn, condition: None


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
    async def forgetful(self, thread, once, operation, frees=False):
        return await self.write(thread, operation, frees=frees)

    runner.Runner.write_once = forgetful


def sweeper_ignores_fresh_write():
    finish = sweeper._finish

    async def trusting(txn):
        if txn.life and txn.life.expires:  # the index said that it was due
            txn.erase()
        await finish(txn)

    sweeper._finish = trusting


def lost_lease_accepted():
    check = revisions.check_lease
    revisions.check_lease = lambda txn, lease_id: None if lease_id else check(txn, lease_id)


def half_fork():
    flush = builder.Builder.flush

    async def lossy(self):
        self._records.popitem()
        await flush(self)

    builder.Builder.flush = lossy


BUGS = {
    bug.__name__: bug
    for bug in (
        skipped_revision_check,
        reply_before_commit,
        retry_applied_twice,
        sweeper_ignores_fresh_write,
        lost_lease_accepted,
        half_fork,
    )
}

if __name__ == "__main__":
    # Small commits, so that small forks and values are staged in several, as large ones are in production.
    builder.COMMIT_RECORDS, upload.COMMIT_BYTES = 12, 64 << 10
    if (name := sys.argv.pop(1)) != "none":
        BUGS[name]()
    main()
