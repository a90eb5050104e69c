"""What an operator can set, and the limits and periods that the contract fixes."""

from dataclasses import dataclass

SECOND = 1_000_000
"""The engine counts time in microseconds."""

IDEMPOTENCY_LIFETIME = 15 * 60 * SECOND
"""How long the response to a write is kept for its retries."""
MAX_RETRY_TIME = 10 * 60 * SECOND
"""How long a client may retry a write."""
ABANDONED_AFTER = IDEMPOTENCY_LIFETIME
"""Unfinished work that has stood still for so long has no client that could still finish it."""
CLAIM_LIFETIME = 8 * SECOND

MAX_NAME_BYTES = 1 << 10
MAX_NAMESPACE_BYTES = 16 << 10
MAX_STATE_KEY_BYTES = 1 << 20
"""LangGraph names the channel of a join after all the nodes that it waits for."""
MAX_RECORD_NAMES_BYTES = 4 << 20
MAX_SMALL_VALUE_BYTES = 1 << 20
MAX_CHUNK_BYTES = 1 << 20
MAX_LOCAL_ID_BYTES = 4
MAX_VALUE_ID_BYTES = 13
MAX_HELD_IDS = 256
MAX_PIECES = 2_000_000
MAX_LABELS = 64
MAX_TAGS = 256
MAX_WATCHERS = 10_000
MAX_EARLIER_CHECKPOINTS = 100
MAX_WITHDRAWN = 100
MAX_TASKS = 1000
MAX_LIST_ITEMS = 10_000
MAX_NESTING = 200
MAX_NEXT_IN_HEADER = 64
MAX_TTL_SECONDS = 100 * 366 * 86400

MAX_NAMESPACE_LABELS = 16
MAX_ITEM_BYTES = 2 << 20
MAX_EMBEDDING_BYTES = 1 << 20
MAX_DIMENSIONS = 16_384
MAX_ITEMS_IN_A_REQUEST = 500
MAX_RANKED_VECTORS = 250_000

COMMIT_BYTES = 4 << 20
COMMIT_RECORDS = 2000
PIECE_BYTES = 1 << 20
PIECE_RECORDS = 500
"""Work that takes many commits makes them this small, since other threads' commits queue up behind each."""
PAGE_BYTES = 3 << 20
"""A page stays under the 4 MiB that gRPC receives by default."""


@dataclass(frozen=True, slots=True)
class Settings:
    ttl: int = 0
    """In microseconds. With 0, threads do not expire."""
    keep_last: int = 0
    keep_interrupted: bool = False
    max_checkpoint_bytes: int = 256 << 20
