"""ListNamespaces and DeleteNamespace."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from checkpointd._v1 import memory_pb2 as pb
from checkpointd_server.engine import settings, validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ItemRecord
from checkpointd_server.engine.history import paging
from checkpointd_server.engine.memory import items, namespaces
from checkpointd_server.engine.txn.runner import CallContext, RequestKey, Runner, concurrently, earlier_response
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.txn.wipe import wipe
from checkpointd_server.errors import DataLossError, InvalidArgumentError
from checkpointd_server.stores.base import THREAD_BYTES

_ANY = "*"
_LARGEST_PAGE = 10_000
_DELETE_SECONDS = 3.0
_DELETED_AT_ONCE = 32


def validate_list(request: pb.ListNamespacesRequest) -> None:
    validation.namespace(request.prefix, required=False)
    validation.namespace(request.suffix, required=False)
    for name in ("max_depth", "offset", "page_size"):
        validation.not_negative(name, getattr(request, name))
    validation.text("page token", request.page_token, limit=2 * settings.MAX_NAMESPACE_BYTES)


async def list_namespaces(context: CallContext, request: pb.ListNamespacesRequest) -> pb.ListNamespacesResponse:
    """The index has only hashes, which do not sort as their labels do. So it reads all of them, and sorts them here."""
    context.runner.codec.require(2, "long-term memory")
    prefix, reversed_suffix = tuple(request.prefix), tuple(request.suffix)[::-1]
    query = ["ListNamespaces", context.tenant, prefix, reversed_suffix, request.max_depth]
    after = paging.cursor(query, request.page_token, tuple[str, ...]) if request.page_token else ()
    skip, now = 0 if after else request.offset, await context.runner.now()
    end = skip + min(request.page_size or 100, _LARGEST_PAGE)
    found: dict[tuple[str, ...], tuple[int, int]] = {}
    async for hit in namespaces.hits_under(context, tuple(takewhile(_ANY.__ne__, prefix))):
        if not (state := namespaces.state_of(context, hit)):
            continue
        labels = state.labels[: request.max_depth or None]
        if labels <= after or not (_starts(state.labels, prefix) and _starts(state.labels[::-1], reversed_suffix)):
            continue
        if 0 < state.expires <= now and not await context.runner.read(hit.entry[-THREAD_BYTES:], items.has_live_item):
            continue
        count, size = found.get(labels, (0, 0))
        found[labels] = count + state.items, size + state.size
        if len(found) > 2 * end + 1000:  # What is dropped here cannot come back into the page.
            found = dict(sorted(found.items())[: end + 1])
    response, used = pb.ListNamespacesResponse(), 0
    for position, labels in enumerate(sorted(found)[skip:], skip):
        if position == end or used > settings.PAGE_BYTES:
            response.next_page_token = paging.token(query, list(response.namespaces[-1].labels))
            break
        used += response.namespaces.add(
            labels=labels, item_count=found[labels][0], size_bytes=found[labels][1]
        ).ByteSize()
    return response


def _starts(labels: Sequence[str], pattern: Sequence[str]) -> bool:
    return len(labels) >= len(pattern) and all(
        one in (_ANY, label) for one, label in zip(pattern, labels, strict=False)
    )


def validate_delete(request: pb.DeleteNamespaceRequest) -> None:
    validation.text("request id", request.request_id)
    validation.namespace(request.prefix, required=False)
    if not (request.prefix or request.allow_all):
        raise InvalidArgumentError("the prefix is empty, which would erase every memory: give at least one label")


def audit_delete(request: pb.DeleteNamespaceRequest, response: pb.DeleteNamespaceResponse | None) -> dict[str, object]:
    return {"namespaces": [list(request.prefix)], **({"deleted_items": response.deleted_items} if response else {})}


async def delete_namespace(context: CallContext, request: pb.DeleteNamespaceRequest) -> pb.DeleteNamespaceResponse:
    """The answer is kept under the prefix's own key, so a late retry neither counts nor erases anew."""
    runner, prefix = context.runner, tuple(request.prefix)
    runner.codec.require(2, "long-term memory")
    home, key = keys.namespace(context.tenant, prefix), RequestKey(request.request_id, pb.DeleteNamespaceResponse)
    try:
        if (earlier := await runner.read(home, partial(earlier_response, request=key))) is not None:
            return earlier
    except DataLossError:
        await wipe(runner.store, home, (await runner.store.read(home)).header)
    response, deadline, some = pb.DeleteNamespaceResponse(), time.monotonic() + _DELETE_SECONDS, list[bytes]()

    async def empty_them() -> None:
        for count, is_empty in await concurrently([partial(_empty, runner, one, deadline) for one in some]):
            response.deleted_items += count
            response.has_more |= not is_empty
        some.clear()

    async for hit in namespaces.hits_under(context, prefix):
        if len(some) == _DELETED_AT_ONCE:
            await empty_them()
            if time.monotonic() > deadline:
                response.has_more = True
                break
        some.append(hit.entry[-THREAD_BYTES:])
    await empty_them()

    async def answer(_: Transaction) -> pb.DeleteNamespaceResponse:
        return response

    runner.wake_sweeper.set()
    return await runner.write(home, answer, key, frees=True)


async def _empty(runner: Runner, namespace: bytes, deadline: float) -> tuple[int, bool]:
    """Gives the count of the live items that it has removed, and whether none is left."""
    total = 0
    try:
        while True:
            count, is_empty = await runner.write(namespace, _remove_some, frees=True)
            total += count
            if is_empty or time.monotonic() > deadline:
                return total, is_empty
    except DataLossError:
        await wipe(runner.store, namespace, (await runner.store.read(namespace)).header)
        return total, not (await runner.store.read(namespace)).header


async def _remove_some(txn: Transaction) -> tuple[int, bool]:
    if not (state := txn.header.memory):
        return 0, True
    limit = min(items.REMOVED_AT_A_TIME, items.batch_size(state))
    (records,) = await txn.ranges([keys.under(state.prefix + b"i")._replace(limit=limit)])
    if not records:
        raise DataLossError("a namespace counts items that it does not have")
    stored = {key[-keys.ITEM_HASH_BYTES :]: txn.codec.load(key, sealed, ItemRecord) for key, sealed in records}
    for hashed, item in stored.items():
        items.remove(txn, state, hashed, item)
    items.end_if_empty(txn, state)
    return sum(items.is_live(item, txn.now) for item in stored.values()), not state.items
