"""Calls on a thread as a whole: Delete, Release and UpdateThread."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import keys, records, revisions, views
from checkpointd_server.engine.records import History, Life
from checkpointd_server.engine.runner import Once, Runner
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.errors import NotFoundError, quote
from checkpointd_server.stores.base import Record

Response = TypeVar("Response", pb.ForkResponse, pb.ImportResponse, pb.UpdateThreadResponse)


async def delete(runner: Runner, tenant: str, request: pb.DeleteRequest) -> pb.DeleteResponse:
    async def operation(txn: Transaction) -> pb.DeleteResponse:
        if request.condition.lease_id:
            revisions.check_lease(txn, request.condition.lease_id)
        else:
            txn.header.lease = None
        revisions.check_revision(txn, request.condition)
        response = pb.DeleteResponse(deleted=txn.life is not None)
        txn.erase()
        return response

    once = Once(request.request_id, pb.DeleteResponse)
    response = await runner.write_once(keys.thread(tenant, request.thread_id), once, operation, frees=True)
    runner.note_freed()
    return response


async def release(runner: Runner, tenant: str, request: pb.ReleaseRequest) -> pb.ReleaseResponse:
    async def operation(txn: Transaction) -> pb.ReleaseResponse:
        revisions.check(txn, request.condition)
        if not (life := txn.life) or not life.history.checkpoints:
            return pb.ReleaseResponse(revision=txn.revision)
        txn.put(*next_generation(life))
        revisions.advance(txn, life)
        revisions.touch(txn, life)
        return pb.ReleaseResponse(generation=life.generation - 1, revision=life.revision)

    once = Once(request.request_id, pb.ReleaseResponse)
    return await runner.write_once(keys.thread(tenant, request.thread_id), once, operation)


def next_generation(life: Life) -> Record:
    """Starts an empty history, and gives the record that keeps the summary of the old one."""
    old, key = life.history, keys.summary(life.history.space)
    life.generation += 1
    life.released_size += old.size
    life.history = History(keys.space(life.prefix, life.generation), status=pb.STATUS_FINISHED)
    return key, records.dump(key, old)


async def update_thread(runner: Runner, tenant: str, request: pb.UpdateThreadRequest) -> pb.UpdateThreadResponse:
    async def operation(txn: Transaction) -> Life:
        if not (life := txn.life):
            raise NotFoundError(f"there is no thread {quote(request.thread_id)}")
        for name in request.remove_labels:
            life.labels.pop(name, None)
        if request.reset_retention:
            life.ttl = life.keep_last = None
        revisions.apply_changes(life, request.changes)
        if request.reset_retention or request.changes.HasField("retention"):
            revisions.stamp_expiry(txn, life)
            if revisions.keep_last(txn, life):
                txn.tidy_by(txn.now)
        return life

    once = Once(request.request_id, pb.UpdateThreadResponse)
    return await write_thread(runner, tenant, request.thread_id, once, operation)


async def write_thread(
    runner: Runner,
    tenant: str,
    thread_id: str,
    once: Once[Response],
    operation: Callable[[Transaction], Awaitable[Life]],
) -> Response:
    """A write that answers with the thread's row. What is remembered of it does not tell whose it was."""
    thread, written = keys.thread(tenant, thread_id), list[Life]()

    async def anonymously(txn: Transaction) -> Response:
        life = await operation(txn)
        txn.on_commit(lambda _: written.append(life))
        response = once.response(thread=views.thread(life))
        for name in ("thread_id", "labels", "forked_from"):
            response.thread.ClearField(name)
        return response

    async def current(txn: Transaction) -> Life | None:
        return txn.life

    response = await runner.write_once(thread, once, anonymously)
    identify(response.thread, thread_id, written[-1] if written else await runner.read(thread, current))
    return response


def identify(row: pb.Thread, thread_id: str, life: Life | None) -> None:
    row.thread_id = thread_id
    if life and life.created == row.create_time.ToMicroseconds():
        row.labels.update(life.labels)
        if life.origin:
            row.forked_from.thread_id, row.forked_from.checkpoint_id = life.origin
