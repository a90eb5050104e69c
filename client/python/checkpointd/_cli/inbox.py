"""The commands `inbox` and `answer`, for the questions at which threads wait. They read no state."""

from collections.abc import Sequence
from typing import Any

import click

from checkpointd._cli import terminal
from checkpointd._cli.connecting import connected
from checkpointd._cli.options import json_value, revision_option
from checkpointd._cli.selection import existing, label_option, next_option
from checkpointd._client import Client
from checkpointd._errors import DataLossError, InvalidArgumentError, NotFoundError
from checkpointd._model import Interrupt, Thread, thread_of
from checkpointd._session.session import thread_query
from checkpointd._session.steering import interrupt_of
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._views.plain import compact, thread_json


@click.command()
@label_option
@next_option
@click.option("--limit", type=click.IntRange(1, 500), default=20, metavar="N", help="The threads on a page.")
@click.option("--after", metavar="CURSOR", help="The page after the one that gave this cursor.")
@connected
def inbox(
    client: Client, label: dict[str, str], next_node: str | None, limit: int, after: str | None, as_json: bool
) -> None:
    """List the questions that wait for a person, the latest first."""
    request = thread_query(label, "interrupted", None, next_node, after)
    request.with_interrupts = request.skip_damaged = True
    rows, damaged = list[tuple[Thread, list[Interrupt]]](), 0
    while len(rows) < limit:  # A page can end early, at its size or at the work that one call may take.
        request.page_size = limit - len(rows)
        page: pb.ListThreadsResponse = client._session.connection.call("ListThreads", request).result()
        rows += [(thread_of(row), list(map(interrupt_of, row.interrupts))) for row in page.threads]
        request.page_token, damaged = page.next_page_token, damaged + page.damaged_count
        if not request.page_token:
            break
    if as_json:
        threads = [thread_json(row) | {"interrupts": questions} for row, questions in rows]
        terminal.say_json({"threads": threads, "after": request.page_token or None})
    else:
        for row, questions in rows:
            _say_thread(row, questions)
        if request.page_token:
            terminal.say(f"For the next page, add --after={request.page_token}", err=True)
        elif not (rows or damaged):
            terminal.say("No questions wait.", err=True)
    if damaged:
        raise DataLossError(f"the page leaves out {terminal.counted(damaged, 'damaged thread')}")


def _say_thread(row: Thread, questions: Sequence[Interrupt]) -> None:
    labels = " ".join(f"{name}={value}" for name, value in row.labels.items())
    terminal.say(f"{row.id}  {terminal.time(row.updated_at)}  revision {row.revision}  {labels}".rstrip())
    for one in questions:
        terminal.say(f"  {one.id} at {one.node or '-'}: {'a breakpoint' if one.value is None else compact(one.value)}")
        if one.answer:
            by = f" by {one.answer.by}" if one.answer.by else ""
            terminal.say(f"    answered{by}: {compact(one.answer.value)}")


@click.command()
@click.argument("thread_id")
@click.argument("text", required=False)
@click.option("--value", metavar="JSON", help="Answer with this instead of with text, such as true.")
@click.option("--interrupt", metavar="ID", help="Which question, if several wait.")
@click.option("--by", metavar="NAME", help="Who answers. The default is the token's name.")
@revision_option
@connected
def answer(
    client: Client,
    thread_id: str,
    text: str | None,
    value: str | None,
    interrupt: str | None,
    by: str | None,
    revision: int | None,
    as_json: bool,
) -> None:
    """Answer a question. The first answer stays, and your worker resumes the thread."""
    if (text is None) == (value is None):
        raise click.UsageError("give the answer once: as TEXT, or as --value JSON")
    given: Any = text if value is None else json_value(value, "--value", "leave out --value")
    if interrupt is None:
        interrupt = _only_question(client, thread_id)
    client.answer(thread_id, interrupt, given, revision, by=by)
    if as_json:
        terminal.say_json({"thread_id": thread_id, "interrupt_id": interrupt, "value": given})
    else:
        terminal.say(f"Answered {interrupt} with {compact(given)}. The thread waits for a worker to resume it.")


def _only_question(client: Client, thread_id: str) -> str:
    """Answered ones count too, so that a command which is repeated never answers a second question."""
    ids = [one.id for one in client.interrupts(thread_id)]
    if not ids:
        status = existing(client, thread_id).status
        raise NotFoundError(
            f"the thread {thread_id!r} is {status}, and asks nothing: `checkpointd inbox` lists those that do"
        )
    if len(ids) > 1:
        raise InvalidArgumentError(f"the thread asks {len(ids)} questions ({', '.join(ids)}): choose with --interrupt")
    return ids[0]
