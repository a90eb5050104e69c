"""A store that encrypts what it is given, and decrypts what it gives.

What it cannot authenticate it gives as bytes that fail the engine's checksum, so the engine's rules on damage hold.
A header under a missing key it gives as it is, and the engine refuses that by name.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cachetools import LRUCache

from checkpointd_server.engine.encryption import ciphers
from checkpointd_server.engine.encryption.ciphers import Envelope
from checkpointd_server.engine.encryption.policy import Policy
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec, key_missing
from checkpointd_server.errors import DataLossError
from checkpointd_server.stores.base import FORMAT, NO_THREAD, THREAD_BYTES, Commit, Hit, Snapshot, Span, Store

_DAMAGED = bytes(5)
_REMEMBERED = 20_000
_codec = Codec(FORMAT)


class _Known(NamedTuple):
    """What the next commit to a thread takes over from its envelope."""

    version: int
    data_keys: dict[bytes, bytes]
    has_plain: bool
    is_listed_as_plain: bool


class EncryptingStore(Store):
    """Every server has one, since a server without keys must notice when another turns encryption on."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self.system, self.opened_format = store.system, store.opened_format
        self._store, self._policy = store, policy
        self._known = LRUCache[bytes, _Known](_REMEMBERED)

    async def read(self, thread: bytes, keys: Sequence[bytes] = (), spans: Sequence[Span] = ()) -> Snapshot:
        if thread == NO_THREAD:
            return await self._policy.read()
        snapshot = await self._store.read(thread, keys, spans)
        if not self._policy.key_id and not ciphers.key_id_of(snapshot.header):
            return snapshot
        envelope = await self.open(thread, snapshot.header)
        self._remember(thread, snapshot, envelope)
        found = {key: _open_record(envelope, key, stored) for key, stored in snapshot.found.items()}
        records = [
            some if span.keys_only else [(key, _open_record(envelope, key, stored)) for key, stored in some]
            for span, some in zip(spans, snapshot.spans, strict=True)
        ]
        return Snapshot(snapshot.version, envelope.header, found, records, snapshot.now)

    async def find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        return [
            Hit(entry, (await self.open(entry[-THREAD_BYTES:], header)).header)
            for entry, header in await self._store.find(start, end, limit)
        ]

    async def open(self, thread: bytes, stored: bytes) -> Envelope:
        policy = self._policy
        if not (key_id := ciphers.key_id_of(stored)):
            return Envelope(stored if policy.allows_plain or not stored else _DAMAGED, {}, bool(stored))
        if key_id not in policy.known_keys() or not policy.key_id:
            await policy.read()  # If it is the store's new key, the caller is sent to another replica.
        if not (key := policy.known_keys().get(key_id)):
            return Envelope(stored)
        return ciphers.unwrap(key, thread, stored) or Envelope(_DAMAGED)

    async def commit(self, commit: Commit, *, leaves_no_plain: bool = False) -> bool:
        policy, thread = self._policy, commit.thread
        if policy.is_stale():
            await policy.read()
        if not (key := policy.key()):
            return await self._store.commit(commit)
        key_id, known = policy.key_id, await self._before(thread, commit.if_version)
        if not known:
            return False
        data_keys, has_plain = known.data_keys, known.has_plain and bool(commit.header) and not leaves_no_plain
        puts = {}
        for place, record in commit.puts.items():
            if (prefix := place[: keys.THREAD_PREFIX_BYTES]) not in data_keys:
                data_keys = {**data_keys, prefix: ciphers.new_data_key()}
            puts[place] = ciphers.encrypt(data_keys[prefix], place, record)
        header = None
        if commit.header:
            data_keys = {prefix: data_keys[prefix] for prefix in _live_prefixes(commit.header) if prefix in data_keys}
            header = ciphers.wrap(key_id, key, thread, Envelope(commit.header, data_keys, has_plain))
        encrypted = replace(commit, header=header, puts=puts)
        if has_plain and not known.is_listed_as_plain:
            encrypted.add_entries = [*commit.add_entries, keys.PLAIN + thread]
        elif known.is_listed_as_plain and not has_plain:
            encrypted.remove_entries = [*commit.remove_entries, keys.PLAIN + thread]
        if is_committed := await self._store.commit(encrypted):
            self._known[thread] = _Known(commit.version, data_keys, has_plain, has_plain)
        return is_committed

    async def _before(self, thread: bytes, version: int) -> _Known | None:
        """None if the thread has another version by now."""
        if not version:
            return _Known(0, {}, False, False)
        if (known := self._known.get(thread)) and known.version == version:
            return known
        snapshot = await self._store.read(thread)
        if not (known := self._remember(thread, snapshot, await self.open(thread, snapshot.header))):
            raise key_missing(snapshot.header)
        return known if known.version == version else None

    def _remember(self, thread: bytes, snapshot: Snapshot, envelope: Envelope) -> _Known | None:
        """None if the header's key is missing."""
        is_encrypted = bool(ciphers.key_id_of(snapshot.header))
        if is_encrypted and envelope.header is snapshot.header:
            return None
        known = _Known(snapshot.version, envelope.data_keys, envelope.has_plain, envelope.has_plain and is_encrypted)
        self._known[thread] = known
        return known

    async def read_format(self) -> int:
        return await self._store.read_format()

    async def migrate(self, format: int) -> None:
        await self._store.migrate(format)

    async def check_writable(self) -> None:
        await self._store.check_writable()

    async def compact(self) -> None:
        await self._store.compact()

    async def close(self) -> None:
        await self._store.close()


def _open_record(envelope: Envelope, place: bytes, stored: bytes) -> bytes:
    record = ciphers.decrypt(envelope.data_keys.get(place[: keys.THREAD_PREFIX_BYTES]), place, stored)
    return record or (stored if envelope.has_plain else _DAMAGED)


def _live_prefixes(sealed: bytes) -> list[bytes]:
    """The commit that deletes a thread drops its data key too, so no later header can open its old records."""
    try:
        header = _codec.load_header(sealed)
    except DataLossError:
        return []
    owners = [one.prefix for one in (header.state, header.memory) if one]
    owners += (one.first for one in header.garbage if one.staging)
    return [prefix[: keys.THREAD_PREFIX_BYTES] for prefix in (keys.NO_GENERATION, *owners)]
