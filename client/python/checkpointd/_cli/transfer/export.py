"""The command `export`, and its writing of an archive, which never loses the last good backup."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import click

from checkpointd._archive.file import Archive, ArchiveWriter
from checkpointd._archive.memories import Server
from checkpointd._cli import terminal
from checkpointd._cli.connecting import connected
from checkpointd._cli.memory.namespaces import Labels, spelled
from checkpointd._cli.selection import Selection, selecting
from checkpointd._cli.transfer import urls
from checkpointd._cli.transfer.memories import Memories, moving_memories
from checkpointd._client import Client
from checkpointd._errors import DataLossError, InvalidArgumentError, NotFoundError
from checkpointd._transport import streams


@click.command()
@click.argument("archive", metavar="TARGET", type=click.Path(dir_okay=False, allow_dash=True))
@click.argument("thread_ids", nargs=-1)
@click.option("--serde", metavar="MODULE:NAME", help="For a stock saver: the application's own serializer.")
@click.option("--index-field", multiple=True, metavar="PATH", help="For a stock store: a field that its index embeds.")
@moving_memories
@selecting
@connected
def export(
    client: Client,
    archive: str,
    thread_ids: Sequence[str],
    selection: Selection,
    memories: Memories,
    serde: str | None,
    index_field: Sequence[str],
    as_json: bool,
) -> None:
    """Write threads and memories to an archive (a file, or -) or into LangGraph's own database.

    It takes what thread ids, conditions and --memory name, or else everything.
    A stock saver or store is named by its URL: sqlite:///FILE, postgresql://... or mongodb://...
    It is safe to stop this and to run it again.
    """
    takes_threads = memories.choose(has_chosen_threads=bool(thread_ids) or selection.has_conditions)
    chosen = thread_ids if takes_threads else None
    if urls.is_url(archive):
        try:
            from checkpointd._cli.transfer.to_saver import export_to_saver
        except ImportError:
            raise click.ClickException(
                "this target needs LangGraph: run pip install 'checkpointd[langgraph]'"
            ) from None
        export_to_saver(client, archive, chosen, selection, memories, serde, index_field, as_json)
    elif serde:
        raise click.UsageError("--serde is for a stock saver, not for an archive")
    elif index_field:
        raise click.UsageError("--index-field is for a stock store, not for an archive")
    else:
        _export_to_archive(client, archive, chosen, selection, memories, as_json)


def _export_to_archive(
    client: Client,
    archive: str,
    thread_ids: Sequence[str] | None,
    selection: Selection,
    memories: Memories,
    as_json: bool,
) -> None:
    """`thread_ids` is None for no threads at all."""
    if archive == "-" and (as_json or sys.stdout.isatty()):
        raise click.UsageError("an archive on standard output needs a pipe or a file, and no --json")
    rows, exported = [] if thread_ids is None else selection.threads(client, thread_ids), 0
    namespaces = memories.on_server(client)

    def is_complete() -> bool:
        return not (selection.met_damage or memories.errors)

    with _new_file(archive, is_complete) as (file, replaces_backup):
        writer = ArchiveWriter(file, with_memories=bool(namespaces))

        def add(thread_id: str) -> bool:
            streams.export_thread(client._session.connection, thread_id, writer.add)
            return True

        with terminal.progress(rows[::-1], "Exporting") as pending:
            for row in pending:
                with suppress(NotFoundError):  # The thread has been deleted since it was listed.
                    exported += bool(selection.unless_damaged(row.id, add))
        writer.end_section()
        if namespaces:
            _add_memories(client, writer, namespaces, memories)
        count, size = memories.counts["copied"], file.tell()
        # Memories do not make up for conditions that have found no thread, as with a misspelled label.
        if is_complete() and not exported and (selection.has_conditions or not count):
            cause = f"there is no {'memory' if thread_ids is None else 'thread'} to export"
            advice = "Check the conditions, the server's address and the token."
            if replaces_backup:
                raise NotFoundError(f"{cause}, so the backup in {archive} was kept. {advice}")
            terminal.warn(f"{cause}, so the archive {'has only memories' if count else 'is empty'}. {advice}")
    if as_json:
        facts = {"exported": exported, "archive_bytes": size, "failed": selection.damaged}
        terminal.say_json(facts | {"memories": {"copied": count, "errors": sorted(memories.errors)}})
    else:
        amount = terminal.counted(exported, "thread")
        amount += f" and {terminal.counted(count, 'memory')}" if count or memories.named else ""
        terminal.say(f"Exported {amount} ({terminal.size(size)}).", err=archive == "-")


def _add_memories(client: Client, writer: ArchiveWriter, namespaces: Sequence[Labels], memories: Memories) -> None:
    server = Server(client._session.connection)
    with terminal.progress(namespaces, "Exporting memories") as pending:
        for labels in pending:
            try:
                memories.counts["copied"] += writer.add_namespace(server.items(labels))
            except DataLossError as error:
                memories.errors.append(f"{spelled(labels)}: {error}")
    writer.end_section()


@contextmanager
def _new_file(name: str, is_complete: Callable[[], bool]) -> Iterator[tuple[IO[bytes], bool]]:
    """Gives a file to write to, which only its owner can read, and tells whether it is to replace a backup.

    Only a complete archive replaces a backup, which may be the one good copy of what is now damaged.
    """
    path = Path(name)
    if name == "-" or (path.exists() and not path.is_file()):
        with tempfile.TemporaryFile() as spool, click.open_file(name, "wb") as target:
            yield spool, False
            spool.seek(0)
            shutil.copyfileobj(spool, target)
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise InvalidArgumentError(f"there is no folder {path.parent}")
    has_backup = _holds_backup(path)
    descriptor, unfinished = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            yield file, has_backup
            file.flush()
            os.fsync(descriptor)
        if has_backup and not is_complete():
            path = path.with_name(f"{path.name}.incomplete")
            terminal.say(f"Keeping {name} as it was. What could be read is in {path}.", err=True)
        os.replace(unfinished, path)
    finally:
        Path(unfinished).unlink(missing_ok=True)


def _holds_backup(path: Path) -> bool:
    """Refuses a file that is no archive, since a slip of the shell's completion could name the server's database."""
    if not (path.exists() and path.stat().st_size):
        return False
    try:
        with path.open("rb") as file:
            return bool(Archive(io.BytesIO(file.read(64))).entries)
    except DataLossError:
        return True  # Only its start was read, so any archive that holds anything looks cut short.
    except InvalidArgumentError:
        raise InvalidArgumentError(
            f"{path} exists, and is no archive that this release reads: pick another name, or remove it"
        ) from None
