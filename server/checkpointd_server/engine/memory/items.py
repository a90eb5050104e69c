"""The items of one namespace: reading them, replacing them, and their time to live."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from checkpointd._v1 import memory_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import ItemRecord, NamespaceState
from checkpointd_server.engine.settings import SECOND
from checkpointd_server.engine.txn.runner import CallContext
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import StoreFullError
from checkpointd_server.stores.base import Span

REMOVED_AT_A_TIME = 200
_READ_BYTES = 2 << 20


def is_live(item: ItemRecord, now: int) -> bool:
    return not 0 < item.expires <= now


def batch_size(state: NamespaceState) -> int:
    """How many items to read at once. It is a guess from their mean size."""
    return max(1, min(500, _READ_BYTES * state.items // (state.size or 1)))


async def read(txn: Transaction, hashes: Iterable[bytes]) -> dict[bytes, ItemRecord]:
    """Gives those that are stored, by hash. Some may have expired."""
    if not (state := txn.header.memory):
        return {}
    wanted, found, step = [keys.item(state.prefix, one) for one in hashes], dict[bytes, ItemRecord](), batch_size(state)
    for first in range(0, len(wanted), step):
        for key, sealed in (await txn.get(wanted[first : first + step])).items():
            item = found[key[-keys.ITEM_HASH_BYTES :]] = txn.codec.load(key, sealed, ItemRecord)
            txn.reserve(len(item.value))
    return found


def add(txn: Transaction, state: NamespaceState, hashed: bytes, item: ItemRecord, vectors: bytes) -> None:
    key = keys.item(state.prefix, hashed)
    txn.put(key, txn.codec.dump(key, item))
    txn.added_entries |= keys.item_entries(state.tenant, state.labels, item.updated, hashed)
    if vectors:
        key = keys.vectors(state.prefix, item.revision, hashed, item.dimensions)
        txn.put(key, txn.codec.seal(key, vectors, compress_from=len(vectors) + 1))
    if item.expires:
        _put_expiry(txn, state, hashed, item)
    _count(state, hashed, item, 1)


def remove(txn: Transaction, state: NamespaceState, hashed: bytes, item: ItemRecord) -> None:
    txn.delete(keys.item(state.prefix, hashed))
    txn.removed_entries |= keys.item_entries(state.tenant, state.labels, item.updated, hashed)
    if item.vectors:
        txn.delete(keys.vectors(state.prefix, item.revision, hashed, item.dimensions))
    if item.expires:
        txn.delete(keys.expiry(state.prefix, item.expires, hashed))
    _count(state, hashed, item, -1)


def end_if_empty(txn: Transaction, state: NamespaceState) -> None:
    if not state.items:
        txn.header.memory = None
        txn.new_epoch()


def _put_expiry(txn: Transaction, state: NamespaceState, hashed: bytes, item: ItemRecord) -> None:
    key = keys.expiry(state.prefix, item.expires, hashed)
    txn.put(key, txn.codec.seal(key, b""))
    state.expires = min(state.expires or item.expires, item.expires)


def _count(state: NamespaceState, hashed: bytes, item: ItemRecord, sign: int) -> None:
    state.items += sign
    state.expiring += sign * bool(item.expires)
    state.expires = state.expires if state.expiring else 0
    state.size += sign * (len(item.key) + len(item.value) + 4 * item.vectors * item.dimensions)
    if item.vectors:
        key = keys.vectors(state.prefix, item.revision, hashed, item.dimensions)
        state.vectors_digest = keys.vectors_digest([key], state.vectors_digest, sign)
        if count := state.vectors.pop(item.dimensions, 0) + sign * item.vectors:
            state.vectors[item.dimensions] = count


async def refresh(context: CallContext, found: Sequence[pb.Item], now: int) -> None:
    """Restarts the time to live of these items. One that would gain next to nothing is spared the write."""
    due: dict[tuple[str, ...], list[pb.Item]] = {}
    for view in found if context.access != "read" else ():
        ttl = view.ttl.ToMicroseconds()
        if ttl and now + ttl - view.expire_time.ToMicroseconds() > min(SECOND, ttl // 100):
            due.setdefault(tuple(view.namespace), []).append(view)
    for labels, some in due.items():

        async def operation(txn: Transaction, some: list[pb.Item] = some) -> None:
            stored = await read(txn, (keys.item_hash(view.key) for view in some))
            for hashed, item in stored.items():
                if (state := txn.header.memory) and item.ttl and 0 < txn.now < item.expires < txn.now + item.ttl:
                    txn.delete(keys.expiry(state.prefix, item.expires, hashed))
                    item, key = (
                        msgspec.structs.replace(item, expires=txn.now + item.ttl),
                        keys.item(state.prefix, hashed),
                    )
                    txn.put(key, txn.codec.dump(key, item))
                    _put_expiry(txn, state, hashed, item)

        with suppress(StoreFullError):
            await context.runner.write(keys.namespace(context.tenant, labels), operation)


async def free_expired(txn: Transaction, state: NamespaceState) -> int:
    """Removes one commit's worth, and gives the count."""
    most = min(REMOVED_AT_A_TIME, batch_size(state))
    (marks,) = await txn.ranges([keys.under(state.prefix + b"x")._replace(limit=most + 1, keys_only=True)])
    times = [int.from_bytes(key[keys.PREFIX_BYTES + 1 : -keys.ITEM_HASH_BYTES]) for key, _ in marks]
    due = [key for (key, _), time in zip(marks[:most], times, strict=False) if time <= txn.now]
    stored = await read(txn, (key[-keys.ITEM_HASH_BYTES :] for key in due))
    for key in due:
        txn.delete(key)
    for hashed, item in stored.items():
        remove(txn, state, hashed, item)
    state.expires = times[len(due)] if len(due) < len(times) else 0
    end_if_empty(txn, state)
    return len(due)


async def has_live_item(txn: Transaction) -> bool:
    if not (state := txn.header.memory) or state.items > state.expiring:
        return state is not None
    later = Span(keys.expiry(state.prefix, txn.now + 1), keys.under(state.prefix + b"x").end, 1, keys_only=True)
    return bool((await txn.ranges([later]))[0])


def view(labels: Iterable[str], item: ItemRecord) -> pb.Item:
    message = pb.Item(namespace=labels, key=item.key, value=item.value, revision=item.revision)
    message.create_time.FromMicroseconds(item.created)
    message.update_time.FromMicroseconds(item.updated)
    if item.ttl:
        message.ttl.FromMicroseconds(item.ttl)
    if item.expires:
        message.expire_time.FromMicroseconds(item.expires)
    return message
