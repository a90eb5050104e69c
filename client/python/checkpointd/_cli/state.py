"""The commands `show` and `diff`, which print what checkpoints hold."""

import json
from collections.abc import Iterable
from dataclasses import fields

import click

from checkpointd._cli import terminal
from checkpointd._cli.connecting import Command, connected
from checkpointd._cli.selection import existing, locate, no_checkpoint
from checkpointd._client import Client
from checkpointd._model import Checkpoint
from checkpointd._views.conversation import Message, conversations
from checkpointd._views.diff import changes, path_text
from checkpointd._views.history import before_run
from checkpointd._views.plain import compact, jsonable
from checkpointd._views.state import State, read_state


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


@click.command()
@click.argument("thread_id")
@click.argument("checkpoint_id", required=False)
@click.option("--raw", is_flag=True, help="Print messages as data, with all their fields.")
@_location_options
@connected
def show(
    client: Client, thread_id: str, checkpoint_id: str | None, raw: bool, namespace: str, generation: int, as_json: bool
) -> None:
    """Show a checkpoint's state and pending writes. The default is the latest."""
    found = _find(client, thread_id, checkpoint_id, namespace, generation)
    writes = [{"task_id": write.task_id, "key": write.key, "value": write.value} for write in found.writes]
    state = read_state(client._session, found, generation)
    if as_json:
        stored = {field.name: getattr(found, field.name) for field in fields(found)}
        terminal.say_json(stored | {"values": state.stored, "writes": writes, "rebuilt": state.rebuilt})
        return
    facts = {
        "Thread": found.thread_id,
        "Revision": found.revision,
        "Checkpoint": found.id,
        "Namespace": found.namespace,
        "Parent": found.parent_id,
        "Time": terminal.time(found.created_at),
        "Runtime": found.runtime,
        "Run": found.run_id,
        "Ran": ", ".join(found.nodes),
        "Next": ", ".join(found.next),
        "Rebuilt": _rebuilt_note(state.rebuilt),
    }
    terminal.table(("", ""), [fact for fact in facts.items() if fact[1]])
    chats = {} if raw else conversations(state.values)
    for key, messages in chats.items():
        terminal.say()
        terminal.say(f"CONVERSATION ({key})")
        for message in messages:
            _say_message(message, f"{message.role} ({message.name})" if message.name else message.role)
    values = {key: value for key, value in state.values.items() if key not in chats}
    for name, section in (("metadata", found.metadata), ("values", values), ("writes", writes)):
        if section:
            terminal.say()
            terminal.say(name.upper())
            for line in json.dumps(jsonable(section), indent=2, ensure_ascii=False).split("\n"):
                terminal.say(line)


def _rebuilt_note(keys: Iterable[str]) -> str:
    names = ", ".join(sorted(keys))
    return names and f"{names} (from writes, without the graph's reducer)"


def _say_message(message: Message, speaker: str, indent: str = "") -> None:
    """Later lines go behind a bar, so that no text can pass for another message."""
    first, *rest = message.text.split("\n")
    terminal.say(f"{indent}{speaker}: {first}".rstrip())
    for line in (*rest, *(f"[{terminal.short(compact(one))}]" for one in message.attachments)):
        terminal.say(f"{indent}  | {line}")
    for call in message.tool_calls:
        terminal.say(f"{indent}  -> {call.name} {compact(call.args)}")
        if call.result:
            _say_message(call.result, "error" if call.result.failed else "result", f"{indent}     ")


@click.command()
@click.argument("thread_id")
@click.argument("checkpoint_ids", nargs=-1, metavar="[[FROM] TO]")
@click.option("--to-thread", metavar="ID", help="Compare with a checkpoint of this thread, such as a fork.")
@click.option("--run", "whole_run", is_flag=True, help="Compare TO with the state before its whole run.")
@_location_options
@connected
def diff(
    client: Client,
    thread_id: str,
    checkpoint_ids: tuple[str, ...],
    to_thread: str | None,
    whole_run: bool,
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
    if whole_run and (from_id or to_thread):
        raise click.UsageError("--run finds FROM by itself: give at most TO, and no --to-thread")
    to_generation = 0 if to_thread else generation
    after = _find(client, to_thread or thread_id, to_id, namespace, to_generation)
    before, base_id = None, after.parent_id
    if whole_run:
        base_id = before_run(
            after, client.list(thread_id, namespace=after.namespace, state=False, generation=generation)
        )
    if from_id or to_thread:
        before = _find(client, thread_id, from_id, namespace, generation)
    elif base_id:
        before = client.get(thread_id, base_id, namespace=after.namespace, generation=generation)
        if not before:
            raise no_checkpoint(thread_id)
    old = read_state(client._session, before, generation) if before else State({}, {})
    new = read_state(client._session, after, to_generation)
    found, rebuilt = changes(old.values, new.values), old.rebuilt.keys() | new.rebuilt.keys()
    if as_json:
        facts = {"from": before and before.id, "to": after.id, "changes": changes(old.stored, new.stored)}
        terminal.say_json(facts | {"rebuilt_changes": [one for one in found if one["path"][0] in rebuilt]})
        return
    terminal.say(f"--- {before.id if before else 'nothing'}")
    terminal.say(f"+++ {after.id}")
    for change in found:
        for sign, side in (("-", "old"), ("+", "new")):
            if side in change:
                terminal.say(f"{sign} {path_text(change['path'])}: {compact(change[side])}")
    if rebuilt:
        terminal.say(f"Rebuilt: {_rebuilt_note(rebuilt)}", err=True)
