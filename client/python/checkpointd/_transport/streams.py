"""Whole threads in and out of the server, through the streams Export and Import."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import grpc

from checkpointd._transport.connection import SERVICE, Connection
from checkpointd._transport.drivers import Operation, run
from checkpointd._transport.statuses import error_of
from checkpointd._v1 import checkpointd_pb2 as pb

T = TypeVar("T")
Parts = Iterable[pb.ThreadPart]

_MESSAGE_BYTES = 1 << 20


def batches(parts: Parts) -> Iterator[list[pb.ThreadPart]]:
    batch, size = list[pb.ThreadPart](), 0
    for part in parts:
        if (size := size + part.ByteSize()) > _MESSAGE_BYTES and batch:
            yield batch
            batch, size = [], part.ByteSize()
        batch.append(part)
    yield batch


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

    return _with_retries(connection, "Export", attempt)


def for_server(connection: Connection, parts: Callable[[], Parts]) -> Callable[[], Parts]:
    """A replica of release 0.1.0 refuses the fields that it lacks, so it is spared those that can be lost."""

    def without_declarations() -> Parts:
        for part in parts():
            for message, names in [
                (part.thread, ("preview", "graph")),
                (part.checkpoint, ("preview",)),
                (part.writes, ("interrupts", "resumed_ids")),
            ]:
                for field, _ in message.ListFields():
                    if field.name in names:
                        message.ClearField(field.name)
            yield part

    return parts if run(connection.stored_format()) else without_declarations


def import_thread(
    connection: Connection, parts: Callable[[], Parts], condition: pb.Condition | None = None
) -> pb.Thread:
    """`parts` gives them from the start, for each attempt."""
    request_id, parts = uuid.uuid4().hex, for_server(connection, parts)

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

    return _with_retries(connection, "Import", attempt)


def _with_retries(connection: Connection, method: str, attempt: Callable[[], T]) -> T:
    def as_operation(*_: object) -> Operation[T]:
        yield 0
        try:
            return attempt()
        except grpc.RpcError as failure:
            raise error_of(failure) from None

    return run(connection.retry(method, as_operation, connection.timeout, is_stream=True))
