"""Frees what is hidden, expired or abandoned.

Each chore is a commit conditional on the header that it was decided on. So a thread that was just
written is never removed, and sweepers on several replicas need no agreement: they take the due
threads in random order, and one that loses a race finds the work done.
"""

import asyncio
import logging
import random
import time
from contextlib import suppress
from dataclasses import dataclass

from checkpointd_server.engine import keys, prune, records, revisions
from checkpointd_server.engine.records import SECOND, Answer
from checkpointd_server.engine.runner import Runner
from checkpointd_server.engine.settings import ANSWER_LIFETIME, COMMIT_RECORDS
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.errors import DataLossError, ServiceError
from checkpointd_server.stores.base import THREAD_BYTES, Span

log = logging.getLogger("checkpointd")

_BATCH = 200
_AT_ONCE = 8
_ANSWERS_EVERY = 60 * SECOND


@dataclass(slots=True)
class Swept:
    threads: int = 0
    records: int = 0
    """Those of erased threads and abandoned work, and answers."""
    lag_seconds: float = 0.0
    """How overdue the oldest chore was."""


class Sweeper:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.freed_records = self.visited_threads = 0
        self._behind_since: float | None = None

    def lag(self) -> float:
        """How overdue the chore at hand is, in seconds. It goes on growing while sweeps fail."""
        since = self._behind_since
        return 0.0 if since is None else time.monotonic() - since

    async def run(self, interval: float) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):  # `wait_for` can swallow a cancellation
                    await self._runner.chores.wait()
                await asyncio.sleep(min(interval, 0.1))  # deletes come in bursts
            try:
                await self.sweep()
            except ServiceError as error:
                log.warning("the sweep stopped: %s", error)
            except Exception:
                log.exception("the sweep failed")

    async def sweep(self) -> Swept:
        """Does every chore that is due."""
        runner, swept = self._runner, Swept()
        freed = runner.chores.is_set()
        runner.chores.clear()
        self._behind_since = self._behind_since or time.monotonic()
        now, began = await runner.now(), time.monotonic()
        start, end = keys.due_entry(0), keys.due_entry(now + 1)
        while hits := await runner.store.find(start, end, _BATCH):
            overdue = (now - int.from_bytes(hits[0].entry[1:-THREAD_BYTES])) / SECOND
            self._behind_since = began - overdue
            if not swept.threads:
                swept.lag_seconds = overdue
            start = hits[-1].entry + b"\x00"
            threads = random.sample([hit.entry[-THREAD_BYTES:] for hit in hits], len(hits))
            for first in range(0, len(threads), _AT_ONCE):
                visits = (self._visit(thread, swept) for thread in threads[first : first + _AT_ONCE])
                for outcome in await asyncio.gather(*visits, return_exceptions=True):
                    if outcome:
                        raise outcome
        self._behind_since = None
        if freed or swept.threads:
            await runner.store.compact()
        if swept.records:
            log.info("swept", extra={"threads": swept.threads, "records": swept.records})
        return swept

    async def _visit(self, thread: bytes, swept: Swept) -> None:
        async def step(txn: Transaction) -> int | None:
            if (count := await _free_some(txn)) is not None:
                return count
            await _finish(txn)
            return 0 if any(scrap.free_at <= txn.now for scrap in txn.header.scraps) else None

        try:
            while (count := await self._runner.write(thread, step, frees=True)) is not None:
                swept.records += count
                self.freed_records += count
        except DataLossError as error:
            log.error("a thread is damaged, and was not swept: %s", error, extra={"thread_key": thread.hex()})
        swept.threads += 1
        self.visited_threads += 1


async def _free_some(txn: Transaction) -> int | None:
    """One commit's worth, so that the thread's writers get their turn. None if nothing was due."""
    header = txn.header
    if scrap := next((scrap for scrap in header.scraps if scrap.free_at <= txn.now), None):
        span = Span(scrap.first, keys.under(scrap.last).end, COMMIT_RECORDS, keys_only=True)
        (found,) = await txn.ranges([span])
        for key, _ in found:
            txn.delete(key)
        scrap.building = False
        if len(found) < COMMIT_RECORDS:
            header.scraps.remove(scrap)
        return len(found)
    if 0 < header.answers_due <= txn.now:
        return await _free_answers(txn)
    return None


async def _free_answers(txn: Transaction) -> int:
    due, count = 0, 0
    async for page in txn.scan(keys.under(keys.NO_SPACE), COMMIT_RECORDS):
        for key, sealed in page:
            if (expires := records.load(key, sealed, Answer).time + ANSWER_LIFETIME) > txn.now:
                due = min(due or expires, expires)
            else:
                txn.delete(key)
                count += 1
        if count >= COMMIT_RECORDS:
            return count
    txn.header.answers_due = max(due, txn.now + _ANSWERS_EVERY) if due else 0
    return count


async def _finish(txn: Transaction) -> None:
    txn.header.lease = revisions.live_lease(txn)
    if 0 < txn.header.tidy_due <= txn.now:
        await prune.tidy(txn)
    await txn.commit(reschedule=True)
