"""Removes a thread or a namespace without reading what it holds, since that is damaged."""

from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.settings import COMMIT_RECORDS
from checkpointd_server.engine.txn.transaction import new_version
from checkpointd_server.errors import DataLossError
from checkpointd_server.stores.base import MAX_KEY_BYTES, Commit, Span, Store

_END = b"\xff" * MAX_KEY_BYTES


async def wipe_if_damaged(store: Store, codec: Codec, thread: bytes) -> bool:
    """Tells whether the header was damaged."""
    header = (await store.read(thread)).header
    try:
        codec.load_header(header)
    except DataLossError:
        await wipe(store, thread, header)
        return True
    return False


async def wipe(store: Store, thread: bytes, header: bytes) -> None:
    """It stops if the thread gets another header. The header goes last, so work that is cut short can be done again."""
    entries = await _entries_of(store, thread)
    while True:
        snapshot = await store.read(thread, spans=[Span(b"\x00", _END, COMMIT_RECORDS, keys_only=True)])
        if snapshot.header != header:
            return
        records, some = [key for key, _ in snapshot.spans[0]], entries[:COMMIT_RECORDS]
        left = header if records or some else None
        commit = Commit(thread, snapshot.version, new_version(), left, deletes=records, remove_entries=some, frees=True)
        if await store.commit(commit):
            del entries[:COMMIT_RECORDS]


async def _entries_of(store: Store, thread: bytes) -> list[bytes]:
    """Only the header tells where they are, so this reads the whole index."""
    entries, start = [], b"\x00"
    while hits := await store.find(start, _END, COMMIT_RECORDS):
        entries += [hit.entry for hit in hits if hit.entry.endswith(thread)]
        start = hits[-1].entry + b"\x00"
    return entries
