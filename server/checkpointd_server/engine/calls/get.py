"""Get."""

from collections.abc import Sequence

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Header
from checkpointd_server.engine.history import checkpoints, conditions, views
from checkpointd_server.engine.txn.runner import CallContext
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values.read import ValueReader
from checkpointd_server.errors import DataLossError
from checkpointd_server.stores.base import Span


def validate(request: pb.GetRequest) -> None:
    validation.read(request)
    validation.text("checkpoint id", request.checkpoint_id)


async def get(context: CallContext, request: pb.GetRequest) -> pb.GetResponse:
    def prefetch(header: Header) -> Sequence[Span]:
        if not header.state or request.generation:
            return ()
        return [checkpoints.first_span(header.state.current, request.namespace, request.checkpoint_id)]

    async def operation(txn: Transaction) -> tuple[pb.GetResponse, str]:
        if request.HasField("lease_id"):
            conditions.check_lease(txn, request.lease_id)
        response = pb.GetResponse(revision=txn.revision, head_id=txn.state.current.head_id if txn.state else "")
        if generation := await checkpoints.open_generation(txn, request.generation):
            found = await checkpoints.find(txn, generation, request.namespace, request.checkpoint_id)
            if found and not found.record.pruned:
                reader = ValueReader(txn, generation.prefix, views.sharing_of(request))
                await views.prepare(reader, [found])
                views.fill_checkpoint(response.checkpoint, found, reader)
                await reader.finish(response.definitions.add)
        return response, _result(txn, request, response)

    runner, thread = context.runner, keys.thread(context.tenant, request.thread_id)
    counts = not (request.namespace or request.generation)
    try:
        response, result = await runner.read(thread, operation, context.reserve, prefetch)
    except DataLossError:
        runner.loads["damaged"] += counts
        raise
    runner.loads[result] += counts
    return response


def _result(txn: Transaction, request: pb.GetRequest, response: pb.GetResponse) -> str:
    """Tells a new conversation from one that could not go on. A thread that has gone leaves its header for a while."""
    if response.HasField("checkpoint"):
        return "resumed"
    if not txn.state and txn.header.last_revision:
        return "thread_gone"
    return "checkpoint_gone" if request.checkpoint_id else "new"
