"""Who may write to a thread: leases, revisions and claims."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ClaimRecord, Lease, ThreadState
from checkpointd_server.engine.settings import CLAIM_LIFETIME, MAX_RETRY_TIME
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import ConflictError, DataLossError, LeaseHeldError, LeaseLostError, quote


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


async def check_condition(txn: Transaction, condition: pb.Condition) -> None:
    """Checks all of the condition but its lease."""
    state, revision = txn.state, txn.revision
    # A deleted thread's last revision is forgotten after a while, so only a recent one proves a loss then.
    if max(revision, txn.header.last_revision) < condition.min_revision and (
        revision or txn.now - condition.min_revision < MAX_RETRY_TIME
    ):
        raise DataLossError(
            f"the database has lost writes that it acknowledged, as a failover or a restore can: the thread is at"
            f" revision {revision}, and this writer has seen {condition.min_revision}. Load the thread again"
        )
    has_revision = condition.HasField("expected_revision")
    is_writer = state and condition.writer_id and condition.writer_id == state.writer
    is_current = has_revision and condition.expected_revision == revision
    if (has_revision or condition.writer_id) and not (is_writer or is_current):
        found = f"is at revision {revision}" if revision else "is empty, or was deleted (revision 0)"
        wanted = f"not at {condition.expected_revision}" if has_revision else "and this run is no longer its writer"
        raise conflict(txn, f"the thread {found}, {wanted}")
    if condition.respect_claim and (sealed := await txn.probe(keys.CLAIM)):
        claim = txn.codec.load(keys.CLAIM, sealed, ClaimRecord)
        if claim.writer_id != condition.writer_id.encode() and claim.time + CLAIM_LIFETIME > txn.now:
            raise conflict(txn, "another caller is acting on this state of the thread: load it again when that is done")


def conflict(txn: Transaction, message: str) -> ConflictError:
    return ConflictError(message, revision=txn.revision, head_id=txn.state.current.head_id if txn.state else "")


def advance(txn: Transaction, state: ThreadState, writer: str = "") -> None:
    """Moves the revision. It follows the clock, so none comes back when the database loses its last writes."""
    state.revision = max(state.revision + 1, txn.header.last_revision + 1, txn.now)
    state.writer = writer
