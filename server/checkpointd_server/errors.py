"""What the engine and the stores raise. Each error names its reason and the gRPC code that goes with it."""


class StartupError(Exception):
    """The server cannot start. The text is one line that says what to do, and holds no password."""


class ServiceError(Exception):
    """A call failed for a reason that the contract names."""

    reason = code = "INTERNAL"

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.details = {key: str(value) for key, value in details.items()}


class InvalidArgumentError(ServiceError):
    reason = code = "INVALID_ARGUMENT"


class LimitExceededError(ServiceError):
    reason, code = "LIMIT_EXCEEDED", "INVALID_ARGUMENT"

    def __init__(self, limit: str, actual: int, maximum: int, unit: str = "bytes") -> None:
        super().__init__(f"{limit}: {actual:,} {unit} is over the limit of {maximum:,}", limit=limit, max=maximum)


class NotFoundError(ServiceError):
    reason = code = "NOT_FOUND"


class AlreadyExistsError(ServiceError):
    reason = code = "ALREADY_EXISTS"


class ConflictError(ServiceError):
    reason, code = "CONFLICT", "ABORTED"


class ValueNotHeldError(ServiceError):
    reason, code = "VALUE_NOT_HELD", "FAILED_PRECONDITION"


class LeaseHeldError(ServiceError):
    reason, code = "LEASE_HELD", "FAILED_PRECONDITION"


class LeaseLostError(ServiceError):
    reason, code = "LEASE_LOST", "FAILED_PRECONDITION"


class HeldError(ServiceError):
    reason, code = "HELD", "FAILED_PRECONDITION"


class KeyMissingError(ServiceError):
    """What is stored is under a key that the key file lacks. That is no damage, so nothing may be removed for it."""

    reason, code = "KEY_MISSING", "FAILED_PRECONDITION"


class UpgradeRequiredError(ServiceError):
    """The call needs a later format than the store has been upgraded to."""

    reason, code = "UPGRADE_REQUIRED", "FAILED_PRECONDITION"


class UnimplementedError(ServiceError):
    """The call needs a later release of the server."""

    reason = code = "UNIMPLEMENTED"


class UnauthenticatedError(ServiceError):
    reason = code = "UNAUTHENTICATED"


class PermissionDeniedError(ServiceError):
    reason = code = "PERMISSION_DENIED"


class OverloadedError(ServiceError):
    """The server has too much work in flight. The call has changed nothing."""

    reason, code = "OVERLOADED", "RESOURCE_EXHAUSTED"


class DataLossError(ServiceError):
    reason = code = "DATA_LOSS"


class UnavailableError(ServiceError):
    """The database did not answer. A commit may or may not have happened."""

    reason = code = "UNAVAILABLE"


class NewerFormatError(UnavailableError):
    """This replica is too old for what is stored. That is no damage, and a retry may reach a newer replica."""


class KeyUnavailableError(UnavailableError):
    """This replica lacks the key that the store is written with. A retry may reach one that has it."""


class StoreFullError(ServiceError):
    """The database has no room. The commit did not happen."""

    reason, code = "STORE_FULL", "RESOURCE_EXHAUSTED"


CODES = {"INTERNAL": "INTERNAL"} | {error.reason: error.code for error in ServiceError.__subclasses__()}
"""The name of the gRPC code for each reason."""


def quote(text: str) -> str:
    """A caller's text for an error message. It is cut short, because gRPC drops a status whose text is long."""
    return repr(text if len(text) <= 80 else text[:77] + "...")
