"""The async client: the twin of `Client`, which documents each call."""

import asyncio
import builtins
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from typing import Any, Self, Unpack

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._model import Checkpoint, Interrupt, Status, Thread
from checkpointd._session import plain, steering
from checkpointd._session.leases import Lease
from checkpointd._session.receipts import Once
from checkpointd._session.session import ForkScope, Session, thread_query, watch_query
from checkpointd._transport.drivers import iterate_async, run_async
from checkpointd._transport.endpoint import ConnectionOptions
from checkpointd._transport.watch import watch_async
from checkpointd._units import Duration
from checkpointd._v1 import checkpointd_pb2 as pb


class AsyncClient:
    """As `Client`, for any event loop, and for several at once."""

    def __init__(self, address: str | None = None, **options: Unpack[ConnectionOptions]) -> None:
        self._session = Session(address, options)

    async def put(
        self,
        thread_id: Id,
        values: Mapping[str, Any],
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, Any] | None = None,
        next: Sequence[str] = (),
        status: Status | None = None,
        parent_id: Id | None = None,
        labels: Mapping[str, Id] | None = None,
        ttl: Duration | None = None,
        keep_last: int | None = None,
    ) -> Checkpoint:
        changes = arguments.changes(labels, ttl, keep_last)
        return await run_async(
            plain.put(self._session, thread_id, values, expected_revision, metadata, next, status, parent_id, changes)
        )

    async def get(
        self, thread_id: Id, checkpoint_id: Id | None = None, *, namespace: str = "", generation: int = 0
    ) -> Checkpoint | None:
        return await run_async(plain.get(self._session, thread_id, checkpoint_id, namespace, generation))

    def list(
        self,
        thread_id: Id,
        *,
        namespace: str | None = "",
        before: Id | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int | None = None,
        state: bool = True,
        generation: int = 0,
    ) -> AsyncIterator[Checkpoint]:
        return iterate_async(
            plain.history(self._session, thread_id, namespace, before, filter, limit, state, generation)
        )

    async def fork(
        self,
        thread_id: Id,
        target_thread_id: Id,
        *,
        checkpoint_id: Id | None = None,
        scope: ForkScope = "ancestors",
        labels: Mapping[str, Id] | None = None,
        generation: int = 0,
    ) -> Thread:
        changes = arguments.changes(labels, None, None)
        return await run_async(
            self._session.fork(thread_id, target_thread_id, checkpoint_id, scope, changes, generation)
        )

    async def delete(self, thread_id: Id, *, expected_revision: int | None = None) -> bool:
        return await run_async(self._session.delete(thread_id, expected_revision))

    async def release(self, thread_id: Id, *, expected_revision: int | None = None) -> int:
        return await run_async(self._session.release(thread_id, expected_revision))

    async def prune(
        self,
        thread_id: Id,
        *,
        keep_last: int | None = None,
        run_ids: Sequence[Id] = (),
        released: bool = False,
        dry_run: bool = False,
    ) -> int:
        return await run_async(
            self._session.prune(thread_id, keep_last=keep_last, run_ids=run_ids, released=released, dry_run=dry_run)
        )

    async def get_thread(self, thread_id: Id) -> Thread | None:
        return await run_async(plain.get_thread(self._session, thread_id))

    def list_threads(
        self,
        *,
        labels: Mapping[str, Id] | None = None,
        status: Status | None = None,
        idle_for: Duration | None = None,
        next: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[Thread]:
        return iterate_async(self._session.threads(thread_query(labels, status, idle_for, next, after), limit))

    def watch(self, thread_id: Id) -> AsyncGenerator[Thread | None, None]:
        return watch_async(self._session.connection, pb.WatchRequest(thread_id=arguments.thread(thread_id)))

    def watch_threads(
        self, *, labels: Mapping[str, Id] | None = None, status: Status | None = None, next: str | None = None
    ) -> AsyncGenerator[Thread, None]:
        return watch_async(self._session.connection, watch_query(labels, status, next))

    async def undo(self, thread_id: Id, *, expected_revision: int | None = None) -> Thread:
        return await run_async(steering.undo(self._session, thread_id, expected_revision))

    async def restore(
        self,
        thread_id: Id,
        checkpoint_id: Id,
        values: Mapping[str, Any] | None = None,
        next: Sequence[str] | None = None,
        *,
        expected_revision: int | None = None,
    ) -> Thread:
        return await run_async(
            steering.restore(self._session, thread_id, checkpoint_id, values, next, expected_revision)
        )

    async def tag(self, thread_id: Id, name: str, checkpoint_id: Id | None = None) -> Thread:
        return await run_async(steering.tag(self._session, thread_id, name, checkpoint_id))

    async def untag(self, thread_id: Id, name: str) -> Thread:
        return await run_async(steering.untag(self._session, thread_id, name))

    async def hold(self, thread_id: Id, reason: str) -> Thread:
        return await run_async(steering.hold(self._session, thread_id, reason))

    async def lift_hold(self, thread_id: Id) -> Thread:
        return await run_async(steering.lift_hold(self._session, thread_id))

    async def interrupts(self, thread_id: Id) -> builtins.list[Interrupt]:
        return await run_async(steering.interrupts(self._session, thread_id))

    async def answer(
        self,
        thread_id: Id,
        interrupt_id: str,
        value: Any,
        expected_revision: int | None = None,
        *,
        by: str | None = None,
    ) -> None:
        await run_async(steering.answer(self._session, thread_id, interrupt_id, value, expected_revision, by))

    async def update_thread(
        self,
        thread_id: Id,
        *,
        labels: Mapping[str, Id] | None = None,
        remove_labels: Sequence[str] = (),
        ttl: Duration | None = None,
        keep_last: int | None = None,
        reset_retention: bool = False,
    ) -> Thread:
        changes = arguments.changes(labels, ttl, keep_last)
        return await run_async(plain.update_thread(self._session, thread_id, changes, remove_labels, reset_retention))

    async def delete_threads(
        self, *, labels: Mapping[str, Id] | None = None, status: Status | None = None, idle_for: Duration | None = None
    ) -> int:
        return await run_async(plain.delete_threads(self._session, thread_query(labels, status, idle_for)))

    def lease(self, thread_id: Id, *, ttl: Duration = 30, wait: Duration = 0, holder: str | None = None) -> Lease:
        return Lease(self._session.leases, thread_id, ttl, wait, holder)

    def once(self, thread_id: Id, key: str, *, on_unknown: Callable[..., Any] | None = None) -> Once:
        return Once(self._session, thread_id, key, on_unknown)

    async def close(self) -> None:
        await asyncio.shield(asyncio.to_thread(self._session.close))  # It goes on if the caller is cancelled.

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
