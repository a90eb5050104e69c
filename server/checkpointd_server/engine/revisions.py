"""Who may write to a thread, and what an accepted write does to it."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.records import SECOND, Lease, Life
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.errors import ConflictError, LeaseHeldError, LeaseLostError, LimitExceededError, quote

MAX_LABELS = 64


def live_lease(txn: Transaction) -> Lease | None:
    lease = txn.header.lease
    return lease if lease and lease.expires > txn.now else None


def check_lease(txn: Transaction, lease_id: str) -> None:
    lease = live_lease(txn)
    if lease_id and (not lease or lease.id != lease_id):
        raise LeaseLostError("the lease on this thread has run out or passed on: stop, and load the thread again")
    if lease and not lease_id:
        raise LeaseHeldError(
            f"the thread is leased to {quote(lease.holder) if lease.holder else 'another caller'}: try again later",
            holder=lease.holder,
            remaining_ms=(lease.expires - txn.now) // 1000,
        )


def check_revision(txn: Transaction, condition: pb.Condition) -> None:
    life, has_revision = txn.life, condition.HasField("expected_revision")
    if not has_revision and not condition.writer_id:
        return
    if life and condition.writer_id and condition.writer_id == life.writer:
        return
    if has_revision and condition.expected_revision == txn.revision:
        return
    found = f"is at revision {txn.revision}" if txn.revision else "is empty, or was deleted (revision 0)"
    wanted = f"not at {condition.expected_revision}" if has_revision else "and this run is no longer its writer"
    raise ConflictError(
        f"the thread {found}, {wanted}", revision=txn.revision, head_id=life.history.head_id if life else ""
    )


def check(txn: Transaction, condition: pb.Condition) -> None:
    check_lease(txn, condition.lease_id)
    check_revision(txn, condition)


def advance(txn: Transaction, life: Life, writer: str = "") -> None:
    """A new life starts at the clock, so that no revision of an earlier one can match it."""
    life.revision = life.revision + 1 if life.revision else max(txn.now, txn.header.last_revision + 1)
    life.writer = writer


def touch(txn: Transaction, life: Life, *, relist: bool = True) -> None:
    """Marks the thread as written now. The middle of a run can spare the index, for up to a second."""
    life.created = life.created or txn.now
    life.updated = txn.now
    if relist or txn.now - life.listed > SECOND:
        life.listed = txn.now
    stamp_expiry(txn, life)


def stamp_expiry(txn: Transaction, life: Life) -> None:
    ttl = txn.settings.ttl if life.ttl is None else life.ttl
    waits = txn.settings.keep_interrupted and life.history.status == pb.STATUS_INTERRUPTED
    life.expires = txn.now + ttl if ttl and not waits else 0


def apply_changes(life: Life, changes: pb.ThreadChanges) -> None:
    life.labels.update(changes.labels)
    if len(life.labels) > MAX_LABELS:
        raise LimitExceededError("labels of a thread", len(life.labels), MAX_LABELS, "labels")
    if changes.retention.HasField("ttl"):
        life.ttl = changes.retention.ttl.ToMicroseconds()
    if changes.retention.HasField("keep_last"):
        life.keep_last = changes.retention.keep_last


def keep_last(txn: Transaction, life: Life) -> int:
    return txn.settings.keep_last if life.keep_last is None else life.keep_last
