"""The commands `delete` and `prune`. Each shows what it would remove, and asks before it does so in bulk."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import click

from checkpointd import _arguments as arguments
from checkpointd._cli import terminal
from checkpointd._cli.connecting import Command, connected
from checkpointd._cli.memory.erasure import Erasure
from checkpointd._cli.memory.namespaces import Labels, namespace_table, parsed
from checkpointd._cli.selection import Selection, each, selecting
from checkpointd._cli.threads import thread_table
from checkpointd._client import Client
from checkpointd._errors import (
    AccessDeniedError,
    CheckpointdError,
    ConflictError,
    DataLossError,
    HeldError,
    InvalidArgumentError,
    UnavailableError,
)
from checkpointd._model import Thread
from checkpointd._transport.drivers import iterate
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1.memory_pb2 import Namespace

_PREVIEW_ROWS = 20


def _removing(command: Command) -> Command:
    for decorate in (
        connected,
        click.option("--yes", "-y", is_flag=True, help="Do not ask."),
        click.option("--dry-run", is_flag=True, help="Only show what would be removed."),
        click.option("--all", "everything", is_flag=True, help="Every thread."),
        selecting,
        click.argument("thread_ids", nargs=-1),
    ):
        command = decorate(command)
    return command


def _chosen(client: Client, thread_ids: Sequence[str], selection: Selection, everything: bool) -> list[Thread]:
    if bool(thread_ids) + selection.has_conditions + everything != 1:
        raise click.UsageError(
            "say which threads: give their ids, or conditions (--label, --status, --idle, --next), or --all"
        )
    return selection.threads(client, thread_ids)


def _not_held(rows: Sequence[Thread], errors: list[str]) -> list[Thread]:
    errors += (f"the thread {row.id!r} stays, since it is on hold: {row.hold.reason}" for row in rows if row.hold)
    return [row for row in rows if not row.hold]


def _preview(rows: Sequence[Thread], namespaces: Sequence[Namespace], *, whole: bool) -> None:
    tables: list[tuple[Callable[[Any], None], Sequence[Any]]] = [(thread_table, rows), (namespace_table, namespaces)]
    for table, some in tables:
        if some:
            table(some if whole else some[:_PREVIEW_ROWS])
        if not whole and len(some) > _PREVIEW_ROWS:
            terminal.say(f"... and {len(some) - _PREVIEW_ROWS:,} more, which --dry-run lists")


def _confirm(question: str, rows: Sequence[Thread], as_json: bool, namespaces: Sequence[Namespace] = ()) -> None:
    if as_json:
        raise click.UsageError("--json cannot ask for confirmation: add --yes or --dry-run")
    _preview(rows, namespaces, whole=False)
    try:
        click.confirm(question, abort=True, err=True)
    except click.Abort:
        raise click.ClickException("nothing was removed. To go ahead without the question, add --yes") from None


@click.command()
@click.option("--memory", "prefixes", type=parsed, multiple=True, metavar="PREFIX", help="The memories under this.")
@click.option("--include-exempt", is_flag=True, help="With --idle: also threads that are exempt from expiry.")
@_removing
def delete(
    client: Client,
    thread_ids: Sequence[str],
    selection: Selection,
    everything: bool,
    prefixes: Sequence[Labels],
    include_exempt: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Erase threads and memories. If a part fails, the rest is still erased.

    `--label user=ada --memory users/ada` erases a user. `--idle 30d` removes threads that a new TTL does not reach.
    """
    rows, errors = list[Thread](), list[str]()
    if thread_ids or selection.has_conditions or everything or not prefixes:
        try:
            rows = _chosen(client, thread_ids, selection, everything)
        except CheckpointdError as error:
            if not prefixes:
                raise
            errors.append(f"no thread is deleted: {error}")
    rows = _not_held(rows, errors)
    memory, matching = Erasure(client, prefixes), len(rows)
    if selection.idle_for is not None and not include_exempt:
        rows = [row for row in rows if row.ttl is None or row.ttl]
    if (exempt := matching - len(rows)) and not as_json:
        terminal.say(f"Leaving {terminal.counted(exempt, 'thread')} exempt from expiry: see --include-exempt.")
    # A damaged thread has no row to show, but one that the user has named is deleted all the same.
    damaged, selection.damaged = list(selection.damaged), {}
    if not (dry_run or yes) and (prefixes or ((rows or damaged) and len(thread_ids) != 1)):
        for text in (*errors, *memory.errors):
            terminal.warn(text)
        more = f" and {memory.question}" if prefixes else ""
        _confirm(f"Delete {_amount(rows, damaged)}{more}?", rows, as_json, memory.rows)
    changed: list[str] = []
    if not dry_run:
        deleted, changed = _erase_threads(client, selection, rows, damaged, errors)
        rows, damaged = [row for row in rows if row.id in deleted], [one for one in damaged if one in deleted]
        memory.erase()
    errors = sorted(errors) + memory.errors
    if as_json:
        facts = {"dry_run": dry_run, "deleted": sorted([*(row.id for row in rows), *damaged]), "changed": changed}
        facts |= {"exempt": exempt, "size_bytes": sum(row.size_bytes for row in rows)}
        terminal.say_json(facts | {"memories": memory.counts, "errors": errors})
    else:
        if dry_run:
            _preview(rows, memory.rows, whole=True)
        more = f" and {memory.amount}" if prefixes else ""
        terminal.say(f"{'Would delete' if dry_run else 'Deleted'} {_amount(rows, damaged)}{more}.")
        if changed:
            terminal.say(f"Left {terminal.counted(len(changed), 'thread')} that changed meanwhile.")
    _fail_for(errors, selection)


def _fail_for(errors: Sequence[str], selection: Selection) -> None:
    if errors:
        raise click.ClickException("\n".join([*map(terminal.safe, errors), *selection.damage()]))


def _erase_threads(
    client: Client, selection: Selection, rows: Sequence[Thread], damaged: Sequence[str], errors: list[str]
) -> tuple[set[str], list[str]]:
    """Gives the threads that were deleted and those that had changed, and adds to `errors`."""
    # A label stays true of a thread that is written after the preview. Its status, next nodes and idle time may not.
    guarded = bool(selection.status or selection.next) or selection.idle_for is not None
    revisions = {row.id: row.revision if guarded else None for row in rows} | dict.fromkeys(damaged)
    deleted, changed = set[str](), list[str]()

    def erase(thread_id: str) -> None:
        try:
            if selection.unless_damaged(thread_id, partial(client.delete, expected_revision=revisions[thread_id])):
                deleted.add(thread_id)
        except ConflictError:
            changed.append(thread_id)
        except (UnavailableError, AccessDeniedError):
            raise  # The other threads would fail in the same way.
        except CheckpointdError as error:
            errors.append(f"the thread {thread_id!r} remains: {error}")

    try:
        each(list(revisions), erase, "Deleting")
    except CheckpointdError as error:
        errors.append(f"{terminal.counted(len(revisions) - len(deleted), 'thread')} may remain: {error}")
    return deleted, sorted(changed)


def _amount(rows: Sequence[Thread], damaged: Sequence[str]) -> str:
    healthy = f"{terminal.counted(len(rows), 'thread')} ({terminal.size(sum(row.size_bytes for row in rows))})"
    return f"{healthy} and {terminal.counted(len(damaged), 'damaged thread')}" if damaged else healthy


@click.command()
@click.option(
    "--keep-last", type=click.IntRange(1, 2**31 - 1), metavar="N", help="Keep the latest, and what they need."
)
@click.option("--run", "run_ids", multiple=True, metavar="ID", help="Remove what this run wrote.")
@click.option("--released", is_flag=True, help="Remove released generations.")
@_removing
def prune(
    client: Client,
    thread_ids: Sequence[str],
    selection: Selection,
    everything: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **what: Any,
) -> None:
    """Remove part of the history of threads."""
    if sum(map(bool, what.values())) != 1:
        raise click.UsageError("give one of --keep-last, --run and --released")
    errors: list[str] = []
    rows = _not_held(_chosen(client, thread_ids, selection, everything), errors)
    # A run that resumed and paused again left writes to remove, and no checkpoint to count.
    of_runs = set[str]()
    for run_id in filter(None, what["run_ids"]):
        holders = _threads_of_run(client, run_id)
        if not thread_ids:
            _refuse_shared_run(run_id, [row for row in rows if row.id in holders])
        of_runs |= holders

    def removed(only_count: bool) -> dict[str, int]:
        label = "Counting" if only_count else "Pruning"

        def prune_one(thread_id: str) -> int | None:
            try:
                return client.prune(thread_id, dry_run=only_count, **what)
            except HeldError as error:  # The hold is newer than the listing.
                errors.append(str(error))
                return None

        counts = each(rows, lambda row: (row.id, selection.unless_damaged(row.id, prune_one)), label)
        return {one: count for one, count in sorted(counts) if count is not None and (count or one in of_runs)}

    def amount(counts: dict[str, int]) -> str:
        return f"{terminal.counted(sum(counts.values()), 'checkpoint')} from {terminal.counted(len(counts), 'thread')}"

    if not (dry_run or yes or len(thread_ids) == 1):
        planned = removed(only_count=True)
        if rows := [row for row in rows if row.id in planned]:
            _confirm(f"Remove {amount(planned)}?", rows, as_json)
    counts = removed(only_count=dry_run)
    if as_json:
        terminal.say_json({"dry_run": dry_run, "removed": counts})
    else:
        if dry_run and counts:
            terminal.table(("THREAD", "TO REMOVE"), counts.items())
        terminal.say(f"{'Would remove' if dry_run else 'Removed'} {amount(counts)}.")
    _fail_for(errors, selection)


def _threads_of_run(client: Client, run_id: str) -> set[str]:
    request, found = pb.ListThreadsRequest(run_id=arguments.text("run id", run_id)), set[str]()
    with suppress(DataLossError):  # The selection reports the damaged threads that the command is about.
        for row in iterate(client._session.threads(request)):
            found.add(row.id)
    return found


def _refuse_shared_run(run_id: str, holders: Sequence[Thread]) -> None:
    """A fork keeps the run ids of its source, so a run id alone does not say which of the two the user means."""
    if len(holders) > 1 and any(row.forked_from for row in holders):
        names = ", ".join(sorted(repr(row.id) for row in holders))
        raise InvalidArgumentError(
            f"the run {run_id!r} is in the threads {names}, because a fork keeps the runs of its source."
            " Nothing was removed. Name the threads to remove it from: checkpointd prune THREAD --run ID"
        )
