"""A thread's checkpoints as a tree, with its branches, subgraphs, tags and runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any

from checkpointd import _arguments as arguments
from checkpointd._model import STATUSES, Checkpoint
from checkpointd._session.session import Session
from checkpointd._transport.drivers import iterate
from checkpointd._v1 import checkpointd_pb2 as pb

_Key = tuple[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    checkpoint: pb.Checkpoint
    lines: str
    """Two characters for each level: `: ` is a subgraph, `|-` starts a branch, `| ` continues it, and `* ` ends."""
    tags: list[str]
    starts_run: bool
    """It is a root checkpoint whose parent is of another run. A checkpoint with no run id is a run of its own."""


def read_history(
    session: Session, thread_id: str, limit: int | None = None, generation: int = 0
) -> list[pb.Checkpoint]:
    """Gives the latest checkpoints of all namespaces, oldest first and without their state."""
    request = pb.ListRequest(thread_id=thread_id, generation=arguments.generation(generation), omit_state=True)
    return list(iterate(session.list_checkpoints(request, limit, lambda loaded: loaded.message)))[::-1]


def tree(checkpoints: Sequence[pb.Checkpoint], tags: Mapping[str, str]) -> Iterator[Entry]:
    """Takes checkpoints oldest first, and gives them in the order in which they are drawn."""
    runs = {one.id: one.run_id for one in checkpoints if not one.namespace}
    for lines, one in _drawn(checkpoints):
        starts_run = not one.namespace and (not one.run_id or runs.get(one.parent_id) != one.run_id)
        yield Entry(checkpoint=one, lines=lines, tags=_tags_of(one, tags), starts_run=starts_run)


def before_run(last: Checkpoint, newest_first: Iterable[Checkpoint]) -> str | None:
    """Gives the id of the checkpoint from which the run of `last` started, or None if it began the thread."""
    ancestor = last.parent_id
    for one in newest_first if last.run_id else ():
        if one.id == ancestor and one.run_id == last.run_id:
            ancestor = one.parent_id
        elif one.id == ancestor or not ancestor:
            break
    return ancestor


def _tags_of(checkpoint: pb.Checkpoint, tags: Mapping[str, str]) -> list[str]:
    return [name for name, tagged in tags.items() if ("", tagged) == _key(checkpoint)]


def _key(checkpoint: pb.Checkpoint) -> _Key:
    return checkpoint.namespace, checkpoint.id


def _drawn(checkpoints: Sequence[pb.Checkpoint]) -> Iterator[tuple[str, pb.Checkpoint]]:
    """Gives each checkpoint with the lines before it. The latest child goes straight on, so a chain stays flat."""
    listed, seen = set(map(_key, checkpoints)), set[_Key]()
    below: dict[_Key | None, list[pb.Checkpoint]] = {}
    nested: dict[_Key, list[pb.Checkpoint]] = {}
    owners: dict[_Key, _Key] = {}
    latest: dict[_Key, int] = {}
    above: dict[_Key, _Key] = {}
    # A subgraph's checkpoint can be committed before its owner. The drawing still has no cycle, because a checkpoint
    # only ever hangs from an earlier one of its own namespace, or from one of a shorter namespace.
    for one in checkpoints:
        key, parent = _key(one), (one.namespace, one.parent_id)
        owner = owners[key] = (one.owner.namespace, one.owner.checkpoint_id)
        is_owned = owner in listed and len(one.owner.namespace) < len(one.namespace)
        if is_owned and (parent not in seen or owners[parent] != owner):
            nested.setdefault(owner, []).append(one)
        else:
            below.setdefault(parent if parent in seen else None, []).append(one)
            above[key] = parent
        seen.add(key)
    for at, one in reversed(list(enumerate(checkpoints))):
        newest = latest.setdefault(_key(one), at)
        if _key(one) in above:
            latest[above[_key(one)]] = max(newest, latest.get(above[_key(one)], 0))

    stack = [("", "", one) for one in reversed(below.get(None, []))]
    while stack:
        first, rest, one = stack.pop()
        yield f"{first}* ", one
        children = sorted(below.get(_key(one), ()), key=lambda child: latest[_key(child)])
        stack += [(rest, rest, child) for child in children[-1:]]
        stack += [(f"{rest}|-", f"{rest}| ", child) for child in reversed(children[:-1])]
        stack += [(f"{rest}: ", f"{rest}: ", child) for child in reversed(nested.get(_key(one), ()))]


def checkpoint_json(checkpoint: pb.Checkpoint, tags: Mapping[str, str]) -> dict[str, Any]:
    owner = checkpoint.owner
    return {
        "id": checkpoint.id,
        "namespace": checkpoint.namespace,
        "parent_id": checkpoint.parent_id or None,
        "owner": {"namespace": owner.namespace, "id": owner.checkpoint_id} if owner.checkpoint_id else None,
        "created_at": checkpoint.create_time.ToDatetime(UTC).isoformat(),
        "nodes": list(checkpoint.nodes),
        "next": list(checkpoint.next),
        "status": STATUSES.get(checkpoint.status),
        "runtime": checkpoint.runtime,
        "run_id": checkpoint.run_id or None,
        "restored": checkpoint.restored,
        "tags": _tags_of(checkpoint, tags),
    }
