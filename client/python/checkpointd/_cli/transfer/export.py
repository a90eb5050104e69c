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
from checkpointd._cli import terminal
from checkpointd._cli.connecting import connected
from checkpointd._cli.selection import Selection, selecting
from checkpointd._cli.transfer import urls
from checkpointd._client import Client
from checkpointd._errors import DataLossError, InvalidArgumentError, NotFoundError
from checkpointd._transport import streams


@click.command()
@click.argument("archive", metavar="TARGET", type=click.Path(dir_okay=False, allow_dash=True))
@click.argument("thread_ids", nargs=-1)
@click.option("--serde", metavar="MODULE:NAME", help="For a stock saver: the application's own serializer.")
@selecting
@connected
def export(
    client: Client, archive: str, thread_ids: Sequence[str], selection: Selection, serde: str | None, as_json: bool
) -> None:
    """Write threads to an archive (a file, or -) or into a stock LangGraph saver. The default is all of them.

    A saver is named by its URL: sqlite:///FILE, postgresql://... or mongodb://...
    It is safe to stop this and to run it again.
    """
    if urls.is_url(archive):
        try:
            from checkpointd._cli.transfer.to_saver import export_to_saver
        except ImportError:
            raise click.ClickException(
                "this target needs LangGraph: run pip install 'checkpointd[langgraph]'"
            ) from None
        export_to_saver(client, archive, thread_ids, selection, serde, as_json)
    elif serde:
        raise click.UsageError("--serde is for a stock saver, not for an archive")
    else:
        _export_to_archive(client, archive, thread_ids, selection, as_json)


def _export_to_archive(
    client: Client, archive: str, thread_ids: Sequence[str], selection: Selection, as_json: bool
) -> None:
    if archive == "-" and (as_json or sys.stdout.isatty()):
        raise click.UsageError("an archive on standard output needs a pipe or a file, and no --json")
    rows, exported = selection.threads(client, thread_ids), 0
    with _new_file(archive, lambda: not selection.met_damage) as (file, replaces_backup):
        writer = ArchiveWriter(file)

        def add(thread_id: str) -> bool:
            streams.export_thread(client._session.connection, thread_id, writer.add)
            return True

        with terminal.progress(rows[::-1], "Exporting") as pending:
            for row in pending:
                with suppress(NotFoundError):  # The thread has been deleted since it was listed.
                    exported += bool(selection.unless_damaged(row.id, add))
        if not (exported or selection.met_damage):
            advice = "Check the conditions, the server's address and the token."
            if replaces_backup:
                raise NotFoundError(f"there is no thread to export, so the backup in {archive} was kept. {advice}")
            terminal.warn(f"there is no thread to export, so the archive is empty. {advice}")
        writer.finish()
        size = file.tell()
    if as_json:
        terminal.say_json({"exported": exported, "archive_bytes": size, "failed": selection.damaged})
    else:
        terminal.say(f"Exported {terminal.counted(exported, 'thread')} ({terminal.size(size)}).", err=archive == "-")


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
            terminal.say(f"Keeping {name} as it was. The threads that could be read are in {path}.", err=True)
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
        return True  # Only its start was read, so any archive that holds a thread looks cut short.
    except InvalidArgumentError:
        raise InvalidArgumentError(
            f"{path} exists, and is no archive that this release reads: pick another name, or remove it"
        ) from None
