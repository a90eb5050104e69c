"""Counts what is under which key, and brings all of it under the newest, beside live traffic.

Once every replica writes with the new key, a thread is either left alone, and so stays in its place in the index
where a pass finds it, or it is written, and so gets the new key. One that then still has plain records gets an
entry that never moves, and the pass takes those last.
"""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from functools import partial

from checkpointd_server.engine.encryption import ciphers
from checkpointd_server.engine.encryption import policy as policies
from checkpointd_server.engine.encryption.policy import Policy
from checkpointd_server.engine.encryption.store import EncryptingStore
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.settings import COMMIT_BYTES
from checkpointd_server.engine.txn.runner import concurrently
from checkpointd_server.engine.txn.transaction import new_version
from checkpointd_server.errors import DataLossError, KeyMissingError, UnavailableError
from checkpointd_server.stores.base import FORMAT, MAX_KEY_BYTES, THREAD_BYTES, Commit, Span, Store

_INDEXES = (b"d", b"n", b"t", keys.PLAIN)
"""Each header has an entry in one of the first three."""
_HITS = 500
_RECORDS = 100
_AT_ONCE = 8


@dataclass(slots=True)
class Census:
    """It counts headers: those of threads and namespaces, and for a few minutes those of deleted ones."""

    by_key: Counter[bytes] = field(default_factory=Counter)
    plain: int = 0
    """These are plain in whole or in part."""
    damaged: int = 0

    def is_done(self, key_id: bytes) -> bool:
        return not (self.plain or self.damaged) and self.by_key.keys() <= {key_id}


class Rekeying:
    def __init__(self, store: Store, policy: Policy) -> None:
        self._store, self._policy, self._encrypting = store, policy, EncryptingStore(store, policy)

    async def census(self) -> Census:
        await self._policy.read()
        census, seen = Census(), set[bytes]()
        async for page in self._pages():
            for thread, stored in page.items():
                if thread in seen:
                    continue
                seen.add(thread)
                envelope = await self._encrypting.open(thread, stored)
                if _is_damaged(envelope.header):
                    census.damaged += 1
                    continue
                census.plain += envelope.has_plain
                if key_id := ciphers.key_id_of(stored):
                    census.by_key[key_id] += 1
        return census

    async def run(self, progress: Callable[[int], None], *, accept_plain: bool = False) -> Census:
        """It can be stopped at any point and run again. `progress` is told of each rewritten batch."""
        policy, newest = self._policy, [*self._policy.known_keys()][-1]
        await policy.turn_on()
        while policy.key_id != newest or (accept_plain and not policy.allows_plain):
            await policy.change(newest, allows_plain=policy.allows_plain or accept_plain)
        await asyncio.sleep(policies.TRUSTED_SECONDS)
        while True:
            rewritten = 0
            async for page in self._pages():
                due = [thread for thread, stored in page.items() if await self._is_due(thread, stored)]
                for first in range(0, len(due), _AT_ONCE):
                    await concurrently([partial(self._rewrite, one) for one in due[first : first + _AT_ONCE]])
                rewritten += len(due)
                progress(len(due))
            if not rewritten:  # Another pass finds a write that was on its way during this one.
                break
        census = await self.census()
        if policy.key_id != newest:
            raise UnavailableError("another `checkpointd rekey` has changed the store's key: run only one")
        while census.is_done(newest) and policy.allows_plain:
            await policy.change(newest, allows_plain=False)
        await self._store.compact()
        return census

    async def _pages(self) -> AsyncIterator[dict[bytes, bytes]]:
        for index in _INDEXES:
            start, end = keys.under(index)[:2]
            while hits := await self._store.find(start, end, _HITS):
                yield {entry[-THREAD_BYTES:]: header for entry, header in hits if header}
                start = hits[-1].entry + b"\x00"

    async def _is_due(self, thread: bytes, stored: bytes) -> bool:
        envelope, key_id = await self._encrypting.open(thread, stored), ciphers.key_id_of(stored)
        can_be_read = (not key_id or key_id in self._policy.known_keys()) and not _is_damaged(envelope.header)
        return can_be_read and (envelope.has_plain or key_id != self._policy.key_id)

    async def _rewrite(self, thread: bytes) -> None:
        """Each commit is conditional and changes nothing that the engine sees. Between them, writers get their turn."""
        start, store = b"\x00", self._encrypting
        while True:
            stored = (await self._store.read(thread)).header
            if not stored or not await self._is_due(thread, stored):
                return
            is_plain = (await store.open(thread, stored)).has_plain
            snapshot = await store.read(thread, spans=[Span(start, b"\xff" * MAX_KEY_BYTES, _RECORDS)] * is_plain)
            if not snapshot.header:
                return
            records, puts, size = snapshot.spans[0] if is_plain else [], {}, 0
            for key, record in records:
                if size < COMMIT_BYTES:
                    puts[key], size = record, size + len(record)
            commit = Commit(thread, snapshot.version, new_version(), snapshot.header, puts=puts)
            if is_last := len(puts) == len(records) < _RECORDS:
                if await store.commit(commit, leaves_no_plain=True):
                    return
            elif await store.commit(commit):
                start = max(puts) + b"\x00"
            await asyncio.sleep(random.uniform(0, 0.02 if is_last else 0.005))


def _is_damaged(header: bytes) -> bool:
    try:
        Codec(FORMAT).load_header(header)
    except KeyMissingError:
        return False
    except DataLossError:
        return True
    return False
