"""Answer."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Answer, WritesRecord
from checkpointd_server.engine.history import conditions, retention, views
from checkpointd_server.engine.history.append import append
from checkpointd_server.engine.history.interrupts import open_interrupts
from checkpointd_server.engine.history.rows import existing
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import whole
from checkpointd_server.errors import NotFoundError, quote


def validate(request: pb.AnswerRequest) -> None:
    validation.write(request)
    validation.answer(request)
    validation.not_negative("expected_revision", request.expected_revision)


def audit(request: pb.AnswerRequest, _: object) -> dict[str, object]:
    return {"interrupt_id": request.interrupt_id}


async def answer(context: CallContext, request: pb.AnswerRequest) -> pb.AnswerResponse:
    async def operation(txn: Transaction) -> pb.AnswerResponse:
        txn.codec.require(2, "an answer")
        state = existing(txn, request.thread_id)
        asked = (await open_interrupts(txn, state.current)).get(request.interrupt_id)
        if asked and asked.answer:
            when = views.answer(asked.answer).create_time.ToJsonString()
            raise conditions.conflict(txn, f"{quote(asked.answer.by)} was first, and answered this interrupt at {when}")
        if request.HasField("expected_revision"):
            await conditions.check_condition(txn, pb.Condition(expected_revision=request.expected_revision))
        if not asked:
            raise NotFoundError(
                f"the interrupt {quote(request.interrupt_id)} is not open: its run has gone on, or the thread never"
                " had it. Read the thread's interrupts again"
            )
        given = Answer(request.interrupt_id, whole.to_bytes(request.value), request.by or context.caller, txn.now)
        record = WritesRecord(0, 0, "", state.current.head_id, "", "", [], 0, "", answer=given)
        for key, sealed in append(txn.codec, state, txn.now, [record]):
            txn.put(key, sealed, state.current)
        retention.touch(txn, state)
        return pb.AnswerResponse()

    thread = keys.thread(context.tenant, request.thread_id)
    return await context.runner.write(thread, operation, RequestKey(request.request_id, pb.AnswerResponse))
