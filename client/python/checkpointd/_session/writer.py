"""Who makes a write, and on what conditions the server may store it."""

import os
from dataclasses import dataclass

from checkpointd._errors import CheckpointdError
from checkpointd._v1 import checkpointd_pb2 as pb


def random_id() -> str:
    return os.urandom(12).hex()


@dataclass(eq=False, slots=True)
class Writer:
    """One run, or one plain call."""

    id: str = ""
    """A run has a random id, and a plain call has none."""
    loaded: int | None = None
    """The revision that it started from. None makes its writes unconditional."""
    lease_id: str = ""
    changes: pb.ThreadChanges | None = None
    revision: int | None = None
    """The revision of its last acknowledged write."""
    min_revision: int = 0
    """The highest revision that it has seen. A thread that is below it has lost writes."""
    respects_claims: bool = False
    is_superseded: bool = False
    """A newer run of the same client has taken the thread over."""
    refusal: CheckpointdError | None = None
    """The error with which it lost the thread. It must not write again."""
    failure: tuple[str, Exception] | None = None
    """The id of the earliest checkpoint at which a save failed, and the error."""
    requests: int = 0

    def fill(self, request: pb.PutRequest | pb.PutWritesRequest) -> None:
        self.requests += 1
        request.request_id = f"{self.id}.{self.requests}" if self.id else random_id()
        condition = request.condition
        if self.loaded is not None:
            condition.writer_id = self.id
            if self.revision is None:
                condition.expected_revision = self.loaded
        condition.min_revision, condition.respect_claim = self.min_revision, self.respects_claims
        condition.lease_id = self.lease_id
        if self.changes and self.revision is None:
            request.changes.CopyFrom(self.changes)

    def record_failure(self, checkpoint_id: str, error: Exception) -> None:
        if not self.failure or checkpoint_id < self.failure[0]:
            self.failure = checkpoint_id, error


def builds_on(checkpoint: pb.Checkpoint, failed_id: str) -> bool:
    """Tells whether a run's checkpoint comes after the one at which a save has failed.

    A task's writes can overtake older checkpoints, which must still be stored. The ids of a run's
    checkpoints tell them apart, because they sort by time.
    """
    return checkpoint.id > failed_id or checkpoint.parent_id == failed_id
