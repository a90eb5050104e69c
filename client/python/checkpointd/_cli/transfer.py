"""`export` and `import`."""

import io
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import click

from checkpointd._archive import verify
from checkpointd._archive.file import Archive, ArchiveWriter, Entry
from checkpointd._archive.verify import Contents, Moved
from checkpointd._cli import terminal
from checkpointd._cli.session import Choice, choosing, connected, each
from checkpointd._client import Client
from checkpointd._errors import (
    AccessDeniedError,
    AlreadyExistsError,
    CheckpointdError,
    ConflictError,
    DataLossError,
    InvalidArgumentError,
    NotFoundError,
    StoreFullError,
    UnavailableError,
)
from checkpointd._transport import streams
from checkpointd._transport.connection import Connection
from checkpointd._v1 import checkpointd_pb2 as pb

_Work = dict[str, Callable[[], Moved]]
_CONFLICT = "the server's thread of this id has another history, and was left as it is"


@click.command()
@click.argument("archive", type=click.Path(dir_okay=False, allow_dash=True))
@click.argument("thread_ids", nargs=-1)
@choosing
@connected
def export(client: Client, archive: str, thread_ids: Sequence[str], choice: Choice, as_json: bool) -> None:
    """Write threads to the file ARCHIVE, or with - to standard output. The default is all of them."""
    if archive == "-" and (as_json or sys.stdout.isatty()):
        raise click.UsageError("an archive on standard output needs a pipe or a file, and no --json")
    rows, exported, failed = choice.threads(client, thread_ids), 0, dict[str, str]()
    with _new_file(archive, lambda: not failed) as file, terminal.progress(rows[::-1], "Exporting") as pending:
        writer = ArchiveWriter(file)
        for row in pending:
            try:
                streams.export_thread(client._session.connection, row.id, writer.add)
                exported += 1
            except NotFoundError:
                continue  # deleted since it was listed
            except DataLossError as error:  # one damaged thread must not cost the backup of the rest
                failed[row.id] = str(error)
        writer.finish()
        size = file.tell()
    summary = f"Exported {terminal.counted(exported, 'thread')} ({terminal.size(size)})."
    _report({"exported": exported, "archive_bytes": size}, [summary], failed, as_json, err=archive == "-")


@contextmanager
def _new_file(name: str, is_complete: Callable[[], bool]) -> Iterator[IO[bytes]]:
    """Only a complete archive replaces the last backup, which may be the one good copy of what is now damaged.

    Only its owner can read it.
    """
    path = Path(name)
    if name == "-" or (path.exists() and not path.is_file()):
        with tempfile.TemporaryFile() as spool, click.open_file(name, "wb") as target:
            yield spool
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
            yield file
            file.flush()
            os.fsync(descriptor)
        if has_backup and not is_complete():
            path = path.with_name(f"{path.name}.incomplete")
            terminal.say(f"Keeping {name} as it was. The threads that could be read are in {path}.", err=True)
        os.replace(unfinished, path)
    finally:
        Path(unfinished).unlink(missing_ok=True)


def _holds_backup(path: Path) -> bool:
    """Refuses any other content: a slip of the shell's completion could name the server's own database."""
    if not (path.exists() and path.stat().st_size):
        return False
    try:
        with path.open("rb") as file, suppress(DataLossError):  # it is cut short here
            Archive(io.BytesIO(file.read(64)))
    except InvalidArgumentError:
        raise InvalidArgumentError(
            f"{path} exists, and is no archive that this release reads: pick another name, or remove it"
        ) from None
    return True


@click.command("import")
@click.argument("source", envvar="CHECKPOINTD_SOURCE")
@click.option("--thread", "thread_ids", multiple=True, metavar="ID", help="Only this thread.")
@click.option("--label-from", multiple=True, metavar="KEY", help="Label a stock saver's threads by this metadata.")
@click.option("--exclude-metadata", multiple=True, metavar="KEY", help="Leave this out of a stock saver's metadata.")
@connected
def import_(client: Client, source: str, thread_ids: Sequence[str], as_json: bool, **keys: Sequence[str]) -> None:
    """Copy threads from an archive (a file, or -) or from a stock LangGraph saver, and verify them.

    A saver is named by its URL: sqlite:///FILE, postgresql://... or mongodb://... It is only read.
    SOURCE can also be given as CHECKPOINTD_SOURCE. It is safe to stop this and to run it again.
    """
    connection, started, failed = client._session.connection, time.monotonic(), dict[str, str]()
    with ExitStack() as stack:
        if "://" in source:
            work, source_bytes = _from_saver(stack, connection, source, keys["label_from"], keys["exclude_metadata"])
        elif any(keys.values()):
            raise click.UsageError("--label-from and --exclude-metadata are for a stock saver, not for an archive")
        else:
            work, source_bytes = _from_archive(stack, connection, source), None
        if unknown := [thread_id for thread_id in thread_ids if thread_id not in work]:
            raise NotFoundError(f"the source has no thread {unknown[0]!r}")

        def move(thread_id: str) -> tuple[str, int, int]:
            try:
                outcome, row = work[thread_id]()
            except (UnavailableError, AccessDeniedError, StoreFullError):
                raise  # the other threads would fare no better
            except Exception as error:
                failed[thread_id] = _described(error, source)
                return "failed", 0, 0
            if outcome == "conflict":
                failed[thread_id] = _CONFLICT
            return outcome, row.checkpoint_count if row else 0, row.size_bytes if row else 0

        results = each(list(dict.fromkeys(thread_ids) or work), move, "Importing")
    seconds, counts = time.monotonic() - started, Counter(outcome for outcome, _, _ in results)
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
    if source_bytes and moved == len(work):
        lines.append(f"They take {terminal.size(size)}, and {terminal.size(source_bytes)} in the source.")
    facts: dict[str, Any] = {outcome: counts[outcome] for outcome in ("copied", "updated", "present")}
    facts |= {"checkpoints": checkpoints, "size_bytes": size, "source_bytes": source_bytes, "seconds": seconds}
    _report(facts, lines, failed, as_json)


def _from_archive(stack: ExitStack, connection: Connection, name: str) -> _Work:
    file = stack.enter_context(click.open_file(name, "rb"))
    if name == "-" or not file.seekable():
        spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, spool)
        file = spool
    archive = Archive(file)

    def restore(entry: Entry) -> Moved:
        parts = partial(archive.parts, entry)
        while True:
            with suppress(AlreadyExistsError, ConflictError, NotFoundError):  # it changed meanwhile: look again
                if not verify.find_thread(connection, entry.thread_id):
                    return Moved("copied", verify.import_verified(connection, parts))
                ours, theirs = streams.export_thread(connection, entry.thread_id, Contents.of), Contents.of(parts())
                if set(theirs.digests) <= set(ours.digests):
                    return Moved("present")
                if not set(ours.digests) <= set(theirs.digests) or ours.thread.create_time != theirs.thread.create_time:
                    return Moved("conflict")
                if ours.thread.update_time.ToMicroseconds() >= theirs.thread.update_time.ToMicroseconds():
                    return Moved("present")  # and pruned since
                condition = pb.Condition(expected_revision=ours.thread.revision)
                return Moved("updated", verify.import_verified(connection, parts, condition))

    return {entry.thread_id: partial(restore, entry) for entry in archive.entries}


def _from_saver(
    stack: ExitStack, connection: Connection, url: str, label_keys: Sequence[str], excluded: Sequence[str]
) -> tuple[_Work, int | None]:
    try:
        from checkpointd._cli.sources import open_saver
        from checkpointd.langgraph._migration.copy import Rules, Source, copy_thread
        from checkpointd.langgraph._migration.transcoding import Transcoder
    except ImportError:
        raise click.ClickException("this source needs LangGraph: run pip install 'checkpointd[langgraph]'") from None
    transcoder, reading = Transcoder(), threading.Lock()
    try:
        saver = stack.enter_context(open_saver(url, transcoder))
    except Exception as error:  # each driver has errors of its own
        raise CheckpointdError(f"cannot read the source: {_described(error, url)}") from None

    def copy(thread_id: str) -> Moved:
        with reading, closing(saver.checkpoints(thread_id)) as checkpoints:
            source = Source(thread_id, checkpoints, transcoder.stock, Rules(label_keys, excluded))
        return copy_thread(connection, source, verify.import_verified)

    return {str(thread_id): partial(copy, thread_id) for thread_id in saver.thread_ids}, saver.size_bytes


def _described(error: Exception, url: str) -> str:
    """In one line, and without the source's password, which a driver may quote."""
    text = " ".join(str(error).split())
    for password in re.findall(r"://[^:/@]*:(.+)@", url) + re.findall(r"password=([^&]+)", url):
        text = text.replace(password, "***").replace(unquote(password), "***")
    return text if isinstance(error, CheckpointdError) else f"{type(error).__name__}: {text}"


def _report(
    facts: dict[str, Any], lines: list[str], failed: dict[str, str], as_json: bool, *, err: bool = False
) -> None:
    if as_json:
        terminal.say_json(facts | {"failed": failed})
    else:
        for line in lines:
            terminal.say(line, err=err)
        for thread_id, reason in sorted(failed.items()):
            terminal.say(f"{thread_id}: {reason}", err=True)
    if failed:
        raise click.ClickException(f"{terminal.counted(len(failed), 'thread')} could not be copied")
