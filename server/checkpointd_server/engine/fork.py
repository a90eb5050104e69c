"""Fork: which part of a history the new thread gets, and copying it."""

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import history as stored
from checkpointd_server.engine import keys, log, records, revisions
from checkpointd_server.engine.builder import Builder, check_vacant
from checkpointd_server.engine.history import Step, Tree
from checkpointd_server.engine.records import History, WritesRecord
from checkpointd_server.engine.runner import Once, Runner, answer_of
from checkpointd_server.engine.threads import identify
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.errors import AlreadyExistsError, LeaseHeldError, NotFoundError, quote


async def fork(runner: Runner, tenant: str, request: pb.ForkRequest) -> pb.ForkResponse:
    once = Once(request.request_id, pb.ForkResponse)

    async def answered(txn: Transaction) -> pb.ForkResponse | None:
        if (answer := await answer_of(txn, once)) is not None:
            identify(answer.thread, request.target_thread_id, txn.life)
        return answer

    async def look_at_target(txn: Transaction) -> pb.ForkResponse | None:
        if (answer := await answered(txn)) is None:
            check_vacant(txn, request.target_thread_id)
        return answer

    async def copy(txn: Transaction) -> pb.ForkResponse:
        history = await stored.open_generation(txn, request.generation)
        if not (source := txn.life) or not history:
            raise NotFoundError(f"there is no thread {quote(request.thread_id)} to fork, or no such generation of it")
        tree = await stored.load_tree(txn, history)
        point = tree.steps.get(("", request.checkpoint_id or history.head_id))
        if request.scope == pb.FORK_SCOPE_THREAD:
            steps, orphans = list(tree.steps.values()), tree.orphans
        elif point:
            minimal = request.scope == pb.FORK_SCOPE_MINIMAL
            steps, orphans = _select(tree, point, point.checkpoint.id == history.head_id, minimal), []
        else:
            raise NotFoundError(
                f"the thread {quote(request.thread_id)} has no checkpoint {quote(request.checkpoint_id)}"
            )
        builder = Builder(runner, tenant, request.target_thread_id)
        life = builder.life
        life.labels, life.ttl, life.keep_last = dict(source.labels), source.ttl, source.keep_last
        life.origin = (request.thread_id, point.checkpoint.id if point else "")
        revisions.apply_changes(life, request.changes)
        try:
            await _copy(txn, history, steps, orphans, builder)
            return await builder.publish(once, revisions.touch)
        finally:
            await builder.abandon()

    target = keys.thread(tenant, request.target_thread_id)
    try:
        answer = await runner.read(target, look_at_target)
        return answer or await runner.read(keys.thread(tenant, request.thread_id), copy)
    except (AlreadyExistsError, LeaseHeldError, NotFoundError):
        if answer := await runner.read(target, answered):  # an earlier attempt has finished meanwhile
            return answer
        raise


def _select(tree: Tree, point: Step, is_head: bool, minimal: bool) -> list[Step]:
    """The steps of the fork, in commit order."""
    path: dict[int, Step] = {}
    step: Step | None = point
    while step and step.checkpoint.sequence not in path:
        path[step.checkpoint.sequence] = step
        step = tree.parent(step)

    def is_on_path(step: Step) -> bool:
        """Whether a subgraph's step had run, on this branch, when the fork's state was reached."""
        for _ in tree.steps:
            if not (owner := tree.owner(step)):
                return is_head or step.checkpoint.sequence < point.checkpoint.sequence
            if not owner.checkpoint.namespace:
                return is_head if owner is point else owner.checkpoint.sequence in path
            step = owner
        return False

    nested = [step for step in tree.steps.values() if step.checkpoint.namespace]
    chosen = [step for step in nested if is_on_path(step)]
    if is_head:  # the source would go on from the latest step of a subgraph that keeps its state, on any branch
        chosen += {step.checkpoint.namespace: step for step in nested if not _is_transient(step)}.values()
    kept = _live(tree, point, chosen) if minimal else [*path.values(), *chosen]
    needed = tree.with_delta_ancestors(kept)
    steps = [step for step in tree.steps.values() if step.checkpoint.sequence in needed]
    if not is_head:
        amended = (
            msgspec.structs.replace(one, writes=[w for w in one.writes if w.amends], status=0)
            for one in point.deliveries
        )
        steps[steps.index(point)] = Step(point.checkpoint, [delivery for delivery in amended if delivery.writes])
    return steps


def _is_transient(step: Step) -> bool:
    return bool(step.checkpoint.owner and not step.checkpoint.owner.persistent)


def _live(tree: Tree, point: Step, nested: list[Step]) -> list[Step]:
    """The fork's checkpoint, and the latest step of each subgraph that it can still enter."""
    ordered = sorted(nested, key=lambda step: step.checkpoint.sequence)
    heads = {step.checkpoint.namespace: step for step in ordered}.values()
    live = {step.checkpoint.sequence: step for step in (point, *(head for head in heads if not _is_transient(head)))}
    while more := [
        head
        for head in heads
        if head.checkpoint.sequence not in live and (owner := tree.owner(head)) and owner.checkpoint.sequence in live
    ]:
        live |= {step.checkpoint.sequence: step for step in more}
    return list(live.values())


async def _copy(
    txn: Transaction, source: History, steps: list[Step], orphans: list[WritesRecord], builder: Builder
) -> None:
    """Records keep their places in commit order and in the log, so nothing that names them changes."""
    life = builder.life
    history, space = life.history, life.history.space
    history.sequence, history.log_end, history.checkpoints = source.sequence, source.log_end, len(steps)
    stored.set_head(history, stored.latest(steps))

    named = log.ids_of(value for step in steps for value in step.stored_values())
    groups, extents = await log.reachable(txn, source.space, named | log.ids_of(stored.written_values(orphans)))
    async for batch in log.chunk_records(txn, source.space, extents):
        await builder.add((space + key[keys.SPACE_BYTES :], records.verify(key, sealed)) for key, sealed in batch)
    layouts = ((keys.layout(space, group_id), group) for group_id, group in groups.items())
    await builder.add((key, records.dump(key, group)) for key, group in layouts)
    await builder.add(record for step in steps for record in stored.checkpoint_records(space, step.checkpoint))
    deliveries = [*orphans, *(delivery for step in steps for delivery in step.deliveries)]
    await builder.add(stored.writes_record(space, delivery) for delivery in deliveries)
    await builder.add(stored.run_record(space, life.tenant, run_id) for run_id in stored.runs_of(steps, orphans))
    async for batch in txn.scan(keys.under(source.space + b"e"), 50):
        await builder.add((space + key[keys.SPACE_BYTES :], records.verify(key, sealed)) for key, sealed in batch)
