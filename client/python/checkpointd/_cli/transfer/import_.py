"""The command `import`, which copies threads and memories from an archive or from a stock LangGraph database."""

import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from checkpointd._archive import verify
from checkpointd._archive.file import Archive, Entry
from checkpointd._archive.memories import Server
from checkpointd._archive.verify import Contents, Moved
from checkpointd._cli import terminal
from checkpointd._cli.connecting import connected
from checkpointd._cli.memory.namespaces import Labels
from checkpointd._cli.selection import each
from checkpointd._cli.transfer import urls
from checkpointd._cli.transfer.memories import Memories, moving_memories
from checkpointd._client import Client
from checkpointd._errors import (
    AccessDeniedError,
    AlreadyExistsError,
    CheckpointdError,
    ConflictError,
    NotFoundError,
    StoreFullError,
    UnavailableError,
)
from checkpointd._transport import streams
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import run
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1.memory_pb2 import Item

if TYPE_CHECKING:
    from langgraph.checkpoint.base import CheckpointTuple

_Work = dict[str, Callable[[], Moved]]
_CONFLICT = "the server's thread of this id has another history, and was left as it is"


class _Source(NamedTuple):
    work: _Work
    size_bytes: int | None
    namespaces: Sequence[Labels] = ()
    items: Callable[[Labels], Iterable[Item]] = lambda _: ()


class _ThreadKeys(NamedTuple):
    labels: set[str]
    metadata: set[str]


@dataclass
class _MetadataKeys:
    """The keys that the user named, and what came of them. A misspelled key must not go unnoticed."""

    label_from: Sequence[str]
    exclude_metadata: Sequence[str]
    threads: list[_ThreadKeys] = field(default_factory=list)
    still_stored: list[str] = field(default_factory=list)
    """The threads that an earlier import copied with a key that is now excluded."""

    def warn(self) -> None:
        total = terminal.counted(len(self.threads), "thread")

        def guess(key: str) -> str:
            others = {name for thread in self.threads for name in thread.metadata} - {key}
            return "".join(f" Did you mean {name!r}?" for name in get_close_matches(key, others, n=1))

        for key in dict.fromkeys(self.label_from):
            if lacking := sum(key not in thread.labels for thread in self.threads):
                terminal.warn(
                    f"{lacking:,} of {total} got no label from the metadata key {key!r}, so a search or an erasure by"
                    f" that label will miss them. Importing again with another --label-from adds its label.{guess(key)}"
                )
        for key in dict.fromkeys(self.exclude_metadata):
            if self.threads and not any(key in thread.metadata for thread in self.threads):
                terminal.warn(f"none of {total} has the metadata key {key!r}, so it excluded nothing.{guess(key)}")
        if self.still_stored:
            terminal.warn(
                f"an excluded key is still stored in {terminal.counted(len(self.still_stored), 'thread')} that the"
                f" server already had, such as {min(self.still_stored)!r}. Delete such a thread, and import it again."
            )


@click.command("import")
@click.argument("source", envvar="CHECKPOINTD_SOURCE")
@click.option("--thread", "thread_ids", multiple=True, metavar="ID", help="Only this thread.")
@click.option("--label-from", multiple=True, metavar="KEY", help="Label a stock saver's threads by this metadata.")
@click.option("--exclude-metadata", multiple=True, metavar="KEY", help="Leave this out of a stock saver's metadata.")
@moving_memories
@connected
def import_(
    client: Client, source: str, thread_ids: Sequence[str], memories: Memories, as_json: bool, **options: Any
) -> None:
    """Copy threads and memories from an archive (a file, or -) or from LangGraph's own database, and verify them.

    It takes what --thread and --memory name, or else everything.
    A stock saver or store is named by its URL: sqlite:///FILE, postgresql://... or mongodb://... It is only read.
    SOURCE can also be given as CHECKPOINTD_SOURCE. It is safe to stop this and to run it again.
    """
    connection, started, failed = client._session.connection, time.monotonic(), dict[str, str]()
    keys = _MetadataKeys(**options)
    takes_threads = memories.choose(has_chosen_threads=bool(thread_ids))
    with ExitStack() as stack:
        if urls.is_url(source):
            work, source_bytes, namespaces, items = _from_database(stack, client, source, keys, memories)
        elif any(options.values()):
            raise click.UsageError("--label-from and --exclude-metadata are for a stock saver, not for an archive")
        else:
            work, source_bytes, namespaces, items = _from_archive(stack, client, source)
        work = work if takes_threads else {}
        if unknown := [thread_id for thread_id in thread_ids if thread_id not in work]:
            raise NotFoundError(f"the source has no thread {unknown[0]!r}")

        def move(thread_id: str) -> tuple[str, int, int]:
            try:
                outcome, row = work[thread_id]()
            except Exception as error:
                if _fails_every_thread(connection, error):
                    raise
                failed[thread_id] = urls.described(error, source)
                return "failed", 0, 0
            if outcome == "conflict":
                failed[thread_id] = _CONFLICT
            return outcome, row.checkpoint_count if row else 0, row.size_bytes if row else 0

        results = each(list(dict.fromkeys(thread_ids) or work), move, "Importing")
        seconds = time.monotonic() - started
        memories.copy(memories.among(namespaces), items, Server(connection), source)
    counts = Counter(outcome for outcome, _, _ in results)
    checkpoints, size = sum(result[1] for result in results), sum(result[2] for result in results)
    moved = counts["copied"] + counts["updated"]
    lines = [
        f"Imported and verified {terminal.counted(moved, 'thread')} with {terminal.counted(checkpoints, 'checkpoint')}"
        f" in {seconds:.1f} s ({moved / seconds:.1f} threads/s)."
    ]
    if counts["updated"] or counts["present"]:
        lines.append(
            f"Of these, {counts['updated']:,} replaced an older copy. {counts['present']:,} more were already there."
        )
    if source_bytes and work and moved == len(work):
        lines.append(f"They take {terminal.size(size)}, and {terminal.size(source_bytes)} in the source.")
    facts: dict[str, Any] = {outcome: counts[outcome] for outcome in ("copied", "updated", "present")}
    facts |= {"checkpoints": checkpoints, "size_bytes": size, "source_bytes": source_bytes, "seconds": seconds}
    if as_json:
        terminal.say_json(facts | {"failed": failed, "memories": memories.facts()})
    else:
        for line in lines if work or not (memories.counts or memories.named) else ():
            terminal.say(line)
        memories.say("Imported")
        for thread_id, reason in sorted(failed.items()):
            terminal.say(f"{thread_id}: {reason}", err=True)
    keys.warn()
    if failed:
        raise click.ClickException(f"{terminal.counted(len(failed), 'thread')} could not be copied")


def _fails_every_thread(connection: Connection, error: Exception) -> bool:
    if isinstance(error, AccessDeniedError) and run(connection.stored_format()):
        # A token that can write is refused only the threads that have a hold.
        return bool(connection.call("GetServerInfo", pb.GetServerInfoRequest()).result().access == "read")
    return isinstance(error, UnavailableError | AccessDeniedError | StoreFullError)


def _from_archive(stack: ExitStack, client: Client, name: str) -> _Source:
    file = stack.enter_context(click.open_file(name, "rb"))
    if name == "-" or not file.seekable():
        spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, spool)
        file = spool
    archive, connection = Archive(file), client._session.connection

    def present(ours: pb.Thread, theirs: pb.Thread) -> Moved:
        if theirs.HasField("hold") and not ours.HasField("hold"):
            client.hold(ours.thread_id, theirs.hold.reason)
        return Moved("present")

    def restore(entry: Entry) -> Moved:
        parts = partial(archive.parts, entry)
        while True:
            # Each of these errors means that the server's thread has changed meanwhile, so the loop looks again.
            with suppress(AlreadyExistsError, ConflictError, NotFoundError):
                if not verify.find_thread(connection, entry.thread_id):
                    return Moved("copied", verify.import_verified(connection, parts))
                ours, theirs = streams.export_thread(connection, entry.thread_id, Contents.of), Contents.of(parts())
                if set(theirs.digests) <= set(ours.digests):
                    return present(ours.thread, theirs.thread)
                if not set(ours.digests) <= set(theirs.digests) or ours.thread.create_time != theirs.thread.create_time:
                    return Moved("conflict")
                if ours.thread.update_time.ToMicroseconds() >= theirs.thread.update_time.ToMicroseconds():
                    return present(ours.thread, theirs.thread)  # The server's thread has been pruned since the export.
                condition = pb.Condition(expected_revision=ours.thread.revision)
                return Moved("updated", verify.import_verified(connection, parts, condition))

    def items(labels: Labels) -> Iterator[Item]:
        for item in archive.items(labels):
            if item.HasField("ttl") and item.expire_time.seconds <= time.time():
                item.ClearField("expire_time")  # It starts anew, as a thread's does, or an old backup would be empty.
            yield item

    work: _Work = {entry.thread_id: partial(restore, entry) for entry in archive.entries}
    return _Source(work, None, list(archive.namespaces), items)


def _from_database(stack: ExitStack, client: Client, url: str, keys: _MetadataKeys, memories: Memories) -> _Source:
    try:
        from checkpointd._cli.transfer.sources import NoSaverError, open_saver
        from checkpointd._cli.transfer.stores import open_store
        from checkpointd.langgraph._migration.copy import Rules, Source, copy_thread
        from checkpointd.langgraph._migration.transcoding import Transcoder
    except ImportError:
        raise click.ClickException("this source needs LangGraph: run pip install 'checkpointd[langgraph]'") from None
    transcoder, reading = Transcoder(), threading.Lock()
    try:
        store = open_store(stack, url, writes=False) if memories.prefixes else None
        source = _Source({}, None, store.namespaces(), store.items) if store else _Source({}, None)
        try:
            saver = stack.enter_context(open_saver(url, transcoder))
        except NoSaverError:
            if not store:
                raise
            return source
    except Exception as error:  # Each database driver has errors of its own.
        raise CheckpointdError(f"cannot read the source: {urls.described(error, url)}") from None

    def copy(thread_id: str) -> Moved:
        found = set[str]()

        def noting_keys(saved: "CheckpointTuple") -> "CheckpointTuple":
            found.update(saved.metadata)
            return saved

        with reading, closing(saver.checkpoints(thread_id)) as checkpoints:
            transcoder.forget_messages()  # Another thread will not repeat them.
            rules = Rules(keys.label_from, keys.exclude_metadata)
            source = Source(thread_id, map(noting_keys, checkpoints), transcoder.stock, rules)
        labels = dict(source.row.labels)
        moved = copy_thread(client._session.connection, source, verify.import_verified)
        if moved.outcome != "gone":
            keys.threads.append(_ThreadKeys(set(labels), found))
        if moved.outcome == "present":
            _add_missing_labels(client, source.row.thread_id, labels)
            if excluded := found.intersection(keys.exclude_metadata):
                stored = client.list(thread_id, namespace=None, state=False)
                if any(excluded & checkpoint.metadata.keys() for checkpoint in stored):
                    keys.still_stored.append(thread_id)
        return moved

    work: _Work = {str(thread_id): partial(copy, thread_id) for thread_id in saver.thread_ids}
    return source._replace(work=work, size_bytes=saver.size_bytes)


def _add_missing_labels(client: Client, thread_id: str, labels: dict[str, str]) -> None:
    """A label that the server's thread already has may be newer than the source's, so it stays."""
    row = client.get_thread(thread_id) if labels else None
    if row and (missing := {name: value for name, value in labels.items() if name not in row.labels}):
        client.update_thread(thread_id, labels=missing)
