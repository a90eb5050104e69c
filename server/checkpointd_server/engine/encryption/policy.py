"""Which key a store's writes use, and whether anything plain is still accepted.

The store itself says so, in the header under a key that no thread has. So all replicas agree, and a key can be handed
to each of them at leisure before the first uses it.
"""

import time
from collections.abc import Callable, Mapping

from checkpointd_server.engine.encryption import ciphers
from checkpointd_server.engine.encryption.ciphers import Envelope
from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.txn.transaction import new_version
from checkpointd_server.errors import KeyUnavailableError
from checkpointd_server.stores.base import NO_THREAD, Commit, Snapshot, Store

TRUSTED_SECONDS = 3.0
"""A replica writes by a policy that it has read at most so long ago. Each health probe reads it."""


class Policy:
    def __init__(self, store: Store, keys: Callable[[], Mapping[bytes, bytes]]) -> None:
        """`keys` gives those that the key file has now, by id."""
        self._store, self.known_keys = store, keys
        self.key_id = b""
        """Empty while the store is not encrypted."""
        self.allows_plain = True
        self._version, self._read_at = 0, float("-inf")

    async def read(self) -> Snapshot:
        """Raises unless this replica has the store's key. A policy that has vanished stays in force here."""
        asked_at = time.monotonic()
        snapshot = await self._store.read(NO_THREAD)
        if asked_at >= self._read_at:
            if snapshot.header:
                key_id = ciphers.key_id_of(snapshot.header)
                key = self.known_keys().get(key_id)
                envelope = ciphers.unwrap(key, NO_THREAD, snapshot.header) if key else None
                if not key_id or (key and not envelope):
                    raise KeyUnavailableError("the store's record of its key is damaged: restore it from a backup")
                self.key_id, self.allows_plain = key_id, envelope.has_plain if envelope else self.allows_plain
            self._version, self._read_at = snapshot.version, asked_at
        self.key()
        return snapshot

    def is_stale(self) -> bool:
        return time.monotonic() - self._read_at > TRUSTED_SECONDS

    def key(self) -> bytes | None:
        if self.key_id and not (key := self.known_keys().get(self.key_id)):
            raise KeyUnavailableError(
                f"the store is encrypted with the key {self.key_id.hex()}, which this server lacks:"
                " give --keys a file that has it"
            )
        return key if self.key_id else None

    async def change(self, key_id: bytes, *, allows_plain: bool) -> bool:
        """Tells whether the policy was still the one that was read last."""
        header = ciphers.wrap(key_id, self.known_keys()[key_id], NO_THREAD, Envelope(b"", {}, allows_plain))
        changed = await self._store.commit(Commit(NO_THREAD, self._version, new_version(), header, frees=True))
        await self.read()
        return changed

    async def turn_on(self) -> None:
        """Has the store use the newest key, unless it is encrypted already."""
        Codec(self._store.opened_format).require(2, "encryption")
        await self.read()
        while not self.key_id:
            await self.change([*self.known_keys()][-1], allows_plain=bool(await self._store.find(b"\x00", b"\xff", 1)))
