"""Receipts: the intent to cause a side effect, and its result."""

import uuid

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import keys, records, revisions, views, whole
from checkpointd_server.engine.records import ReceiptRecord
from checkpointd_server.engine.runner import Once, Runner
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.errors import NotFoundError, quote


async def record_intent(runner: Runner, tenant: str, request: pb.RecordIntentRequest) -> pb.RecordIntentResponse:
    thread, written = keys.thread(tenant, request.thread_id), list[ReceiptRecord]()

    async def operation(txn: Transaction) -> pb.RecordIntentResponse:
        revisions.check_lease(txn, request.lease_id)
        life = txn.open_life(tenant, request.thread_id)
        key = keys.receipt(life.history.space, request.key)
        if sealed := await txn.probe(key):
            receipt = records.load(key, sealed, ReceiptRecord)
        else:
            receipt = ReceiptRecord(txn.now, request.key, str(uuid.uuid4()), whole.to_bytes(request.arguments) or None)
            txn.put(key, records.dump(key, receipt), life.history)
            revisions.touch(txn, life, relist=False)
        txn.on_commit(lambda _: written.append(receipt))
        return pb.RecordIntentResponse(created=not sealed, receipt=pb.Receipt(idempotency_key=receipt.idempotency_key))

    response = await runner.write_once(thread, Once(request.request_id, pb.RecordIntentResponse), operation)
    if not written:
        written.append(await runner.read(thread, lambda txn: _find(txn, request.key, response.receipt.idempotency_key)))
    response.receipt.CopyFrom(views.receipt(written[-1]))
    return response


async def record_result(runner: Runner, tenant: str, request: pb.RecordResultRequest) -> pb.RecordResultResponse:
    async def operation(txn: Transaction) -> pb.RecordResultResponse:
        receipt = await _find(txn, request.key, request.idempotency_key)
        if receipt.result is None and (life := txn.life):
            receipt.result = whole.to_bytes(request.result)
            key = keys.receipt(life.history.space, request.key)
            txn.put(key, records.dump(key, receipt))
            life.history.size += len(receipt.result)
            revisions.touch(txn, life, relist=False)
        return pb.RecordResultResponse(receipt=views.receipt(receipt))

    return await runner.write(keys.thread(tenant, request.thread_id), operation)


async def _find(txn: Transaction, name: str, idempotency_key: str) -> ReceiptRecord:
    if life := txn.life:
        for key, sealed in (await txn.get([keys.receipt(life.history.space, name)])).items():
            if (receipt := records.load(key, sealed, ReceiptRecord)).idempotency_key == idempotency_key:
                return receipt
    raise NotFoundError(f"the thread has no such intent under the key {quote(name)}: it may have been deleted since")
