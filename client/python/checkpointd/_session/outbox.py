"""A thread's writes go out one request at a time, and those that wait together travel together.

One at a time, each request can name what the one before stored, and a run's first answer settles
whether it is the writer. Threads do not wait for each other.
"""

import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from checkpointd._errors import (
    AlreadyExistsError,
    CheckpointdError,
    ConflictError,
    InvalidArgumentError,
    LeaseHeldError,
    LeaseLostError,
    OutcomeUnknownError,
    ValueNotHeldError,
)
from checkpointd._session.blob import Blob
from checkpointd._session.sharing import Outgoing
from checkpointd._session.value_cache import ValueCache
from checkpointd._session.writer import Writer
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import Operation
from checkpointd._transport.endpoint import check_not_forked
from checkpointd._transport.tracing import current_span
from checkpointd._v1 import checkpointd_pb2 as pb

_BATCH_BYTES = 16 << 20
_BATCH_TASKS = 500
_BATCH_CHECKPOINTS = 32
_PATIENT_TURNS = 4


@dataclass(eq=False, slots=True)
class Save:
    """A checkpoint or a task's writes. The message lacks its values, which are beside it."""

    writer: Writer
    message: pb.Checkpoint | pb.TaskWrites
    values: dict[str, Blob] = field(default_factory=dict)
    runtime_values: dict[str, Blob] = field(default_factory=dict)
    written: list[Blob] = field(default_factory=list)
    follow_head: bool = False
    parent: "Save | None" = None
    """The save of its parent, if its run has not waited for that. It fails when that fails."""
    failure: Exception | None = None
    alone: bool = False
    is_taken: bool = False
    is_patient: bool = False
    """Its caller will send it, once the checkpoint in flight has landed."""
    done: Future[Any] = field(default_factory=Future)
    span: Any = field(default_factory=current_span)


class _Queue:
    def __init__(self) -> None:
        self.waiting: list[Save] = []
        self.flying: list[Save] = []
        self.is_awaited = False
        """By a caller who may be blocking the event loop of the patient saves."""


class Outbox:
    def __init__(self, connection: Connection, cache: ValueCache) -> None:
        self._connection = connection
        self._cache = cache
        self._lock = threading.Lock()
        self._queues: dict[str, _Queue] = {}

    def save(self, thread_id: str, save: Save) -> Operation[Any]:
        """Takes its place in the queue at once. The steps send it, and give the answer."""
        check_not_forked()
        with self._lock:
            self._queues.setdefault(thread_id, _Queue()).waiting.append(save)
        return self._deliver(thread_id, save)

    def _deliver(self, thread_id: str, save: Save) -> Operation[Any]:
        try:
            if isinstance(save.message, pb.TaskWrites):
                yield from self._wait_for_company(thread_id, save)
        finally:
            save.is_patient = False
            self._flush(thread_id)
        return (yield save.done)

    def _wait_for_company(self, thread_id: str, save: Save) -> Operation[None]:
        """On an event loop, the checkpoint that follows a task's writes is often a few turns away.

        A run hands it over as soon as the one before has landed.
        """
        yield 0
        with self._lock:
            queue = self._queues.get(thread_id)
            if not queue or save.is_taken or not (ahead := next(filter(_is_checkpoint, queue.flying), None)):
                return
            save.is_patient = True
        with suppress(Exception):
            yield ahead.done
        for _ in range(_PATIENT_TURNS):
            if not save.is_taken:
                yield 0

    def landed(self, thread_id: str) -> Operation[None]:
        """Waits for the writes that are under way now, whatever becomes of them."""
        check_not_forked()
        with self._lock:
            queue = self._queues.get(thread_id)
            saves = [*queue.flying, *queue.waiting] if queue else []
            if queue:
                queue.is_awaited = True
        if saves:
            self._flush(thread_id)
        for save in saves:
            try:
                yield save.done
            except Exception:
                continue

    def _flush(self, thread_id: str, *, patiently: bool = False) -> None:
        while True:
            with self._lock:
                queue = self._queues.get(thread_id)
                if not queue or queue.flying:
                    return
                if not queue.waiting:
                    del self._queues[thread_id]
                    return
                if patiently and not queue.is_awaited and all(save.is_patient for save in queue.waiting):
                    return
                batch = queue.flying = _take_batch(queue.waiting)
            try:
                if refusal := batch[0].writer.refusal:
                    raise refusal
                if (parent := batch[0].parent) and parent.failure:
                    raise parent.failure
                self._send(thread_id, batch, may_be_stale=True)
                return
            except Exception as error:
                self._finish(thread_id, batch, error)
            except BaseException:  # such as Ctrl-C, which must not hold up the thread's later writes
                self._finish(
                    thread_id, batch, OutcomeUnknownError("interrupted while sending: it may have been stored")
                )
                self._flush(thread_id)
                raise

    def _send(self, thread_id: str, batch: list[Save], *, may_be_stale: bool) -> None:
        writer, cache = batch[0].writer, self._cache.of(thread_id)
        last = next(filter(_is_checkpoint, reversed(batch)), None)
        is_put = last is not None
        request = (pb.PutRequest if is_put else pb.PutWritesRequest)(thread_id=thread_id)
        writer.fill(request)
        with cache.lock:
            if not may_be_stale:
                cache.forget_values()
            outgoing = Outgoing(cache, request.definitions.add)
            for save in batch:
                _fill(request, save, outgoing, is_last=save is last)

        def answered(call: Future[Any]) -> None:
            try:
                response = call.result()
                writer.revision = response.revision
                outgoing.acknowledged(response.value_id_prefix, is_checkpoint=is_put)
                self._cache.of(thread_id)
            except Exception as error:
                response = error
            if isinstance(response, ValueNotHeldError) and may_be_stale:
                try:
                    self._send(thread_id, batch, may_be_stale=False)
                    return
                except Exception as error:
                    response = error
            self._finish(thread_id, batch, response)
            self._flush(thread_id, patiently=True)

        method = "Put" if is_put else "PutWrites"
        self._connection.call(method, request, span=batch[-1].span).add_done_callback(answered)

    def _finish(self, thread_id: str, batch: list[Save], outcome: Any) -> None:
        writer = batch[0].writer
        if isinstance(outcome, ConflictError | LeaseHeldError | LeaseLostError) and writer.id:
            outcome = writer.refusal = writer.refusal or _for_run(outcome, writer)
        with self._lock:
            if not (queue := self._queues.get(thread_id)) or queue.flying is not batch:
                return  # it was given up while it was being sent
            queue.flying = []
            if len(batch) > 1 and isinstance(outcome, InvalidArgumentError | AlreadyExistsError):
                for save in batch:  # one of them is at fault, and the others must not be lost with it
                    save.alone = True
                queue.waiting[:0] = batch
                return
            for save in batch:
                save.parent, save.failure = None, outcome if isinstance(outcome, Exception) else None
        for save in batch:
            save.done.set_exception(outcome) if isinstance(outcome, Exception) else save.done.set_result(outcome)


def _is_checkpoint(save: Save) -> bool:
    return isinstance(save.message, pb.Checkpoint)


def _take_batch(waiting: list[Save]) -> list[Save]:
    """The saves at the front that have one writer, and whose checkpoints each follow the one before."""
    first, size, checkpoints, taken = waiting[0], 0, list[Save](), 0
    for save in waiting[:_BATCH_TASKS]:
        for blobs in (save.written, save.values.values(), save.runtime_values.values()):
            size += sum([blob.size for blob in blobs])
        apart = first.alone or save.alone or save.writer is not first.writer or size > _BATCH_BYTES
        if _is_checkpoint(save):
            if checkpoints:
                apart |= save.parent is not checkpoints[-1] or len(checkpoints) == _BATCH_CHECKPOINTS
            elif save.parent and save.parent.failure:
                apart = save.alone = True
            checkpoints.append(save)
        if taken and apart:
            break
        taken, save.is_taken = taken + 1, True
    batch, waiting[:taken] = waiting[:taken], []
    return batch


def _fill(request: pb.PutRequest | pb.PutWritesRequest, save: Save, outgoing: Outgoing, *, is_last: bool) -> None:
    if isinstance(save.message, pb.TaskWrites):
        request.writes.append(save.message)
        for write, blob in zip(request.writes[-1].writes, save.written, strict=True):
            outgoing.fill(write.value, blob)
    elif isinstance(request, pb.PutRequest):
        request.follow_head = save.follow_head
        checkpoint = request.checkpoint if is_last else request.earlier.add()
        checkpoint.CopyFrom(save.message)
        for values, blobs in ((checkpoint.values, save.values), (checkpoint.runtime_values, save.runtime_values)):
            for key, blob in blobs.items():
                blobs[key] = outgoing.fill(values[key], blob)


def _for_run(error: CheckpointdError, writer: Writer) -> CheckpointdError:
    if not isinstance(error, ConflictError):
        return error
    saved = writer.revision is not None
    fate = "What this run saved before stays in the history" if saved else "Nothing of this run was saved"
    message = f"another caller changed the thread during this run: {error}. {fate}."
    return ConflictError(message, error.revision, error.head_id, saved)
