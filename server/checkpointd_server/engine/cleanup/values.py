"""Frees the layouts and chunks that no checkpoint or write names any more.

A layout that is still there can be named again, and copied from. So each piece that frees layouts first learns what
has been written since, and a chunk is free only when no layout is left that names it.
"""

import asyncio
from bisect import bisect_left
from functools import partial

from checkpointd_server.engine.cleanup.pieces import Cleanup, OutdatedError, is_small
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Generation
from checkpointd_server.engine.history.tree import value_ids
from checkpointd_server.engine.settings import PIECE_BYTES, PIECE_RECORDS
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import layouts
from checkpointd_server.engine.values.chunks import extents_in, load_groups
from checkpointd_server.engine.values.layouts import Extent
from checkpointd_server.stores.base import Span

_WAITS, _WAIT_SECONDS = 20, 0.02


async def free_layouts(cleanup: Cleanup) -> None:
    prefix, live = cleanup.tree.prefix, set[bytes]()

    async def mark_all(txn: Transaction) -> None:
        await cleanup.check(txn)
        tree = await cleanup.load(txn)
        ids = await tree.compute(lambda: value_ids(tree.checkpoints.values(), tree.orphans))
        live.update(await load_groups(txn, prefix, ids - live, required=True))

    async def sweep(span: Span, txn: Transaction) -> bytes | None:
        """Gives the key to go on from, which is empty at the end, or None if it must wait."""
        generation, (page,) = _generation(txn), await txn.ranges([span])
        if any(_id_of(key) not in live for key, _ in page):
            await cleanup.catch_up(txn, generation)
            live.update(await load_groups(txn, prefix, value_ids(cleanup.news, ()) - live, required=True))
            cleanup.news.clear()
            if cleanup.unseen:
                if not is_small(generation):
                    return None
                await mark_all(txn)
        for key, sealed in page:
            if _id_of(key) not in live:
                txn.delete(key, len(sealed), generation)
        if txn.changed_records:
            cleanup.note_removal(txn)
        return page[-1][0] + b"\x00" if len(page) == span.limit else b""

    await cleanup.read(mark_all)
    span, waits = keys.under(prefix + b"v")._replace(limit=PIECE_RECORDS), 0
    while (start := await cleanup.piece(partial(sweep, span), [span])) != b"":
        if start:
            span, waits = span._replace(start=start), 0
        elif (waits := waits + 1) > _WAITS:
            raise OutdatedError
        else:  # Writes that have overtaken their checkpoint are found when that comes.
            await asyncio.sleep(_WAIT_SECONDS)


async def free_chunks(cleanup: Cleanup) -> None:
    """A large write stores its chunks before its layouts, so only the settled part of the log is swept."""

    async def find(txn: Transaction) -> list[bytes]:
        await cleanup.check(txn)
        return await _unnamed_chunks(txn, _generation(txn))

    async def settle(txn: Transaction) -> None:
        cleanup.note_removal(txn)

    async def sweep(batch: list[bytes], sizes: dict[bytes, int], txn: Transaction) -> None:
        if not sizes:  # A second attempt is quicker for not reading them again.
            sizes.update((key, len(sealed)) for key, sealed in (await txn.get(batch)).items())
        for key, size in sizes.items():
            txn.delete(key, size, _generation(txn))
        cleanup.note_removal(txn)

    if (dead := await cleanup.read(find)) and not cleanup.settled_log:
        await cleanup.piece(settle)
        dead = await cleanup.read(find)
    dead = [key for key in dead if sum(keys.extent_of(key)) <= cleanup.settled_log]
    while dead:
        batch, size = list[bytes](), 0
        while dead and len(batch) < PIECE_RECORDS and size < PIECE_BYTES:
            batch.append(dead.pop())
            size += keys.extent_of(batch[-1])[1]
        await cleanup.piece(partial(sweep, batch, {}))


async def _unnamed_chunks(txn: Transaction, generation: Generation) -> list[bytes]:
    """A layout that is written meanwhile names only new chunks, and those of a layout that was there."""
    extents, merged = list[Extent](), 0
    async for page in txn.scan(keys.under(generation.prefix + b"v")):
        extents += {one for record in page for one in extents_in(layouts.parse(txn.codec.unseal(*record)))}
        if len(extents) > 2 * merged:
            merged = len(extents := await layouts.merge_off_loop(extents))
    extents = await layouts.merge_off_loop(extents)
    starts, dead = [offset for offset, _ in extents], list[bytes]()
    async for page in txn.scan(keys.chunks_ending(generation.prefix, 0, generation.log_end)._replace(keys_only=True)):
        for key, _ in page:
            offset, length = keys.extent_of(key)
            if (at := bisect_left(starts, offset + length) - 1) < 0 or sum(extents[at]) <= offset:
                dead.append(key)
    return dead


def _id_of(layout_key: bytes) -> bytes:
    return layout_key[keys.PREFIX_BYTES + 1 :]


def _generation(txn: Transaction) -> Generation:
    assert txn.state, "a plan holds only while its thread is there"
    return txn.state.current
