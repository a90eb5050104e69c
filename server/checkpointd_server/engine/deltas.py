"""ListDeltas: the ancestors' values and writes that a delta key is rebuilt from."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import history as stored
from checkpointd_server.engine import keys, paging, views
from checkpointd_server.engine.download import Download
from checkpointd_server.engine.history import Step
from checkpointd_server.engine.reads import Generation, Place, sharing_of
from checkpointd_server.engine.records import CheckpointRecord, History, Stored, Write, WritesRecord
from checkpointd_server.engine.runner import Runner
from checkpointd_server.engine.settings import PAGE_BYTES
from checkpointd_server.engine.transaction import Transaction
from checkpointd_server.errors import InvalidArgumentError, NotFoundError, quote

_ANCESTORS_FOR_A_PAGE = 5000

_Found = tuple[str, dict[str, Stored], list[tuple[WritesRecord, list[Write]]]]


async def list_deltas(runner: Runner, tenant: str, request: pb.ListDeltasRequest) -> pb.ListDeltasResponse:
    names = list(dict.fromkeys(request.keys))
    query = ["ListDeltas", tenant, request.thread_id, request.namespace, request.checkpoint_id, names]
    cursor = None
    if request.page_token:
        cursor = paging.cursor(query, request.page_token, tuple[bytes, Generation, str, list[int], Place])

    async def operation(txn: Transaction) -> pb.ListDeltasResponse:
        response = pb.ListDeltasResponse()
        history = await stored.open_generation(txn, cursor[1] if cursor else request.generation)
        start_id = cursor[2] if cursor else request.checkpoint_id
        start = await stored.find_step(txn, history, request.namespace, start_id) if history else None
        # An empty answer would rebuild an empty state, for a checkpoint that the caller has just read.
        if start_id and not (history and start and (not cursor or cursor[0] == history.space)):
            raise NotFoundError(f"there is no checkpoint {quote(start_id)}: it may have been pruned or deleted")
        if not txn.life or not history or not start:
            return response
        ended = set(cursor[3]) if cursor else set()
        open_keys = {name for at, name in enumerate(names) if at not in ended}
        walked = cursor[4] if cursor else 0
        child, ancestors, found, size = start.checkpoint, _Ancestors(txn, history), list[_Found](), 0
        for _ in range(_ANCESTORS_FOR_A_PAGE):
            if not open_keys or not (parent := await ancestors.parent_of(child)):
                break
            if (walked := walked + 1) > history.checkpoints:
                raise InvalidArgumentError("the checkpoint's parents form a cycle")
            seeds = {key: value for key, value in parent.checkpoint.values.items() if key in open_keys}
            tasks = stored.merge_writes(
                one for one in parent.deliveries if stored.feeds(one, child.sequence, child.run_id)
            )
            tasks = [(task, some) for task, writes in tasks if (some := [w for w in writes if w.key in open_keys])]
            if seeds or tasks:
                found.append((parent.checkpoint.id, seeds, tasks))
                size += sum(100 + (len(one) if isinstance(one, bytes) else one[1]) for one in _values(found[-1]))
            open_keys -= seeds.keys()
            child = parent.checkpoint
            if size > PAGE_BYTES:
                break
        if open_keys and await ancestors.parent_of(child):
            generation = cursor[1] if cursor else stored.generation_number(txn.life, request.generation)
            done = [at for at, name in enumerate(names) if name not in open_keys]
            response.next_page_token = paging.token(query, (history.space, generation, child.id, done, walked))
        await _fill(response, found, Download(txn, history.space, sharing_of(request)))
        return response

    return await runner.read(keys.thread(tenant, request.thread_id), operation)


def _values(found: _Found) -> list[Stored]:
    return [*found[1].values(), *(write.value for _, writes in found[2] for write in writes)]


async def _fill(response: pb.ListDeltasResponse, found: list[_Found], download: Download) -> None:
    await download.prepare(value for one in found for value in _values(one))
    for checkpoint_id, seeds, tasks in found:
        view = response.ancestors.add(id=checkpoint_id)
        for key, value in seeds.items():
            download.add(view.values[key], value)
        for delivery, writes in tasks:
            views.fill_writes(view.writes.add(), delivery, writes, download)
    await download.finish(response.definitions.add)


class _Ancestors:
    """Follows parents. They are mostly the checkpoints just before, so it reads those in growing batches."""

    def __init__(self, txn: Transaction, history: History) -> None:
        self._txn, self._history = txn, history
        self._near: dict[str, Step] = {}
        self._batch = 16

    async def parent_of(self, child: CheckpointRecord) -> Step | None:
        if not child.parent_id:
            return None
        if child.parent_id not in self._near:
            span = keys.newest_first(self._history.space, child.namespace, child.sequence, self._batch)
            steps = await stored.steps_at(self._txn, self._history, (await self._txn.ranges([span]))[0])
            self._near = {step.checkpoint.id: step for step in steps}
            self._batch = min(512, self._batch * 4)
        return self._near.get(child.parent_id) or await stored.find_step(
            self._txn, self._history, child.namespace, child.parent_id
        )
