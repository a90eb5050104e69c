"""Whole threads in and out of the server, through the streams Export and Import."""

import hashlib
import random
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import grpc

from checkpointd._errors import CheckpointdError, ConflictError, DataLossError, NotFoundError, UnavailableError
from checkpointd._session.outbox import random_id
from checkpointd._session.value_cache import Blob, Incoming
from checkpointd._transport.connection import SERVICE, Connection
from checkpointd._transport.statuses import error_of
from checkpointd._v1 import checkpointd_pb2 as pb

T = TypeVar("T")
Parts = Iterable[pb.ThreadPart]
Outcome = Literal["copied", "updated", "present", "conflict", "gone"]

_MESSAGE_BYTES = 1 << 20


class Moved(NamedTuple):
    outcome: Outcome
    thread: pb.Thread | None = None
    """As it was imported, if it was."""


def batches(parts: Parts) -> Iterator[list[pb.ThreadPart]]:
    batch, size = list[pb.ThreadPart](), 0
    for part in parts:
        if (size := size + part.ByteSize()) > _MESSAGE_BYTES and batch:
            yield batch
            batch, size = [], part.ByteSize()
        batch.append(part)
    yield batch


def find_thread(connection: Connection, thread_id: str) -> pb.Thread | None:
    response = connection.call("ListThreads", pb.ListThreadsRequest(thread_id=thread_id)).result()
    return next(iter(response.threads), None)


def export_thread(connection: Connection, thread_id: str, consume: Callable[[Parts], T]) -> T:
    """If the stream breaks, `consume` is called again with a new one, from the start."""

    def attempt() -> T:
        request = pb.ExportRequest(thread_id=thread_id).SerializeToString()
        method: Any = connection.channel().unary_stream(f"/{SERVICE}/Export")
        call = method(request, metadata=connection.endpoint.metadata)
        try:
            return consume(part for data in call for part in pb.ExportResponse.FromString(data).parts)
        finally:
            call.cancel()

    return _retry(connection, "Export", attempt)


def import_thread(
    connection: Connection, parts: Callable[[], Parts], condition: pb.Condition | None = None
) -> pb.Thread:
    """`parts` gives them from the start, for each attempt."""
    request_id = random_id()

    def attempt() -> pb.Thread:
        failures: list[Exception] = []

        def requests() -> Iterator[bytes]:
            try:
                for batch in batches(parts()):
                    yield pb.ImportRequest(request_id=request_id, condition=condition, parts=batch).SerializeToString()
            except Exception as error:  # gRPC would only log it. The server refuses a stream without its end.
                failures.append(error)

        try:
            method: Any = connection.channel().stream_unary(f"/{SERVICE}/Import")
            return pb.ImportResponse.FromString(method(requests(), metadata=connection.endpoint.metadata)).thread
        except grpc.RpcError:
            if failures:
                raise failures[0] from None
            raise

    return _retry(connection, "Import", attempt)


def _retry(connection: Connection, method: str, attempt: Callable[[], T]) -> T:
    """A stream takes as long as its thread is large, so the timeout starts at the first failure."""
    deadline, backoff = 0.0, 0.05
    while True:
        try:
            return attempt()
        except grpc.RpcError as failure:
            error = error_of(failure)
        if not isinstance(error, UnavailableError):
            raise error
        deadline = deadline or time.monotonic() + connection.timeout
        if time.monotonic() + backoff >= deadline:
            where = f"checkpointd at {connection.endpoint.address}"
            raise type(error)(f"{where} did not finish {method} within {connection.timeout:g} s ({error})")
        time.sleep(random.uniform(backoff / 2, backoff))
        backoff = min(1.0, 2 * backoff)


def resolved(parts: Parts) -> Iterator[tuple[pb.ThreadPart, list[Blob]]]:
    """A copy of each part without its values, and those: by key for a checkpoint, and in order for writes."""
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
    """What a stream says, however it cuts and names its values."""

    thread: pb.Thread
    digests: list[bytes]
    """Of each part after the first."""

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
    row = import_thread(connection, parts, condition)
    try:
        stored = export_thread(connection, row.thread_id, Contents.of)
    except NotFoundError:
        return row  # someone has deleted it since
    sent = Contents.of(parts()).digests
    if stored.thread.revision != row.revision:
        return row  # someone has read it and written to it since
    if stored.thread.checkpoint_count < row.checkpoint_count:  # keep-last has been applied
        intact = set(stored.digests) <= set(sent)
    else:
        intact = set(stored.digests) >= set(sent)  # a receipt may have been added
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
