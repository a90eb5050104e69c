"""The commands `threads`, `stats`, `update`, `hold`, `lift-hold` and `fork`, which read no state."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import timedelta
from typing import Any, get_args

import click

from checkpointd._cli import terminal
from checkpointd._cli.connecting import connected
from checkpointd._cli.memory.namespaces import has_memory, under
from checkpointd._cli.options import duration
from checkpointd._cli.selection import Selection, existing, label_pairs, locate, selecting
from checkpointd._client import Client
from checkpointd._errors import CheckpointdError, DataLossError
from checkpointd._model import STATUSES, Thread
from checkpointd._session.session import ForkScope
from checkpointd._transport.statuses import needs_newer_server
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._views.plain import thread_json


def thread_table(rows: Sequence[Thread]) -> None:
    terminal.table(
        ("THREAD", "STATUS", "NEXT", "CHECKPOINTS", "SIZE", "UPDATED", "LABELS", "PREVIEW"), map(_cells, rows)
    )


def _cells(row: Thread) -> tuple[str, ...]:
    return (
        row.id,
        (row.status or "-") + ",held" * bool(row.hold),
        ",".join(row.next) or "-",
        str(row.checkpoint_count),
        terminal.size(row.size_bytes),
        terminal.time(row.updated_at),
        " ".join(f"{name}={value}" for name, value in row.labels.items()),
        terminal.short(" ".join(row.preview.split()), 60),
    )


@click.command()
@selecting
@click.option("--largest", is_flag=True, help="Sort by size instead of by the last write.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="List at most this many.")
@click.option("--watch", is_flag=True, help="Go on, with a line for each thread that is new or has changed.")
@connected
def threads(client: Client, selection: Selection, largest: bool, limit: int | None, watch: bool, as_json: bool) -> None:
    """List threads, the most recently written first."""
    if watch:
        if largest or limit or selection.idle_for is not None:
            raise click.UsageError("--watch does not go with --largest, --limit or --idle")
        _watch(client, selection, as_json)
        return
    rows = list(selection.listed(client, limit)) if limit and not largest else selection.threads(client)
    if largest:
        rows = sorted(rows, key=lambda row: -row.size_bytes)[:limit]
    if as_json:
        terminal.say_json([thread_json(row) for row in rows])
    elif rows:
        thread_table(rows)
    elif not selection.met_damage:
        terminal.say("No threads match." if selection.has_conditions else "There are no threads.", err=True)


def _watch(client: Client, selection: Selection, as_json: bool) -> None:
    rows = client.watch_threads(labels=selection.labels, status=selection.status, next=selection.next)
    with closing(rows), suppress(KeyboardInterrupt):
        for row in rows:
            if as_json:
                click.echo(json.dumps(thread_json(row)))
            else:
                terminal.say("  ".join(_cells(row)).rstrip())


@click.command()
@selecting
@connected
def stats(client: Client, selection: Selection, as_json: bool) -> None:
    """Count threads by status and by next node, and their checkpoints and bytes. Without conditions, memories too."""
    rows, namespaces = selection.threads(client), None
    if not selection.has_conditions and has_memory(client):
        try:
            namespaces = under(client, (), depth=1)
        except DataLossError as error:
            selection.listing_error = f"{selection.listing_error} The memories could not be counted: {error}".lstrip()
    counts, largest = Counter(row.status for row in rows), max(rows, key=lambda row: row.size_bytes, default=None)
    facts: dict[str, Any] = {
        "threads": len(rows),
        "by_status": {status: counts[status] for status in STATUSES.values()},
        "by_next": dict(Counter(node for row in rows for node in dict.fromkeys(row.next)).most_common()),
        "without_expiry": sum(not row.expires_at for row in rows),
        "held": sum(bool(row.hold) for row in rows),
        "checkpoints": sum(row.checkpoint_count for row in rows),
        "size_bytes": sum(row.size_bytes for row in rows),
        "largest": largest and {"thread_id": largest.id, "size_bytes": largest.size_bytes},
        "idle_since": rows[-1].updated_at if rows else None,
        "memories": None if namespaces is None else sum(row.item_count for row in namespaces),
        "memory_bytes": None if namespaces is None else sum(row.size_bytes for row in namespaces),
        "usage": (usage := _usage(client)),
    }
    if as_json:
        terminal.say_json(facts)
        return
    lines = [
        ("Threads", f"{len(rows):,}"),
        *((f"  {name}", f"{count:,}") for name, count in facts["by_status"].items()),
    ]
    lines += [(f"Next at {node}", f"{count:,}") for node, count in facts["by_next"].items()]
    lines += [("Without expiry", f"{facts['without_expiry']:,}"), ("Checkpoints", f"{facts['checkpoints']:,}")]
    lines.append(("Size", terminal.size(facts["size_bytes"])))
    if largest:
        lines.append(("Largest", f"{largest.id} ({terminal.size(largest.size_bytes)})"))
        lines.append(("Longest idle", f"{rows[-1].id} (since {terminal.time(rows[-1].updated_at)})"))
    if namespaces is not None:
        lines.append(("Memories", f"{facts['memories']:,} ({terminal.size(facts['memory_bytes'])})"))
    if facts["held"]:
        lines.append(("On hold", f"{facts['held']:,}"))
    if usage:
        sizes = f"{terminal.size(usage['received_bytes'])} in, {terminal.size(usage['sent_bytes'])} out"
        lines.append((f"Calls of {usage['tenant']}", f"{usage['calls']:,} ({sizes}) since this replica started"))
    terminal.table(("", ""), lines)


def _usage(client: Client) -> dict[str, Any] | None:
    try:
        info = client._session.connection.call("GetServerInfo", pb.GetServerInfoRequest()).result()
    except CheckpointdError as error:
        if needs_newer_server(error):
            return None
        raise
    return {"tenant": info.tenant} | {name: getattr(info.usage, name) for name in pb.Usage.DESCRIPTOR.fields_by_name}


@click.command()
@click.argument("thread_id")
@click.option("--reason", required=True, help="Why, such as the number of a case. It replaces an earlier one.")
@connected
def hold(client: Client, thread_id: str, reason: str, as_json: bool) -> None:
    """Keep all of a thread from expiry, keep-last and every removal. It takes an admin token."""
    row = client.hold(thread_id, reason)
    terminal.say_json(thread_json(row)) if as_json else terminal.say(f"{thread_id} is on hold.")


@click.command("lift-hold")
@click.argument("thread_id")
@connected
def lift_hold(client: Client, thread_id: str, as_json: bool) -> None:
    """End a thread's hold. Its time to live starts anew. It takes an admin token."""
    row = client.lift_hold(thread_id)
    terminal.say_json(thread_json(row)) if as_json else terminal.say(f"{thread_id} is not on hold now.")


@click.command()
@click.argument("thread_id")
@click.option("--label", multiple=True, metavar="NAME=VALUE", callback=label_pairs, help="Add or replace a label.")
@click.option("--remove-label", multiple=True, metavar="NAME", help="Remove a label.")
@click.option("--ttl", type=duration, help="Expire after this long without a write, such as 30d; 0s is never.")
@click.option("--reset-retention", is_flag=True, help="Follow the server's TTL and keep-last again.")
@connected
def update(
    client: Client,
    thread_id: str,
    label: dict[str, str],
    remove_label: Sequence[str],
    ttl: timedelta | None,
    reset_retention: bool,
    as_json: bool,
) -> None:
    """Change a thread's labels and TTL."""
    if not (label or remove_label or reset_retention or ttl is not None):
        raise click.UsageError("say what to change: --label, --remove-label, --ttl or --reset-retention")
    if any("=" in name and name not in existing(client, thread_id).labels for name in remove_label):
        raise click.UsageError("--remove-label takes only a label's name, without its value")
    row = client.update_thread(
        thread_id, labels=label, remove_labels=remove_label, ttl=ttl, reset_retention=reset_retention
    )
    if as_json:
        terminal.say_json(thread_json(row))
    else:
        thread_table([row])
        terminal.say(f"It expires at {terminal.time(row.expires_at)}." if row.expires_at else "It does not expire.")


@click.command()
@click.argument("thread_id")
@click.argument("target")
@click.option("--checkpoint", metavar="ID", help="Fork from here instead of from the latest.")
@click.option("--scope", type=click.Choice(get_args(ForkScope)), default="ancestors", help="How much history to take.")
@click.option("--label", multiple=True, metavar="NAME=VALUE", callback=label_pairs, help="Label the new thread.")
@click.option("--generation", type=int, default=0, metavar="N", help="A released generation; -1 is the last.")
@connected
def fork(
    client: Client,
    thread_id: str,
    target: str,
    checkpoint: str | None,
    scope: ForkScope,
    label: dict[str, str],
    generation: int,
    as_json: bool,
) -> None:
    """Make the independent thread TARGET from a checkpoint."""
    if checkpoint:
        checkpoint = locate(client, thread_id, checkpoint, "", generation).id
    row = client.fork(thread_id, target, checkpoint_id=checkpoint, scope=scope, labels=label, generation=generation)
    if as_json:
        terminal.say_json(thread_json(row))
    else:
        terminal.say(f"Forked {thread_id} to {row.id}, with {terminal.counted(row.checkpoint_count, 'checkpoint')}.")
