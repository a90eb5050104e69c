"""SearchItems: newest first, or by meaning."""

import asyncio
import importlib
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from itertools import islice
from typing import Annotated, NamedTuple

import msgspec

from checkpointd._v1 import memory_pb2 as pb
from checkpointd_server.engine import settings, validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ItemRecord, NamespaceState
from checkpointd_server.engine.history import paging
from checkpointd_server.engine.memory import filters, items, namespaces
from checkpointd_server.engine.txn.runner import CallContext, concurrently
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import InvalidArgumentError, LimitExceededError
from checkpointd_server.stores.base import MAX_KEY_BYTES, THREAD_BYTES, Hit

_RANKING = "checkpointd_server.engine.memory.ranking"
_EXAMINED_FOR_A_PAGE = 5000
_LARGEST_BATCH = 500
_Cursor = tuple[bytes, Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]]
"""The last index entry without its term, and how many matches to skip after it. A search by meaning has no entry."""


class _Candidate(NamedTuple):
    state: NamespaceState
    item_hash: bytes
    entry: bytes = b""
    """Its place in the walk of the index. It has none by meaning, or if it has moved during the walk."""
    score: float | None = None


def validate(request: pb.SearchItemsRequest) -> None:
    validation.namespace(request.prefix, required=False)
    validation.page(request)
    validation.not_negative("offset", request.offset)
    validation.text("filter", request.filter, limit=settings.MAX_SMALL_VALUE_BYTES)
    if request.HasField("query"):
        validation.embedding(request.query.values)


async def search_items(context: CallContext, request: pb.SearchItemsRequest) -> pb.SearchItemsResponse:
    context.runner.codec.require(2, "long-term memory")
    response = await _page(context, request, now := await context.runner.now())
    if request.refresh:
        await items.refresh(context, response.items, now)
    return response


async def _page(context: CallContext, request: pb.SearchItemsRequest, now: int) -> pb.SearchItemsResponse:
    prefix, matches, by_meaning = (
        tuple(request.prefix),
        filters.compile_filter(request.filter),
        request.HasField("query"),
    )
    query = ["SearchItems", context.tenant, prefix, request.filter, request.query.SerializeToString()]
    after, skip = paging.cursor(query, request.page_token, _Cursor) if request.page_token else (b"", request.offset)
    size = paging.page_size(request.page_size)
    first_batch = min(_LARGEST_BATCH, skip + size + 1)
    if by_meaning:
        batches = _nearest_first(context, prefix, request.query.values, first_batch, now)
    else:
        batches = _newest_first(context, prefix, after, first_batch, looks_back=not (after or skip))
    response, skipped, examined, used = pb.SearchItemsResponse(), 0, 0, 0
    given: set[tuple[tuple[str, ...], bytes]] = set()
    async for batch in batches:
        # Without a filter, an item that cannot have expired need not be read to be skipped.
        unread = 0
        while not matches and skipped < skip and unread < len(batch) and not 0 < batch[unread].state.expires <= now:
            after, skipped, unread = batch[unread].entry, skipped + 1, unread + 1
        async for one, item in _read(context, batch[unread:]):
            has_moved = not (by_meaning or one.entry)
            is_long = bool(one.entry) and examined >= _EXAMINED_FOR_A_PAGE
            is_match = item and _is_match(one, item, now, matches) and (one.state.labels, one.item_hash) not in given
            is_full = item and is_match and used and used + len(item.value) > settings.PAGE_BYTES
            if len(response.items) == size or is_long or is_full:
                left = skip + len(response.items) if by_meaning else skip - skipped
                response.next_page_token = "" if has_moved else paging.token(query, (after, left))
                return response
            after, examined = one.entry, examined + 1
            if item and is_match:
                given.add((one.state.labels, one.item_hash))
                if skipped < skip:
                    skipped += 1
                else:
                    view = items.view(one.state.labels, item)
                    response.items.insert(0 if has_moved else len(response.items), view)
                    used += view.ByteSize()
                    if one.score is not None:
                        response.items[-1].score = one.score
    return response


def _is_match(one: _Candidate, item: ItemRecord, now: int, matches: Callable[[str], bool] | None) -> bool:
    return items.is_live(item, now) and (one.score is None or item.vectors > 0) and (not matches or matches(item.value))


async def _read(
    context: CallContext, batch: Sequence[_Candidate]
) -> AsyncIterator[tuple[_Candidate, ItemRecord | None]]:
    """Gives each candidate with its item, if that is still there. It holds a few megabytes of them at a time."""
    while batch:
        some = batch[: min(items.batch_size(one.state) for one in batch)]
        wanted: dict[tuple[str, ...], list[bytes]] = {}
        for one in some:
            wanted.setdefault(one.state.labels, []).append(one.item_hash)
        reads = [
            partial(context.runner.read, keys.namespace(context.tenant, labels), partial(items.read, hashes=hashes))
            for labels, hashes in wanted.items()
        ]
        found = dict(zip(wanted, await concurrently(reads), strict=True))
        for one in some:
            yield one, found[one.state.labels].get(one.item_hash)
        batch = batch[len(some) :]


async def _newest_first(
    context: CallContext, prefix: tuple[str, ...], after: bytes, count: int, *, looks_back: bool
) -> AsyncIterator[list[_Candidate]]:
    """A write moves an item to the part that the walk has passed. With `looks_back` those come last, oldest first."""
    term, seen = keys.item_term(context.tenant, prefix), set[bytes]()
    front, end = (term + after + b"\x00")[:MAX_KEY_BYTES], keys.under(term).end

    def unseen(hits: list[Hit]) -> list[_Candidate]:
        batch, states = [], dict[bytes, NamespaceState | None]()
        for hit in (hit for hit in hits if hit.entry not in seen):
            seen.add(hit.entry)
            if (namespace := hit.entry[-THREAD_BYTES:]) not in states:
                states[namespace] = namespaces.state_of(context, hit)
            if state := states[namespace]:
                batch.append(_Candidate(state, keys.item_of_entry(hit.entry), hit.entry[len(term) :]))
        return batch

    start = front
    while True:
        yield unseen(hits := await context.runner.store.find(start, end, count))
        if len(hits) < count:
            break
        start, count = hits[-1].entry + b"\x00", min(_LARGEST_BATCH, 4 * count)
    if looks_back and start != front:
        moved = unseen(await context.runner.store.find(front, end, count))
        yield [one._replace(entry=b"") for one in reversed(moved)]


async def _nearest_first(
    context: CallContext, prefix: tuple[str, ...], query: Sequence[float], count: int, now: int
) -> AsyncIterator[list[_Candidate]]:
    states, counts = dict[bytes, NamespaceState](), Counter[int]()
    async for hit in namespaces.hits_under(context, prefix):
        namespace, state = hit.entry[-THREAD_BYTES:], namespaces.state_of(context, hit)
        while state and 0 < state.expires <= now and state.vectors.keys() - {len(query)}:
            state = await context.runner.between_writes(namespace, _without_expired)
        if state and state.vectors:
            states[namespace] = state
            counts.update(state.vectors)
            if counts.total() > settings.MAX_RANKED_VECTORS:
                raise LimitExceededError(
                    "vectors under the prefix", counts.total(), settings.MAX_RANKED_VECTORS, "or more"
                )
    if others := sorted(counts.keys() - {len(query)}):
        raise InvalidArgumentError(
            f"the query has {len(query)} dimensions, and {counts[others[0]]:,} of the vectors under this prefix have"
            f" {others[0]}: search with the model that embedded them, or write those items again"
        )
    if _RANKING not in sys.modules:  # Loading NumPy would hold up the loop, or else every start of the server.
        await asyncio.to_thread(importlib.import_module, _RANKING)
    from checkpointd_server.engine.memory.ranking import rank

    ranked = await rank(context, list(states.values()), query)
    while some := list(islice(ranked, count)):
        yield [_Candidate(states[one.namespace], one.item_hash, b"", one.score) for one in some]
        count = min(_LARGEST_BATCH, 4 * count)


async def _without_expired(txn: Transaction) -> NamespaceState | None:
    """An item that has expired must not get a query refused for its dimensions."""
    if state := txn.header.memory:
        await items.free_expired(txn, state)
    return txn.header.memory
