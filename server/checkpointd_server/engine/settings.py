"""What an operator can set, and the periods that the contract fixes."""

from dataclasses import dataclass

from checkpointd_server.engine.records import SECOND

ANSWER_LIFETIME = 15 * 60 * SECOND
"""Clients retry for 10 minutes at most. Work that has stood still for longer than this is abandoned."""

COMMIT_BYTES = 4 << 20
COMMIT_RECORDS = 2000
PAGE_BYTES = 3 << 20
"""Under the 4 MiB that gRPC receives by default."""


@dataclass(frozen=True, slots=True)
class Settings:
    ttl: int = 0
    """In microseconds. 0 is no expiry."""
    keep_last: int = 0
    keep_interrupted: bool = False
    max_checkpoint_bytes: int = 256 << 20
