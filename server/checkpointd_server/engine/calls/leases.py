"""Leases and claims: the two ways in which one caller has the others refused before they start.

A lease refuses every other writer. A claim refuses only those who would act on the same state of the thread.
"""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ClaimRecord, Lease
from checkpointd_server.engine.history import conditions
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import InvalidArgumentError


def validate_lease(request: pb.AcquireLeaseRequest | pb.ReleaseLeaseRequest) -> None:
    validation.thread(request)
    validation.text("lease id", request.lease_id, required=True)
    if isinstance(request, pb.AcquireLeaseRequest):
        validation.text("request id", request.request_id)
        validation.text("holder", request.holder)
        if not 0.1 <= request.ttl.seconds + request.ttl.nanos / 1e9 <= 3600:
            raise InvalidArgumentError("a lease's ttl must be between 100 ms and 1 hour")


async def acquire_lease(context: CallContext, request: pb.AcquireLeaseRequest) -> pb.AcquireLeaseResponse:
    async def operation(txn: Transaction) -> pb.AcquireLeaseResponse:
        lease = conditions.live_lease(txn)
        is_own = request.renew or (lease and lease.id == request.lease_id)
        conditions.check_lease(txn, request.lease_id if is_own else "")
        expires = txn.now + request.ttl.ToMicroseconds()
        holder = request.holder or (lease.holder if lease else "")
        txn.header.lease = Lease(request.lease_id, holder, max(expires, lease.expires if lease else 0))
        response = pb.AcquireLeaseResponse(revision=txn.revision)
        response.expire_time.FromMicroseconds(txn.header.lease.expires)
        return response

    # A renewal that comes twice does no harm, so it needs no idempotency record.
    key = RequestKey("" if request.renew else request.request_id, pb.AcquireLeaseResponse)
    return await context.runner.write(keys.thread(context.tenant, request.thread_id), operation, key)


async def release_lease(context: CallContext, request: pb.ReleaseLeaseRequest) -> pb.ReleaseLeaseResponse:
    async def operation(txn: Transaction) -> pb.ReleaseLeaseResponse:
        if txn.header.lease and txn.header.lease.id == request.lease_id:
            txn.header.lease = None
        return pb.ReleaseLeaseResponse()

    return await context.runner.write(keys.thread(context.tenant, request.thread_id), operation, frees=True)


def validate_claim(request: pb.AcquireClaimRequest | pb.ReleaseClaimRequest) -> None:
    validation.thread(request)
    validation.text("writer id", request.writer_id, required=True)
    if isinstance(request, pb.AcquireClaimRequest):
        validation.not_negative("expected_revision", request.expected_revision)


async def acquire_claim(context: CallContext, request: pb.AcquireClaimRequest) -> pb.AcquireClaimResponse:
    condition = pb.Condition(
        expected_revision=request.expected_revision, writer_id=request.writer_id, respect_claim=True
    )

    async def operation(txn: Transaction) -> pb.AcquireClaimResponse:
        if not request.renew:
            await conditions.check_condition(txn, condition)
        elif not await _has_claim(txn, request.writer_id):
            raise conditions.conflict(txn, "this run's claim on the thread has ended, or has passed to another caller")
        txn.put_expiring(keys.CLAIM, ClaimRecord(txn.now, request.writer_id.encode()))
        return pb.AcquireClaimResponse()

    return await context.runner.write(keys.thread(context.tenant, request.thread_id), operation)


async def release_claim(context: CallContext, request: pb.ReleaseClaimRequest) -> pb.ReleaseClaimResponse:
    async def operation(txn: Transaction) -> pb.ReleaseClaimResponse:
        if await _has_claim(txn, request.writer_id):
            txn.delete(keys.CLAIM)
        return pb.ReleaseClaimResponse()

    return await context.runner.write(keys.thread(context.tenant, request.thread_id), operation, frees=True)


async def _has_claim(txn: Transaction, writer_id: str) -> bool:
    """A claim that has run out is still its writer's, until another takes its place."""
    sealed = (await txn.get([keys.CLAIM])).get(keys.CLAIM)
    return sealed is not None and txn.codec.load(keys.CLAIM, sealed, ClaimRecord).writer_id == writer_id.encode()
