"""The saver that is being replaced: threads come over from it when they are used, and deletes reach it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from checkpointd import _arguments as arguments
from checkpointd._archive import verify
from checkpointd._arguments import Id
from checkpointd._errors import DataLossError, HeldError, InvalidArgumentError, LeaseHeldError
from checkpointd._session.session import Session
from checkpointd._session.writer import random_id
from checkpointd._transport import streams
from checkpointd._transport.drivers import Operation, iterate, run
from checkpointd._transport.endpoint import ConnectionOptions
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph._migration import copy as migration
from checkpointd.langgraph._values import ValueMemo, Values

log = logging.getLogger("checkpointd")


class _Blocking(Future[None]):
    """Work that runs on the thread of a caller who blocks for it, and on its own for one who awaits it."""

    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__()
        self._work = work

    def result(self, timeout: float | None = None) -> None:
        return super().result(timeout) if self.done() else self._work()

    def add_done_callback(self, fn: Callable[[Future[None]], object]) -> None:
        super().add_done_callback(fn)
        threading.Thread(target=self._run, name="checkpointd-fallback", daemon=True).start()

    def _run(self) -> None:
        try:
            self._work()
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(None)


class FallbackSession(Session):
    """It uses the old saver's blocking methods, which the stock async savers also have for other threads."""

    def __init__(self, address: str | None, options: ConnectionOptions, old: BaseCheckpointSaver[Any]) -> None:
        if not isinstance(old, BaseCheckpointSaver):
            raise InvalidArgumentError(f"fallback must be a LangGraph saver, not {type(old).__name__}")
        super().__init__(address, options)
        self._old = old

    def __reduce__(self) -> tuple[object, ...]:
        return FallbackSession, (*self._arguments, self._old)

    def delete(self, thread: Id, expected_revision: int | None = None) -> Operation[bool]:
        thread_id = arguments.thread(thread)
        yield from self._check_delete(thread_id, self.condition(thread_id, expected_revision))
        # The old copy goes first: while it is there, any reader would bring it back.
        yield _Blocking(partial(self._old.delete_thread, thread_id))
        return (yield from super().delete(thread, expected_revision))

    def _check_delete(self, thread_id: str, condition: pb.Condition) -> Operation[None]:
        """A dry run of Prune is refused as Delete is: for the token, a hold, the lease or the revision."""
        request = pb.PruneRequest(
            thread_id=thread_id, request_id=random_id(), condition=condition, released=True, validate_only=True
        )
        yield from self.outbox.flush(thread_id)
        try:
            yield self.connection.call("Prune", request)
        except DataLossError:
            if condition.ListFields():  # Without a condition, Delete erases a damaged thread.
                raise

    def migrate(self, thread_id: str, serde: SerializerProtocol, rules: migration.Rules) -> Operation[None]:
        """It looks at the old saver each time, since a process that has not moved yet may have written there."""
        yield _Blocking(partial(self._migrate, thread_id, serde, rules, self.lease_id(thread_id)))

    def _migrate(self, thread_id: str, serde: SerializerProtocol, rules: migration.Rules, lease_id: str) -> None:
        everywhere: RunnableConfig = {"configurable": {"thread_id": thread_id}}
        root: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
        if not (head := self._old.get_tuple(root)) or self._is_current(thread_id, head, everywhere, serde):
            return
        source = migration.Source(thread_id, self._old.list(everywhere), serde, rules)
        try:
            moved = migration.copy_thread(self.connection, source, streams.import_thread, lease_id)
        except LeaseHeldError:
            if verify.find_thread(self.connection, thread_id):
                return  # Its holder has copied it, or will bring it up to date.
            raise
        except HeldError:
            log.warning("the thread %r is on hold; what the old saver added stays only there", thread_id)
            return
        if moved.outcome == "conflict":
            log.warning("the thread %r went on in both savers; what the old one added stays only there", thread_id)
        if moved.thread and not self._old.get_tuple(root):  # A delete has overtaken the copy.
            verify.delete_imported(self.connection, moved.thread, lease_id)

    def _is_current(
        self, thread_id: str, head: CheckpointTuple, everywhere: RunnableConfig, serde: SerializerProtocol
    ) -> bool:
        """Decides the usual cases without reading the old history."""
        if not (row := verify.find_thread(self.connection, thread_id)):
            return False
        if row.head_id == head.checkpoint["id"]:
            # A paused run can have gone on without a new checkpoint of the root graph.
            latest = [head, *self._old.list(everywhere, limit=1)] if head.pending_writes or row.next else []
            return all(self._holds(thread_id, saved, serde) for saved in latest)
        # No checkpoint has this id, so the server gives the latest whose id is at most the old head's.
        request = pb.ListRequest(
            thread_id=thread_id, namespace="", omit_state=True, before_id=head.checkpoint["id"] + " "
        )
        if nearest := next(iterate(self.list_checkpoints(request, 1, lambda loaded: loaded.message.id)), None):
            return bool(nearest == head.checkpoint["id"])
        return bool(row.head_id)  # All that is here is newer, so the rest has been pruned.

    def _holds(self, thread_id: str, saved: CheckpointTuple, serde: SerializerProtocol) -> bool:
        namespace = saved.config["configurable"].get("checkpoint_ns", "")
        _, ours = run(
            self.get(pb.GetRequest(thread_id=thread_id, namespace=namespace, checkpoint_id=saved.checkpoint["id"]))
        )
        if not ours:
            return False
        decode = Values(serde, ValueMemo()).decode
        writes = [(task.task_id, write.key, decode(blob)) for task, write, blob in ours.writes]
        try:
            return all(tuple(write) in writes for write in saved.pending_writes or ())
        except ValueError:  # Some values, such as arrays, are neither equal nor unequal.
            return False
