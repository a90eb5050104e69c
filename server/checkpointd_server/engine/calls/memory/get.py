"""GetItems and ListItems."""

import struct
from collections.abc import Sequence
from functools import partial

from checkpointd._v1 import memory_pb2 as pb
from checkpointd_server.engine import settings, validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Header, ItemRecord
from checkpointd_server.engine.history import paging
from checkpointd_server.engine.memory import items
from checkpointd_server.engine.txn.runner import CallContext, concurrently
from checkpointd_server.engine.txn.transaction import StaleError, Transaction
from checkpointd_server.errors import DataLossError
from checkpointd_server.stores.base import Span


def validate(request: pb.GetItemsRequest) -> None:
    validation.count("items in one request", len(request.keys), settings.MAX_ITEMS_IN_A_REQUEST)
    for one in request.keys:
        validation.namespace(one.namespace)
        validation.text("key", one.key)


async def get_items(context: CallContext, request: pb.GetItemsRequest) -> pb.GetItemsResponse:
    context.runner.codec.require(2, "long-term memory")
    places = [(tuple(one.namespace), keys.item_hash(one.key)) for one in request.keys]
    wanted: dict[tuple[str, ...], list[bytes]] = {}
    for labels, hashed in places:
        wanted.setdefault(labels, []).append(hashed)
    found: dict[tuple[str, ...], dict[bytes, ItemRecord]] = {}
    now = 0

    async def read(labels: tuple[str, ...], hashes: list[bytes]) -> None:
        def prefetch(header: Header) -> Sequence[Span]:
            return [keys.only(keys.item(header.memory.prefix, hashes[0]))] if header.memory and not hashes[1:] else ()

        async def operation(txn: Transaction) -> None:
            nonlocal now
            now, stored = txn.now, await items.read(txn, hashes)
            found[labels] = {hashed: item for hashed, item in stored.items() if items.is_live(item, txn.now)}

        await context.runner.read(keys.namespace(context.tenant, labels), operation, context.reserve, prefetch)

    await concurrently([partial(read, *one) for one in wanted.items()])
    views = [
        items.view(labels, item) if (item := found[labels].get(hashed)) else pb.Item() for labels, hashed in places
    ]
    if request.refresh:
        await items.refresh(context, views, now)
    return pb.GetItemsResponse(items=views)


def validate_list(request: pb.ListItemsRequest) -> None:
    validation.namespace(request.namespace)
    validation.text("page token", request.page_token)


async def list_items(context: CallContext, request: pb.ListItemsRequest) -> pb.ListItemsResponse:
    context.runner.codec.require(2, "long-term memory")
    labels = tuple(request.namespace)
    query = ["ListItems", context.tenant, labels]
    after = paging.cursor(query, request.page_token, bytes)[: keys.ITEM_HASH_BYTES] if request.page_token else b""
    lacked: set[bytes] = set()

    async def operation(txn: Transaction) -> pb.ListItemsResponse:
        response, size = pb.ListItemsResponse(), 0
        if not (state := txn.header.memory):
            return response
        span, limit = keys.under(state.prefix + b"i"), items.batch_size(state)
        (records,) = await txn.ranges([span._replace(start=span.start + after + b"\x00" * bool(after), limit=limit)])
        stored = {key[-keys.ITEM_HASH_BYTES :]: txn.codec.load(key, sealed, ItemRecord) for key, sealed in records}
        named = {
            hashed: keys.vectors(state.prefix, one.revision, hashed, one.dimensions) for hashed, one in stored.items()
        }
        vectors = await txn.get(named[hashed] for hashed, item in stored.items() if item.vectors)
        for hashed, item in stored.items():
            if items.is_live(item, txn.now):
                view, key = items.view(labels, item), named[hashed]
                if item.vectors and key not in vectors:
                    # The item may have been written again between the two reads. Then it names other vectors next time.
                    if key in lacked:
                        raise DataLossError("an item's vectors are missing from the database: write the item again")
                    lacked.add(key)
                    raise StaleError
                if item.vectors:
                    rows = struct.iter_unpack(f"<{item.dimensions}f", txn.codec.unseal(key, vectors[key]))
                    view.embeddings.extend(pb.Embedding(values=row) for row in rows)
                if (size := size + view.ByteSize()) > settings.PAGE_BYTES and response.items:
                    return response
                response.items.append(view)
            response.next_page_token = paging.token(query, hashed)
        if len(records) < limit:
            response.next_page_token = ""
        return response

    return await context.runner.read(keys.namespace(context.tenant, labels), operation)
