"""The commands `undo`, `restore`, `tags`, `tag` and `untag`. None of them runs a node or removes a checkpoint."""

from collections.abc import Sequence

import click

from checkpointd._cli import terminal
from checkpointd._cli.connecting import connected
from checkpointd._cli.options import json_value, revision_option
from checkpointd._cli.selection import existing, label_pairs, locate
from checkpointd._client import Client
from checkpointd._model import Thread
from checkpointd._views.plain import thread_json


@click.command()
@click.argument("thread_id")
@revision_option
@connected
def undo(client: Client, thread_id: str, revision: int | None, as_json: bool) -> None:
    """Go back to the state before the last run. Again goes further back."""
    _report(client.undo(thread_id, expected_revision=revision), f"Undid the last run of {thread_id}.", as_json)


@click.command()
@click.argument("thread_id")
@click.argument("checkpoint")
@click.option("--set", "values", multiple=True, metavar="KEY=JSON", callback=label_pairs, help="Replace a value.")
@click.option("--set-text", "texts", multiple=True, metavar="KEY=TEXT", callback=label_pairs, help="Replace with text.")
@click.option("--next", "next_nodes", multiple=True, metavar="NODE", help="Go on at this node. Repeat it for several.")
@click.option("--finish", is_flag=True, help="Go on at no node.")
@revision_option
@connected
def restore(
    client: Client,
    thread_id: str,
    checkpoint: str,
    values: dict[str, str],
    texts: dict[str, str],
    next_nodes: Sequence[str],
    finish: bool,
    revision: int | None,
    as_json: bool,
) -> None:
    """Make a copy of CHECKPOINT the latest. It is an id, the start of one, or a tag."""
    if finish and next_nodes:
        raise click.UsageError("give either --next or --finish, not both")
    if twice := values.keys() & texts.keys():
        raise click.UsageError(f"{min(twice)!r} is given to both --set and --set-text: give it once")
    edits = {key: json_value(text, f"--set {key!r}", "use --set-text") for key, text in values.items()} | texts
    source = locate(client, thread_id, checkpoint, "", 0).id
    nodes = next_nodes if next_nodes or finish else None
    row = client.restore(thread_id, source, edits, nodes, expected_revision=revision)
    _report(row, f"Restored {thread_id} to {source}.", as_json)


def _report(row: Thread, done: str, as_json: bool) -> None:
    if as_json:
        terminal.say_json(thread_json(row))
    else:
        at = f" at {', '.join(row.next)}" if row.next else ""
        terminal.say(f"{done} It is now {row.status}{at}, with the head {row.head_id} and the revision {row.revision}.")


@click.command()
@click.argument("thread_id")
@connected
def tags(client: Client, thread_id: str, as_json: bool) -> None:
    """List a thread's tags."""
    found = existing(client, thread_id).tags
    if as_json:
        terminal.say_json(found)
    elif found:
        terminal.table(("TAG", "CHECKPOINT"), found.items())
    else:
        terminal.say("The thread has no tags.", err=True)


@click.command()
@click.argument("thread_id")
@click.argument("name")
@click.argument("checkpoint", required=False)
@connected
def tag(client: Client, thread_id: str, name: str, checkpoint: str | None, as_json: bool) -> None:
    """Name a checkpoint, by default the latest, and keep it from pruning. A name in use is moved."""
    row = client.tag(thread_id, name, None if checkpoint is None else locate(client, thread_id, checkpoint, "", 0).id)
    if as_json:
        terminal.say_json(row.tags)
    else:
        terminal.say(f"Tagged {row.tags[name]} as {name}.")


@click.command()
@click.argument("thread_id")
@click.argument("name")
@connected
def untag(client: Client, thread_id: str, name: str, as_json: bool) -> None:
    """Remove a tag. Its checkpoint stays until it is pruned."""
    row = client.untag(thread_id, name)
    if as_json:
        terminal.say_json(row.tags)
    else:
        terminal.say(f"Removed the tag {name}.")
