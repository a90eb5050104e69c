"""Where records and index entries lie.

A record's key starts with the prefix of its generation: four random bytes for the thread, and the generation's number.

    prefix b END LENGTH            a chunk, by its place in the log
    prefix c CHECKPOINT 0          a checkpoint, followed by
    prefix c CHECKPOINT 1 SEQ      its writes
    prefix e RECEIPT               a receipt
    prefix g                       the thread's graph, under the generation 0
    prefix h                       the summary of a released generation
    prefix o NAMESPACE SEQ         commit order within a namespace -> CHECKPOINT
    prefix r RUN                   this run has an index entry
    prefix s SEQ                   commit order across all but the root namespace -> CHECKPOINT
    prefix v ID                    a value's layout, or a part of one
    prefix i ITEM                  in a namespace of long-term memory: an item,
    prefix j REVISION ITEM DIMS    its vectors, as little-endian floats,
    prefix x EXPIRES ITEM          and when it expires
    zeros k                        the claim on the thread
    zeros q REQUEST                an idempotency record, which outlives a delete

Index entries end with the thread's key:

    d DUE                          the sweeper's next visit
    m TERM ~TIME ITEM              an item, under each prefix of its namespace, newest first
    n TERM                         a namespace, under each of its prefixes
    p                              the header is encrypted, and some records are not yet
    r RUN prefix                   the thread holds something of this run
    t TERM ~TIME                   by tenant, by status and by each label, newest first
    w TIME                         the thread has changed, for the watchers on other replicas

Whatever comes from a caller is hashed, so that no store's rules on text or length can show.
"""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

from checkpointd_server.engine.format.records import Header
from checkpointd_server.stores.base import THREAD_BYTES, Span

THREAD_PREFIX_BYTES = 4
PREFIX_BYTES = 8
ITEM_HASH_BYTES = 16
NO_GENERATION = bytes(PREFIX_BYTES)
CLAIM = NO_GENERATION + b"k"
PLAIN = b"p"
_LAST = b"\xff" * 48
_NEWEST = (1 << 56) - 1
_REMEMBERED = 256
_RUN = ord("r")


def digest(size: int, *parts: str) -> bytes:
    framed = b""
    for part in parts:
        data = part.encode()
        framed += len(data).to_bytes(4) + data
    return hashlib.blake2b(framed, digest_size=size).digest()


@lru_cache(_REMEMBERED)
def thread(tenant: str, thread_id: str) -> bytes:
    return digest(THREAD_BYTES, tenant, thread_id)


def generation_prefix(thread_prefix: bytes, number: int) -> bytes:
    return thread_prefix + number.to_bytes(PREFIX_BYTES - THREAD_PREFIX_BYTES)


def under(prefix: bytes) -> Span:
    """Every key that starts with the prefix."""
    return Span(prefix, (prefix + _LAST)[:48])


def only(key: bytes) -> Span:
    return Span(key, key + b"\x00")


@lru_cache(_REMEMBERED)
def checkpoint_hash(namespace: str, checkpoint_id: str) -> bytes:
    return digest(16, namespace, checkpoint_id)


def checkpoint(prefix: bytes, namespace: str, checkpoint_id: str) -> bytes:
    return prefix + b"c" + checkpoint_hash(namespace, checkpoint_id) + b"\x00"


def writes(prefix: bytes, namespace: str, checkpoint_id: str, sequence: int) -> bytes:
    return prefix + b"c" + checkpoint_hash(namespace, checkpoint_id) + b"\x01" + sequence.to_bytes(5)


def checkpoint_with_writes(prefix: bytes, hashed: bytes) -> Span:
    return Span(prefix + b"c" + hashed + b"\x00", prefix + b"c" + hashed + b"\x02")


def split_checkpoint(key: bytes) -> tuple[bytes, bool]:
    """The checkpoint's hash, and whether the key is that of writes."""
    return key[PREFIX_BYTES + 1 : PREFIX_BYTES + 17], key[PREFIX_BYTES + 17] == 1


def _order(prefix: bytes, namespace: str | None) -> bytes:
    if namespace is None:
        return prefix + b"s"
    return prefix + (b"o\x01" + digest(16, namespace) if namespace else b"o\x00")


def order(prefix: bytes, namespace: str, sequence: int) -> list[bytes]:
    position = sequence.to_bytes(5)
    own = _order(prefix, namespace) + position
    return [own, _order(prefix, None) + position] if namespace else [own]


def newest_first(prefix: bytes, namespace: str | None, below: int, limit: int) -> Span:
    """The order records of a namespace. None stands for all namespaces but the root."""
    start = _order(prefix, namespace)
    return Span(start, start + below.to_bytes(5), limit, reverse=True)


def order_after(prefix: bytes, namespace: str | None, sequence: int) -> Span:
    start = _order(prefix, namespace)
    return Span(start + (sequence + 1).to_bytes(5), under(start).end)


def sequence_of(order_key: bytes) -> int:
    return int.from_bytes(order_key[-5:])


def chunk(prefix: bytes, offset: int, length: int) -> bytes:
    return prefix + b"b" + (offset + length).to_bytes(6) + length.to_bytes(3)


def chunks_ending(prefix: bytes, after: int, up_to: int = (1 << 48) - 2) -> Span:
    return Span(prefix + b"b" + (after + 1).to_bytes(6), prefix + b"b" + (up_to + 1).to_bytes(6))


def extent_of(chunk_key: bytes) -> tuple[int, int]:
    """The chunk's offset and length."""
    both = int.from_bytes(chunk_key[-9:])
    return (both >> 24) - (length := both & 0xFFFFFF), length


def layout(prefix: bytes, value_id: bytes) -> bytes:
    return prefix + b"v" + value_id


def receipt(prefix: bytes, key: str) -> bytes:
    return prefix + b"e" + digest(16, key)


def summary(prefix: bytes) -> bytes:
    return prefix + b"h"


def graph(thread_prefix: bytes) -> bytes:
    return generation_prefix(thread_prefix, 0) + b"g"


def idempotency(response_name: str, request_id: str) -> bytes:
    """The name of the response's class is hashed in, so those names must not change."""
    return NO_GENERATION + b"q" + digest(16, response_name, request_id)


def run(prefix: bytes, tenant: str, run_id: str) -> bytes:
    return prefix + run_term(tenant, run_id)


def run_term(tenant: str, run_id: str) -> bytes:
    return b"r" + digest(16, tenant, run_id)


def run_entries(thread: bytes, record_keys: Iterable[bytes]) -> list[bytes]:
    """The index entries that go with these records."""
    return [key[PREFIX_BYTES:] + key[:PREFIX_BYTES] + thread for key in record_keys if key[PREFIX_BYTES] == _RUN]


@lru_cache(1024)
def thread_term(tenant: str, *condition: str) -> bytes:
    return b"t" + digest(16, tenant, *condition)


def newest_since(time: int) -> bytes:
    return (_NEWEST - time).to_bytes(7)


def due_entry(time: int) -> bytes:
    return b"d" + time.to_bytes(7)


@lru_cache(_REMEMBERED)
def namespace(tenant: str, labels: tuple[str, ...]) -> bytes:
    """No thread has this key, since a thread's id is never empty."""
    return digest(THREAD_BYTES, tenant, "", *labels)


def namespace_term(tenant: str, prefix: tuple[str, ...]) -> bytes:
    return b"n" + namespace(tenant, prefix)


def item_term(tenant: str, prefix: tuple[str, ...]) -> bytes:
    return b"m" + namespace(tenant, prefix)


def item_hash(key: str) -> bytes:
    return digest(ITEM_HASH_BYTES, key)


def item(prefix: bytes, hashed: bytes) -> bytes:
    return prefix + b"i" + hashed


def item_entries(tenant: str, labels: tuple[str, ...], updated: int, hashed: bytes) -> set[bytes]:
    tail = newest_since(updated) + hashed + namespace(tenant, labels)
    return {item_term(tenant, labels[:depth]) + tail for depth in range(len(labels) + 1)}


def item_of_entry(entry: bytes) -> bytes:
    return entry[-THREAD_BYTES - ITEM_HASH_BYTES : -THREAD_BYTES]


def vectors(prefix: bytes, revision: int, hashed: bytes, dimensions: int) -> bytes:
    return prefix + b"j" + revision.to_bytes(7) + hashed + dimensions.to_bytes(2)


def split_vectors(key: bytes) -> tuple[int, bytes, int]:
    """The item's revision and hash, and the vectors' dimensions."""
    return (
        int.from_bytes(key[PREFIX_BYTES + 1 : PREFIX_BYTES + 8]),
        key[PREFIX_BYTES + 8 : -2],
        int.from_bytes(key[-2:]),
    )


def vectors_digest(record_keys: Iterable[bytes], start: int = 0, sign: int = 1) -> int:
    hashes = (int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()) for key in record_keys)
    return (start + sign * sum(hashes)) % (1 << 63)


def expiry(prefix: bytes, expires: int, hashed: bytes = b"") -> bytes:
    return prefix + b"x" + expires.to_bytes(7) + hashed


def change_entry(time: int) -> bytes:
    return b"w" + time.to_bytes(7)


Indexed = tuple[int, int, tuple[str, int, int, tuple[tuple[str, str], ...]] | None, tuple[str, ...] | None]
"""The fields of a header that its index entries depend on. Most writes leave them as they are."""


def indexed_fields(header: Header) -> Indexed:
    if (state := header.state) and state.listed:
        row = (state.tenant, state.listed, state.current.status, tuple(state.labels.items()))
        return header.due, header.changed, row, None
    return header.due, header.changed, None, (header.memory.tenant, *header.memory.labels) if header.memory else None


def header_entries(thread: bytes, indexed: Indexed) -> set[bytes]:
    due, changed, row, memory = indexed
    entries = {due_entry(due) + thread} if due else set()
    if changed:
        entries.add(change_entry(changed) + thread)
    if memory:
        entries.update(namespace_term(memory[0], memory[1:end]) + thread for end in range(1, len(memory) + 1))
    if row:
        tenant, listed, status, labels = row
        tail = newest_since(listed) + thread
        entries.add(thread_term(tenant) + tail)
        entries.add(thread_term(tenant, "status", str(status)) + tail)
        for label in labels:
            entries.add(thread_term(tenant, "label", *label) + tail)
    return entries
