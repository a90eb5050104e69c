"""Ranks items by the exact cosine of their vectors. NumPy does the arithmetic, off the server's loop.

A replica keeps the vectors of the namespaces that were searched last. A digest in the header tells whether its copy
is complete, so a search that finds it so reads no vector. A record of vectors never changes, and the newest has the
highest key, so catching up mostly takes one short read.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy
from numpy.typing import NDArray

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.format.records import NamespaceState
from checkpointd_server.engine.txn.runner import CallContext
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.stores.base import Record, Span

Floats = NDArray[numpy.float32]

_PAGE_BYTES = 1 << 20
_SCORED_AT_A_TIME = 16 << 20
_KEYS_AT_A_TIME = 2000
_KEY_BYTES = 100


class _Block(NamedTuple):
    keys: list[bytes]
    """For each row, the key of the record that it came from."""
    rows: Floats
    """Each has the length 1, or is all zeros."""


class _Copy(NamedTuple):
    """The vectors of one namespace that have one number of dimensions."""

    digest: int
    """It counts the records with other dimensions too."""
    last_key: bytes
    blocks: list[_Block]
    weight: int


class Match(NamedTuple):
    namespace: bytes
    item_hash: bytes
    revision: int
    score: float


async def rank(context: CallContext, namespaces: Sequence[NamespaceState], query: Sequence[float]) -> Iterator[Match]:
    """Gives each item once, by its nearest vector. Of equal ones, the newest write comes first."""
    direction = _normalized(numpy.array([query], numpy.float32))[0]
    places: list[tuple[bytes, list[bytes]]] = []
    scores: list[Floats] = []
    waiting: list[Floats] = []
    size = 0
    for state in namespaces:
        namespace = keys.namespace(state.tenant, state.labels)
        async for block in _blocks(context, namespace, state, len(query)):
            places.append((namespace, block.keys))
            waiting.append(block.rows)
            if (size := size + block.rows.nbytes) > _SCORED_AT_A_TIME:
                scores += await asyncio.to_thread(_scores, waiting, direction)
                waiting, size = [], 0
    if not places:
        return iter(())

    def finish() -> tuple[Floats, NDArray[numpy.intp]]:
        every = numpy.concatenate([*scores, *_scores(waiting, direction)])
        return every, numpy.argsort(-every)

    return _best_first(places, *await asyncio.to_thread(finish))


def _scores(some: Sequence[Floats], direction: Floats) -> list[Floats]:
    # A matrix product would take every core, and could give equal rows different sums.
    return [numpy.einsum("ij,j->i", rows, direction) for rows in some]


def _best_first(places: list[tuple[bytes, list[bytes]]], scores: Floats, order: NDArray[numpy.intp]) -> Iterator[Match]:
    starts = numpy.cumsum([0, *(len(names) for _, names in places)])
    seen, tied = set[tuple[bytes, bytes]](), list[Match]()
    for row in order:
        at = int(starts.searchsorted(row, "right")) - 1
        (namespace, names), score = places[at], max(-1.0, min(1.0, float(scores[row])))
        revision, hashed, _ = keys.split_vectors(names[row - starts[at]])
        if tied and score != tied[0].score:
            yield from sorted(tied, key=lambda match: -match.revision)
            tied = []
        if (namespace, hashed) not in seen:
            seen.add((namespace, hashed))
            tied.append(Match(namespace, hashed, revision, score))
    yield from sorted(tied, key=lambda match: -match.revision)


async def _blocks(
    context: CallContext, namespace: bytes, state: NamespaceState, dimensions: int
) -> AsyncIterator[_Block]:
    cache, name = context.runner.vectors, namespace + dimensions.to_bytes(2)
    if state.vectors[dimensions] * (4 * dimensions + _KEY_BYTES) > cache.maxsize * 0.9:
        start, is_full = b"", True
        while is_full and (page := await context.runner.read(namespace, partial(_page_after, start, dimensions))):
            start, is_full = page[-1][0], len(page) == _page_size(dimensions)
            yield _block(context.runner.codec, page, dimensions)
        return
    if not (copy := cast(_Copy | None, cache.get(name))) or copy.digest != state.vectors_digest:
        async with cache.loading:
            copy = cast(_Copy | None, cache.get(name))  # Another search may have caught up meanwhile.
            copy = await context.runner.read(namespace, partial(_caught_up, copy, dimensions))
        if copy.weight <= cache.maxsize:
            cache[name] = copy
    for block in copy.blocks:
        yield block


def _page_size(dimensions: int) -> int:
    return max(1, _PAGE_BYTES // (4 * dimensions))


def _after(state: NamespaceState, key: bytes) -> Span:
    span = keys.under(state.prefix + b"j")
    return span._replace(start=key + b"\x00") if key.startswith(span.start) else span


async def _page_after(start: bytes, dimensions: int, txn: Transaction) -> list[Record]:
    if not (state := txn.header.memory):
        return []
    return (await txn.ranges([_after(state, start)._replace(limit=_page_size(dimensions))]))[0]


async def _caught_up(copy: _Copy | None, dimensions: int, txn: Transaction) -> _Copy:
    if not (state := txn.header.memory):
        return _Copy(0, b"", [], 0)
    if not copy or not copy.last_key.startswith(state.prefix):
        copy = _Copy(0, b"", [], 0)
    digest, last_key, blocks, step = copy.digest, copy.last_key, copy.blocks[:], _page_size(dimensions)

    async def add_newer(state: NamespaceState) -> None:
        nonlocal digest, last_key
        async for records in txn.scan(_after(state, last_key), step):
            digest, last_key = keys.vectors_digest((key for key, _ in records), digest), records[-1][0]
            _append(blocks, _block(txn.codec, records, dimensions))

    if digest != state.vectors_digest:
        await add_newer(state)
    if digest != state.vectors_digest:  # Some have been replaced or deleted.
        stored: set[bytes] = set()
        digest = 0
        async for records in txn.scan(_after(state, b"")._replace(keys_only=True), _KEYS_AT_A_TIME):
            stored.update(found := [key for key, _ in records])
            digest, last_key = keys.vectors_digest(found, digest), found[-1]
        blocks, lacking = await asyncio.to_thread(_only, blocks, stored)
        gone = set(lacking)
        for first in range(0, len(lacking), step):
            fetched = await txn.get(lacking[first : first + step])
            _append(blocks, _block(txn.codec, list(fetched.items()), dimensions))
            gone.difference_update(fetched)
        if gone:  # Their items may have been written again since the scan.
            digest = keys.vectors_digest(gone, digest, -1)
            await add_newer(state)
    weight = 500 + sum(block.rows.nbytes + _KEY_BYTES * len(block.keys) for block in blocks)
    return _Copy(digest, last_key, blocks, weight)


def _only(blocks: list[_Block], stored: set[bytes]) -> tuple[list[_Block], list[bytes]]:
    """Gives the blocks without the rows that are no longer stored, and the keys of the records that they lack."""
    kept, lacking = list[_Block](), set(stored)
    for block in blocks:
        rows = [at for at, key in enumerate(block.keys) if key in stored]
        _append(
            kept, block if len(rows) == len(block.keys) else _Block([block.keys[at] for at in rows], block.rows[rows])
        )
        lacking.difference_update(block.keys)
    return kept, sorted(lacking)


def _append(blocks: list[_Block], block: _Block) -> None:
    """Small blocks are joined. No block changes in place, since a search may be scoring it."""
    if blocks and blocks[-1].rows.nbytes + block.rows.nbytes <= _PAGE_BYTES:
        blocks[-1] = _Block(blocks[-1].keys + block.keys, numpy.concatenate([blocks[-1].rows, block.rows]))
    elif block.keys:
        blocks.append(block)


def _block(codec: Codec, records: Sequence[Record], dimensions: int) -> _Block:
    names, data = list[bytes](), list[bytes]()
    for key, sealed in records:
        if keys.split_vectors(key)[2] == dimensions:
            data.append(codec.unseal(key, sealed))
            names += [key] * (len(data[-1]) // (4 * dimensions))
    return _Block(names, _normalized(numpy.frombuffer(b"".join(data), "<f4").reshape(-1, dimensions)))


def _normalized(rows: Floats) -> Floats:
    wide = rows.astype(numpy.float64)  # The squares of very large or small numbers do not fit a float.
    lengths = numpy.sqrt(numpy.einsum("ij,ij->i", wide, wide))
    return cast(Floats, (wide / numpy.where(lengths, lengths, 1)[:, None]).astype(numpy.float32))
