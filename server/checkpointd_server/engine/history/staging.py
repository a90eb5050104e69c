"""Builds a new thread out of sight, in bounded commits, and publishes it with one. Fork and Import work this way."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import GarbageRange, Header, ThreadState
from checkpointd_server.engine.history import conditions, retention
from checkpointd_server.engine.history.rows import identify, write_thread
from checkpointd_server.engine.settings import ABANDONED_AFTER, PIECE_BYTES, PIECE_RECORDS
from checkpointd_server.engine.txn.runner import CallContext, RequestKey, earlier_response
from checkpointd_server.engine.txn.transaction import Transaction, new_thread_state
from checkpointd_server.errors import (
    AlreadyExistsError,
    ConflictError,
    LeaseHeldError,
    NotFoundError,
    ServiceError,
    UnavailableError,
    quote,
)
from checkpointd_server.stores.base import Record

Response = TypeVar("Response", pb.ForkResponse, pb.ImportResponse)


@dataclass(frozen=True, slots=True)
class Target(Generic[Response]):
    """The thread that a request is to create."""

    context: CallContext
    thread_id: str
    request: RequestKey[Response]
    condition: pb.Condition = field(default_factory=pb.Condition)
    """If it names a revision, the thread at that revision is replaced."""

    @property
    def thread(self) -> bytes:
        return keys.thread(self.context.tenant, self.thread_id)

    async def create_once(self, create: Callable[[], Awaitable[Response]]) -> Response:
        """Calls `create`, unless the id is taken or the request is a retry of one that has succeeded."""

        async def answered(txn: Transaction) -> Response | None:
            if (response := await earlier_response(txn, self.request)) is not None:
                identify(response.thread, self.thread_id, txn.state)
            return response

        async def answered_or_vacant(txn: Transaction) -> Response | None:
            if (response := await answered(txn)) is None:
                await self.check_vacant(txn)
            return response

        try:
            return await self.context.runner.read(self.thread, answered_or_vacant) or await create()
        except (AlreadyExistsError, ConflictError, LeaseHeldError, NotFoundError):
            # An earlier attempt may have finished meanwhile.
            if response := await self.context.runner.read(self.thread, answered):
                return response
            raise

    async def check_vacant(self, txn: Transaction) -> None:
        if self.condition.expected_revision:
            retention.check_not_held(txn)
            await conditions.check_condition(txn, self.condition)
        elif txn.state:
            raise AlreadyExistsError(f"the thread {quote(self.thread_id)} exists: pick another id, or delete it first")
        conditions.check_lease(txn, self.condition.lease_id)


class StagedThread(Generic[Response]):
    """Until it is published, its records count as garbage, which the sweeper frees if the work stands still.

    Use it with `async with`, which frees them at once after a failure.
    """

    def __init__(self, target: Target[Response]) -> None:
        self.state = new_thread_state(Header(), target.context.tenant, target.thread_id)
        self._target: Target[Response] = target
        self._runner = target.context.runner
        self._records: dict[bytes, bytes] = {}
        self._bytes = 0
        self._has_committed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        async def abandon(txn: Transaction) -> None:
            if staged := self._own_range(txn):
                staged.free_at, staged.staging = txn.now, False

        if self._has_committed:
            with suppress(ServiceError):
                await self._runner.write(self._target.thread, abandon, frees=True)
                self._runner.wake_sweeper.set()

    async def add(self, added: Iterable[Record]) -> None:
        for key, sealed in added:
            self._records[key] = sealed
            self._bytes += len(sealed)
            self.state.current.size += len(key) + len(sealed)
            if self._bytes >= PIECE_BYTES or len(self._records) >= PIECE_RECORDS:
                await self.flush()

    async def flush(self) -> None:
        async def operation(txn: Transaction) -> None:
            await self._put(txn)
            prefix = self.state.prefix
            txn.header.garbage.append(GarbageRange(prefix, prefix, txn.now + ABANDONED_AFTER, staging=True))

        await self._runner.write(self._target.thread, operation)
        self._records, self._bytes, self._has_committed = {}, 0, True

    async def publish(self, set_times: Callable[[Transaction, ThreadState], None]) -> Response:
        async def operation(txn: Transaction) -> ThreadState:
            await self._put(txn)
            txn.delete_thread()  # This is the thread that it replaces, or the rest of a write that never finished.
            txn.header.state = self.state
            self.state.revision = 0
            conditions.advance(txn, self.state)
            set_times(txn, self.state)
            if retention.keep_last(txn, self.state):
                txn.collect_by(txn.now)
            return self.state

        return await write_thread(self._target.context, self.state.thread_id, self._target.request, operation)

    def _own_range(self, txn: Transaction) -> GarbageRange | None:
        return next((one for one in txn.header.garbage if one.first == self.state.prefix and one.staging), None)

    async def _put(self, txn: Transaction) -> None:
        await self._target.check_vacant(txn)
        header, prefix = txn.header, self.state.prefix
        if self._has_committed:
            if not (staged := self._own_range(txn)):
                raise UnavailableError("the new thread took too long to build: try again")
            header.garbage.remove(staged)
        elif any(one.first.startswith(prefix) for one in header.garbage) or (
            header.state and header.state.prefix == prefix
        ):
            raise UnavailableError("the random key prefix of the new thread is already in use: try again")
        for key, sealed in self._records.items():
            txn.put(key, sealed)
