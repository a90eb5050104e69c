"""Frees the layouts and chunks that no checkpoint or write names any more."""

from bisect import bisect_left

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Generation
from checkpointd_server.engine.settings import COMMIT_BYTES, COMMIT_RECORDS
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values.chunks import reachable


async def collect_values(txn: Transaction, generation: Generation, live_ids: set[bytes]) -> None:
    """Marks and sweeps. Any write in between fails the commit, so nothing can name what is swept.

    All dead layouts go before any chunk does, because a layout that is still there can be named again.
    """
    groups, extents = await reachable(txn, generation.prefix, live_ids)
    starts = [offset for offset, _ in extents]

    def is_dead_chunk(key: bytes) -> bool:
        offset, length = keys.extent_of(key)
        at = bisect_left(starts, offset + length) - 1
        return at < 0 or sum(extents[at]) <= offset

    dead: list[tuple[bytes, int]] = []
    async for page in txn.scan(keys.under(generation.prefix + b"v")._replace(keys_only=True), COMMIT_RECORDS):
        dead += [(key, 0) for key, _ in page if key[keys.PREFIX_BYTES + 1 :] not in groups]
    async for page in txn.scan(keys.under(generation.prefix + b"b")._replace(keys_only=True), COMMIT_RECORDS):
        dead += [(key, keys.extent_of(key)[1]) for key, _ in page if is_dead_chunk(key)]
    batch, size = list[bytes](), 0
    for at, (key, length) in enumerate(dead, 1):
        batch.append(key)
        if (size := size + length) >= 4 * COMMIT_BYTES or len(batch) >= COMMIT_RECORDS or at == len(dead):
            for found, sealed in (await txn.get(batch)).items():
                txn.delete(found, len(sealed), generation)
            txn.new_epoch()
            if at < len(dead):
                await txn.commit()
            batch, size = [], 0
