"""Tag and Untag."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import settings, validation
from checkpointd_server.engine.format.records import ThreadState
from checkpointd_server.engine.history import conditions, lineage, retention
from checkpointd_server.engine.history.rows import existing, write_thread
from checkpointd_server.engine.history.tree import load_tree
from checkpointd_server.engine.txn.runner import CallContext, RequestKey
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import NotFoundError, quote


def validate(request: pb.TagRequest | pb.UntagRequest) -> None:
    validation.write(request)
    validation.text("tag", request.name, required=True)
    if isinstance(request, pb.TagRequest):
        validation.text("checkpoint id", request.checkpoint_id)


def audit(request: pb.TagRequest | pb.UntagRequest, response: pb.TagResponse | None) -> dict[str, object]:
    """A tag's name is the user's text, so the log does not have it."""
    return {"checkpoint_id": response.thread.tags.get(request.name, "")} if isinstance(response, pb.TagResponse) else {}


async def tag(context: CallContext, request: pb.TagRequest) -> pb.TagResponse:
    async def operation(txn: Transaction) -> ThreadState:
        txn.codec.require(2, "a tag")
        state = existing(txn, request.thread_id)
        _check_expected(txn, state, request)
        checkpoint_id = request.checkpoint_id or state.current.head_id
        # A finished head has all of its state. Under any other, a subgraph may have gone on past what it needs.
        if not checkpoint_id or checkpoint_id != state.current.head_id or state.current.next:
            lineage.find_point(await load_tree(txn, state.current), state, checkpoint_id)
        if state.tags.get(request.name, checkpoint_id) != checkpoint_id:
            _let_go(txn, state)
        state.tags[request.name] = checkpoint_id
        validation.count("tags of a thread", len(state.tags), settings.MAX_TAGS)
        return state

    return await write_thread(context, request.thread_id, RequestKey(request.request_id, pb.TagResponse), operation)


async def untag(context: CallContext, request: pb.UntagRequest) -> pb.UntagResponse:
    async def operation(txn: Transaction) -> ThreadState:
        state = existing(txn, request.thread_id)
        _check_expected(txn, state, request)
        if not state.tags.pop(request.name, None):
            raise NotFoundError(f"the thread {quote(request.thread_id)} has no tag {quote(request.name)}")
        _let_go(txn, state)
        return state

    return await write_thread(context, request.thread_id, RequestKey(request.request_id, pb.UntagResponse), operation)


def _check_expected(txn: Transaction, state: ThreadState, request: pb.TagRequest | pb.UntagRequest) -> None:
    if request.HasField("expected_checkpoint_id") and request.expected_checkpoint_id != state.tags.get(
        request.name, ""
    ):
        raise conditions.conflict(
            txn, f"the tag {quote(request.name)} has changed since it was read: read the thread again"
        )


def _let_go(txn: Transaction, state: ThreadState) -> None:
    if retention.keep_last(txn, state):
        retention.trim_soon(txn, state)
