"""Calls on a thread as a whole: Delete, Release and UpdateThread."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ThreadState
from checkpointd_server.engine.history import conditions, retention, views
from checkpointd_server.engine.history.changes import apply_changes
from checkpointd_server.engine.history.checkpoints import next_generation
from checkpointd_server.engine.history.rows import existing, write_thread
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.txn.wipe import wipe_if_damaged
from checkpointd_server.errors import DataLossError


async def delete(context: CallContext, request: pb.DeleteRequest) -> pb.DeleteResponse:
    runner, thread = context.runner, keys.thread(context.tenant, request.thread_id)
    key, was_damaged = RequestKey(request.request_id, pb.DeleteResponse), False

    async def operation(txn: Transaction) -> pb.DeleteResponse:
        retention.check_not_held(txn)
        if request.condition.lease_id:
            conditions.check_lease(txn, request.condition.lease_id)
        else:
            txn.header.lease = None
        await conditions.check_condition(txn, request.condition)
        response = pb.DeleteResponse(deleted=was_damaged or txn.state is not None)
        txn.delete_thread()
        return response

    try:
        response = await runner.write(thread, operation, key, frees=True)
    except DataLossError:
        # A condition cannot be checked against a damaged header.
        if request.condition.ListFields() or not await wipe_if_damaged(runner.store, runner.codec, thread):
            raise
        was_damaged = True
        response = await runner.write(thread, operation, key, frees=True)
    runner.wake_sweeper.set()
    return response


def audit_delete(_: pb.DeleteRequest, response: pb.DeleteResponse | None) -> dict[str, object]:
    return {"deleted": response.deleted} if response else {}


async def release(context: CallContext, request: pb.ReleaseRequest) -> pb.ReleaseResponse:
    async def operation(txn: Transaction) -> pb.ReleaseResponse:
        conditions.check_lease(txn, request.condition.lease_id)
        await conditions.check_condition(txn, request.condition)
        if not (state := txn.state) or not state.current.checkpoints:
            return pb.ReleaseResponse(revision=txn.revision)
        txn.put(*next_generation(txn.codec, state))
        conditions.advance(txn, state)
        retention.touch(txn, state)
        return pb.ReleaseResponse(generation=state.generation_number - 1, revision=state.revision)

    thread = keys.thread(context.tenant, request.thread_id)
    return await context.runner.write(thread, operation, RequestKey(request.request_id, pb.ReleaseResponse))


def audit_release(_: pb.ReleaseRequest, response: pb.ReleaseResponse | None) -> dict[str, object]:
    return {"generation": response.generation} if response else {}


async def update(context: CallContext, request: pb.UpdateThreadRequest) -> pb.UpdateThreadResponse:
    async def operation(txn: Transaction) -> ThreadState:
        state = existing(txn, request.thread_id)
        if request.HasField("expected"):
            row, expected = views.thread(state), request.expected
            if dict(row.labels) != dict(expected.labels) or row.retention != expected.retention:
                raise conditions.conflict(txn, "the labels or the retention have changed: read the thread again")
        for name in request.remove_labels:
            state.labels.pop(name, None)
        state.fixed_labels = [name for name in state.fixed_labels if name in state.labels]
        if request.reset_retention:
            state.ttl = state.keep_last = None
        apply_changes(txn.codec, state, request.changes)
        if _changes_retention(request):
            retention.apply_anew(txn, state)
        return state

    key = RequestKey(request.request_id, pb.UpdateThreadResponse)
    return await write_thread(context, request.thread_id, key, operation)


def audit_update(request: pb.UpdateThreadRequest, _: object) -> dict[str, object]:
    """It has the names of labels, and not their values."""
    facts: dict[str, object] = {"reset_retention": request.reset_retention}
    if labels := sorted({*request.changes.labels, *request.changes.fixed_labels, *request.remove_labels}):
        facts["labels"] = labels
    if request.changes.retention.HasField("ttl"):
        facts["ttl_seconds"] = request.changes.retention.ttl.ToMicroseconds() / 1e6
    if request.changes.retention.HasField("keep_last"):
        facts["keep_last"] = request.changes.retention.keep_last
    return facts


def _changes_retention(request: pb.UpdateThreadRequest) -> bool:
    return request.reset_retention or request.changes.HasField("retention")
