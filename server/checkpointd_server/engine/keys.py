"""The stored format: where records and index entries lie.

A record's key starts with its space: four random bytes for the life, and the generation.

    space b END LENGTH            a chunk, by its place in the log
    space c CHECKPOINT 0          a checkpoint, followed by
    space c CHECKPOINT 1 SEQ      its writes
    space e RECEIPT               a receipt
    space h                       the summary of a released generation
    space o NAMESPACE SEQ         commit order within a namespace -> CHECKPOINT
    space r RUN                   this run has an index entry
    space s SEQ                   commit order across all but the root namespace -> CHECKPOINT
    space v ID                    a value's layout, or a part of one
    zeros q REQUEST               the answer to a write; it belongs to no life

Index entries end with the thread's key:

    d DUE                         the sweeper's next visit
    r RUN space                   the thread holds something of this run
    t TERM ~TIME                  by tenant, by status and by each label, newest first

Whatever comes from a caller is hashed, so that no store's rules on text or length can show.
"""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

from checkpointd_server.engine.records import Header
from checkpointd_server.stores.base import THREAD_BYTES, Span

PREFIX_BYTES = 4
SPACE_BYTES = 8
NO_SPACE = bytes(SPACE_BYTES)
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


def space(prefix: bytes, generation: int) -> bytes:
    return prefix + generation.to_bytes(SPACE_BYTES - PREFIX_BYTES)


def under(prefix: bytes) -> Span:
    """Every key that starts with the prefix."""
    return Span(prefix, (prefix + _LAST)[:48])


@lru_cache(_REMEMBERED)
def checkpoint_hash(namespace: str, checkpoint_id: str) -> bytes:
    return digest(16, namespace, checkpoint_id)


def checkpoint(space: bytes, hashed: bytes) -> bytes:
    return space + b"c" + hashed + b"\x00"


def writes(space: bytes, hashed: bytes, sequence: int) -> bytes:
    return space + b"c" + hashed + b"\x01" + sequence.to_bytes(5)


def checkpoint_with_writes(space: bytes, hashed: bytes) -> Span:
    return Span(checkpoint(space, hashed), space + b"c" + hashed + b"\x02")


def split_checkpoint(key: bytes) -> tuple[bytes, bool]:
    """The checkpoint's hash, and whether the key is that of writes."""
    return key[SPACE_BYTES + 1 : SPACE_BYTES + 17], key[SPACE_BYTES + 17] == 1


def _order(space: bytes, namespace: str | None) -> bytes:
    if namespace is None:
        return space + b"s"
    return space + (b"o\x01" + digest(16, namespace) if namespace else b"o\x00")


def order(space: bytes, namespace: str, sequence: int) -> list[bytes]:
    place = sequence.to_bytes(5)
    own = _order(space, namespace) + place
    return [own, _order(space, None) + place] if namespace else [own]


def newest_first(space: bytes, namespace: str | None, below: int, limit: int) -> Span:
    """Order records. None stands for all namespaces but the root."""
    prefix = _order(space, namespace)
    return Span(prefix, prefix + below.to_bytes(5), limit, reverse=True)


def sequence_of(order_key: bytes) -> int:
    return int.from_bytes(order_key[-5:])


def chunk(space: bytes, offset: int, length: int) -> bytes:
    return space + b"b" + (offset + length).to_bytes(6) + length.to_bytes(3)


def chunks_ending(space: bytes, after: int, up_to: int = (1 << 48) - 2) -> Span:
    return Span(space + b"b" + (after + 1).to_bytes(6), space + b"b" + (up_to + 1).to_bytes(6))


def extent_of(chunk_key: bytes) -> tuple[int, int]:
    """The chunk's offset and length."""
    both = int.from_bytes(chunk_key[-9:])
    return (both >> 24) - (length := both & 0xFFFFFF), length


def layout(space: bytes, value_id: bytes) -> bytes:
    return space + b"v" + value_id


def receipt(space: bytes, key: str) -> bytes:
    return space + b"e" + digest(16, key)


def summary(space: bytes) -> bytes:
    return space + b"h"


def answer(call: str, request_id: str) -> bytes:
    return NO_SPACE + b"q" + digest(16, call, request_id)


def run(space: bytes, tenant: str, run_id: str) -> bytes:
    return space + run_term(tenant, run_id)


def run_term(tenant: str, run_id: str) -> bytes:
    return b"r" + digest(16, tenant, run_id)


def run_entries(thread: bytes, record_keys: Iterable[bytes]) -> list[bytes]:
    """The index entries that go with these records."""
    return [key[SPACE_BYTES:] + key[:SPACE_BYTES] + thread for key in record_keys if key[SPACE_BYTES] == _RUN]


@lru_cache(1024)
def thread_term(tenant: str, *condition: str) -> bytes:
    return b"t" + digest(16, tenant, *condition)


def newest_since(time: int) -> bytes:
    return (_NEWEST - time).to_bytes(7)


def due_entry(time: int) -> bytes:
    return b"d" + time.to_bytes(7)


Listing = tuple[int, tuple[str, int, int, tuple[tuple[str, str], ...]] | None]
"""All of a header that its index entries depend on. Most writes leave it as it is."""


def listing(header: Header) -> Listing:
    if (life := header.life) and life.listed:
        return header.due, (life.tenant, life.listed, life.history.status, tuple(life.labels.items()))
    return header.due, None


def listing_entries(thread: bytes, listing: Listing) -> set[bytes]:
    due, row = listing
    entries = {due_entry(due) + thread} if due else set()
    if row:
        tenant, listed, status, labels = row
        tail = newest_since(listed) + thread
        entries.add(thread_term(tenant) + tail)
        entries.add(thread_term(tenant, "status", str(status)) + tail)
        for label in labels:
            entries.add(thread_term(tenant, "label", *label) + tail)
    return entries
