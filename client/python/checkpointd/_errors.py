"""The errors that a caller can meet.

CheckpointdError
├── InvalidArgumentError
│   └── LimitExceededError
├── NotFoundError
├── AlreadyExistsError
├── ConflictError
├── LeaseHeldError
├── LeaseLostError
├── HeldError
├── EffectUnknownError
├── ReceiptMismatchError
├── AccessDeniedError
├── UnavailableError
│   └── OutcomeUnknownError
├── StoreFullError
├── KeyMissingError
├── HandoffError
│   └── GraphChangedError
└── DataLossError
"""


class CheckpointdError(Exception):
    """The base of all of them."""


class InvalidArgumentError(CheckpointdError, ValueError):
    """The call makes no sense as it stands. Nothing was stored."""


class LimitExceededError(InvalidArgumentError):
    """Something is too long, large or deep. `limit` names the limit, and `max` gives it where it is known."""

    def __init__(self, message: str, limit: str = "", max: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit
        self.max = max


class NotFoundError(CheckpointdError, LookupError):
    """The thread or checkpoint to work on does not exist."""


class AlreadyExistsError(CheckpointdError):
    """The thread or checkpoint to create exists."""


class ConflictError(CheckpointdError):
    """The thread has changed since it was read, and this write was not stored. It is never retried.

    `revision` and `head_id` are the thread's current ones. `saved_earlier` tells whether the run had
    saved anything before it was refused; that stays in the history.
    """

    def __init__(
        self, message: str, revision: int = 0, head_id: str | None = None, saved_earlier: bool = False
    ) -> None:
        super().__init__(message)
        self.revision = revision
        self.head_id = head_id
        self.saved_earlier = saved_earlier


class LeaseHeldError(CheckpointdError):
    """Another caller, `holder`, has the thread: for `remaining` seconds more, unless it renews."""

    def __init__(self, message: str, holder: str = "", remaining: float = 0.0) -> None:
        super().__init__(message)
        self.holder = holder
        self.remaining = remaining


class LeaseLostError(CheckpointdError):
    """The caller's lease ran out or passed on, and this write was not stored."""


class HeldError(CheckpointdError):
    """A thread is on hold, so nothing of it was removed."""


class EffectUnknownError(CheckpointdError):
    """An earlier attempt began this side effect and recorded no result. Ask its service about `idempotency_key`."""

    def __init__(self, message: str, idempotency_key: str = "") -> None:
        super().__init__(message)
        self.idempotency_key = idempotency_key


class ReceiptMismatchError(CheckpointdError):
    """The key has a receipt with other arguments. The effect was not called."""


class AccessDeniedError(CheckpointdError):
    """The token is missing, unknown or expired, or does not allow this call."""


class UnavailableError(CheckpointdError):
    """The server or its database did not answer before the deadline, for all the retries."""


class OutcomeUnknownError(UnavailableError):
    """A write got no answer before the deadline. It may have been stored: read the thread to find out."""


class StoreFullError(CheckpointdError):
    """The database has no room. Reads and deletes still work."""


class KeyMissingError(CheckpointdError):
    """The data is encrypted under a key that the server lacks. It is whole, and opens once the key is back."""


class HandoffError(CheckpointdError):
    """Another runtime wrote the checkpoint, and this one can read it but not continue it. No node has run."""


class GraphChangedError(HandoffError):
    """The thread waits at a node that this graph lacks. Nothing was written, and it still waits."""


class DataLossError(CheckpointdError):
    """Stored data is missing, damaged or cannot be decoded."""


class ValueNotHeldError(CheckpointdError):
    """The cache named a value that the server no longer has. The outbox handles it, so no caller meets it."""
