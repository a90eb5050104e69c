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
    """Random, if it has one."""
    loaded: int | None = None
    """The revision that it started from. None makes its writes unconditional."""
    lease_id: str = ""
    changes: pb.ThreadChanges | None = None
    revision: int | None = None
    """That of its last acknowledged write."""
    refusal: CheckpointdError | None = None
    """Once it has lost the thread, it must not write again."""
    requests: int = 0

    def fill(self, request: pb.PutRequest | pb.PutWritesRequest) -> None:
        self.requests += 1
        request.request_id = f"{self.id}.{self.requests}" if self.id else random_id()
        if self.loaded is not None:
            request.condition.writer_id = self.id
            if self.revision is None:
                request.condition.expected_revision = self.loaded
        if self.lease_id:
            request.condition.lease_id = self.lease_id
        if self.changes and self.revision is None:
            request.changes.CopyFrom(self.changes)
