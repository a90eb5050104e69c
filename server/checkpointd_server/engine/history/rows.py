"""A thread's row: which conditions it matches, and the writes that answer with it.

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
from checkpointd_server.errors import NotFoundError, quote

Response = TypeVar(
    "Response",
    pb.ForkResponse,
    pb.ImportResponse,
    pb.UpdateThreadResponse,
    pb.UndoResponse,
    pb.RestoreResponse,
    pb.TagResponse,
    pb.UntagResponse,
    pb.PlaceHoldResponse,
    pb.LiftHoldResponse,
)


def existing(txn: Transaction, thread_id: str) -> ThreadState:
    if not (state := txn.state):
        raise NotFoundError(f"there is no thread {quote(thread_id)}")
    return state


def matcher(request: pb.ListThreadsRequest | pb.WatchRequest) -> Callable[[ThreadState], bool]:
    """Tests the conditions that both requests have."""
    thread_id, status, node, labels = request.thread_id, request.status, request.next, dict(request.labels).items()
    return lambda state: (
        thread_id in ("", state.thread_id)
        and status in (0, state.current.status)
        and (not node or node in state.current.next)
        and labels <= state.labels.items()
    )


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
        for name in ("thread_id", "labels", "fixed_labels", "forked_from", "preview", "tags", "hold"):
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
        row.fixed_labels.extend(state.fixed_labels)
        row.tags.update(state.tags)
        row.preview = state.current.preview if state.current.head_id == row.head_id else ""
        if state.hold:
            row.hold.CopyFrom(views.hold(state.hold))
        if state.origin:
            row.forked_from.thread_id, row.forked_from.checkpoint_id = state.origin
