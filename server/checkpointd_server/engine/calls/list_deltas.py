"""ListDeltas: the ancestors' values and writes that a delta key is rebuilt from."""

from typing import NamedTuple

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import settings, validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import missing
from checkpointd_server.engine.format.records import CheckpointRecord, Generation, StoredValue, Write, WritesRecord
from checkpointd_server.engine.history import checkpoints, paging, views
from checkpointd_server.engine.history.checkpoints import StoredCheckpoint
from checkpointd_server.engine.txn.runner import CallContext
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values.read import ValueReader
from checkpointd_server.errors import InvalidArgumentError, NotFoundError, quote

_ANCESTORS_FOR_A_PAGE = 5000
_Cursor = tuple[bytes, paging.GenerationNumber, str, list[int], paging.Position]
"""The generation's prefix and number, the last ancestor, which keys have ended, and how many ancestors there were."""


class _Contribution(NamedTuple):
    """What one ancestor adds to the keys."""

    checkpoint_id: str
    snapshots: dict[str, StoredValue]
    tasks: list[tuple[WritesRecord, list[Write]]]

    def values(self) -> list[StoredValue]:
        return [*self.snapshots.values(), *(write.value for _, writes in self.tasks for write in writes)]


def validate(request: pb.ListDeltasRequest) -> None:
    validation.read(request)
    validation.text("checkpoint id", request.checkpoint_id)
    validation.text("page token", request.page_token, limit=4 * settings.MAX_NAMESPACE_BYTES)
    validation.count("keys", len(request.keys), settings.MAX_LIST_ITEMS)
    validation.text("key", *request.keys, limit=settings.MAX_STATE_KEY_BYTES)


async def list_deltas(context: CallContext, request: pb.ListDeltasRequest) -> pb.ListDeltasResponse:
    names = list(dict.fromkeys(request.keys))
    query = ["ListDeltas", context.tenant, request.thread_id, request.namespace, request.checkpoint_id, names]
    cursor: _Cursor | None = paging.cursor(query, request.page_token, _Cursor) if request.page_token else None

    async def operation(txn: Transaction) -> pb.ListDeltasResponse:
        response = pb.ListDeltasResponse()
        generation = await checkpoints.open_generation(txn, cursor[1] if cursor else request.generation)
        start = await _start(txn, generation, request, cursor)
        if not txn.state or not generation or not start:
            return response
        ended, walked = (set(cursor[3]), cursor[4]) if cursor else (set(), 0)
        open_keys = {name for at, name in enumerate(names) if at not in ended}
        child, ancestors, found, size = start.record, _Ancestors(txn, generation), list[_Contribution](), 0
        last = walked + _ANCESTORS_FOR_A_PAGE
        while open_keys and (parent := await ancestors.parent_of(child, open_keys)):
            if size > settings.PAGE_BYTES or walked == last:
                number = cursor[1] if cursor else checkpoints.generation_number(txn.state, request.generation)
                done = [at for at, name in enumerate(names) if name not in open_keys]
                response.next_page_token = paging.token(query, (generation.prefix, number, child.id, done, walked))
                break
            if (walked := walked + 1) > generation.checkpoints:
                raise InvalidArgumentError("the checkpoint's parents form a cycle")
            if values := (contribution := _contribution(parent, child, open_keys)).values():
                found.append(contribution)
                size += 100 * len(values) + checkpoints.size_of(values)
            open_keys -= contribution.snapshots.keys()
            child = parent.record
        await _fill(response, found, ValueReader(txn, generation.prefix, views.sharing_of(request)))
        return response

    return await context.runner.read(keys.thread(context.tenant, request.thread_id), operation, context.reserve)


async def _start(
    txn: Transaction, generation: Generation | None, request: pb.ListDeltasRequest, cursor: _Cursor | None
) -> StoredCheckpoint | None:
    """Where the page starts. If the named checkpoint is gone, an empty answer would rebuild an empty state."""
    asked = await checkpoints.find(txn, generation, request.namespace, request.checkpoint_id) if generation else None
    if not asked and not request.checkpoint_id and not cursor:
        return None
    # A prune between two pages may have cut the rest of the chain, unless the checkpoint itself has stayed.
    if generation and asked and not asked.record.pruned:
        if not cursor:
            return asked
        if cursor[0] == generation.prefix and (
            start := await checkpoints.find(txn, generation, request.namespace, cursor[2])
        ):
            return start
    raise NotFoundError(f"there is no checkpoint {quote(request.checkpoint_id)}: it may have been pruned or deleted")


def _contribution(parent: StoredCheckpoint, child: CheckpointRecord, open_keys: set[str]) -> _Contribution:
    snapshots = {key: value for key, value in parent.record.values.items() if key in open_keys}
    merged = checkpoints.merge_writes(record for record in parent.writes if checkpoints.feeds(record, child))
    tasks = [(task, some) for task, writes in merged if (some := [one for one in writes if one.key in open_keys])]
    return _Contribution(parent.record.id, snapshots, tasks)


async def _fill(response: pb.ListDeltasResponse, found: list[_Contribution], reader: ValueReader) -> None:
    await reader.prepare(value for one in found for value in one.values())
    for checkpoint_id, snapshots, tasks in found:
        view = response.ancestors.add(id=checkpoint_id)
        for key, value in snapshots.items():
            reader.add(view.values[key], value)
        for task, writes in tasks:
            views.fill_writes(view.writes.add(), task, writes, reader)
    await reader.finish(response.definitions.add)


class _Ancestors:
    """Follows parents. They are mostly the checkpoints just before, so it reads those in growing batches."""

    def __init__(self, txn: Transaction, generation: Generation) -> None:
        self._txn, self._generation = txn, generation
        self._near: dict[str, StoredCheckpoint] = {}
        self._batch = 16

    async def parent_of(self, child: CheckpointRecord, open_keys: set[str]) -> StoredCheckpoint | None:
        """None where the chain ends. Prune and Fork end one only where no delta key needs more."""
        if not child.parent_id:
            return None
        txn, generation = self._txn, self._generation
        if child.parent_id not in self._near:
            span = keys.newest_first(generation.prefix, child.namespace, child.sequence, self._batch)
            near = await checkpoints.named_by(txn, generation, (await txn.ranges([span]))[0])
            self._near = {one.record.id: one for one in near}
            self._batch = min(512, self._batch * 4)
        parent = self._near.get(child.parent_id) or await checkpoints.find(
            txn, generation, child.namespace, child.parent_id
        )
        if not parent and child.had_parent and not open_keys.isdisjoint(child.delta_keys):
            raise missing(f"the checkpoint {quote(child.parent_id)}, which a delta key is rebuilt from,")
        return parent
