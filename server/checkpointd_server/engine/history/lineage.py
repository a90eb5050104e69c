"""What belongs to the state at a root checkpoint: its ancestors, and how far its subgraphs had got."""

from collections.abc import Iterable, Sequence

from checkpointd_server.engine.format.records import ThreadState
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint
from checkpointd_server.engine.history.tree import Tree, is_transient
from checkpointd_server.errors import NotFoundError, quote


def ancestry(tree: Tree, point: StoredCheckpoint) -> dict[int, StoredCheckpoint]:
    """The checkpoint and its ancestors, nearest first, by sequence number."""
    path: dict[int, StoredCheckpoint] = {}
    ancestor: StoredCheckpoint | None = point
    while ancestor and ancestor.record.sequence not in path:
        path[ancestor.record.sequence] = ancestor
        ancestor = tree.parent(ancestor)
    return path


def subgraph_history(tree: Tree, point: StoredCheckpoint, *, is_head: bool = False) -> list[StoredCheckpoint]:
    """The checkpoints that subgraphs had written, on this branch, when the state of `point` was reached.

    They are in commit order. For the head, they include what has run under it since.
    """
    path = ancestry(tree, point)
    *_, oldest = path.values()
    # What ran under a checkpoint went into its child, unless that child was restored from it.
    fed = {parent.record.sequence for one in path.values() if not one.record.restored and (parent := tree.parent(one))}

    def had_run(one: StoredCheckpoint) -> bool:
        for _ in tree.checkpoints:
            if not (owner := tree.owner(one)):
                return is_head or one.record.sequence < point.record.sequence
            if not owner.record.namespace:
                sequence = owner.record.sequence
                if sequence in path:
                    return one.record.restored or sequence in fed or (is_head and owner is point)
                # Where the ancestry has been pruned, only the order of commits is left to tell.
                return bool(oldest.record.parent_id) and sequence < oldest.record.sequence
            one = owner
        return False

    return [one for one in tree.checkpoints.values() if one.record.namespace and had_run(one)]


def latest_of_persistent(checkpoints: Iterable[StoredCheckpoint]) -> dict[str, StoredCheckpoint]:
    """For each subgraph that keeps its state from call to call, the last of these checkpoints."""
    return {one.record.namespace: one for one in checkpoints if one.record.namespace and not is_transient(one)}


def tagged(tree: Tree, checkpoint_ids: Iterable[str]) -> list[StoredCheckpoint]:
    """These root checkpoints, and those that hold the state of their subgraphs."""
    points = [point for one in set(checkpoint_ids) if (point := tree.checkpoints.get(("", one)))]
    if not points or not latest_of_persistent(tree.checkpoints.values()):
        return points
    return points + [one for point in points for one in latest_of_persistent(subgraph_history(tree, point)).values()]


def remembered(tree: Tree, roots: Sequence[StoredCheckpoint]) -> list[StoredCheckpoint]:
    """The checkpoints that hold what the subgraphs remembered at these root checkpoints, which are in commit order.

    Of each call since, the last one has that. The first one shows that no call is missing before it.
    """
    persistent = [one for one in tree.checkpoints.values() if one.record.owner and one.record.owner.persistent]
    if not (persistent and roots):
        return []
    ids, since = {one.record.id for one in roots}, roots[0].record.sequence
    calls: dict[tuple[str, ...], list[StoredCheckpoint]] = {}
    for one in persistent:
        if (owner := one.record.owner) and (one.record.sequence > since or owner.checkpoint_id in ids):
            calls.setdefault((one.record.namespace, owner.namespace, owner.checkpoint_id), []).append(one)
    before = tagged(tree, (one.record.id for one in roots if one.record.parent_id not in ids))
    ends = [one for call in calls.values() for one in (call[0], call[-1])]
    return [one for one in (*before, *ends) if one.record.owner and not one.record.pruned]


def find_point(tree: Tree, state: ThreadState, checkpoint_id: str) -> StoredCheckpoint:
    """The root checkpoint with this id, if all of its state is still there."""
    point = tree.checkpoints.get(("", checkpoint_id))
    if not point or point.record.pruned:
        raise NotFoundError(
            f"the thread {quote(state.thread_id)} has no checkpoint {quote(checkpoint_id)} in its root graph:"
            " it may have been pruned"
        )
    check_subgraphs(tree, state, point)
    return point


def check_subgraphs(tree: Tree, state: ThreadState, point: StoredCheckpoint) -> None:
    """The latest checkpoint that is left of a subgraph is the right one only if none has been pruned just after it."""
    if point.record.id in state.tags.values():
        return
    known, checked = latest_of_persistent(subgraph_history(tree, point)), {""}
    for one in tree.checkpoints.values():
        record, latest = one.record, known.get(one.record.namespace)
        if record.namespace in checked or is_transient(one) or (latest and record.sequence < latest.record.sequence):
            continue
        if record.pruned if one is latest else record.parent_id and not tree.parent(one):
            raise NotFoundError(
                f"what the subgraph {quote(record.namespace)} remembered at the checkpoint {quote(point.record.id)}"
                " has been pruned: tag the checkpoints that you may want back, or keep more"
            )
        if one is not latest:
            checked.add(record.namespace)
