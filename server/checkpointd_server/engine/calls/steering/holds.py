"""PlaceHold and LiftHold."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.format.records import Hold, ThreadState
from checkpointd_server.engine.history import retention
from checkpointd_server.engine.history.rows import existing, write_thread
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction


def validate(request: pb.PlaceHoldRequest) -> None:
    validation.write(request)
    validation.text("reason", request.reason, required=True)


def audit(_: object, __: object) -> dict[str, object]:
    return {}


async def place(context: CallContext, request: pb.PlaceHoldRequest) -> pb.PlaceHoldResponse:
    async def operation(txn: Transaction) -> ThreadState:
        txn.codec.require(2, "a hold")
        state = existing(txn, request.thread_id)
        state.hold = Hold(request.reason, context.caller, state.hold.time if state.hold else txn.now)
        retention.stamp_expiry(txn, state)
        return state

    key = RequestKey(request.request_id, pb.PlaceHoldResponse)
    return await write_thread(context, request.thread_id, key, operation)


async def lift(context: CallContext, request: pb.LiftHoldRequest) -> pb.LiftHoldResponse:
    async def operation(txn: Transaction) -> ThreadState:
        state = existing(txn, request.thread_id)
        if state.hold:
            state.hold = None
            retention.apply_anew(txn, state)
        return state

    key = RequestKey(request.request_id, pb.LiftHoldResponse)
    return await write_thread(context, request.thread_id, key, operation)
