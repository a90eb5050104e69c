"""gRPC statuses as our errors. No gRPC type gets past this module."""

import re
from typing import Any

from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from checkpointd import _errors as errors

_BY_REASON: dict[str, type[errors.CheckpointdError]] = {
    "INVALID_ARGUMENT": errors.InvalidArgumentError,
    "NOT_FOUND": errors.NotFoundError,
    "ALREADY_EXISTS": errors.AlreadyExistsError,
    "VALUE_NOT_HELD": errors.ValueNotHeldError,
    "LEASE_LOST": errors.LeaseLostError,
    "HELD": errors.HeldError,
    "KEY_MISSING": errors.KeyMissingError,
    "UNAUTHENTICATED": errors.AccessDeniedError,
    "PERMISSION_DENIED": errors.AccessDeniedError,
    "OVERLOADED": errors.UnavailableError,
    "UNAVAILABLE": errors.OutcomeUnknownError,
    "STORE_FULL": errors.StoreFullError,
    "DATA_LOSS": errors.DataLossError,
}
_TRANSPORT = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "INTERNAL", "UNKNOWN"}
_NEVER_CONNECTED = re.compile(
    "failed to connect to all addresses|connections to all backends failing|DNS resolution failed|errors resolving"
)
"""gRPC has no code of its own for a call that it could not send at all, only these texts."""
_TOO_LARGE_FOR_PROXY = re.compile(r"Received http2 header with status: 413\b")
"""gRPC gives a proxy's "Content Too Large" the code of a broken connection."""


def error_of(call: Any) -> errors.CheckpointdError:
    """`UnavailableError` is worth a retry. It is `OutcomeUnknownError` if the call may have taken effect."""
    for name, value in call.trailing_metadata() or ():
        if name == "grpc-status-details-bin" and (error := error_of_status(value)):
            return error
    return _error_of_code(call.code().name, call.details() or "")


def _error_of_code(code: str, text: str) -> errors.CheckpointdError:
    """Interprets a status without details, as gRPC itself or a proxy gives it."""
    if code == "RESOURCE_EXHAUSTED" and "larger than max" in text:
        message = f"checkpoint size: the request is over the server's limit, --max-checkpoint-size ({text})"
        return errors.LimitExceededError(message, "checkpoint size")
    if _TOO_LARGE_FOR_PROXY.search(text):
        message = (
            "a proxy in front of checkpointd refused the request as too large (HTTP 413), and nothing was stored."
            " Raise its limit: in nginx, set client_max_body_size to 0."
        )
        return errors.LimitExceededError(message, "proxy")
    if code == "RESOURCE_EXHAUSTED" or (code == "UNAVAILABLE" and _NEVER_CONNECTED.match(text)):
        return errors.UnavailableError(text)
    if code in _TRANSPORT:
        return errors.OutcomeUnknownError(text)
    if code == "UNIMPLEMENTED":
        return unimplemented("the server lacks this call: check that it is checkpointd, and upgrade it")
    return _BY_REASON.get(code, errors.CheckpointdError)(f"{code}: {text}")


def unimplemented(message: str) -> errors.CheckpointdError:
    error = errors.CheckpointdError(message)
    error.__cause__ = NotImplementedError()
    return error


def needs_newer_server(error: Exception) -> bool:
    """Tells whether the server or its store must be upgraded before it can do what was asked."""
    return isinstance(error.__cause__, NotImplementedError)


def error_of_status(data: bytes) -> errors.CheckpointdError | None:
    info = error_details_pb2.ErrorInfo()
    try:
        status = status_pb2.Status.FromString(data)
        if not any(detail.Unpack(info) for detail in status.details) or info.domain != "checkpointd":
            return None
    except DecodeError:
        return None
    details = info.metadata
    if info.reason == "CONFLICT":
        return errors.ConflictError(status.message, int(details["revision"]), details["head_id"] or None)
    if info.reason == "LIMIT_EXCEEDED":
        return errors.LimitExceededError(status.message, details["limit"], int(details["max"] or 0) or None)
    if info.reason in ("UNIMPLEMENTED", "UPGRADE_REQUIRED"):
        return unimplemented(status.message)
    if info.reason == "LEASE_HELD":
        return errors.LeaseHeldError(status.message, details["holder"], int(details["remaining_ms"]) / 1000)
    return _BY_REASON.get(info.reason, errors.CheckpointdError)(status.message)
