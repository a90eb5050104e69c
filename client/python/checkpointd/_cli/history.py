"""The command `history`, which draws a thread's checkpoints as a tree."""

from datetime import UTC

import click

from checkpointd._cli import terminal
from checkpointd._cli.connecting import connected
from checkpointd._cli.selection import existing
from checkpointd._client import Client
from checkpointd._errors import NotFoundError
from checkpointd._model import Thread
from checkpointd._views.history import Entry, checkpoint_json, read_history, tree


@click.command()
@click.argument("thread_id")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Show only the latest N checkpoints.")
@click.option("--generation", type=int, default=0, metavar="N", help="A released generation; -1 is the last.")
@connected
def history(client: Client, thread_id: str, limit: int | None, generation: int, as_json: bool) -> None:
    """Show a thread's checkpoints, oldest first, with branches and subgraphs."""
    row = existing(client, thread_id)
    checkpoints = read_history(client._session, thread_id, limit, generation)
    if not checkpoints and generation not in (0, row.generation):
        raise NotFoundError(f"the thread has no generation {generation}: its current one is {row.generation}")
    is_current = generation in (0, row.generation)
    tags = row.tags if is_current else {}
    if as_json:
        terminal.say_json([checkpoint_json(one, tags) for one in checkpoints])
        return
    terminal.table(
        ("CHECKPOINT", "TIME", "RAN", "NEXT", ""),
        (_cells(entry, row if is_current else None) for entry in tree(checkpoints, tags)),
    )


def _cells(entry: Entry, row: Thread | None) -> tuple[str, ...]:
    one = entry.checkpoint
    notes = [
        row and not one.namespace and one.id == row.head_id and f"head, {row.status}",
        one.namespace and f"in {one.namespace}",
        one.restored and "restored",
        entry.starts_run and one.run_id and f"run {one.run_id}",
        *(f"tag {name}" for name in entry.tags),
    ]
    return (
        entry.lines + one.id,
        terminal.time(one.create_time.ToDatetime(UTC)),
        ",".join(one.nodes) or "-",
        ",".join(one.next) or "-",
        ", ".join(note for note in notes if note),
    )
