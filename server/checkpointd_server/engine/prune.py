"""Prune and keep-last: what goes, what must stay, and freeing the values that nothing names."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import history as stored
from checkpointd_server.engine import keys, log, records, revisions
from checkpointd_server.engine.history import Step, Tree
from checkpointd_server.engine.records import History, Life, WritesRecord
from checkpointd_server.engine.runner import Once, Runner
from checkpointd_server.engine.settings import ANSWER_LIFETIME, COMMIT_BYTES, COMMIT_RECORDS
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.errors import InvalidArgumentError, quote


async def prune(runner: Runner, tenant: str, request: pb.PruneRequest) -> pb.PruneResponse:
    async def operation(txn: Transaction) -> pb.PruneResponse:
        if request.run_ids or request.condition.lease_id:
            revisions.check_lease(txn, request.condition.lease_id)
        revisions.check_revision(txn, request.condition)
        if not (life := txn.life):
            return pb.PruneResponse()
        if request.released:
            count = await _drop_released(txn, life, request.validate_only)
            return pb.PruneResponse(removed_checkpoints=count, revision=life.revision)
        tree = await stored.load_tree(txn, life.history)
        steps, deliveries = (
            _of_runs(tree, set(request.run_ids)) if request.run_ids else _old(txn, tree, request.keep_last)
        )
        if not request.validate_only and (steps or deliveries):
            if request.run_ids:
                revisions.advance(txn, life)
            await _remove(txn, life, tree, steps, deliveries)
            if request.run_ids:
                revisions.touch(txn, life)
        return pb.PruneResponse(removed_checkpoints=len(steps), revision=life.revision)

    async def free(txn: Transaction) -> None:
        if txn.life and 0 < txn.header.tidy_due <= txn.now:
            await tidy(txn)

    thread = keys.thread(tenant, request.thread_id)
    if request.validate_only:
        return await runner.read(thread, operation)
    response = await runner.write_once(thread, Once(request.request_id, pb.PruneResponse), operation, frees=True)
    await runner.write(thread, free, frees=True)
    runner.note_freed()
    return response


async def tidy(txn: Transaction) -> None:
    """Applies keep-last, and frees what removed checkpoints and abandoned writes left behind."""
    if not (life := txn.life):
        txn.erase()
    else:
        tree = await stored.load_tree(txn, life.history)
        if keep := revisions.keep_last(txn, life):
            await _remove(txn, life, tree, *_old(txn, tree, keep))
        await _collect(txn, life.history, tree)
        life.history.untrimmed = 0
    txn.header.tidy_due = 0


def _old(txn: Transaction, tree: Tree, keep: int) -> tuple[list[Step], list[WritesRecord]]:
    """What keep-last removes. A checkpoint or an owner that is not there may yet arrive, for a while."""
    long_ago = txn.now - ANSWER_LIFETIME
    seen, kept = Counter[str](), list[Step]()
    for step in reversed(tree.steps.values()):
        seen[step.checkpoint.namespace] += 1
        if seen[step.checkpoint.namespace] <= keep:
            kept.append(step)
    # An ancestor that stays only for its deltas has moved on, and so have its subgraphs.
    live = {step.checkpoint.sequence for step in kept}

    def is_live(step: Step) -> bool:
        if not step.checkpoint.owner or step.checkpoint.owner.persistent:
            return True
        owner = tree.owner(step)
        return owner.checkpoint.sequence in live if owner else step.checkpoint.time > long_ago

    while len(alive := [step for step in kept if is_live(step)]) < len(kept):
        kept, live = alive, {step.checkpoint.sequence for step in alive}
    needed = tree.with_delta_ancestors(kept)
    steps = [step for step in tree.steps.values() if step.checkpoint.sequence not in needed]
    return steps, [delivery for delivery in tree.orphans if delivery.time <= long_ago]


def _of_runs(tree: Tree, runs: set[str]) -> tuple[list[Step], list[WritesRecord]]:
    steps = [step for step in tree.steps.values() if step.checkpoint.run_id in runs]
    kept = [step for step in tree.steps.values() if step.checkpoint.run_id not in runs]
    for step in kept:
        child = step.checkpoint
        if child.delta_keys and (parent := tree.parent(step)):
            fed = (
                one
                for one in parent.deliveries
                if one.run_id in runs and stored.feeds(one, child.sequence, child.run_id)
            )
            if parent.checkpoint.run_id in runs or any(w.key in child.delta_keys for one in fed for w in one.writes):
                raise InvalidArgumentError(
                    f"the checkpoint {quote(child.id)} is rebuilt from these runs' writes:"
                    f" remove its run, {quote(child.run_id)}, and the later ones too"
                )
    deliveries = [*tree.orphans, *(delivery for step in kept for delivery in step.deliveries)]
    return steps, [delivery for delivery in deliveries if delivery.run_id in runs]


async def _remove(txn: Transaction, life: Life, tree: Tree, steps: list[Step], deliveries: list[WritesRecord]) -> None:
    """Newest first, so that between two commits no checkpoint lacks an ancestor that it needs."""
    if not steps and not deliveries:
        return
    history, runs = life.history, stored.runs_of(tree.steps.values(), tree.orphans)

    def settle() -> None:
        stored.set_head(history, stored.latest(tree.steps.values()))
        txn.new_epoch()
        txn.tidy_by(txn.now)

    pending = 0
    for step in reversed(steps):
        doomed = stored.checkpoint_keys(history.space, step.checkpoint)
        doomed += [stored.writes_key(history.space, delivery) for delivery in step.deliveries]
        _delete(txn, history, tree, doomed)
        del tree.steps[step.checkpoint.namespace, step.checkpoint.id]
        history.checkpoints -= 1
        if (pending := pending + len(doomed)) >= COMMIT_RECORDS:
            settle()
            await txn.commit()
            pending = 0
    _delete(txn, history, tree, [stored.writes_key(history.space, delivery) for delivery in deliveries])
    gone = {delivery.sequence for delivery in deliveries}
    for some in (tree.orphans, *(step.deliveries for step in tree.steps.values())):
        some[:] = [delivery for delivery in some if delivery.sequence not in gone]
    runs -= stored.runs_of(tree.steps.values(), tree.orphans)
    _delete(txn, history, tree, [keys.run(history.space, life.tenant, run_id) for run_id in runs])
    if history.last_run in runs:
        history.last_run = ""
    settle()


def _delete(txn: Transaction, history: History, tree: Tree, doomed: Iterable[bytes]) -> None:
    for key in doomed:
        txn.delete(key, tree.sizes.get(key, 5 if keys.run_entries(txn.thread, [key]) else 21), history)


async def _collect(txn: Transaction, history: History, tree: Tree) -> None:
    """Marks and sweeps. Any write in between fails the commit, so nothing can name what is swept.

    All dead layouts go before any chunk does: one that is still there can be named again.
    """
    named = log.ids_of(value for step in tree.steps.values() for value in step.stored_values())
    groups, extents = await log.reachable(txn, history.space, named | log.ids_of(stored.written_values(tree.orphans)))
    starts = [offset for offset, _ in extents]

    def is_dead_chunk(key: bytes) -> bool:
        offset, length = keys.extent_of(key)
        at = bisect_left(starts, offset + length) - 1
        return at < 0 or sum(extents[at]) <= offset

    dead: list[tuple[bytes, int]] = []
    async for page in txn.scan(keys.under(history.space + b"v")._replace(keys_only=True), COMMIT_RECORDS):
        dead += [(key, 0) for key, _ in page if key[keys.SPACE_BYTES + 1 :] not in groups]
    async for page in txn.scan(keys.under(history.space + b"b")._replace(keys_only=True), COMMIT_RECORDS):
        dead += [(key, keys.extent_of(key)[1]) for key, _ in page if is_dead_chunk(key)]
    batch, size = list[bytes](), 0
    for at, (key, length) in enumerate(dead, 1):
        batch.append(key)
        if (size := size + length) >= 4 * COMMIT_BYTES or len(batch) >= COMMIT_RECORDS or at == len(dead):
            for found, sealed in (await txn.get(batch)).items():
                txn.delete(found, len(sealed), history)
            txn.new_epoch()
            if at < len(dead):
                await txn.commit()
            batch, size = [], 0


async def _drop_released(txn: Transaction, life: Life, only_count: bool) -> int:
    spaces = [keys.space(life.prefix, number) for number in range(life.first_generation, life.generation)]
    summaries = await txn.get(map(keys.summary, spaces))
    if spaces and not only_count:
        txn.scrap(spaces[0], spaces[-1])
        life.first_generation, life.released_size = life.generation, 0
    return sum(records.load(key, sealed, History).checkpoints for key, sealed in summaries.items())
