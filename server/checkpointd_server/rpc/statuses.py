"""Errors as gRPC statuses."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from checkpointd_server.errors import ServiceError

Context = grpc.aio.ServicerContext[Any, Any]

_MAX_TEXT = 600
"""Clients drop trailers of over 8 KiB, and escaping can triple the text."""


def status_of(error: ServiceError) -> status_pb2.Status:
    text = str(error).encode(errors="replace")[:_MAX_TEXT].decode(errors="ignore")
    status = status_pb2.Status(code=grpc.StatusCode[error.code].value[0], message=text)
    info = error_details_pb2.ErrorInfo(reason=error.reason, domain="checkpointd", metadata=error.details)
    status.details.add().Pack(info)
    return status


def set_status(context: Context, error: ServiceError) -> None:
    """The RPC ends with this error once its handler returns."""
    status = status_of(error)
    context.set_code(grpc.StatusCode[error.code])
    context.set_details(status.message)
    context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
