"""Get and List."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import history as stored
from checkpointd_server.engine import keys, metadata, paging, records, revisions, views
from checkpointd_server.engine.download import Download
from checkpointd_server.engine.history import Step
from checkpointd_server.engine.records import Header, History
from checkpointd_server.engine.runner import Runner
from checkpointd_server.engine.settings import PAGE_BYTES
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.stores.base import Span

_BATCH = 100
_EXAMINED_FOR_A_PAGE = 2000

Place = Annotated[int, msgspec.Meta(ge=0, lt=1 << 40)]
Generation = Annotated[int, msgspec.Meta(ge=1, lt=1 << 31)]


def sharing_of(request: pb.GetRequest | pb.ListRequest | pb.ListDeltasRequest) -> pb.Sharing | None:
    return request.sharing if request.HasField("sharing") else None


async def get(runner: Runner, tenant: str, request: pb.GetRequest) -> pb.GetResponse:
    def prefetch(header: Header) -> Sequence[Span]:
        if not header.life or request.generation:
            return ()
        return [stored.first_span(header.life.history, request.namespace, request.checkpoint_id)]

    async def operation(txn: Transaction) -> pb.GetResponse:
        if request.HasField("lease_id"):
            revisions.check_lease(txn, request.lease_id)
        response = pb.GetResponse(revision=txn.revision, head_id=txn.life.history.head_id if txn.life else "")
        history = await stored.open_generation(txn, request.generation)
        if history and (step := await stored.find_step(txn, history, request.namespace, request.checkpoint_id)):
            download = Download(txn, history.space, sharing_of(request))
            await views.prepare(download, [step])
            views.fill_checkpoint(response.checkpoint, step, download)
            await download.finish(response.definitions.add)
        return response

    return await runner.read(keys.thread(tenant, request.thread_id), operation, prefetch)


async def list_checkpoints(runner: Runner, tenant: str, request: pb.ListRequest) -> pb.ListResponse:
    namespace = request.namespace if request.HasField("namespace") else None
    wanted = metadata.parse(request.filter, "filter")
    query = ["List", tenant, request.thread_id, namespace, request.generation, request.before_id, wanted]
    cursor = None
    if request.page_token:
        cursor = paging.cursor(query, request.page_token, tuple[bytes, Generation, Place, str])
    size, state = paging.page_size(request.page_size), not request.omit_state

    async def operation(txn: Transaction) -> pb.ListResponse:
        response = pb.ListResponse(revision=txn.revision)
        history = await stored.open_generation(txn, cursor[1] if cursor else request.generation)
        if not txn.life or not history or (cursor and cursor[0] != history.space):
            return response
        below, below_id = cursor[2:] if cursor else await _start(txn, history, namespace, request.before_id)
        generation = cursor[1] if cursor else stored.generation_number(txn.life, request.generation)
        download = Download(txn, history.space, sharing_of(request))
        examined, more = 0, True
        while more and examined < _EXAMINED_FOR_A_PAGE and len(response.checkpoints) < size:
            count = _BATCH if wanted or below_id else min(_BATCH, size - len(response.checkpoints))
            steps, more = await _older(txn, history, namespace, below, count)
            examined += len(steps)
            chosen = [step for step in steps if not below_id or step.checkpoint.id < below_id]
            chosen = await _matching(txn, history, chosen, wanted)
            await views.prepare(download, chosen[: size - len(response.checkpoints)], state=state)
            for step in chosen:
                if len(response.checkpoints) == size or _is_full(download, step, request, bool(response.checkpoints)):
                    below, more, examined = step.checkpoint.sequence + 1, True, _EXAMINED_FOR_A_PAGE
                    break
                views.fill_checkpoint(response.checkpoints.add(), step, download, state=state)
            else:
                below = steps[-1].checkpoint.sequence if steps else 0
        await download.finish(response.definitions.add)
        if more:
            response.next_page_token = paging.token(query, (history.space, generation, below, below_id))
        return response

    return await runner.read(keys.thread(tenant, request.thread_id), operation)


def _is_full(download: Download, step: Step, request: pb.ListRequest, started: bool) -> bool:
    """A page of whole values ends before the step that would overfill it. Shared ones are seldom their full size."""
    values = [step.checkpoint.metadata] if request.omit_state else step.stored_values()
    sizes = (len(value) if isinstance(value, bytes) else value[1] for value in values if value)
    return started and download.bytes + (0 if request.HasField("sharing") else sum(sizes)) > PAGE_BYTES


async def _start(txn: Transaction, history: History, namespace: str | None, before_id: str) -> tuple[int, str]:
    """The bounds of the first page: on commit order, and on ids."""
    if before_id and (step := await stored.find_step(txn, history, namespace or "", before_id)):
        return step.checkpoint.sequence, ""
    return history.sequence + 1, before_id


async def _older(
    txn: Transaction, history: History, namespace: str | None, below: int, count: int
) -> tuple[list[Step], bool]:
    """The newest steps below a place in commit order, and whether there are more."""
    sources = ("", None) if namespace is None else (namespace,)
    found = await txn.ranges([keys.newest_first(history.space, one, below, count + 1) for one in sources])
    order = sorted((record for some in found for record in some), key=lambda record: -keys.sequence_of(record[0]))
    if not namespace and history.head_id and below > history.sequence and not found[0]:
        raise records.missing("the order of the checkpoints")
    return await stored.steps_at(txn, history, order[:count]), len(order) > count


async def _matching(txn: Transaction, history: History, steps: list[Step], wanted: dict[str, Any]) -> list[Step]:
    if not wanted:
        return steps
    download, values = Download(txn, history.space), [pb.Value() for _ in steps]
    await views.prepare(download, steps, state=False)
    for step, value in zip(steps, values, strict=True):
        download.add(value, step.checkpoint.metadata or b"")
    await download.finish()
    return [step for step, value in zip(steps, values, strict=True) if metadata.matches(metadata.parse(value), wanted)]
