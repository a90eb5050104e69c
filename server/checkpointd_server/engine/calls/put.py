"""Put and PutWrites, and Withdraw for a write that got no answer."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import settings, validation
from checkpointd_server.engine.cleanup.collect import trim
from checkpointd_server.engine.cleanup.pieces import Cleanup, is_small
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import (
    WITHDRAWN,
    CheckpointRecord,
    Generation,
    IdempotencyRecord,
    StoredValue,
)
from checkpointd_server.engine.history import checkpoints, conditions, retention
from checkpointd_server.engine.history.append import PendingAppend, has_content, values_of
from checkpointd_server.engine.history.changes import apply_changes, replace_graph
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values.write import ValueWriter, cold_definitions
from checkpointd_server.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, ServiceError, quote

Response = TypeVar("Response", pb.PutResponse, pb.PutWritesResponse)

_WITHDRAWABLE = (pb.PutResponse, pb.PutWritesResponse, pb.DeleteResponse, pb.ReleaseResponse)
_TRIM_EVERY = 32
"""Keep-last is applied after so many checkpoints, or by the sweeper soon after the last."""


def validate_writes(request: pb.PutRequest | pb.PutWritesRequest) -> None:
    validation.write(request, takes_graph=True)
    validation.count("tasks in one write", len(request.writes), settings.MAX_TASKS)
    validation.definitions(request.definitions)
    for task in request.writes:
        validation.task_writes(task)
        if task.HasField("answer"):
            raise InvalidArgumentError("`writes.answer` is only for Export and Import: call Answer")


def validate(request: pb.PutRequest) -> None:
    validate_writes(request)
    if not request.HasField("checkpoint"):
        raise InvalidArgumentError("Put needs a checkpoint")
    validation.count("earlier checkpoints", len(request.earlier), settings.MAX_EARLIER_CHECKPOINTS)
    if request.earlier and request.follow_head:
        raise InvalidArgumentError("`follow_head` does not go with `earlier`: name each checkpoint's parent")
    places = set()
    for checkpoint in request.earlier:
        validation.text("checkpoint id", checkpoint.id, required=True)
    for checkpoint in (*request.earlier, request.checkpoint):
        validation.checkpoint(checkpoint)
        if checkpoint.pruned or checkpoint.restored:
            raise InvalidArgumentError("only Import can set `checkpoint.pruned` and `checkpoint.restored`")
        places.add((checkpoint.namespace, checkpoint.id))
    if len(places) <= len(request.earlier):
        raise InvalidArgumentError("two checkpoints of the request have the same id")


async def put(context: CallContext, request: pb.PutRequest) -> pb.PutResponse:
    request.checkpoint.id = request.checkpoint.id or str(uuid.uuid4())
    return await _Write(context, request, pb.PutResponse, [*request.earlier, request.checkpoint]).run()


async def put_writes(context: CallContext, request: pb.PutWritesRequest) -> pb.PutWritesResponse:
    if any(map(has_content, request.writes)):
        return await _Write(context, request, pb.PutWritesResponse, []).run()

    async def nothing(txn: Transaction) -> pb.PutWritesResponse:
        return pb.PutWritesResponse(revision=txn.revision)

    return await context.runner.read(keys.thread(context.tenant, request.thread_id), nothing)


def validate_withdrawal(request: pb.WithdrawRequest) -> None:
    validation.text("thread id", request.thread_id, required=True)
    validation.count("request ids", len(request.request_ids), settings.MAX_WITHDRAWN)
    validation.text("request id", *request.request_ids, required=True)


async def withdraw(context: CallContext, request: pb.WithdrawRequest) -> pb.WithdrawResponse:
    """Takes the place of each answer. A commit that is already on its way then finds the thread changed, and fails."""
    places = {keys.idempotency(response.__name__, one) for one in request.request_ids for response in _WITHDRAWABLE}

    async def operation(txn: Transaction) -> pb.WithdrawResponse:
        for key in places:
            if not await txn.probe(key):
                txn.put_expiring(key, IdempotencyRecord(txn.now, WITHDRAWN))
        return pb.WithdrawResponse(revision=txn.revision)

    return await context.runner.write(keys.thread(context.tenant, request.thread_id), operation, frees=True)


class _Write(Generic[Response]):
    """One request, through all its attempts. A later attempt takes up the large values that an earlier one staged."""

    def __init__(
        self,
        context: CallContext,
        request: pb.PutRequest | pb.PutWritesRequest,
        response: type[Response],
        new: Sequence[pb.Checkpoint],
    ) -> None:
        self._context, self._request, self._new = context, request, new
        self._response: type[Response] = response
        self._pending: PendingAppend | None = None
        self._trim_now = self._wakes_sweeper = False

    async def run(self) -> Response:
        runner, thread = self._context.runner, keys.thread(self._context.tenant, self._request.thread_id)
        response = await runner.write(thread, self._attempt, RequestKey(self._request.request_id, self._response))
        runner.offered_bytes += self._pending.size if self._pending else 0
        if self._trim_now:
            with suppress(ServiceError):  # The write stands, and the sweeper will trim.
                await trim(Cleanup(runner, thread))
        if self._wakes_sweeper:
            runner.wake_sweeper.set()
        return response

    async def _attempt(self, txn: Transaction) -> Response:
        request, new = self._request, self._new
        conditions.check_lease(txn, request.condition.lease_id)
        await conditions.check_condition(txn, request.condition)
        state = txn.header.state or txn.create_thread(self._context.tenant, request.thread_id)
        generation = state.current
        if has_changes := request.HasField("changes"):  # Too many labels are refused before anything is staged.
            apply_changes(txn.codec, msgspec.structs.replace(state), request.changes, by_run=True)
        await _check_history(txn, generation, new)
        parent_id = new[0].parent_id if new else ""
        if isinstance(request, pb.PutRequest) and request.follow_head and not parent_id:
            parent_id = await _head_of(txn, generation, new[0].namespace)

        if not ((pending := self._pending) and pending.values.can_resume(txn, generation)):
            values, cold = ValueWriter(generation), cold_definitions(request.definitions) if parent_id else None
            predecessors = await _predecessors(txn, generation, new[0], parent_id, cold) if cold else {}
            await values.resolve(txn, request.definitions, values_of(new, request.writes), predecessors)
            pending = self._pending = PendingAppend(values, txn.settings.max_checkpoint_bytes, new, request.writes)
        await pending.values.stage(txn, generation)

        if new:
            pending.checkpoints[0].parent_id = parent_id
        for record in pending.checkpoints:
            record.had_parent = bool(record.delta_keys and record.parent_id)
        before, kept_before = (generation.status, state.writer), retention.keep_last(txn, state)
        for key, sealed in pending.append(txn.codec, state, txn.now):
            txn.put(key, sealed, generation)
        if has_changes:
            labels = state.labels
            apply_changes(txn.codec, state, request.changes, by_run=True)
            if state.created and (names := [name for name, _ in sorted(state.labels.items() - labels.items())]):
                txn.after_commit.append(lambda _: self._context.note({"labels": names}))
            for key, sealed in replace_graph(txn.codec, state, request.changes.graph):
                txn.put(key, sealed)
        conditions.advance(txn, state, request.condition.writer_id)
        retention.touch(txn, state, relist=not state.writer or before != (generation.status, state.writer))
        if new and 0 < retention.keep_last(txn, state) < generation.checkpoints:
            generation.untrimmed += len(new)
            is_due = generation.untrimmed >= max(_TRIM_EVERY, generation.checkpoints // 4)
            self._trim_now, self._wakes_sweeper = is_due and is_small(generation), is_due
            retention.trim_soon(txn, state)
            if is_due or retention.keep_last(txn, state) != kept_before:
                txn.collect_by(txn.now + (0 if is_due else settings.SECOND))

        response = self._response(revision=state.revision, value_id_prefix=pending.values.id_prefix)
        if isinstance(response, pb.PutResponse):
            response.checkpoint_id, response.parent_id = pending.checkpoints[-1].id, pending.checkpoints[-1].parent_id
            response.create_time.FromMicroseconds(txn.now)
        return response


async def _check_history(txn: Transaction, generation: Generation, new: Sequence[pb.Checkpoint]) -> None:
    """Refuses a checkpoint that is stored already, and one whose delta keys could not be rebuilt."""
    known = {("", generation.head_id)}
    for one in new:
        if await txn.probe(keys.checkpoint(generation.prefix, one.namespace, one.id)):
            raise AlreadyExistsError(f"the checkpoint {quote(one.id)} is already stored, and history never changes")
        known.add((one.namespace, one.id))
    for one in new:
        if one.delta_keys and one.parent_id and (one.namespace, one.parent_id) not in known:
            key = keys.checkpoint(generation.prefix, one.namespace, one.parent_id)
            sealed = (await txn.get([key])).get(key)
            if not sealed or txn.codec.load(key, sealed, CheckpointRecord).pruned:
                raise NotFoundError(
                    f"the checkpoint's delta keys are rebuilt from its parent, {quote(one.parent_id)}, which was"
                    " pruned, deleted or lost: load the thread again, and go on from its latest checkpoint"
                )


async def _head_of(txn: Transaction, generation: Generation, namespace: str) -> str:
    if not namespace:
        return generation.head_id
    head = await checkpoints.find(txn, generation, namespace, "")
    return head.record.id if head else ""


async def _predecessors(
    txn: Transaction, generation: Generation, checkpoint: pb.Checkpoint, parent_id: str, cold: set[bytes]
) -> dict[bytes, StoredValue]:
    """For each of these local ids, the value that the parent has under the same key."""
    parent = await checkpoints.find(txn, generation, checkpoint.namespace, parent_id)
    before = parent.record.values if parent else {}
    return {value.id: before[key] for key, value in checkpoint.values.items() if value.id in cold and key in before}
