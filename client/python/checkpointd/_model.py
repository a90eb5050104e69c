"""What the clients return."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

from checkpointd._v1 import checkpointd_pb2 as pb

Status = Literal["unfinished", "interrupted", "failed", "finished"]
STATUSES: dict[int, Status] = dict(enumerate(get_args(Status), 1))


@dataclass(frozen=True, slots=True, kw_only=True)
class Write:
    """One result of a task that ran while a checkpoint was the head."""

    task_id: str
    key: str
    value: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint:
    thread_id: str
    id: str
    revision: int
    """The revision of the thread when this checkpoint was read or written. Pass it as `expected_revision`."""
    values: dict[str, Any]
    metadata: dict[str, Any]
    next: tuple[str, ...]
    """The nodes that come next."""
    parent_id: str | None
    created_at: datetime
    namespace: str = ""
    nodes: tuple[str, ...] = ()
    """The nodes that ran to produce it."""
    runtime: str = ""
    run_id: str | None = None
    writes: tuple[Write, ...] = ()
    delta_keys: tuple[str, ...] = ()
    """Keys that are not in `values`, because only the graph's reducer can rebuild them from earlier writes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Hold:
    """Why nothing of a thread may be removed. `by` is the name of a token."""

    reason: str
    by: str
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Thread:
    id: str
    revision: int
    labels: dict[str, str]
    status: Status | None
    head_id: str | None
    next: tuple[str, ...]
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    ttl: timedelta | None
    """The thread's own TTL, where zero means no expiry. None follows the server, as it does for `keep_last`."""
    keep_last: int | None
    size_bytes: int
    checkpoint_count: int
    forked_from: tuple[str, str] | None
    """A thread id and a checkpoint id."""
    generation: int
    preview: str = ""
    """The text of the last message, cut short."""
    tags: dict[str, str] = field(default_factory=dict)
    """Checkpoint ids, by name."""
    answered_at: datetime | None = None
    """When an interrupt was last answered, if one has been since the thread got its head."""
    hold: Hold | None = None
    cursor: str | None = field(default=None, compare=False, repr=False)
    """On a row of `list_threads`: pass it as `after`, with the same conditions, for the rows that follow."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    value: Any
    by: str
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Interrupt:
    """A question at which a run waits."""

    id: str
    """It resumes the question, in the runtime that asked."""
    node: str
    """The node of the root graph that asks, or whose subgraph does."""
    value: Any
    """A static breakpoint has None."""
    answer: Answer | None


def thread_of(row: pb.Thread) -> Thread:
    retention, origin, hold = row.retention, row.forked_from, row.hold
    return Thread(
        id=row.thread_id,
        revision=row.revision,
        labels=dict(sorted(row.labels.items())),
        status=STATUSES.get(row.status),
        head_id=row.head_id or None,
        next=tuple(row.next),
        created_at=row.create_time.ToDatetime(UTC),
        updated_at=row.update_time.ToDatetime(UTC),
        expires_at=row.expire_time.ToDatetime(UTC) if row.HasField("expire_time") else None,
        ttl=retention.ttl.ToTimedelta() if retention.HasField("ttl") else None,
        keep_last=retention.keep_last if retention.HasField("keep_last") else None,
        size_bytes=row.size_bytes,
        checkpoint_count=row.checkpoint_count,
        forked_from=(origin.thread_id, origin.checkpoint_id) if origin.thread_id else None,
        generation=row.generation,
        preview=row.preview,
        tags=dict(sorted(row.tags.items())),
        answered_at=row.answer_time.ToDatetime(UTC) if row.HasField("answer_time") else None,
        hold=Hold(reason=hold.reason, by=hold.by, created_at=hold.create_time.ToDatetime(UTC)) if hold.reason else None,
        cursor=row.cursor or None,
    )
