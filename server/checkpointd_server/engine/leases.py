"""Leases: one caller holds a thread, and the others are refused before they start."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import keys, revisions
from checkpointd_server.engine.records import Lease
from checkpointd_server.engine.runner import Once, Runner
from checkpointd_server.engine.transaction import Transaction


async def acquire(runner: Runner, tenant: str, request: pb.AcquireLeaseRequest) -> pb.AcquireLeaseResponse:
    async def operation(txn: Transaction) -> pb.AcquireLeaseResponse:
        lease = revisions.live_lease(txn)
        is_own = request.renew or (lease and lease.id == request.lease_id)
        revisions.check_lease(txn, request.lease_id if is_own else "")
        expires = txn.now + request.ttl.ToMicroseconds()
        holder = request.holder or (lease.holder if lease else "")
        txn.header.lease = Lease(request.lease_id, holder, max(expires, lease.expires if lease else 0))
        response = pb.AcquireLeaseResponse(revision=txn.revision)
        response.expire_time.FromMicroseconds(txn.header.lease.expires)
        return response

    # A renewal that comes twice does no harm, so it leaves no answer behind.
    once = Once("" if request.renew else request.request_id, pb.AcquireLeaseResponse)
    return await runner.write_once(keys.thread(tenant, request.thread_id), once, operation)


async def release(runner: Runner, tenant: str, request: pb.ReleaseLeaseRequest) -> pb.ReleaseLeaseResponse:
    async def operation(txn: Transaction) -> pb.ReleaseLeaseResponse:
        if txn.header.lease and txn.header.lease.id == request.lease_id:
            txn.header.lease = None
        return pb.ReleaseLeaseResponse()

    return await runner.write(keys.thread(tenant, request.thread_id), operation, frees=True)
