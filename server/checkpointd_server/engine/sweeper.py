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

from checkpointd_server.engine.cleanup.collect import collect
from checkpointd_server.engine.cleanup.pieces import Cleanup
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import IdempotencyRecord
from checkpointd_server.engine.memory.items import free_expired
from checkpointd_server.engine.settings import IDEMPOTENCY_LIFETIME, PIECE_RECORDS, SECOND
from checkpointd_server.engine.txn.runner import ContendedError, Runner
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
        runner, visit = self._runner, _Visit()
        try:
            while (count := await runner.between_writes(thread, visit.free_some)) is not None:
                swept.records += count
                self.freed_records += count
            if visit.collects:
                await collect(Cleanup(runner, thread))
        except ContendedError:
            pass  # Its writers go first, and it is still due at the next sweep.
        except DataLossError as error:
            log.error("a thread is damaged, and was not swept: %s", error, extra={"thread_key": thread.hex()})
        except KeyMissingError as error:
            log.error("a thread was not swept: %s", error, extra={"thread_key": thread.hex()})
        swept.threads += 1
        self.visited_threads += 1


class _Visit:
    def __init__(self) -> None:
        self.collects = False
        self._retries = keys.under(keys.NO_GENERATION)._replace(limit=PIECE_RECORDS)
        self._retries_due = 0

    async def free_some(self, txn: Transaction) -> int | None:
        """Does one piece, and counts the records that it frees. None means that no more than `collects` is due."""
        header = txn.header
        if garbage := next((one for one in header.garbage if one.free_at <= txn.now), None):
            span = Span(garbage.first, keys.under(garbage.last).end, PIECE_RECORDS, keys_only=True)
            (found,) = await txn.ranges([span])
            for key, _ in found:
                txn.delete(key)
            garbage.staging = False
            if len(found) < PIECE_RECORDS:
                header.garbage.remove(garbage)
            return len(found)
        if 0 < header.idempotency_due <= txn.now:
            return await self._free_idempotency_records(txn)
        if header.memory and 0 < header.memory.expires <= txn.now:
            return await free_expired(txn, header.memory)
        self.collects = 0 < header.collect_due <= txn.now
        if self.collects and not txn.state:  # It holds only what a large write has abandoned.
            txn.delete_thread()
            header.collect_due = 0
            return 0
        if not self.collects:
            await txn.commit(reschedule=True)
        return None

    async def _free_idempotency_records(self, txn: Transaction) -> int:
        (page,), due = await txn.ranges([self._retries]), self._retries_due
        for key, sealed in page:
            expires = 0
            with suppress(DataLossError):  # A damaged one serves no retry, and must not keep a deleted thread.
                expires = txn.codec.load(key, sealed, IdempotencyRecord).time + IDEMPOTENCY_LIFETIME
            if expires > txn.now:
                due = min(due or expires, expires)
            else:
                txn.delete(key)

        def go_on(_: Transaction) -> None:
            self._retries, self._retries_due = self._retries._replace(start=page[-1][0] + b"\x00"), due

        if len(page) < PIECE_RECORDS:
            txn.header.idempotency_due = max(due, txn.now + _FREE_IDEMPOTENCY_EVERY) if due else 0
        elif due and txn.changed_records:  # Without `due`, a new record behind the next page would be forgotten.
            txn.after_commit.append(go_on)
        elif due:
            go_on(txn)
        return txn.changed_records
