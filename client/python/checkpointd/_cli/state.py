"""The commands `show` and `diff`, which print what checkpoints hold."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import fields
from difflib import SequenceMatcher
from typing import Any

import click

from checkpointd._cli import terminal
from checkpointd._cli.connecting import Command, connected
from checkpointd._cli.selection import existing, locate, no_checkpoint
from checkpointd._client import Client
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.forms import Opaque
from checkpointd._model import Checkpoint
from checkpointd._transport.drivers import run
from checkpointd._v1 import checkpointd_pb2 as pb


def _location_options(command: Command) -> Command:
    command = click.option("--generation", type=int, default=0, metavar="N", help="A released generation.")(command)
    return click.option("--namespace", default="", help="The namespace of a subgraph, as `history` shows it.")(command)


def _find(client: Client, thread_id: str, checkpoint_id: str | None, namespace: str, generation: int) -> Checkpoint:
    found = client.get(thread_id, checkpoint_id, namespace=namespace, generation=generation)
    if not found and checkpoint_id:  # An id that was copied from `history` can be cut short, or belong to a subgraph.
        meant = locate(client, thread_id, checkpoint_id, namespace or None, generation)
        found = client.get(thread_id, meant.id, namespace=meant.namespace, generation=generation)
    if not found:
        existing(client, thread_id)
        raise no_checkpoint(thread_id)
    return found


def _values(client: Client, checkpoint: Checkpoint, generation: int) -> dict[str, Any]:
    """Only the graph's reducer can rebuild a delta key, so it is shown as its last snapshot and the later writes."""
    if not checkpoint.delta_keys:
        return checkpoint.values
    request = pb.ListDeltasRequest(
        thread_id=checkpoint.thread_id,
        namespace=checkpoint.namespace,
        checkpoint_id=checkpoint.id,
        keys=checkpoint.delta_keys,
        generation=generation,
    )
    deltas: dict[str, Any] = {key: {"$snapshot": None, "$writes": []} for key in checkpoint.delta_keys}
    decode = Decoder(Dialect(), notes="drop").decode
    for ancestor in reversed(run(client._session.deltas(request))):
        for key, blob in ancestor.values.items():
            deltas[key]["$snapshot"] = decode(blob.data())
        for _, write, blob in ancestor.writes:
            deltas[write.key]["$writes"].append(decode(blob.data()))
    return checkpoint.values | deltas


@click.command()
@click.argument("thread_id")
@click.argument("checkpoint_id", required=False)
@_location_options
@connected
def show(
    client: Client, thread_id: str, checkpoint_id: str | None, namespace: str, generation: int, as_json: bool
) -> None:
    """Show a checkpoint's state and pending writes. The default is the latest."""
    found = _find(client, thread_id, checkpoint_id, namespace, generation)
    writes = [{"task_id": write.task_id, "key": write.key, "value": write.value} for write in found.writes]
    sections = {"metadata": found.metadata, "values": _values(client, found, generation), "writes": writes}
    if as_json:
        terminal.say_json({field.name: getattr(found, field.name) for field in fields(found)} | sections)
        return
    facts = {
        "Thread": found.thread_id,
        "Checkpoint": found.id,
        "Namespace": found.namespace,
        "Parent": found.parent_id,
        "Time": terminal.time(found.created_at),
        "Runtime": found.runtime,
        "Run": found.run_id,
        "Ran": ", ".join(found.nodes),
        "Next": ", ".join(found.next),
    }
    terminal.table(("", ""), [fact for fact in facts.items() if fact[1]])
    for name, section in sections.items():
        if section:
            terminal.say()
            terminal.say(name.upper())
            for line in json.dumps(terminal.jsonable(section), indent=2, ensure_ascii=False).split("\n"):
                terminal.say(line)


@click.command()
@click.argument("thread_id")
@click.argument("checkpoint_ids", nargs=-1, metavar="[[FROM] TO]")
@click.option("--to-thread", metavar="ID", help="Compare with a checkpoint of this thread, such as a fork.")
@_location_options
@connected
def diff(
    client: Client,
    thread_id: str,
    checkpoint_ids: tuple[str, ...],
    to_thread: str | None,
    namespace: str,
    generation: int,
    as_json: bool,
) -> None:
    """Show how the state changed from one checkpoint to another.

    TO is by default the latest. FROM is by default its parent, or with --to-thread the latest of THREAD_ID.
    """
    if len(checkpoint_ids) > 2:
        raise click.UsageError("give at most two checkpoint ids")
    from_id, to_id = (None, None, *checkpoint_ids)[-2:]
    to_generation = 0 if to_thread else generation
    after = _find(client, to_thread or thread_id, to_id, namespace, to_generation)
    before: Checkpoint | None = None
    if from_id or to_thread:
        before = _find(client, thread_id, from_id, namespace, generation)
    elif after.parent_id:
        before = client.get(thread_id, after.parent_id, namespace=after.namespace, generation=generation)
        if not before:
            raise no_checkpoint(thread_id)
    old = _values(client, before, generation) if before else {}
    changes = list(_changes([], old, _values(client, after, to_generation)))
    if as_json:
        terminal.say_json({"from": before and before.id, "to": after.id, "changes": changes})
        return
    terminal.say(f"--- {before.id if before else 'nothing'}")
    terminal.say(f"+++ {after.id}")
    for change in changes:
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in change["path"])
        path = "".join(parts).removeprefix(".")
        for sign, side in (("-", "old"), ("+", "new")):
            if side in change:
                terminal.say(f"{sign} {path}: {terminal.compact(change[side])}")


def _identity(value: Any) -> str:
    """Gives a digest to compare values by. Unlike `==`, it tells true from 1, and finds NaN equal to itself."""

    def exact(one: Any) -> Any:
        if isinstance(one, dict):
            return sorted((_identity(key), _identity(item)) for key, item in one.items())
        if isinstance(one, list):
            return [_identity(item) for item in one]
        return (one, one.data) if isinstance(one, Opaque) else (type(one).__name__, terminal.compact(one))

    return hashlib.sha256(repr(exact(value)).encode(errors="backslashreplace")).hexdigest()


def _changes(path: list[Any], old: Any, new: Any) -> Iterator[dict[str, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if key in old and key in new:
                yield from _changes([*path, key], old[key], new[key])
            else:
                yield {"path": [*path, key], **({"old": old[key]} if key in old else {"new": new[key]})}
    elif isinstance(old, list) and isinstance(new, list):
        matcher = SequenceMatcher(None, list(map(_identity, old)), list(map(_identity, new)))
        for kind, old_start, old_end, start, end in matcher.get_opcodes():
            if kind == "replace" and old_end - old_start == end - start:
                for at in range(start, end):
                    yield from _changes([*path, at], old[old_start + at - start], new[at])
            elif kind != "equal":
                yield from ({"path": [*path, at], "old": old[at]} for at in range(old_start, old_end))
                yield from ({"path": [*path, at], "new": new[at]} for at in range(start, end))
    elif _identity(old) != _identity(new):
        yield {"path": path, "old": old, "new": new}
