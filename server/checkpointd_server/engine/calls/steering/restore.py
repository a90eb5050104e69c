"""Undo and Restore. Both append copies of older checkpoints, which name the same stored values."""

import os
import uuid
from collections.abc import Sequence

from msgspec.structs import replace

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import settings, validation
from checkpointd_server.engine.format.records import CheckpointRecord, Owner, ThreadState, WritesRecord
from checkpointd_server.engine.history import conditions, lineage, retention
from checkpointd_server.engine.history.append import append, checked_size
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint, amendments, size_of
from checkpointd_server.engine.history.rows import existing, write_thread
from checkpointd_server.engine.history.tree import Tree, load_tree
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values.write import ValueWriter
from checkpointd_server.errors import InvalidArgumentError, NotFoundError

_EMPTY = CheckpointRecord(0, 0, "", "", "", {}, {}, None, "", [], [], pb.STATUS_FINISHED, [], None, "")


def validate_undo(request: pb.UndoRequest | pb.RestoreRequest) -> None:
    validation.write(request)
    if request.condition.writer_id:
        raise InvalidArgumentError("Undo and Restore take no writer id")


def validate_restore(request: pb.RestoreRequest) -> None:
    validate_undo(request)
    validation.text("checkpoint id", request.checkpoint_id, required=True)
    validation.text("node name", *request.next.nodes, required=True)
    if not {"__start__", "__end__"}.isdisjoint(node.lower() for node in request.next.nodes):
        raise InvalidArgumentError("a graph's start and end cannot be picked: to finish the thread, pick no node")
    validation.text("preview", request.preview)
    validation.text("key", *request.values, limit=settings.MAX_STATE_KEY_BYTES)
    for value in request.values.values():
        if value.id:
            raise InvalidArgumentError("the values of a Restore must be sent whole, as `data` or `json`")
        validation.value(value)


def audit_undo(_: object, response: pb.UndoResponse | pb.RestoreResponse | None) -> dict[str, object]:
    return {"head_id": response.thread.head_id} if response else {}


def audit_restore(request: pb.RestoreRequest, response: pb.RestoreResponse | None) -> dict[str, object]:
    return {"checkpoint_id": request.checkpoint_id, "edited": _edits(request), **audit_undo(request, response)}


async def undo(context: CallContext, request: pb.UndoRequest) -> pb.UndoResponse:
    async def operation(txn: Transaction) -> ThreadState:
        state, tree = await _begin(txn, request)
        point = _before_last_run(tree, state)
        head = _copy(point, _new_id(tree, 2))
        return _finish(txn, state, tree, point, head, amendments(point.writes) if point else [])

    return await write_thread(context, request.thread_id, RequestKey(request.request_id, pb.UndoResponse), operation)


async def restore(context: CallContext, request: pb.RestoreRequest) -> pb.RestoreResponse:
    async def operation(txn: Transaction) -> ThreadState:
        state, tree = await _begin(txn, request)
        point = lineage.find_point(tree, state, request.checkpoint_id)
        head, writes = _copy(point, _new_id(tree, 2)), amendments(point.writes)
        if _edits(request):
            await _edit(txn, state, request, head, writes)
        return _finish(txn, state, tree, point, head, writes)

    return await write_thread(context, request.thread_id, RequestKey(request.request_id, pb.RestoreResponse), operation)


async def _begin(txn: Transaction, request: pb.UndoRequest | pb.RestoreRequest) -> tuple[ThreadState, Tree]:
    txn.codec.require(2, "going back in a thread")
    request.condition.respect_claim |= request.condition.HasField("expected_revision")
    conditions.check_lease(txn, request.condition.lease_id)
    await conditions.check_condition(txn, request.condition)
    state = existing(txn, request.thread_id)
    return state, await load_tree(txn, state.current)


def _before_last_run(tree: Tree, state: ThreadState) -> StoredCheckpoint | None:
    """The checkpoint that the last run started from, with the writes that it had then. None is the empty state."""

    def parent_of(one: StoredCheckpoint) -> StoredCheckpoint | None:
        if one.record.parent_id and not tree.parent(one):
            raise NotFoundError("the state from before the last run has been pruned: raise the thread's keep_last")
        return tree.parent(one)

    def as_before(point: StoredCheckpoint, run_id: str, below: int) -> StoredCheckpoint:
        lineage.find_point(tree, state, point.record.id)
        point.writes = [one for one in point.writes if one.sequence < below and (not run_id or one.run_id != run_id)]
        return point

    if head := tree.checkpoints.get(("", state.current.head_id)):
        # A run that resumed the head may have stopped again before it wrote a checkpoint of the root graph.
        nested = (one.record for one in tree.checkpoints.values() if tree.owner(one) is head)
        since: list[CheckpointRecord | WritesRecord] = [*nested, *(one for one in head.writes if one.writes)]
        last = max((one for one in since if one.run_id), key=lambda one: one.sequence, default=head.record)
        if last.run_id != head.record.run_id:
            return as_before(head, last.run_id, last.sequence)
    first = head
    for _ in tree.checkpoints:  # A copy that was not edited stands for its original.
        if not first or not first.record.restored or first.record.run_id:
            break
        first = parent_of(first)
    if not first:
        raise NotFoundError("there is nothing to undo: the thread's state is as before its first run")
    run_id = first.record.run_id
    for _ in tree.checkpoints:
        if not (point := parent_of(first)):
            return None
        if not run_id or point.record.run_id != run_id:
            return as_before(point, run_id, first.record.sequence)
        first = point
    raise InvalidArgumentError("the checkpoint's parents form a cycle")


def _edits(request: pb.RestoreRequest) -> bool:
    return bool(request.values) or request.HasField("next")


async def _edit(
    txn: Transaction, state: ThreadState, request: pb.RestoreRequest, head: CheckpointRecord, writes: list[WritesRecord]
) -> None:
    values = ValueWriter(state.current)
    head.run_id, head.edited = str(uuid.uuid4()), True
    head.values = dict(sorted((head.values | {key: values.store(one) for key, one in request.values.items()}).items()))
    head.delta_keys = [key for key in head.delta_keys if key not in request.values]
    head.preview = request.preview if request.HasField("preview") else head.preview
    if picks_next := request.HasField("next"):
        head.next, head.next_picked = list(dict.fromkeys(request.next.nodes)), True
        head.status = pb.STATUS_UNFINISHED if head.next else pb.STATUS_FINISHED
    for record in writes:  # An amendment would be applied on top of the edit, and can also lead to a node.
        stay = (one for one in record.writes if one.key not in request.values)
        record.writes = [one for one in stay if not picks_next or one.key in head.values or one.key in head.delta_keys]
    checked_size(head, size_of(StoredCheckpoint(head).values()), txn.settings.max_checkpoint_bytes)
    await values.stage(txn, state.current)


def _finish(
    txn: Transaction,
    state: ThreadState,
    tree: Tree,
    point: StoredCheckpoint | None,
    head: CheckpointRecord,
    writes: Sequence[WritesRecord],
) -> ThreadState:
    """Appends the new head. Before it comes a copy for each subgraph that remembers more than it did at `point`."""
    wanted = lineage.latest_of_persistent(lineage.subgraph_history(tree, point)) if point else {}
    records: list[CheckpointRecord | WritesRecord] = []
    for namespace, latest in lineage.latest_of_persistent(tree.checkpoints.values()).items():
        if (then := wanted.get(namespace)) is not latest:
            copy = _copy(then, _new_id(tree, 1))
            records.append(replace(copy, namespace=namespace, owner=Owner("", head.id, True)))
    records += [head, *(replace(one, checkpoint_id=head.id, run_id="") for one in writes if one.writes)]
    for key, sealed in append(txn.codec, state, txn.now, records):
        txn.put(key, sealed, state.current)
    conditions.advance(txn, state)
    retention.touch(txn, state)
    if retention.keep_last(txn, state):
        retention.trim_soon(txn, state)
    return state


def _copy(original: StoredCheckpoint | None, new_id: str) -> CheckpointRecord:
    """Without an original it is empty. It waits for nobody, since whatever was asked at the original is asked again."""
    record = original.record if original else _EMPTY
    status = record.status
    if status == pb.STATUS_INTERRUPTED:
        status = pb.STATUS_UNFINISHED if record.next else pb.STATUS_FINISHED
    had_parent = bool(record.delta_keys)
    return replace(
        record, id=new_id, parent_id=record.id, status=status, run_id="", had_parent=had_parent, restored=True
    )


def _new_id(tree: Tree, later_by: int) -> str:
    """Where the ids are UUIDs of version 6, runtimes rely on their order.

    So this one sorts just after them all, and before any that a client makes next, whatever the clocks say.
    """
    newest = max((name for _, name in tree.checkpoints if len(name) == 36 and name[13:15] == "-6"), default="")
    try:
        ticks = f"{int(newest[:8] + newest[9:13] + newest[15:18], 16) + later_by:015x}"
        return str(uuid.UUID(f"{ticks[:12]}6{ticks[12:]}8{os.urandom(8).hex()[1:]}"))
    except ValueError:
        return str(uuid.uuid4())
