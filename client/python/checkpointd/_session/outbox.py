"""A thread's writes go out one request at a time, and those that wait together travel together.

Because there is one at a time, each request can name the values that the one before stored, and a
run's first answer settles whether it is the writer. Threads do not wait for each other.
"""

import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from checkpointd._errors import (
    AlreadyExistsError,
    ConflictError,
    DataLossError,
    InvalidArgumentError,
    LeaseHeldError,
    LeaseLostError,
    NotFoundError,
    OutcomeUnknownError,
    ValueNotHeldError,
)
from checkpointd._session.blob import Blob
from checkpointd._session.sharing import Outgoing
from checkpointd._session.size_limit import SizeLimit
from checkpointd._session.unanswered import Unanswered
from checkpointd._session.value_cache import ValueCache
from checkpointd._session.writer import Writer, builds_on
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import Operation, spawn
from checkpointd._transport.process import check_not_forked
from checkpointd._transport.statuses import unimplemented
from checkpointd._transport.tracing import current_span
from checkpointd._v1 import checkpointd_pb2 as pb

_BATCH_BYTES = 16 << 20
_BATCH_SAVES = 500
_LOOP_TURNS = 4
"""So many turns of its event loop after a checkpoint has landed, a run that is ahead has handed over the next."""


@dataclass(eq=False, slots=True)
class Save:
    """A checkpoint or a task's writes. The message lacks its values, which are beside it."""

    writer: Writer
    message: pb.Checkpoint | pb.TaskWrites
    values: dict[str, Blob] = field(default_factory=dict)
    runtime_values: dict[str, Blob] = field(default_factory=dict)
    written: list[Blob] = field(default_factory=list)
    follow_head: bool = False
    size: int = 0
    is_waiting: bool = True
    goes_alone: bool = False
    done: Future[Any] = field(default_factory=Future)
    span: Any = field(default_factory=current_span)


@dataclass(slots=True)
class _Queue:
    saves: list[Save] = field(default_factory=list)
    """A save stays here until it has landed or failed."""
    due: int = 0
    """How many of the first saves are to be sent. Those behind them only travel along."""
    is_draining: bool = False


class Outbox:
    def __init__(self, connection: Connection, cache: ValueCache, unanswered: Unanswered) -> None:
        self.size_limit = SizeLimit(connection)
        self._connection = connection
        self._cache = cache
        self._unanswered = unanswered
        self._lock = threading.Lock()
        self._queues: dict[str, _Queue] = {}

    def save(self, thread_id: str, save: Save, *, sends: bool = True) -> Future[Any]:
        """Gives the save its place. Unless it `sends`, it leaves with the next `send` or `flush` of its thread."""
        check_not_forked()
        for blob in (*save.written, *save.values.values(), *save.runtime_values.values()):
            save.size += blob.size
        with self._lock:
            self._queues.setdefault(thread_id, _Queue()).saves.append(save)
        if sends:
            self.send(thread_id)
        return save.done

    def send(self, thread_id: str, only_for: Save | None = None) -> None:
        """With `only_for`, nothing is hurried if that save is already on its way."""
        with self._lock:
            if not (queue := self._queues.get(thread_id)) or (only_for and not only_for.is_waiting):
                return
            for save in queue.saves[queue.due :]:
                save.is_waiting = False
            queue.due = len(queue.saves)
            if queue.is_draining:
                return
            queue.is_draining = True
        spawn(self._drain(thread_id, queue))

    def send_soon(self, thread_id: str, save: Save, pause: float = 0) -> Operation[None]:
        """Sends a task's writes, but first lets parallel tasks and the next checkpoint join them in one commit.

        A blocking run has no event loop whose turns could be waited for, so there each is a `pause` in seconds.
        """
        try:
            yield 0
            with self._lock:
                queue = self._queues.get(thread_id)
                ahead = queue.saves[queue.due - 1] if queue and 0 < queue.due < len(queue.saves) else None
            if ahead and save.is_waiting and isinstance(ahead.message, pb.Checkpoint):
                with suppress(Exception):
                    yield ahead.done
            for _ in range(_LOOP_TURNS):
                if save.is_waiting:
                    yield pause
        finally:
            self.send(thread_id, only_for=save)

    def flush(self, thread_id: str) -> Operation[None]:
        """Waits for the writes that are under way now, whatever becomes of them."""
        check_not_forked()
        with self._lock:
            last = queue.saves[-1:] if (queue := self._queues.get(thread_id)) else []
        if last:
            self.send(thread_id)
            with suppress(Exception):
                yield last[0].done

    def flush_all(self) -> Operation[None]:
        for thread_id in list(self._queues):
            yield from self.flush(thread_id)

    def _drain(self, thread_id: str, queue: _Queue) -> Operation[None]:
        while True:
            with self._lock:
                if not queue.saves:
                    del self._queues[thread_id]
                if not queue.due:
                    queue.is_draining = False
                    return
                batch = _next_batch(queue.saves)
            try:
                outcome = yield from self._write(thread_id, batch)
            except Exception as error:
                if len(batch) > 1 and isinstance(error, InvalidArgumentError | AlreadyExistsError | NotFoundError):
                    for save in batch:  # One of them is at fault, and the others must not be lost with it.
                        save.goes_alone = True
                    continue
                outcome = self._record_failure(thread_id, batch, error)
            except BaseException:  # Ctrl-C must not hold up the thread's later writes.
                interrupted = OutcomeUnknownError("the write was interrupted while being sent: it may have been stored")
                self._finish(queue, batch, self._record_failure(thread_id, batch, interrupted))
                spawn(self._drain(thread_id, queue))
                raise
            self._finish(queue, batch, outcome)

    def _write(self, thread_id: str, batch: list[Save], *, trusts_cache: bool = True) -> Operation[Any]:
        writer, is_put = batch[0].writer, False
        if writer.refusal or writer.is_superseded:
            yield from self.check_writer(thread_id, writer)
        for save in batch:
            if isinstance(save.message, pb.Checkpoint):
                is_put = True
                if writer.failure and builds_on(save.message, writer.failure[0]):
                    raise writer.failure[1]
            if save.size > self.size_limit.known:
                yield from self.size_limit.check(save.size)
        yield from self.check_changes(writer)
        request = (pb.PutRequest if is_put else pb.PutWritesRequest)(thread_id=thread_id)
        writer.fill(request)
        cache = self._cache.of(thread_id)
        with cache.lock:
            if not trusts_cache:
                cache.forget_values()
            outgoing = Outgoing(cache, request.definitions.add)
            for save in batch:
                _fill(request, save, outgoing)
        try:
            response = yield from self._unanswered.call("Put" if is_put else "PutWrites", request, span=batch[-1].span)
        except ValueNotHeldError:
            if not trusts_cache:
                raise
            return (yield from self._write(thread_id, batch, trusts_cache=False))
        writer.revision, writer.min_revision = response.revision, max(writer.min_revision, response.revision)
        outgoing.acknowledged(response.value_id_prefix, is_checkpoint=is_put)
        self._cache.of(thread_id)
        return response

    def check_changes(self, writer: Writer) -> Operation[None]:
        """Release 0.1.0 would ignore a fixed label."""
        if writer.changes and writer.changes.fixed_labels and (yield from self._connection.stored_format()) < 2:
            raise unimplemented("fixed labels need a later server: upgrade it, and then run `checkpointd upgrade`")

    def check_writer(self, thread_id: str, writer: Writer) -> Operation[None]:
        """Raises if the writer has lost the thread."""
        if writer.is_superseded and not writer.refusal:
            # The server is asked only so that this conflict has the current revision and head, as any other does.
            found = yield self._connection.call("ListThreads", pb.ListThreadsRequest(thread_id=thread_id))
            row = found.threads[0] if found.threads else pb.Thread()
            conflict = ConflictError("a newer run or update of this saver has begun", row.revision, row.head_id or None)
            writer.refusal = _conflict_of_run(thread_id, conflict, writer)
        if writer.refusal:
            raise writer.refusal

    def _record_failure(self, thread_id: str, batch: list[Save], error: Exception) -> Exception:
        """Notes what the failure means for the writer's later saves, and gives the error for its callers."""
        writer = batch[0].writer
        if isinstance(error, DataLossError | NotFoundError):
            self._cache.forget(thread_id)
        if not writer.id or error is writer.refusal or isinstance(error, AlreadyExistsError):
            return error
        if isinstance(error, ConflictError):
            error = _conflict_of_run(thread_id, error, writer)
        if isinstance(error, ConflictError | LeaseHeldError | LeaseLostError | DataLossError):
            writer.refusal = error
        for save in batch:
            message = save.message
            writer.record_failure(message.id if isinstance(message, pb.Checkpoint) else message.checkpoint_id, error)
        return error

    def _finish(self, queue: _Queue, batch: list[Save], outcome: Any) -> None:
        with self._lock:
            del queue.saves[: len(batch)]
            queue.due = max(0, queue.due - len(batch))
        for save in batch:
            save.done.set_exception(outcome) if isinstance(outcome, Exception) else save.done.set_result(outcome)


def _next_batch(saves: list[Save]) -> list[Save]:
    """Gives the saves at the front that have one writer and at most one checkpoint."""
    first, size, checkpoints = saves[0], 0, 0
    if first.goes_alone or first.writer.failure:
        return [first]
    for count, save in enumerate(saves):
        size += save.size
        checkpoints += isinstance(save.message, pb.Checkpoint)
        if count and (
            save.writer is not first.writer or size > _BATCH_BYTES or checkpoints > 1 or count == _BATCH_SAVES
        ):
            return saves[:count]
    return saves[:]


def _fill(request: pb.PutRequest | pb.PutWritesRequest, save: Save, outgoing: Outgoing) -> None:
    if isinstance(save.message, pb.TaskWrites):
        request.writes.append(save.message)
        for write, blob in zip(request.writes[-1].writes, save.written, strict=True):
            outgoing.fill(write.value, blob)
    elif isinstance(request, pb.PutRequest):
        request.follow_head = save.follow_head
        checkpoint = request.checkpoint
        checkpoint.CopyFrom(save.message)
        for values, blobs in ((checkpoint.values, save.values), (checkpoint.runtime_values, save.runtime_values)):
            for key, blob in blobs.items():
                blobs[key] = outgoing.fill(values[key], blob)


def _conflict_of_run(thread_id: str, error: ConflictError, writer: Writer) -> ConflictError:
    saved_earlier = writer.revision is not None
    fate = "What this run saved before stays in the history" if saved_earlier else "Nothing of this run was saved"
    message = (
        f"another caller changed the thread {thread_id[:200]!r} during this run: {error}. {fate}."
        " If a node runs a child graph under its parent's thread id, in a thread pool or on another saver,"
        " pass it the node's config or give it a thread id of its own."
    )
    return ConflictError(message, error.revision, error.head_id, saved_earlier)
