"""WriteItems."""

import os
import struct
from functools import partial

from checkpointd._v1 import memory_pb2 as pb
from checkpointd_server.engine import settings, validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ItemRecord, NamespaceState
from checkpointd_server.engine.memory import filters, items
from checkpointd_server.engine.txn.runner import CallContext, RequestKey, concurrently
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import ConflictError, InvalidArgumentError, LimitExceededError, quote


def _place(write: pb.ItemWrite) -> pb.Item | pb.ItemKey:
    return write.put if write.HasField("put") else write.delete


def validate(request: pb.WriteItemsRequest) -> None:
    validation.text("request id", request.request_id)
    validation.count("items in one request", len(request.writes), settings.MAX_ITEMS_IN_A_REQUEST)
    for write in request.writes:
        validation.namespace(_place(write).namespace)
        validation.text("key", _place(write).key)
        validation.not_negative("expected_revision", write.expected_revision)
        if write.HasField("put"):
            _validate_item(write.put)
    if (size := request.ByteSize()) > settings.COMMIT_BYTES:
        raise LimitExceededError("items in one request", size, settings.COMMIT_BYTES)
    is_conditional = any(write.HasField("expected_revision") for write in request.writes)
    if is_conditional and len({tuple(_place(write).namespace) for write in request.writes}) > 1:
        raise InvalidArgumentError("a request with a condition must keep to one namespace, as only that is atomic")


def _validate_item(item: pb.Item) -> None:
    validation.text("item's value", item.value, limit=settings.MAX_ITEM_BYTES)
    filters.parse_map("item's value", item.value)
    for field, value in item.ListFields():
        if field.name.endswith("_time"):
            validation.time(field.name, value)
        elif field.name == "ttl":
            validation.duration("ttl", value)
            if not value.ToMicroseconds():
                raise InvalidArgumentError("an item's ttl must be above zero: leave it out for one that never expires")
    sizes = [len(one.values) for one in item.embeddings]
    if 4 * sum(sizes) > settings.MAX_EMBEDDING_BYTES:
        raise LimitExceededError("vectors of an item", 4 * sum(sizes), settings.MAX_EMBEDDING_BYTES)
    if len(set(sizes)) > 1:
        raise InvalidArgumentError("the vectors of an item differ in their dimensions")
    for one in item.embeddings:
        validation.embedding(one.values)


def audit(request: pb.WriteItemsRequest, _: object) -> dict[str, object] | None:
    deletes = [tuple(write.delete.namespace) for write in request.writes if write.HasField("delete")]
    return {"namespaces": list(dict.fromkeys(deletes)), "deletes": len(deletes)} if deletes else None


async def write_items(context: CallContext, request: pb.WriteItemsRequest) -> pb.WriteItemsResponse:
    runner, revisions = context.runner, [0] * len(request.writes)
    runner.codec.require(2, "long-term memory")
    by_namespace: dict[tuple[str, ...], dict[int, pb.ItemWrite]] = {}
    for position, write in enumerate(request.writes):
        by_namespace.setdefault(tuple(_place(write).namespace), {})[position] = write
    # The namespaces commit side by side, and a search must still show the writes in the request's order.
    began = await runner.now() if len(by_namespace) > 1 else 0

    async def commit(labels: tuple[str, ...], writes: dict[int, pb.ItemWrite]) -> None:
        response = await runner.write(
            keys.namespace(context.tenant, labels),
            partial(_apply, context.tenant, labels, writes, began),
            RequestKey(request.request_id, pb.WriteItemsResponse),
            frees=not any(write.HasField("put") for write in writes.values()),
        )
        for position, revision in zip(writes, response.revisions, strict=False):
            revisions[position] = revision

    await concurrently([partial(commit, *one) for one in by_namespace.items()])
    if any(write.HasField("delete") for write in request.writes):
        runner.wake_sweeper.set()
    return pb.WriteItemsResponse(revisions=revisions)


async def _apply(
    tenant: str, labels: tuple[str, ...], writes: dict[int, pb.ItemWrite], began: int, txn: Transaction
) -> pb.WriteItemsResponse:
    header, response = txn.header, pb.WriteItemsResponse()
    hashes = [keys.item_hash(_place(write).key) for write in writes.values()]
    stored = await items.read(txn, dict.fromkeys(hashes))
    live = {hashed: item for hashed, item in stored.items() if items.is_live(item, txn.now)}
    vectors: dict[bytes, bytes] = {}
    for (position, write), hashed in zip(writes.items(), hashes, strict=True):
        old = live.pop(hashed, None)
        revision = old.revision if old else 0
        if write.HasField("expected_revision") and write.expected_revision != revision:
            found = f"is at revision {revision}" if old else "does not exist (revision 0)"
            message = f"the item {quote(_place(write).key)} {found}, not at {write.expected_revision}: read it again"
            raise ConflictError(message, revision=revision, head_id="")
        if write.HasField("put"):
            revision = header.last_revision = max(header.last_revision + 1, (began or txn.now) + position)
            live[hashed] = _record(write.put, old, revision, txn.now)
            vectors[hashed] = b"".join(struct.pack(f"<{len(one.values)}f", *one.values) for one in write.put.embeddings)
        response.revisions.append(revision)
    # The first byte keeps the prefix apart from that of the idempotency records.
    state = header.memory = header.memory or NamespaceState(b"m" + os.urandom(keys.PREFIX_BYTES - 1), tenant, labels)
    for hashed, item in stored.items():
        items.remove(txn, state, hashed, item)
    for hashed, item in live.items():
        items.add(txn, state, hashed, item, vectors[hashed])
    items.end_if_empty(txn, state)
    return response


def _record(item: pb.Item, old: ItemRecord | None, revision: int, now: int) -> ItemRecord:
    ttl, updated = item.ttl.ToMicroseconds(), item.update_time.ToMicroseconds() or revision
    return ItemRecord(
        key=item.key,
        value=item.value,
        revision=revision,
        created=item.create_time.ToMicroseconds() or (old.created if old else updated),
        updated=updated,
        ttl=ttl,
        expires=item.expire_time.ToMicroseconds() or (now + ttl if ttl else 0),
        vectors=len(item.embeddings),
        dimensions=len(item.embeddings[0].values) if item.embeddings else 0,
    )
