"""Writes that answer with the thread's row.

A response is kept for retries even after a delete. So it is kept without what tells whose thread it was, and a
retry gets that part from the thread itself.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ThreadState
from checkpointd_server.engine.history import views
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction

Response = TypeVar("Response", pb.ForkResponse, pb.ImportResponse, pb.UpdateThreadResponse)


async def write_thread(
    context: CallContext,
    thread_id: str,
    request: RequestKey[Response],
    operation: Callable[[Transaction], Awaitable[ThreadState]],
) -> Response:
    thread, written = keys.thread(context.tenant, thread_id), list[ThreadState]()

    async def anonymously(txn: Transaction) -> Response:
        state = await operation(txn)
        txn.after_commit.append(lambda _: written.append(state))
        response = request.response(thread=views.thread(state))
        for name in ("thread_id", "labels", "forked_from"):
            response.thread.ClearField(name)
        return response

    async def current(txn: Transaction) -> ThreadState | None:
        return txn.state

    response = await context.runner.write(thread, anonymously, request)
    identify(response.thread, thread_id, written[-1] if written else await context.runner.read(thread, current))
    return response


def identify(row: pb.Thread, thread_id: str, state: ThreadState | None) -> None:
    row.thread_id = thread_id
    if state and state.created == row.create_time.ToMicroseconds():
        row.labels.update(state.labels)
        if state.origin:
            row.forked_from.thread_id, row.forked_from.checkpoint_id = state.origin
