"""Prune: by keep-last, by run, or of the released generations."""

import asyncio
from contextlib import suppress

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import settings, validation
from checkpointd_server.engine.cleanup.checkpoints import Remover
from checkpointd_server.engine.cleanup.collect import collect
from checkpointd_server.engine.cleanup.pieces import Cleanup
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Generation, ThreadState
from checkpointd_server.engine.history import conditions, lineage, retention
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint, feeds
from checkpointd_server.engine.history.tree import Tree, is_transient
from checkpointd_server.engine.txn.runner import (
    CallContext,
    ContendedError,
    RequestKey,
    earlier_response,
    record_response,
)
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import InvalidArgumentError, quote

_FREEING_SECONDS = 5


def validate(request: pb.PruneRequest) -> None:
    validation.write(request)
    validation.count("run ids", len(request.run_ids), settings.MAX_LIST_ITEMS)
    validation.text("run id", *request.run_ids, required=True)
    if request.keep_last < 0 or bool(request.keep_last) + bool(request.run_ids) + request.released != 1:
        raise InvalidArgumentError("Prune needs exactly one of `keep_last` (1 or more), `run_ids` and `released`")


def audit(request: pb.PruneRequest, response: pb.PruneResponse | None) -> dict[str, object] | None:
    if request.validate_only:
        return None
    done = {"removed_checkpoints": response.removed_checkpoints} if response else {}
    return {"keep_last": request.keep_last, "runs": len(request.run_ids), "released": request.released, **done}


async def prune(context: CallContext, request: pb.PruneRequest) -> pb.PruneResponse:
    runner, thread = context.runner, keys.thread(context.tenant, request.thread_id)
    cleanup, key = Cleanup(runner, thread), RequestKey(request.request_id, pb.PruneResponse)

    def choose(txn: Transaction, state: ThreadState, tree: Tree) -> retention.Removal:
        if request.run_ids:
            return _of_runs(tree, state, set(request.run_ids))
        return retention.all_but_last(txn, state, tree, request.keep_last)

    # Half of a run is a state that its user never meant, so runs go in one commit if they can.
    remover = Remover(cleanup, choose, large_pieces=bool(request.run_ids))

    async def check(txn: Transaction) -> None:
        retention.check_not_held(txn)
        if request.run_ids or request.condition.lease_id:
            conditions.check_lease(txn, request.condition.lease_id)
        if not remover.has_begun:
            await conditions.check_condition(txn, request.condition)

    async def released(txn: Transaction) -> pb.PruneResponse:
        await check(txn)
        count = await _drop_released(txn, txn.state, request.validate_only) if txn.state else 0
        return _response(txn, count)

    async def plan(txn: Transaction) -> pb.PruneResponse | None:
        if not request.validate_only and (earlier := await earlier_response(txn, key)) is not None:
            return earlier
        await check(txn)
        await remover.plan(txn)
        return _response(txn, remover.count) if request.validate_only else None

    async def piece(txn: Transaction) -> pb.PruneResponse | None:
        if not remover.has_begun and (earlier := await earlier_response(txn, key)) is not None:
            return earlier
        await check(txn)
        is_last = await remover.piece(txn)
        if request.run_ids and txn.changed_records and txn.state:
            conditions.advance(txn, txn.state)
            retention.touch(txn, txn.state)
        if not is_last:
            return None
        record_response(txn, key, response := _response(txn, remover.count))
        return response

    async def attempt() -> pb.PruneResponse:
        response = await cleanup.read(plan)
        while response is None:
            response = await cleanup.piece(piece, [keys.only(key.record_key)])
        return response

    if request.validate_only:
        return await (runner.read(thread, released) if request.released else attempt())
    response = await (
        runner.write(thread, released, key, frees=True) if request.released else cleanup.until_done(attempt)
    )
    with suppress(ContendedError, TimeoutError):  # The sweeper will free the rest of the values.
        async with asyncio.timeout(_FREEING_SECONDS):
            await collect(cleanup)
    runner.wake_sweeper.set()
    return response


def _response(txn: Transaction, count: int) -> pb.PruneResponse:
    return pb.PruneResponse(removed_checkpoints=count, revision=txn.state.revision if txn.state else 0)


def _of_runs(tree: Tree, state: ThreadState, runs: set[str]) -> retention.Removal:
    removed = [one for one in tree.checkpoints.values() if one.record.run_id in runs]
    kept = [one for one in tree.checkpoints.values() if one.record.run_id not in runs]
    _check_no_gap(tree, kept, runs)
    _check_earlier_state_stays(tree, kept, removed)
    for name, checkpoint_id in state.tags.items():
        if any(one.record.run_id in runs for one in lineage.tagged(tree, [checkpoint_id])):
            raise InvalidArgumentError(f"the tag {quote(name)} keeps a checkpoint of these runs: remove the tag first")
    writes = [*tree.orphans, *(record for one in kept for record in one.writes)]
    gone = [record for record in writes if record.run_id in runs]
    # An interrupt that these runs had closed is open again, and its old answer must not be acted on again.
    last = max([*(one.record.sequence for one in removed), *(record.sequence for record in gone)], default=0)
    return retention.Removal(removed, [*gone, *(one for one in writes if one.answer and one.sequence < last)])


def _check_no_gap(tree: Tree, kept: list[StoredCheckpoint], runs: set[str]) -> None:
    for one in kept:
        child = one.record
        if child.delta_keys and (parent := tree.parent(one)):
            fed = (record for record in parent.writes if record.run_id in runs and feeds(record, child))
            if parent.record.run_id in runs or any(w.key in child.delta_keys for record in fed for w in record.writes):
                raise InvalidArgumentError(
                    f"the checkpoint {quote(child.id)} is rebuilt from these runs' writes:"
                    f" remove its run, {quote(child.run_id)}, and the later ones too"
                )


def _check_earlier_state_stays(tree: Tree, kept: list[StoredCheckpoint], removed: list[StoredCheckpoint]) -> None:
    """Without its last runs a graph goes back to the state before them. If that is gone, it would lose everything."""
    heads, checked = {one.record.namespace: one for one in kept}, set[str]()
    for one in removed:
        head = heads.get(namespace := one.record.namespace)
        if is_transient(one) or namespace in checked:
            continue
        if follows_head := not head or one.record.sequence > head.record.sequence:
            checked.add(namespace)
        if (head and head.record.pruned) or (follows_head and one.record.parent_id and not tree.parent(one)):
            raise InvalidArgumentError(
                f"the state from before the run {quote(one.record.run_id)} has been pruned, so removing the run would"
                " also lose what earlier runs wrote: delete the thread if that is meant"
            )


async def _drop_released(txn: Transaction, state: ThreadState, only_count: bool) -> int:
    numbers = range(state.first_generation_number, state.generation_number)
    prefixes = [keys.generation_prefix(state.prefix, number) for number in numbers]
    summaries = [txn.codec.load(*found, Generation) for found in (await txn.get(map(keys.summary, prefixes))).items()]
    if prefixes and not only_count:
        txn.discard(prefixes[0], prefixes[-1])
        state.first_generation_number, state.released_size = state.generation_number, 0
    return sum(one.checkpoints - one.pruned for one in summaries)
