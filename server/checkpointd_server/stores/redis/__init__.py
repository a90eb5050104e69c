"""The store on Redis or Valkey: one node, Sentinel or Cluster. The layout is in `scripts`."""

import asyncio
import logging
import time
from collections.abc import Sequence
from itertools import chain, count
from typing import Any
from urllib.parse import urlsplit

import msgpack
from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoScriptError, OutOfMemoryError, ResponseError
from redis.exceptions import TimeoutError as RedisTimeoutError
from redis.utils import str_if_bytes

from checkpointd_server.errors import DataLossError, ServiceError, StartupError, StoreFullError
from checkpointd_server.stores.base import (
    FORMAT,
    THREAD_BYTES,
    Commit,
    Hit,
    Snapshot,
    Span,
    Store,
    check_format,
    no_store,
)
from checkpointd_server.stores.commit_queue import CommitQueue
from checkpointd_server.stores.network import ANSWER_SECONDS, NetworkStore
from checkpointd_server.stores.redis import scripts
from checkpointd_server.stores.urls import StoreUrl

_log = logging.getLogger(__name__)

_CLUSTER_SHARDS = 32
_CALLS = 64  # at once; redis-py's pool raises at 100


class RedisStore(NetworkStore):
    """A shard is a hash tag with its own index, so that entries commit with their thread.

    Their number is fixed when the store is made. Outside a cluster it is one, so that all commits can
    share a script and `find` has nothing to merge.
    """

    system = "redis"
    title = "Redis"

    def __init__(self, url: StoreUrl) -> None:
        super().__init__(url)
        self._prefix = url.take_name("prefix")
        self._format_key = f"{self._prefix}:format"
        """Holds the word checkpointd, the format and the number of shards."""
        self._client: Redis | RedisCluster
        self._sentinels: list[Redis] = []
        self._shards: list[str] = []
        self._calls = asyncio.Semaphore(_CALLS)
        self._warned_of_clock = False

    async def _prepare(self, create: bool) -> None:
        for node in await self._connect():
            _check_node(node)
        key = self._format_key
        if (stored := await self._client.get(key)) is None:  # a full Redis refuses even a SET that changes nothing
            if not create:
                raise no_store(f"Redis under the prefix {self._prefix}")
            shards = _CLUSTER_SHARDS if isinstance(self._client, RedisCluster) else 1
            await self._client.set(key, f"checkpointd {FORMAT} {shards}", nx=True)
            stored = await self._client.get(key)
        words = (stored or b"").split()
        if len(words) < 3 or words[0] != b"checkpointd":
            raise StartupError(f"the Redis key {key} is another program's: add ?prefix=NAME to --store")
        self.opened_format = check_format("the store in Redis", int(words[1]))
        self._shards = [f"{self._prefix}:{{{tag}}}:" for tag in _spread_tags(int(words[2]))]
        self._queues = [CommitQueue(self._commit_group, lanes=2) for _ in self._shards]
        # A user who may not run scripts is refused now, and not at each call.
        await self._read(bytes(THREAD_BYTES), (), ())

    async def _connect(self) -> list[dict[str, Any]]:
        """Makes the client that suits the deployment, and describes each primary."""
        service, sentinel_password = self._url.take("sentinel"), self._url.take("sentinel_password")
        tls = (self._url.take("ssl") or "").lower() in ("true", "1", "yes") or self._url.scheme == "rediss"
        options: dict[str, Any] = {
            "socket_timeout": ANSWER_SECONDS,
            "socket_connect_timeout": ANSWER_SECONDS,
            **parse_url(self._url.for_driver("unused")),
            "retry": Retry(NoBackoff(), 0),  # a script that the driver sent again could report a false failure
            "decode_responses": False,
            "ssl": tls,
        }
        if not tls and any(name.startswith("ssl_") for name in options):
            _log.warning("the ssl_* options in --store have no effect, and Redis is reached without TLS: use rediss://")
        for name in ("host", "connection_class"):
            options.pop(name, None)
        parts = [urlsplit(f"//{host}") for host in self._url.hosts]
        addresses = [(part.hostname or "localhost", part.port or (26379 if service else 6379)) for part in parts]
        if service:
            own = {**options, "db": 0, "username": None, "password": sentinel_password}
            own["socket_timeout"] = own["socket_connect_timeout"] = 1  # there are others to ask
            sentinel = Sentinel(addresses, sentinel_kwargs=own)
            self._sentinels = sentinel.sentinels
            if not options["ssl"]:
                del options["ssl"]
            self._client = sentinel.master_for(service, **options)
            return [await _describe(self._client)]
        for address in addresses:
            self._client = Redis(host=address[0], port=address[1], **options)
            try:
                info = await _describe(self._client)
                break
            except (RedisConnectionError, RedisTimeoutError):
                if address == addresses[-1]:
                    raise
        mode = info.get("redis_mode") or info.get("server_mode")
        if mode == "sentinel":
            raise StartupError("--store names a Sentinel: add ?sentinel=NAME with the name of its master")
        if mode != "cluster":
            if len(addresses) > 1:
                raise StartupError("--store names several Redis nodes that are no cluster: name only the primary")
            return [info]
        await self._client.aclose()
        options.pop("db", None)
        # The seeds are kept: they may be names that outlive the addresses that the nodes have now.
        seeds = [ClusterNode(*address) for address in addresses]
        self._client = cluster = RedisCluster(startup_nodes=seeds, dynamic_startup_nodes=False, **options)
        await cluster.initialize()
        return [await _describe(cluster, target_nodes=node) for node in cluster.get_primaries()]

    async def _read_format(self) -> int:
        stored = await self._client.get(self._format_key)
        return int(stored.split()[1]) if stored else 0

    async def _check_writable(self) -> None:
        await self._run(scripts.WRITE_NOTHING, [self._format_key], None)

    async def _migrate(self, format: int) -> None:
        await self._run(scripts.SET_FORMAT, [self._format_key], format)

    async def _read(self, thread: bytes, keys: Sequence[bytes], spans: Sequence[Span]) -> Snapshot:
        shard = self._shard_of(thread)
        asked = [(s.start, s.end, -1 if s.limit is None else s.limit, s.reverse, s.keys_only) for s in spans]
        head, values, scans, clock = await self._run(
            scripts.READ, [shard + "heads", *_keys_of(shard, thread)], (thread, list(keys), asked)
        )
        if any(b"" in scanned for _, scanned in scans):
            raise DataLossError("Redis has lost a key of this thread: restore a backup, or delete the thread")
        return Snapshot(
            int.from_bytes(head[:8]),
            head[8:],
            {key: value for key, value in zip(keys, values, strict=True) if value},
            [list(zip(found, scanned or [b""] * len(found), strict=True)) for found, scanned in scans],
            int(clock[0]) * 1_000_000 + int(clock[1]) if clock else self._own_clock(),
        )

    def _own_clock(self) -> int:
        if not self._warned_of_clock:
            self._warned_of_clock = True
            _log.warning(
                "this Redis user may not run TIME, so leases and expiry follow each server's own clock:"
                " allow it with +time, or keep the servers' clocks in step"
            )
        return time.time_ns() // 1000

    async def _commit(self, commits: list[Commit]) -> list[bool]:
        shard = self._shard_of(commits[0].thread)
        keys = [shard + "heads", shard + "entries"]
        changes = []
        for commit in commits:
            keys += _keys_of(shard, commit.thread)
            changes.append(
                (
                    commit.thread,
                    commit.if_version.to_bytes(8),
                    commit.version.to_bytes(8),
                    False if commit.header is None else commit.header,  # a nil would end the Lua list
                    list(commit.if_absent),
                    list(chain.from_iterable(commit.puts.items())),
                    list(commit.deletes),
                    list(commit.add_entries),
                    list(commit.remove_entries),
                )
            )
        script = scripts.COMMIT_WHEN_FULL if all(commit.frees for commit in commits) else scripts.COMMIT
        return list(await self._run(script, keys, changes))

    async def _find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        # Threads are spread evenly, so twice a shard's share is nearly always all that it has to give.
        step = min(limit, 2 * limit // len(self._shards) + 4)
        hits: list[Hit] = []
        positions = dict.fromkeys(self._shards, start)
        while positions:
            pages = await asyncio.gather(
                *(
                    self._run(scripts.FIND, [shard + "heads", shard + "entries"], (position, end, step))
                    for shard, position in positions.items()
                )
            )
            hits += [Hit(entry, head[8:]) for page in pages for entry, head in zip(*page, strict=True)]
            hits = sorted(hits)[:limit]
            positions = {
                shard: entries[-1] + b"\0"
                for shard, (entries, _) in zip(positions, pages, strict=True)
                if len(entries) == step and (len(hits) < limit or entries[-1] < hits[-1].entry)
            }
        return hits

    def _shard_of(self, thread: bytes) -> str:
        return self._shards[thread[0] % len(self._shards)]

    async def _run(self, script: scripts.Script, keys: list[str], argument: object) -> Any:
        packed = msgpack.packb(argument, use_bin_type=False)  # Redis reads only the format from before `bin`
        client: Any = self._client
        async with self._calls:
            try:
                reply = await client.execute_command("EVALSHA", script.digest, len(keys), *keys, packed)
            except NoScriptError:
                reply = await client.execute_command("EVAL", script.text, len(keys), *keys, packed)
        return msgpack.unpackb(reply, raw=True)

    def _recognize(self, error: Exception) -> ServiceError | None:
        if isinstance(error, DataLossError):
            return error
        if isinstance(error, OutOfMemoryError):
            return StoreFullError("Redis is full: delete threads, or raise its maxmemory")
        if isinstance(error, ResponseError) and str(error).startswith("MISCONF"):
            return StoreFullError("Redis takes no writes because it cannot save to its disk: make room there")
        return None

    async def _reconnect(self, error: Exception) -> None:
        if isinstance(self._client, RedisCluster):
            for node in self._client.get_nodes():
                await node.disconnect_free_connections()
        else:
            await self._client.connection_pool.disconnect(inuse_connections=False)

    async def _close(self) -> None:
        for client in (*self._sentinels, self._client):
            await client.aclose()


def _keys_of(shard: str, thread: bytes) -> tuple[str, str]:
    return f"{shard}{thread.hex()}:records", f"{shard}{thread.hex()}:keys"


def _spread_tags(shards: int) -> list[int]:
    """A hash tag in each equal part of the slots, so that nodes with equal ranges get equal shares."""
    tags: dict[int, int] = {}
    numbers = count()
    while len(tags) < shards:
        tag = next(numbers)
        tags.setdefault(key_slot(b"%d" % tag) * shards // REDIS_CLUSTER_HASH_SLOTS, tag)
    return [tags[part] for part in range(shards)]


async def _describe(client: Any, **node: ClusterNode) -> dict[str, Any]:
    """A node's INFO. Hosted services deny that to ordinary users, who can still learn the essentials from HELLO."""
    try:
        return dict(await client.execute_command("INFO", **node))
    except ResponseError:
        reply = await client.execute_command("HELLO", **node)
    pairs = reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True)
    hello = {str_if_bytes(name): str_if_bytes(value) for name, value in pairs}
    return {"redis_version": hello["version"], "redis_mode": hello["mode"], "role": hello.get("role")}


def _check_node(info: dict[str, Any]) -> None:
    if int(str(info.get("redis_version", 7)).partition(".")[0]) < 7:
        raise StartupError("checkpointd needs Redis 7 or later, or Valkey: upgrade it")
    if info.get("role") in ("slave", "replica"):
        raise StartupError("--store names a Redis replica: name its primary")
    if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        raise StartupError(
            f"Redis's maxmemory-policy is {policy}, which can evict part of a thread:"
            " run CONFIG SET maxmemory-policy noeviction"
        )
    if not policy:
        _log.warning(
            "this Redis does not show its settings to this user: make sure that appendonly is on,"
            " and that maxmemory-policy is not allkeys-*, which can evict part of a thread"
        )
    if info.get("aof_enabled") == 0:
        _log.warning("Redis has appendonly off, so a crash loses acknowledged writes: run CONFIG SET appendonly yes")


async def connect(url: str, create: bool) -> Store:
    return await RedisStore(StoreUrl(url)).open(create)
