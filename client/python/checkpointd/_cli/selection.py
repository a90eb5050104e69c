"""Selects the threads that a command works on, and keeps a damaged one from stopping the work on the others."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial, wraps
from itertools import islice
from typing import Any, TypeVar

import click

from checkpointd._cli import terminal
from checkpointd._cli.connecting import Command
from checkpointd._cli.options import duration
from checkpointd._client import Client
from checkpointd._errors import DataLossError, InvalidArgumentError, NotFoundError
from checkpointd._model import STATUSES, Checkpoint, Status, Thread

T = TypeVar("T")
R = TypeVar("R")

_JOBS = 4
_LISTING_LAG = timedelta(seconds=2)
_MAX_PASSES = 5
_MAX_NAMED = 5


@dataclass(slots=True)
class Selection:
    """The conditions that the user gave, and the damage that the command has met so far."""

    labels: dict[str, str]
    status: Status | None
    idle_for: timedelta | None
    next: str | None
    damaged: dict[str, str] = field(default_factory=dict)
    """The error of each damaged thread whose id is known."""
    listing_error: str = ""
    """A listing cannot name the damaged threads that it has left out, so its error only counts them."""

    @property
    def has_conditions(self) -> bool:
        return bool(self.labels or self.status or self.next or self.idle_for is not None)

    @property
    def met_damage(self) -> bool:
        return bool(self.damaged or self.listing_error)

    def listed(self, client: Client, limit: int | None = None) -> Iterator[Thread]:
        row = None
        try:
            for row in client.list_threads(
                labels=self.labels, status=self.status, idle_for=self.idle_for, next=self.next, limit=limit
            ):
                yield row
        except DataLossError as error:  # The client raises this after it has given every healthy row.
            self.listing_error = str(error)
        for name, value in self.labels.items():
            if row is None and re.search("[,; ].+=", value):
                terminal.warn(f"the label {name!r} was looked for with the value {value!r}: repeat --label for several")

    def threads(self, client: Client, thread_ids: Sequence[str] = ()) -> list[Thread]:
        """Gives the healthy threads among those that are named, or else among all that meet the conditions."""
        if thread_ids and self.has_conditions:
            raise click.UsageError("give either thread ids or conditions, not both")
        if thread_ids:
            named = (self.unless_damaged(one, partial(existing, client)) for one in dict.fromkeys(thread_ids))
            return [row for row in named if row]
        with terminal.progress(self.listed(client), "Listing") as rows:
            found = {row.id: row for row in rows}
        # A thread that is written during a listing moves to the front, where the listing has already been.
        for _ in range(_MAX_PASSES if found else 0):
            before, newest = len(found), max(row.updated_at for row in found.values())
            for row in self.listed(client):
                if row.updated_at < newest - _LISTING_LAG:
                    break
                found[row.id] = row
            if len(found) == before:
                break
        return sorted(found.values(), key=lambda row: row.updated_at, reverse=True)

    def unless_damaged(self, thread_id: str, work: Callable[[str], R]) -> R | None:
        """Calls `work` with the id. If the thread turns out to be damaged, this notes that and gives None."""
        try:
            return work(thread_id)
        except DataLossError as error:
            self.damaged[thread_id] = str(error)
            return None

    def damage(self) -> list[str]:
        """Gives the lines of an error message, or none."""
        lines = [f"{thread_id}: {error}" for thread_id, error in sorted(self.damaged.items())]
        if self.damaged:
            count = terminal.counted(len(self.damaged), "damaged thread")
            lines.insert(0, f"the command left out {count}. `checkpointd delete THREAD` erases one.")
        if self.listing_error:
            lines.append(self.listing_error)
        return list(map(terminal.safe, lines))


def label_pairs(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write NAME=VALUE, not {text!r}")
        if labels.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given twice, with different values")
    return labels


def _node(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given == "":  # An unset shell variable must not widen a selection.
        raise click.BadParameter("give the name of a node")
    return given


label_option = click.option(
    "--label", multiple=True, metavar="NAME=VALUE", callback=label_pairs, help="Only with this label."
)
next_option = click.option("--next", "next_node", metavar="NODE", callback=_node, help="Only if this node comes next.")


def selecting(command: Command) -> Command:
    """Passes the command a `selection`. If that has met damage, the command fails once it has done the rest."""

    @label_option
    @click.option("--status", type=click.Choice(list(STATUSES.values())), help="Only with this status.")
    @click.option("--idle", type=duration, help="Only if not written for this long, such as 30d.")
    @next_option
    @wraps(command)
    def wrapper(
        label: dict[str, str], status: Status | None, idle: timedelta | None, next_node: str | None, **arguments: Any
    ) -> None:
        selection = Selection(label, status, idle, next_node)
        command(selection=selection, **arguments)
        if lines := selection.damage():
            raise click.ClickException("\n".join(lines))

    return wrapper


def existing(client: Client, thread_id: str) -> Thread:
    if not (row := client.get_thread(thread_id)):
        raise NotFoundError(f"there is no thread {thread_id!r}: `checkpointd threads` lists them")
    return row


def locate(client: Client, thread_id: str, start: str, namespace: str | None, generation: int) -> Checkpoint:
    """Finds a checkpoint by its id, a tag or the start of its id, and reads no state. None is any namespace."""
    row = existing(client, thread_id)
    listed = list(client.list(thread_id, namespace=namespace, state=False, generation=generation))
    if generation in (0, row.generation) and all(one.id != start for one in listed):
        start = row.tags.get(start, start)
    found = [one for one in listed if start and one.id.startswith(start)]
    if not found:
        raise no_checkpoint(thread_id)
    ids = sorted({one.id for one in found})
    if len(ids) > 1 and ids[0] != start:
        names = ", ".join(ids[:_MAX_NAMED]) + (", ..." if len(ids) > _MAX_NAMED else "")
        raise InvalidArgumentError(f"{len(ids)} checkpoints start with {start!r} ({names}): give more of the id")
    return next(one for one in found if one.id == ids[0])


def no_checkpoint(thread_id: str) -> NotFoundError:
    return NotFoundError(f"the thread {thread_id!r} has no such checkpoint or tag: `checkpointd history` lists them")


def each(items: Sequence[T], work: Callable[[T], R], label: str) -> list[R]:
    """Works on a few items at a time and shows progress. Results come in any order, and an error stops it."""

    def results(pool: ThreadPoolExecutor) -> Iterable[R]:
        waiting, running = iter(items), set[Future[R]]()
        while running := running | {pool.submit(work, item) for item in islice(waiting, _JOBS - len(running))}:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)

    with ThreadPoolExecutor(_JOBS) as pool, terminal.progress(results(pool), label, len(items)) as done:
        return list(done)
