"""Builds a new thread out of sight, in bounded commits, and publishes it with one."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import keys, revisions
from checkpointd_server.engine.records import Header, Life, Scrap
from checkpointd_server.engine.runner import Once, Runner
from checkpointd_server.engine.settings import ANSWER_LIFETIME, COMMIT_BYTES, COMMIT_RECORDS
from checkpointd_server.engine.threads import write_thread
from checkpointd_server.engine.transaction import Transaction, new_life
from checkpointd_server.errors import AlreadyExistsError, ServiceError, UnavailableError, quote
from checkpointd_server.stores.base import Record

Response = TypeVar("Response", pb.ForkResponse, pb.ImportResponse)


class Builder:
    """Until it is published, what it has committed is a scrap, which the sweeper frees if it stands still."""

    def __init__(self, runner: Runner, tenant: str, thread_id: str, condition: pb.Condition | None = None) -> None:
        self.thread = keys.thread(tenant, thread_id)
        self.life = new_life(Header(), tenant, thread_id)
        self._runner = runner
        self._condition = condition
        self._records: dict[bytes, bytes] = {}
        self._bytes = 0
        self._started = False

    async def add(self, added: Iterable[Record]) -> None:
        for key, sealed in added:
            self._records[key] = sealed
            self._bytes += len(sealed)
            self.life.history.size += len(key) + len(sealed)
            if self._bytes >= COMMIT_BYTES or len(self._records) >= COMMIT_RECORDS:
                await self.flush()

    async def flush(self) -> None:
        async def operation(txn: Transaction) -> None:
            self._put(txn)
            txn.header.scraps.append(Scrap(self.life.prefix, self.life.prefix, txn.now + ANSWER_LIFETIME, True))

        await self._runner.write(self.thread, operation)
        self._records, self._bytes, self._started = {}, 0, True

    async def publish(self, once: Once[Response], finish: Callable[[Transaction, Life], None]) -> Response:
        """`finish` sets the thread's times."""

        async def operation(txn: Transaction) -> Life:
            self._put(txn)
            txn.erase()  # the thread that it replaces, or what a large write that never finished has left
            txn.header.life = self.life
            self.life.revision = 0
            revisions.advance(txn, self.life)
            finish(txn, self.life)
            if revisions.keep_last(txn, self.life):
                txn.tidy_by(txn.now)
            return self.life

        return await write_thread(self._runner, self.life.tenant, self.life.thread_id, once, operation)

    async def abandon(self) -> None:
        """Frees what was committed, unless it has been published."""

        async def operation(txn: Transaction) -> None:
            if scrap := self._scrap(txn):
                scrap.free_at, scrap.building = txn.now, False

        if self._started:
            with suppress(ServiceError):
                await self._runner.write(self.thread, operation, frees=True)
                self._runner.note_freed()

    def _scrap(self, txn: Transaction) -> Scrap | None:
        return next((one for one in txn.header.scraps if one.first == self.life.prefix and one.building), None)

    def _put(self, txn: Transaction) -> None:
        check_vacant(txn, self.life.thread_id, self._condition)
        if self._started:
            if not (scrap := self._scrap(txn)):
                raise UnavailableError("the new thread took too long to build: try again")
            txn.header.scraps.remove(scrap)
        elif any(scrap.first.startswith(self.life.prefix) for scrap in txn.header.scraps) or (
            txn.header.life and txn.header.life.prefix == self.life.prefix
        ):
            raise UnavailableError("the new thread drew a place that is being freed: try again")
        for key, sealed in self._records.items():
            txn.put(key, sealed)


def check_vacant(txn: Transaction, thread_id: str, condition: pb.Condition | None = None) -> None:
    """A condition that names the thread's revision gives its place up."""
    if condition and condition.expected_revision:
        revisions.check_revision(txn, condition)
    elif txn.life:
        raise AlreadyExistsError(f"the thread {quote(thread_id)} exists: pick another id, or delete it first")
    revisions.check_lease(txn, condition.lease_id if condition else "")
