"""Fork: which part of a history the new thread gets, and copying it."""

from functools import partial
from itertools import chain

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.format.records import Generation, WritesRecord
from checkpointd_server.engine.history import checkpoints, lineage, retention
from checkpointd_server.engine.history.changes import apply_changes, read_graph, replace_graph
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint
from checkpointd_server.engine.history.staging import StagedThread, Target
from checkpointd_server.engine.history.tree import Tree, is_transient, load_tree, value_ids
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import chunks
from checkpointd_server.engine.values.layouts import merge
from checkpointd_server.errors import InvalidArgumentError, NotFoundError, quote


def validate(request: pb.ForkRequest) -> None:
    validation.write(request)
    validation.text("target thread id", request.target_thread_id, required=True)
    validation.text("checkpoint id", request.checkpoint_id)
    if request.scope not in pb.ForkScope.values():
        raise InvalidArgumentError(f"{request.scope} is not a scope")
    if request.scope == pb.FORK_SCOPE_THREAD and request.checkpoint_id:
        raise InvalidArgumentError("a copy of the whole thread takes no checkpoint id")


def audit(request: pb.ForkRequest, _: object) -> dict[str, object]:
    return {"target_thread_id": request.target_thread_id, "checkpoint_id": request.checkpoint_id}


async def fork(context: CallContext, request: pb.ForkRequest) -> pb.ForkResponse:
    target = Target(context, request.target_thread_id, RequestKey(request.request_id, pb.ForkResponse))

    async def copy(txn: Transaction) -> pb.ForkResponse:
        generation = await checkpoints.open_generation(txn, request.generation)
        if not (source := txn.state) or not generation:
            raise NotFoundError(f"there is no thread {quote(request.thread_id)} to fork, or no such generation of it")
        tree = await load_tree(txn, generation)
        point = tree.checkpoints.get(("", request.checkpoint_id or generation.head_id))
        if request.scope == pb.FORK_SCOPE_THREAD:
            chosen, orphans = list(tree.checkpoints.values()), tree.orphans
        elif point and not point.record.pruned:
            is_head, minimal = point.record.id == generation.head_id, request.scope == pb.FORK_SCOPE_MINIMAL
            if not is_head:
                await tree.compute(partial(lineage.check_subgraphs, tree, source, point))
            chosen, orphans = await tree.compute(partial(_select, txn.codec, tree, point, is_head, minimal)), []
        else:
            raise NotFoundError(
                f"the thread {quote(request.thread_id)} has no checkpoint {quote(request.checkpoint_id)}"
            )
        async with StagedThread(target) as staged:
            state = staged.state
            state.labels, state.ttl, state.keep_last = dict(source.labels), source.ttl, source.keep_last
            state.origin = (request.thread_id, point.record.id if point else "")
            state.fixed_labels = source.fixed_labels
            if request.scope == pb.FORK_SCOPE_THREAD and generation is source.current:
                state.tags = source.tags
            apply_changes(txn.codec, state, request.changes)
            if graph := await read_graph(txn, source):
                await staged.add(replace_graph(txn.codec, state, graph))
            await _copy(txn, generation, tree, chosen, orphans, staged)
            return await staged.publish(retention.touch)

    return await target.create_once(lambda: context.runner.read(keys.thread(context.tenant, request.thread_id), copy))


def _select(codec: Codec, tree: Tree, point: StoredCheckpoint, is_head: bool, minimal: bool) -> list[StoredCheckpoint]:
    """The checkpoints of a fork at `point`, in commit order."""
    chosen = lineage.subgraph_history(tree, point, is_head=is_head)
    if is_head:  # The source would go on from the latest checkpoint of a subgraph that keeps its state, on any branch.
        chosen += lineage.latest_of_persistent(tree.checkpoints.values()).values()
    kept = _live(tree, point, chosen) if minimal else [*lineage.ancestry(tree, point).values(), *chosen]
    needed = tree.with_delta_ancestors(kept, codec)
    if not is_head:
        needed[point.record.sequence] = StoredCheckpoint(point.record, checkpoints.amendments(point.writes))
    return [needed[sequence] for sequence in sorted(needed)]


def _live(tree: Tree, point: StoredCheckpoint, nested: list[StoredCheckpoint]) -> list[StoredCheckpoint]:
    """The fork's checkpoint, and the latest one of each subgraph that it can still enter."""
    heads = {one.record.namespace: one for one in sorted(nested, key=lambda one: one.record.sequence)}.values()
    live = {one.record.sequence: one for one in (point, *(head for head in heads if not is_transient(head)))}
    while more := [
        head
        for head in heads
        if head.record.sequence not in live and (owner := tree.owner(head)) and owner.record.sequence in live
    ]:
        live |= {one.record.sequence: one for one in more}
    return list(live.values())


async def _copy(
    txn: Transaction,
    source: Generation,
    tree: Tree,
    chosen: list[StoredCheckpoint],
    orphans: list[WritesRecord],
    staged: StagedThread[pb.ForkResponse],
) -> None:
    """Records keep their places in commit order and in the log, so nothing that names them changes."""
    codec, tenant, generation = txn.codec, staged.state.tenant, staged.state.current
    prefix = generation.prefix

    def summarize() -> tuple[set[bytes], set[str]]:
        for one in chosen:  # Whoever answered a question has not agreed to its being acted on twice.
            one.writes = [record for record in one.writes if not record.answer]
        generation.sequence, generation.log_end = source.sequence, source.log_end
        generation.checkpoints, generation.pruned = len(chosen), sum(one.record.pruned for one in chosen)
        checkpoints.set_head(generation, checkpoints.latest(one for one in chosen if not one.record.pruned))
        return value_ids(chosen, orphans), checkpoints.runs_of(chosen, orphans)

    ids, runs = await tree.compute(summarize)
    groups = await chunks.load_groups(txn, source.prefix, ids, required=True)
    extents = await tree.compute(lambda: merge({one for group in groups.values() for one in chunks.extents_in(group)}))
    async for batch in chunks.chunk_records(txn, source.prefix, extents):
        await staged.add((prefix + key[keys.PREFIX_BYTES :], codec.verify(key, sealed)) for key, sealed in batch)
    layouts = ((keys.layout(prefix, group_id), group) for group_id, group in groups.items())
    await staged.add((key, codec.dump(key, group)) for key, group in layouts)
    await staged.add(record for one in chosen for record in checkpoints.seal_checkpoint(codec, prefix, one.record))
    writes = chain(orphans, (record for one in chosen for record in one.writes))
    await staged.add(checkpoints.seal_writes(codec, prefix, record) for record in writes)
    await staged.add(checkpoints.seal_run(codec, prefix, tenant, run) for run in runs)
    async for batch in txn.scan(keys.under(source.prefix + b"e"), 50):
        await staged.add((prefix + key[keys.PREFIX_BYTES :], codec.verify(key, sealed)) for key, sealed in batch)
