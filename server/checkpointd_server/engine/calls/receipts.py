"""Receipts: the intent to cause a side effect, and its result."""

import uuid

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ReceiptRecord
from checkpointd_server.engine.history import conditions, retention, views
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import whole
from checkpointd_server.errors import NotFoundError, quote


def validate_intent(request: pb.RecordIntentRequest) -> None:
    validation.write(request)
    validation.text("receipt key", request.key, required=True)
    if request.HasField("arguments"):
        validation.small_value("receipt arguments", request.arguments)


async def record_intent(context: CallContext, request: pb.RecordIntentRequest) -> pb.RecordIntentResponse:
    runner, thread, written = context.runner, keys.thread(context.tenant, request.thread_id), list[ReceiptRecord]()

    async def operation(txn: Transaction) -> pb.RecordIntentResponse:
        conditions.check_lease(txn, request.lease_id)
        state = txn.header.state or txn.create_thread(context.tenant, request.thread_id)
        key = keys.receipt(state.current.prefix, request.key)
        if sealed := await txn.probe(key):
            receipt = txn.codec.load(key, sealed, ReceiptRecord)
        else:
            receipt = ReceiptRecord(txn.now, request.key, str(uuid.uuid4()), whole.to_bytes(request.arguments) or None)
            txn.put(key, txn.codec.dump(key, receipt), state.current)
            retention.touch(txn, state, relist=False)
        txn.after_commit.append(lambda _: written.append(receipt))
        # This much is kept for retries. The content is added below.
        return pb.RecordIntentResponse(created=not sealed, receipt=pb.Receipt(idempotency_key=receipt.idempotency_key))

    response = await runner.write(thread, operation, RequestKey(request.request_id, pb.RecordIntentResponse))
    if not written:
        written.append(await runner.read(thread, lambda txn: _find(txn, request.key, response.receipt.idempotency_key)))
    response.receipt.CopyFrom(views.receipt(written[-1]))
    return response


def validate_result(request: pb.RecordResultRequest) -> None:
    validation.thread(request)
    validation.text("receipt key", request.key, required=True)
    validation.text("idempotency key", request.idempotency_key, required=True)
    validation.small_value("receipt result", request.result)


async def record_result(context: CallContext, request: pb.RecordResultRequest) -> pb.RecordResultResponse:
    async def operation(txn: Transaction) -> pb.RecordResultResponse:
        receipt = await _find(txn, request.key, request.idempotency_key)
        if receipt.result is None and (state := txn.state):
            receipt.result = whole.to_bytes(request.result)
            key = keys.receipt(state.current.prefix, request.key)
            txn.put(key, txn.codec.dump(key, receipt))
            state.current.size += len(receipt.result)
            retention.touch(txn, state, relist=False)
        return pb.RecordResultResponse(receipt=views.receipt(receipt))

    return await context.runner.write(keys.thread(context.tenant, request.thread_id), operation)


async def _find(txn: Transaction, name: str, idempotency_key: str) -> ReceiptRecord:
    if state := txn.state:
        for key, sealed in (await txn.get([keys.receipt(state.current.prefix, name)])).items():
            if (receipt := txn.codec.load(key, sealed, ReceiptRecord)).idempotency_key == idempotency_key:
                return receipt
    raise NotFoundError(f"the thread has no such intent under the key {quote(name)}: it may have been deleted since")
