"""The command `history`, which draws a thread's checkpoints as a tree."""

from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import Any

import click

from checkpointd import _arguments as arguments
from checkpointd._cli import terminal
from checkpointd._cli.connecting import connected
from checkpointd._cli.selection import existing
from checkpointd._client import Client
from checkpointd._errors import NotFoundError
from checkpointd._model import STATUSES
from checkpointd._transport.drivers import iterate
from checkpointd._v1 import checkpointd_pb2 as pb

_Key = tuple[str, str]


@click.command()
@click.argument("thread_id")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Show only the latest N checkpoints.")
@click.option("--generation", type=int, default=0, metavar="N", help="A released generation; -1 is the last.")
@connected
def history(client: Client, thread_id: str, limit: int | None, generation: int, as_json: bool) -> None:
    """Show a thread's checkpoints, oldest first, with branches and subgraphs."""
    row = existing(client, thread_id)
    request = pb.ListRequest(thread_id=thread_id, generation=arguments.generation(generation), omit_state=True)
    checkpoints = list(iterate(client._session.list_checkpoints(request, limit, lambda loaded: loaded.message)))[::-1]
    if not checkpoints and generation not in (0, row.generation):
        raise NotFoundError(f"the thread has no generation {generation}: its current one is {row.generation}")
    if as_json:
        terminal.say_json([_as_json(one) for one in checkpoints])
        return
    head = ("", row.head_id) if generation in (0, row.generation) else None
    terminal.table(
        ("CHECKPOINT", "TIME", "RAN", "NEXT", ""),
        (
            (
                prefix + one.id,
                terminal.time(one.create_time.ToDatetime(UTC)),
                ",".join(one.nodes) or "-",
                ",".join(one.next) or "-",
                f"head, {row.status}" if _key(one) == head else f"in {one.namespace}" if one.namespace else "",
            )
            for prefix, one in _tree(checkpoints)
        ),
    )


def _key(checkpoint: pb.Checkpoint) -> _Key:
    return checkpoint.namespace, checkpoint.id


def _tree(checkpoints: Sequence[pb.Checkpoint]) -> Iterator[tuple[str, pb.Checkpoint]]:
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


def _as_json(checkpoint: pb.Checkpoint) -> dict[str, Any]:
    owner = checkpoint.owner
    return {
        "id": checkpoint.id,
        "namespace": checkpoint.namespace,
        "parent_id": checkpoint.parent_id or None,
        "owner": {"namespace": owner.namespace, "id": owner.checkpoint_id} if owner.checkpoint_id else None,
        "created_at": checkpoint.create_time.ToDatetime(UTC),
        "nodes": checkpoint.nodes,
        "next": checkpoint.next,
        "status": STATUSES.get(checkpoint.status),
        "runtime": checkpoint.runtime,
        "run_id": checkpoint.run_id or None,
    }
