"""Frees what is deleted, expired or abandoned.

Each piece of work is a commit that is conditional on the header that it was decided on. So a thread that was just
written is never removed, and sweepers on several replicas need no agreement: they take the due threads in random
order, and one that loses a race finds the work done.
"""

import asyncio
import logging
import random
import time
from contextlib import suppress
from dataclasses import dataclass

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import IdempotencyRecord
from checkpointd_server.engine.history import retention
from checkpointd_server.engine.memory.items import free_expired
from checkpointd_server.engine.settings import COMMIT_RECORDS, IDEMPOTENCY_LIFETIME, SECOND
from checkpointd_server.engine.txn.runner import Runner
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import DataLossError, KeyMissingError, ServiceError
from checkpointd_server.stores.base import THREAD_BYTES, Span

log = logging.getLogger("checkpointd")

_BATCH = 200
_AT_ONCE = 8
_FREE_IDEMPOTENCY_EVERY = 60 * SECOND


@dataclass(slots=True)
class Swept:
    threads: int = 0
    records: int = 0
    """It counts those of deleted threads and abandoned work, and idempotency records."""
    lag_seconds: float = 0.0
    """How overdue the oldest work was."""


class Sweeper:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.freed_records = self.visited_threads = 0
        self._behind_since: float | None = None

    def lag(self) -> float:
        """How overdue the work at hand is, in seconds. It goes on growing while sweeps fail."""
        since = self._behind_since
        return 0.0 if since is None else time.monotonic() - since

    async def run(self, interval: float) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):  # `wait_for` can swallow a cancellation.
                    await self._runner.wake_sweeper.wait()
                await asyncio.sleep(min(interval, 0.1))  # Deletes come in bursts.
            try:
                await self.sweep()
            except ServiceError as error:
                log.warning("the sweep stopped: %s", error)
            except Exception:
                log.exception("the sweep failed")

    async def sweep(self) -> Swept:
        """Does all the work that is due."""
        runner, swept = self._runner, Swept()
        was_woken = runner.wake_sweeper.is_set()
        runner.wake_sweeper.clear()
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
        if was_woken or swept.threads:
            await runner.store.compact()
        if swept.records:
            log.info("swept", extra={"threads": swept.threads, "records": swept.records})
        return swept

    async def _visit(self, thread: bytes, swept: Swept) -> None:
        try:
            while (count := await self._runner.write(thread, _free_some, frees=True)) is not None:
                swept.records += count
                self.freed_records += count
        except DataLossError as error:
            log.error("a thread is damaged, and was not swept: %s", error, extra={"thread_key": thread.hex()})
        except KeyMissingError as error:
            log.error("a thread was not swept: %s", error, extra={"thread_key": thread.hex()})
        swept.threads += 1
        self.visited_threads += 1


async def _free_some(txn: Transaction) -> int | None:
    """Does one commit's worth, so that the thread's writers get their turn. None means that nothing more is due."""
    header = txn.header
    if garbage := next((one for one in header.garbage if one.free_at <= txn.now), None):
        (found,) = await txn.ranges([Span(garbage.first, keys.under(garbage.last).end, COMMIT_RECORDS, keys_only=True)])
        for key, _ in found:
            txn.delete(key)
        garbage.staging = False
        if len(found) < COMMIT_RECORDS:
            header.garbage.remove(garbage)
        return len(found)
    if 0 < header.idempotency_due <= txn.now:
        return await _free_idempotency_records(txn)
    if header.memory and 0 < header.memory.expires <= txn.now:
        return await free_expired(txn, header.memory)
    if 0 < header.collect_due <= txn.now:
        await retention.collect(txn)
    await txn.commit(reschedule=True)
    return 0 if any(one.free_at <= txn.now for one in header.garbage) else None


async def _free_idempotency_records(txn: Transaction) -> int:
    due, count = 0, 0
    async for page in txn.scan(keys.under(keys.NO_GENERATION), COMMIT_RECORDS):
        for key, sealed in page:
            expires = 0
            with suppress(DataLossError):  # A damaged one serves no retry, and must not keep a deleted thread.
                expires = txn.codec.load(key, sealed, IdempotencyRecord).time + IDEMPOTENCY_LIFETIME
            if expires > txn.now:
                due = min(due or expires, expires)
            else:
                txn.delete(key)
                count += 1
        if count >= COMMIT_RECORDS:
            return count
    txn.header.idempotency_due = max(due, txn.now + _FREE_IDEMPOTENCY_EVERY) if due else 0
    return count
