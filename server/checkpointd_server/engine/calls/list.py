"""List."""

from typing import Any

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import missing
from checkpointd_server.engine.format.records import Generation
from checkpointd_server.engine.history import checkpoints, paging, views
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint
from checkpointd_server.engine.settings import PAGE_BYTES
from checkpointd_server.engine.txn.runner import CallContext
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import metadata
from checkpointd_server.engine.values.read import ValueReader

_BATCH = 100
_EXAMINED_FOR_A_PAGE = 2000
_Cursor = tuple[bytes, paging.GenerationNumber, paging.Position, str]
"""The generation's prefix and number, and the bounds on commit order and on ids."""


def validate(request: pb.ListRequest) -> None:
    validation.read(request)
    validation.page(request)
    validation.text("checkpoint id", request.before_id)
    if request.HasField("filter"):
        validation.small_value("filter", request.filter)


async def list_checkpoints(context: CallContext, request: pb.ListRequest) -> pb.ListResponse:
    namespace = request.namespace if request.HasField("namespace") else None
    wanted = metadata.parse(request.filter, "filter")
    query = ["List", context.tenant, request.thread_id, namespace, request.generation, request.before_id, wanted]
    cursor: _Cursor | None = paging.cursor(query, request.page_token, _Cursor) if request.page_token else None
    size, state = paging.page_size(request.page_size), not request.omit_state

    async def operation(txn: Transaction) -> pb.ListResponse:
        response = pb.ListResponse(revision=txn.revision)
        page = response.checkpoints
        generation = await checkpoints.open_generation(txn, cursor[1] if cursor else request.generation)
        if not txn.state or not generation or (cursor and cursor[0] != generation.prefix):
            return response
        below, below_id = cursor[2:] if cursor else await _start(txn, generation, namespace, request.before_id)
        number = cursor[1] if cursor else checkpoints.generation_number(txn.state, request.generation)
        reader = ValueReader(txn, generation.prefix, views.sharing_of(request))
        examined, more = 0, True
        while more and examined < _EXAMINED_FOR_A_PAGE and len(page) < size:
            count = _BATCH if wanted or below_id or examined else min(_BATCH, size)
            older, more = await _older(txn, generation, namespace, below, count)
            examined += len(older)
            chosen = [one for one in older if not one.record.pruned and (not below_id or one.record.id < below_id)]
            chosen = await _matching(txn, generation, chosen, wanted)
            await views.prepare(reader, chosen[: size - len(page)], state=state)
            for one in chosen:
                if len(page) == size or (page and _would_overfill(reader, one, request)):
                    below, more, examined = one.record.sequence + 1, True, _EXAMINED_FOR_A_PAGE
                    break
                views.fill_checkpoint(page.add(), one, reader, state=state)
            else:
                below = older[-1].record.sequence if older else 0
        await reader.finish(response.definitions.add)
        if more:
            response.next_page_token = paging.token(query, (generation.prefix, number, below, below_id))
        return response

    return await context.runner.read(keys.thread(context.tenant, request.thread_id), operation, context.reserve)


def _would_overfill(reader: ValueReader, one: StoredCheckpoint, request: pb.ListRequest) -> bool:
    """Shared values seldom take their full size, so only whole ones are counted ahead."""
    values = [one.record.metadata] if request.omit_state else one.values()
    return reader.bytes + (0 if request.HasField("sharing") else checkpoints.size_of(values)) > PAGE_BYTES


async def _start(txn: Transaction, generation: Generation, namespace: str | None, before_id: str) -> tuple[int, str]:
    """The bounds of the first page: on commit order, and on ids."""
    if before_id and (found := await checkpoints.find(txn, generation, namespace or "", before_id)):
        return found.record.sequence, ""
    return generation.sequence + 1, before_id


async def _older(
    txn: Transaction, generation: Generation, namespace: str | None, below: int, count: int
) -> tuple[list[StoredCheckpoint], bool]:
    """The newest checkpoints below a place in commit order, and whether there are more."""
    sources = ("", None) if namespace is None else (namespace,)
    found = await txn.ranges([keys.newest_first(generation.prefix, one, below, count + 1) for one in sources])
    order = sorted((record for some in found for record in some), key=lambda record: -keys.sequence_of(record[0]))
    if not namespace and generation.head_id and below > generation.sequence and not found[0]:
        raise missing("the order of the checkpoints")
    return await checkpoints.named_by(txn, generation, order[:count]), len(order) > count


async def _matching(
    txn: Transaction, generation: Generation, some: list[StoredCheckpoint], wanted: dict[str, Any]
) -> list[StoredCheckpoint]:
    if not wanted:
        return some
    reader, values = ValueReader(txn, generation.prefix), [pb.Value() for _ in some]
    await views.prepare(reader, some, state=False)
    for one, value in zip(some, values, strict=True):
        reader.add(value, one.record.metadata or b"")
    await reader.finish()
    return [one for one, value in zip(some, values, strict=True) if metadata.matches(metadata.parse(value), wanted)]
