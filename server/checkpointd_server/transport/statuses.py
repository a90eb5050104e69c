"""Errors as gRPC statuses."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from checkpointd_server.errors import ServiceError

Context = grpc.aio.ServicerContext[Any, Any]

CODES = {
    "INVALID_ARGUMENT": grpc.StatusCode.INVALID_ARGUMENT,
    "LIMIT_EXCEEDED": grpc.StatusCode.INVALID_ARGUMENT,
    "NOT_FOUND": grpc.StatusCode.NOT_FOUND,
    "ALREADY_EXISTS": grpc.StatusCode.ALREADY_EXISTS,
    "CONFLICT": grpc.StatusCode.ABORTED,
    "VALUE_NOT_HELD": grpc.StatusCode.FAILED_PRECONDITION,
    "LEASE_HELD": grpc.StatusCode.FAILED_PRECONDITION,
    "LEASE_LOST": grpc.StatusCode.FAILED_PRECONDITION,
    "UNIMPLEMENTED": grpc.StatusCode.UNIMPLEMENTED,
    "UNAUTHENTICATED": grpc.StatusCode.UNAUTHENTICATED,
    "PERMISSION_DENIED": grpc.StatusCode.PERMISSION_DENIED,
    "OVERLOADED": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "STORE_FULL": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "UNAVAILABLE": grpc.StatusCode.UNAVAILABLE,
    "DATA_LOSS": grpc.StatusCode.DATA_LOSS,
    "INTERNAL": grpc.StatusCode.INTERNAL,
}
_MAX_TEXT = 600
"""Clients drop trailers of over 8 KiB, and escaping can triple the text."""


def code_of(error: ServiceError) -> grpc.StatusCode:
    return CODES[error.reason]


def status_of(error: ServiceError) -> status_pb2.Status:
    text = str(error).encode(errors="replace")[:_MAX_TEXT].decode(errors="ignore")
    status = status_pb2.Status(code=code_of(error).value[0], message=text)
    info = error_details_pb2.ErrorInfo(reason=error.reason, domain="checkpointd", metadata=error.details)
    status.details.add().Pack(info)
    return status


def set_status(context: Context, error: ServiceError) -> None:
    """The RPC ends with this error once its handler returns."""
    status = status_of(error)
    context.set_code(code_of(error))
    context.set_details(status.message)
    context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
