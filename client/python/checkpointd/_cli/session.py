"""What the commands that talk to a server share: the connection, errors, and choosing threads."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import timedelta
from functools import wraps
from itertools import islice
from typing import Any, TypeVar

import click

from checkpointd._cli import terminal
from checkpointd._cli.options import duration, option
from checkpointd._client import Client
from checkpointd._errors import CheckpointdError, NotFoundError, UnavailableError
from checkpointd._model import STATUSES, Status, Thread

T = TypeVar("T")
R = TypeVar("R")
Command = Callable[..., None]

_JOBS = 4
_LISTING_LAG = timedelta(seconds=2)
_MAX_PASSES = 5
_TLS_ADVICE = (
    "\nIf it serves TLS, give --address tls://HOST:PORT or CHECKPOINTD_TLS_CA,"
    " and for mutual TLS also CHECKPOINTD_TLS_CERT and CHECKPOINTD_TLS_KEY."
)


def connected(command: Command) -> Command:
    """Gives the command a `client` and `as_json`. The token and the TLS files come from their variables."""

    @option("--address", default="127.0.0.1:7733", metavar="HOST:PORT", help="The server; tls://HOST:PORT for TLS.")
    @option("--timeout", type=duration, default="10s", help="How long to retry one call.")
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @wraps(command)
    def wrapper(address: str, timeout: timedelta, **arguments: Any) -> None:
        try:
            with Client(address, timeout=timeout) as client:
                command(client=client, **arguments)
        except BrokenPipeError:
            raise  # click ends quietly
        except (CheckpointdError, OSError) as error:
            # This is all that gRPC tells of a server that wants TLS, or a client certificate.
            hung_up = isinstance(error, UnavailableError) and re.search("Socket closed|reset by peer", str(error))
            raise click.ClickException(terminal.safe(str(error)) + (_TLS_ADVICE if hung_up else "")) from None

    return wrapper


def label_pairs(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write NAME=VALUE, not {text!r}")
        if labels.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given twice, and a thread has one value for it")
    return labels


@dataclass(frozen=True, slots=True)
class Choice:
    labels: dict[str, str]
    status: Status | None
    idle_for: timedelta | None

    def __bool__(self) -> bool:
        return bool(self.labels or self.status or self.idle_for is not None)

    def listed(self, client: Client, limit: int | None = None) -> Iterator[Thread]:
        return client.list_threads(labels=self.labels, status=self.status, idle_for=self.idle_for, limit=limit)

    def threads(self, client: Client, thread_ids: Sequence[str] = ()) -> list[Thread]:
        """Those named, or else all that match."""
        if thread_ids and self:
            raise click.UsageError("give either thread ids or conditions, not both")
        if thread_ids:
            return [existing(client, thread_id) for thread_id in dict.fromkeys(thread_ids)]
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


def choosing(command: Command) -> Command:
    """Gives the command a `choice`."""

    @click.option("--label", multiple=True, metavar="NAME=VALUE", callback=label_pairs, help="Only with this label.")
    @click.option("--status", type=click.Choice(list(STATUSES.values())), help="Only with this status.")
    @click.option("--idle", type=duration, help="Only if not written for this long, such as 30d.")
    @wraps(command)
    def wrapper(label: dict[str, str], status: Status | None, idle: timedelta | None, **arguments: Any) -> None:
        command(choice=Choice(label, status, idle), **arguments)

    return wrapper


def existing(client: Client, thread_id: str) -> Thread:
    if not (row := client.get_thread(thread_id)):
        raise NotFoundError(f"there is no thread {thread_id!r}: `checkpointd threads` lists them")
    return row


def each(items: Sequence[T], work: Callable[[T], R], label: str) -> list[R]:
    """Does a few at a time, with progress. The results come in no order. The first error stops it."""

    def results(pool: ThreadPoolExecutor) -> Iterable[R]:
        waiting, running = iter(items), set[Future[R]]()
        while running := running | {pool.submit(work, item) for item in islice(waiting, _JOBS - len(running))}:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)

    with ThreadPoolExecutor(_JOBS) as pool, terminal.progress(results(pool), label, len(items)) as done:
        return list(done)
