"""What the engine and the stores raise. The transport turns each into a status, in one place."""


class StartupError(Exception):
    """The server cannot start. The text is one line that says what to do, and holds no password."""


class ServiceError(Exception):
    """A call failed for a reason that the contract names."""

    reason = "INTERNAL"

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.details = {key: str(value) for key, value in details.items()}


class InvalidArgumentError(ServiceError):
    reason = "INVALID_ARGUMENT"


class LimitExceededError(ServiceError):
    reason = "LIMIT_EXCEEDED"

    def __init__(self, limit: str, actual: int, maximum: int, unit: str = "bytes") -> None:
        super().__init__(f"{limit}: {actual:,} {unit} is over the limit of {maximum:,}", limit=limit, max=maximum)


class NotFoundError(ServiceError):
    reason = "NOT_FOUND"


class AlreadyExistsError(ServiceError):
    reason = "ALREADY_EXISTS"


class ConflictError(ServiceError):
    reason = "CONFLICT"


class ValueNotHeldError(ServiceError):
    reason = "VALUE_NOT_HELD"


class LeaseHeldError(ServiceError):
    reason = "LEASE_HELD"


class LeaseLostError(ServiceError):
    reason = "LEASE_LOST"


class UnimplementedError(ServiceError):
    """It takes a later release."""

    reason = "UNIMPLEMENTED"


class UnauthenticatedError(ServiceError):
    reason = "UNAUTHENTICATED"


class PermissionDeniedError(ServiceError):
    reason = "PERMISSION_DENIED"


class OverloadedError(ServiceError):
    """Nothing was done."""

    reason = "OVERLOADED"


class DataLossError(ServiceError):
    reason = "DATA_LOSS"


class UnavailableError(ServiceError):
    """The database did not answer. A commit may or may not have happened."""

    reason = "UNAVAILABLE"


class StoreFullError(ServiceError):
    """The database has no room. The commit did not happen."""

    reason = "STORE_FULL"


def quote(text: str) -> str:
    """A caller's text for an error message. gRPC drops a status whose text is long."""
    return repr(text if len(text) <= 80 else text[:77] + "...")
