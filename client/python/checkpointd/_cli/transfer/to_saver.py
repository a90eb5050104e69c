"""What the command `export` does with the URL of a stock LangGraph saver or store."""

import pkgutil
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import click

from checkpointd._archive.memories import Server
from checkpointd._cli import terminal
from checkpointd._cli.selection import Selection
from checkpointd._cli.transfer import urls
from checkpointd._cli.transfer.memories import Memories
from checkpointd._cli.transfer.stores import open_store
from checkpointd._cli.transfer.targets import open_target
from checkpointd._client import Client
from checkpointd._errors import AccessDeniedError, CheckpointdError, NotFoundError, UnavailableError
from checkpointd.langgraph._migration.back.losses import Loss
from checkpointd.langgraph._migration.back.values import TargetSerde
from checkpointd.langgraph._migration.back.writing import Written, write_thread


class _Report:
    """It keeps one example of each outcome and loss, so that it does not grow with the threads."""

    def __init__(self) -> None:
        self.failed: dict[str, str] = {}
        self._started, self._checkpoints = time.monotonic(), 0
        self._counts = Counter[str | Loss]()
        self._examples: dict[str | Loss, str] = {}

    def add(self, thread_id: str, written: Written) -> None:
        self._checkpoints += written.checkpoints
        kinds: list[str | Loss] = [written.outcome, *written.losses]
        for kind in kinds:
            self._counts[kind] += 1
            self._examples.setdefault(kind, thread_id)

    def facts(self) -> dict[str, Any]:
        counts = self._counts
        facts: dict[str, Any] = {one: counts[one] for one in ("copied", "updated", "present", "ahead", "empty")}
        facts |= {"checkpoints": self._checkpoints, "seconds": time.monotonic() - self._started}
        not_held = {loss.name.lower(): counts[loss] for loss in Loss if counts[loss]}
        return facts | {"not_held": not_held, "failed": self.failed}

    def say(self) -> None:
        counts, seconds = self._counts, time.monotonic() - self._started
        terminal.say(
            f"Exported and verified {terminal.counted(counts['copied'] + counts['updated'], 'thread')}"
            f" with {terminal.counted(self._checkpoints, 'checkpoint')} in {seconds:.1f} s."
        )
        if counts["updated"] or counts["present"]:
            terminal.say(
                f"Of these, {counts['updated']:,} replaced an older copy."
                f" {counts['present']:,} more were already there."
            )
        for thread_id, reason in sorted(self.failed.items()):
            terminal.say(f"{thread_id}: {reason}", err=True)

    def warn(self, *, expects_threads: bool) -> None:
        sentences: dict[str | Loss, str] = {
            "ahead": "the target has gone on past the server, and was left as it is",
            "empty": "there is no current checkpoint, so nothing was written",
        }
        for kind, sentence in (sentences | {loss: loss.value for loss in Loss}).items():
            if count := self._counts[kind]:
                terminal.warn(f"in {terminal.counted(count, 'thread')}, such as {self._examples[kind]!r}, {sentence}.")
        if expects_threads and not (self._counts or self.failed):
            terminal.warn("there is no thread to export. Check the conditions, the server's address and the token.")


def export_to_saver(
    client: Client,
    url: str,
    thread_ids: Sequence[str] | None,
    selection: Selection,
    memories: Memories,
    serde: str | None,
    index_fields: Sequence[str],
    as_json: bool,
) -> None:
    """`thread_ids` is None for no threads at all."""
    report = _Report()
    if thread_ids is not None:
        _write_threads(client, url, thread_ids, selection, serde, report)
    not_held = _write_memories(client, url, memories, index_fields)
    if as_json:
        terminal.say_json(report.facts() | {"memories": memories.facts() | {"not_held": not_held}})
    else:
        if thread_ids is not None:
            report.say()
        memories.say("Exported")
    report.warn(expects_threads=selection.has_conditions or not (memories.counts or memories.named))
    if report.failed:
        failure = f"{terminal.counted(len(report.failed), 'thread')} could not be copied"
        raise click.ClickException("\n".join(filter(None, [failure, terminal.safe(selection.listing_error)])))


def _write_memories(client: Client, url: str, memories: Memories, index_fields: Sequence[str]) -> dict[str, int]:
    """Gives the counts of what the store cannot hold. Without memories, the target gets no tables for them."""
    if not (namespaces := memories.on_server(client)):
        return {}
    with ExitStack() as stack:
        try:
            store = open_store(stack, url, writes=True, fields=index_fields)
        except Exception as error:  # Each database driver has errors of its own.
            memories.errors.append(f"cannot write memories to the target: {urls.described(error, url)}")
            return {}
        if not store:
            memories.errors.append("memories go only to SQLite and PostgreSQL: export them there, or give --no-memory")
            return {}
        memories.copy(namespaces, Server(client._session.connection).items, store, url)
    for loss, count in store.losses.items():
        terminal.warn(f"in {terminal.counted(count, 'memory')}, {loss.value}.")
    return {loss.name.lower(): count for loss, count in store.losses.items()}


def _write_threads(
    client: Client, url: str, thread_ids: Sequence[str], selection: Selection, serde: str | None, report: _Report
) -> None:
    target_serde = TargetSerde(_serializer(serde) if serde else None)
    with ExitStack() as stack:
        try:
            target = open_target(stack, url, target_serde)
        except Exception as error:  # Each database driver has errors of its own.
            raise CheckpointdError(f"cannot write to the target: {urls.described(error, url)}") from None
        chosen = [row.id for row in reversed(selection.threads(client, thread_ids))]
        for thread_id in stack.enter_context(terminal.progress(chosen, "Exporting")):
            try:
                report.add(thread_id, write_thread(client._session.connection, thread_id, target))
            except NotFoundError:
                continue  # The thread has been deleted since it was listed.
            except (UnavailableError, AccessDeniedError):
                raise  # The other threads would fail in the same way.
            except Exception as error:
                if target.is_fatal(error):
                    reason = urls.described(error, url)
                    raise CheckpointdError(f"the target has failed, and it is safe to export again: {reason}") from None
                report.failed[thread_id] = urls.described(error, url)
    report.failed |= selection.damaged


def _serializer(name: str) -> Any:
    try:
        serde = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise click.BadParameter(f"{error}. Write MODULE:NAME, and set PYTHONPATH", param_hint="--serde") from None
    if isinstance(serde, type) or not hasattr(serde, "dumps_typed"):
        raise click.BadParameter(f"{name} is not an instance of a LangGraph serializer", param_hint="--serde")
    return serde
