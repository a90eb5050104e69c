"""Checks that a thread which was copied to the server has arrived whole."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from checkpointd._errors import CheckpointdError, ConflictError, DataLossError, NotFoundError
from checkpointd._session.blob import Blob
from checkpointd._session.sharing import Incoming
from checkpointd._session.writer import random_id
from checkpointd._transport.connection import Connection
from checkpointd._transport.streams import Parts, export_thread, for_server, import_thread
from checkpointd._v1 import checkpointd_pb2 as pb

Outcome = Literal["copied", "updated", "present", "conflict", "gone"]


class Moved(NamedTuple):
    outcome: Outcome
    thread: pb.Thread | None = None
    """The row that the import was answered with, or None if nothing was imported."""


def find_thread(connection: Connection, thread_id: str) -> pb.Thread | None:
    response = connection.call("ListThreads", pb.ListThreadsRequest(thread_id=thread_id)).result()
    return next(iter(response.threads), None)


def resolved(parts: Parts) -> Iterator[tuple[pb.ThreadPart, list[Blob]]]:
    """Gives a copy of each part without its values, and the values: by key, or in order for a task's writes."""
    incoming = Incoming((), {})
    for given in parts:
        part = pb.ThreadPart()
        part.CopyFrom(given)
        incoming.define(part.definitions)
        part.ClearField("definitions")
        values = [
            some[key] for some in (part.checkpoint.values, part.checkpoint.runtime_values) for key in sorted(some)
        ]
        values += (write.value for write in part.writes.writes)
        blobs = [incoming.of(value) for value in values]
        for value in values:
            value.Clear()
        yield part, blobs
        if part.release:
            incoming = Incoming((), {})


class Contents(NamedTuple):
    """The content of a stream, in a form that does not depend on how its values were cut and named."""

    thread: pb.Thread
    digests: list[bytes]
    """There is one for each part after the first."""

    @classmethod
    def of(cls, parts: Parts) -> "Contents":
        stream = resolved(parts)
        thread, digests = next(stream)[0].thread, list[bytes]()
        for part, blobs in stream:
            digest = hashlib.sha256(part.SerializeToString(deterministic=True))
            for blob in blobs:
                digest.update(blob.size.to_bytes(8))
                digest.update(blob.data())
            digests.append(digest.digest())
        return cls(thread, digests)


def import_verified(
    connection: Connection, parts: Callable[[], Parts], condition: pb.Condition | None = None
) -> pb.Thread:
    """Imports, reads the thread back, and compares every checkpoint, write and receipt. A bad copy is removed."""
    parts = for_server(connection, parts)
    row = import_thread(connection, parts, condition)
    try:
        stored = export_thread(connection, row.thread_id, Contents.of)
    except NotFoundError:
        return row  # Someone has deleted it since.
    sent = Contents.of(parts()).digests
    if stored.thread.revision != row.revision:
        return row  # Someone has read it and written to it since.
    if stored.thread.checkpoint_count < row.checkpoint_count:  # Keep-last has been applied.
        intact = set(stored.digests) <= set(sent)
    else:
        intact = set(stored.digests) >= set(sent)  # A receipt may have been added.
    if intact:
        return row
    try:
        delete_imported(connection, row, condition.lease_id if condition else "")
    except CheckpointdError as error:
        raise DataLossError(f"the copy differs from what was sent, and could not be removed: {error}") from None
    raise DataLossError("the copy differed from what was sent, and was removed: check the server's log and version")


def delete_imported(connection: Connection, row: pb.Thread, lease_id: str) -> None:
    """Takes an import back, unless the thread has been written since."""
    condition = pb.Condition(expected_revision=row.revision, lease_id=lease_id)
    try:
        connection.call(
            "Delete", pb.DeleteRequest(thread_id=row.thread_id, request_id=random_id(), condition=condition)
        ).result()
    except ConflictError:
        return
