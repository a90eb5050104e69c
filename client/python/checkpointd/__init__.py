"""The client of checkpointd, a checkpoint store for agent graphs. The LangGraph saver is in `checkpointd.langgraph`."""

from checkpointd._async_client import AsyncClient
from checkpointd._client import Client
from checkpointd._encoding.forms import Opaque
from checkpointd._errors import (
    AccessDeniedError,
    AlreadyExistsError,
    CheckpointdError,
    ConflictError,
    DataLossError,
    EffectUnknownError,
    GraphChangedError,
    HandoffError,
    HeldError,
    InvalidArgumentError,
    KeyMissingError,
    LeaseHeldError,
    LeaseLostError,
    LimitExceededError,
    NotFoundError,
    OutcomeUnknownError,
    ReceiptMismatchError,
    StoreFullError,
    UnavailableError,
)
from checkpointd._model import Answer, Checkpoint, Hold, Interrupt, Thread, Write
from checkpointd._session.leases import Lease

__all__ = [
    "AccessDeniedError",
    "AlreadyExistsError",
    "Answer",
    "AsyncClient",
    "Checkpoint",
    "CheckpointdError",
    "Client",
    "ConflictError",
    "DataLossError",
    "EffectUnknownError",
    "GraphChangedError",
    "HandoffError",
    "HeldError",
    "Hold",
    "Interrupt",
    "InvalidArgumentError",
    "KeyMissingError",
    "Lease",
    "LeaseHeldError",
    "LeaseLostError",
    "LimitExceededError",
    "NotFoundError",
    "Opaque",
    "OutcomeUnknownError",
    "ReceiptMismatchError",
    "StoreFullError",
    "Thread",
    "UnavailableError",
    "Write",
]
