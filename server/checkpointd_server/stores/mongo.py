"""The store on a MongoDB replica set or sharded cluster.

One collection holds each thread's head and records, so that one query reads both; another holds the
index entries. An `_id` is in hex, since MongoDB orders binary values by their length first. Each
document has a few bytes of its thread's key in `t`, the shard key, so a commit stays on one shard.
"""

import asyncio
import logging
import random
import time
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import pymongo
from pymongo import AsyncMongoClient, ReadPreference, WriteConcern
from pymongo.errors import DuplicateKeyError, OperationFailure, PyMongoError
from pymongo.errors import ServerSelectionTimeoutError as NoServerError
from pymongo.read_concern import ReadConcern

from checkpointd_server.errors import ServiceError, StartupError, StoreFullError, UnavailableError
from checkpointd_server.stores.base import (
    FORMAT,
    THREAD_BYTES,
    Commit,
    Hit,
    Record,
    Snapshot,
    Span,
    Store,
    check_format,
    no_store,
)
from checkpointd_server.stores.commit_queue import CommitQueue
from checkpointd_server.stores.network import ANSWER_SECONDS, START_SECONDS, NetworkStore
from checkpointd_server.stores.urls import StoreUrl

Document = dict[str, Any]
T = TypeVar("T")

_log = logging.getLogger(__name__)

_RECORDS, _ENTRIES = 0, 1  # their places in a bulk write's list of collections
_FORMAT_DOCUMENT = {"_id": "format", "t": 0}
_SPANS_PER_QUERY = 200  # a pipeline has at most 1,000 stages
_ONE_BATCH = 1 << 20
_ABANDONED_SECONDS = 2
_HELD_SECONDS = 20
_RETIRE_SECONDS = 30
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WIRE_VERSION_8_0 = 25
_UNAUTHORIZED, _NAMESPACE_EXISTS, _WRITE_CONFLICT, _DUPLICATE_KEY, _OUT_OF_DISK = 13, 48, 112, 11000, 14031


class MongoStore(NetworkStore):
    system = "mongodb"
    title = "MongoDB"

    def __init__(self, url: StoreUrl) -> None:
        super().__init__(url)
        self._prefix = url.take_name("prefix")
        self._application = f"checkpointd/{self._prefix}"
        self._sharded = False
        self._election: object = None
        self._tasks: set[asyncio.Future[Any]] = set()

    def _connect(self) -> None:
        self._client: AsyncMongoClient[Document] = AsyncMongoClient(
            self._url.for_driver(),
            appname=self._application,
            timeoutMS=int(ANSWER_SECONDS * 1000),
            connectTimeoutMS=int(ANSWER_SECONDS * 1000),
            tz_aware=True,
        )
        self._connected_at = time.monotonic()
        # Whatever the URL says: anything weaker can lose an acknowledged write, or read one that is undone.
        self._database = self._client.get_default_database(
            "checkpointd",
            read_preference=ReadPreference.PRIMARY,
            read_concern=ReadConcern("majority"),
            write_concern=WriteConcern("majority"),
        )
        self._admin = self._client.get_database("admin", read_preference=ReadPreference.PRIMARY)
        self._records = self._database[f"{self._prefix}_records"]
        self._entries = self._database[f"{self._prefix}_entries"]

    async def _try(self, seconds: float, operation: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """A caller that leaves does not cancel the operation, which the driver's own timeouts end.

        On Python 3.11, a cancel while PyMongo waits for a server or a connection can leave its lock held for ever.
        """

        async def wait() -> T:
            await asyncio.wait([task := self._start(operation(*arguments))])
            return task.result()

        return await super()._try(seconds, wait)

    def _start(self, work: Awaitable[T]) -> asyncio.Future[T]:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # or asyncio logs one that was left
        return task

    async def _prepare(self, create: bool) -> None:
        self._connect()
        hello = await self._admin.command("hello")
        self._sharded = hello.get("msg") == "isdbgrid"
        if not self._sharded and "setName" not in hello:
            raise StartupError(
                "this MongoDB is no replica set, so it has no transactions. One node is enough: restart it with"
                " `mongod --replSet rs0`, then run `mongosh --eval 'rs.initiate()'`"
            )
        if hello["maxWireVersion"] < _WIRE_VERSION_8_0:
            raise StartupError("checkpointd needs MongoDB 8.0 or later: upgrade it")
        used = await self._records.find_one({}, {"_id": 1})
        if not await self._read_format():
            if used:
                raise StartupError(f"{self._records.full_name} is another program's: add ?prefix=NAME to --store")
            if not create:
                raise no_store(f"the MongoDB collection {self._records.full_name}")
            await self._make_collections()
        self.opened_format = check_format("the store in MongoDB", await self._read_format())
        # A group of threads would span shards, and so need a two-phase commit.
        lanes, most = (32, 1) if self._sharded else (2, 32)
        self._queues = [CommitQueue(self._commit_group, lanes, most)]

    async def _make_collections(self) -> None:
        with pymongo.timeout(START_SECONDS):
            for collection in (self._records, self._entries):
                try:
                    await self._database.create_collection(collection.name, check_exists=False)
                    if self._sharded:
                        await self._admin.command("shardCollection", collection.full_name, key={"t": "hashed"})
                except OperationFailure as error:
                    if error.code == _UNAUTHORIZED and self._sharded:
                        _log.warning("this user may not shard %s: shard it by {t: 'hashed'}", collection.full_name)
                    elif error.code != _NAMESPACE_EXISTS:
                        raise
            with suppress(DuplicateKeyError):
                await self._records.insert_one({**_FORMAT_DOCUMENT, "n": FORMAT})

    async def _read_format(self) -> int:
        # A majority read could miss the document that another server has only just inserted.
        stored = await self._records.with_options(read_concern=ReadConcern("local")).find_one(_FORMAT_DOCUMENT)
        return int(stored["n"]) if stored else 0

    async def _check_writable(self) -> None:
        if not (await self._admin.command("hello"))["isWritablePrimary"]:  # `directConnection` reads from any node
            raise UnavailableError("this node is not the primary")

    async def _migrate(self, format: int) -> None:
        await self._records.update_one({**_FORMAT_DOCUMENT, "n": format - 1}, {"$set": {"n": format}})

    async def _read(self, thread: bytes, keys: Sequence[bytes], spans: Sequence[Span]) -> Snapshot:
        head_id, election = thread.hex(), self._election
        if self._sharded:
            # A router takes its snapshots at the last time that it has heard of. This makes it hear the shard's.
            await self._records.find_one(self._on_shard(thread, {"_id": head_id}), {"_id": 1})
        ids = [head_id, *(_record_id(thread, key) for key in keys)]
        documents: list[Document] = []
        async with self._client.start_session(snapshot=True) as session:
            for first in range(0, len(spans) or 1, _SPANS_PER_QUERY):
                pipeline = self._query(thread, [] if first else ids, spans[first : first + _SPANS_PER_QUERY])
                cursor = await self._records.aggregate(pipeline, session, batchSize=_ONE_BATCH)
                documents += await cursor.to_list()
        if await self._has_new_primary(election):
            return await self._read(thread, keys, spans)

        head: Document = {}
        now = 0
        values: dict[bytes, bytes] = {}
        for document in documents:
            if "now" in document:
                now = (document["now"] - _EPOCH) // timedelta(microseconds=1)
            elif document["_id"] == head_id:
                head = document
            else:
                key = bytes.fromhex(document["_id"][len(head_id) + 1 :])
                values[key] = document.get("v") or values.get(key, b"")
        order = sorted(values)
        found = {key: values[key] for key in keys if key in values}
        return Snapshot(int(head.get("n", 0)), head.get("v", b""), found, [_cut(order, values, s) for s in spans], now)

    def _query(self, thread: bytes, ids: list[str], spans: Sequence[Span]) -> list[Document]:
        """Gives all that the ids and spans need, in no order, and the time."""
        wanted: list[Document] = [{"_id": {"$in": ids}}]
        unions: list[Document] = [{"pipeline": [{"$documents": [{"now": "$$NOW"}]}]}]
        for span in spans:
            if span.limit == 0 or span.start >= span.end:
                continue
            within = {"_id": {"$gte": _record_id(thread, span.start), "$lt": _record_id(thread, span.end)}}
            if span.limit is None and not span.keys_only:
                wanted.append(within)
                continue
            stages: list[Document] = [{"$match": self._on_shard(thread, within)}]
            if span.limit is not None:
                stages += [{"$sort": {"_id": -1 if span.reverse else 1}}, {"$limit": span.limit}]
            if span.keys_only:
                stages.append({"$project": {"_id": 1}})
            unions.append({"coll": self._records.name, "pipeline": stages})
        return [{"$match": self._on_shard(thread, {"$or": wanted})}, *({"$unionWith": union} for union in unions)]

    async def _has_new_primary(self, settled: object) -> bool:
        """A new primary's snapshots lack the last acknowledged writes until it has committed one of its own.

        `settled` is `_election` from before the read: another call may have waited for that commit since.
        """
        election = self._client.topology_description.max_election_id
        if election == settled:
            return False
        await self._records.with_options(read_concern=ReadConcern("linearizable")).find_one({"_id": "format"})
        self._election = election
        return True

    async def _find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        within, election = {"_id": {"$gte": start.hex(), "$lt": end.hex()}}, self._election
        cursor = self._entries.find(within, {"_id": 1}, sort=[("_id", 1)], limit=limit, batch_size=_ONE_BATCH)
        entries = [bytes.fromhex(document["_id"]) for document in await cursor.to_list()]
        if await self._has_new_primary(election):
            return await self._find(start, end, limit)
        heads = await self._fetch([entry[-THREAD_BYTES:].hex() for entry in entries], "v") if entries else {}
        return [Hit(entry, heads.get(entry[-THREAD_BYTES:].hex(), b"")) for entry in entries]

    async def _fetch(self, ids: list[str], field: str) -> Document:
        cursor = self._records.find({"_id": {"$in": ids}}, {field: 1}, batch_size=_ONE_BATCH)
        return {document["_id"]: document.get(field) for document in await cursor.to_list()}

    async def _commit(self, commits: list[Commit]) -> list[bool]:
        """Tries all in one transaction, as conditions nearly always hold. If that fails, drops those that cannot."""
        outcomes = {commit.thread: True for commit in commits}
        started, all_new = time.monotonic(), True
        while commits and not await self._transact(commits, all_new):
            ids = [commit.thread.hex() for commit in commits]
            ids += [_record_id(commit.thread, key) for commit in commits for key in commit.if_absent]
            election = self._election
            stored = await self._fetch(ids, "n")
            if await self._has_new_primary(election):
                continue
            possible = []
            for commit in commits:
                version = stored.get(commit.thread.hex(), 0)
                if version != commit.if_version or any(
                    _record_id(commit.thread, k) in stored for k in commit.if_absent
                ):
                    outcomes[commit.thread] = version == commit.version
                else:
                    possible.append(commit)
            if len(possible) == len(commits) and all_new:
                all_new = False
            elif len(possible) == len(commits):  # another transaction holds one of the heads
                waited = time.monotonic() - started
                if waited > _HELD_SECONDS:
                    raise UnavailableError("another transaction holds the thread")
                if waited > _ABANDONED_SECONDS / 2:
                    await self._abort_abandoned()
                await asyncio.sleep(random.random() * min(waited, 0.2))
            commits = possible
        return list(outcomes.values())

    async def _transact(self, commits: list[Commit], all_new: bool) -> bool:
        """Two round trips: the writes, and the commit. False if nothing was applied.

        `all_new` fails if a record or an entry is there already. That is rare, and inserts cost less than upserts.
        """
        checks = [check for commit in commits for check in self._checks(commit)]
        operations = [operation for operation, _ in checks]
        for commit in commits:
            operations += self._changes(commit, all_new)
        collections = [{"ns": self._records.full_name}, {"ns": self._entries.full_name}]
        try:
            async with self._client.start_session(causal_consistency=False) as session:  # its end aborts
                await session.start_transaction(ReadConcern("local"), WriteConcern("majority"), ReadPreference.PRIMARY)
                command = {"bulkWrite": 1, "ops": operations, "nsInfo": collections}
                reply = await self._admin.command(command, session=session)
                results = reply["cursor"]["firstBatch"]
                if reply["nErrors"]:
                    failure = next(result for result in results if not result["ok"])
                    raise OperationFailure(failure["errmsg"], failure["code"])
                if any(result["n"] != expected for result, (_, expected) in zip(results, checks, strict=False)):
                    return False
                await session.commit_transaction()
                return True
        except OperationFailure as error:
            if error.code in (_DUPLICATE_KEY, _WRITE_CONFLICT) or error.has_error_label("TransientTransactionError"):
                return False
            raise

    def _checks(self, commit: Commit) -> list[tuple[Document, int]]:
        """The writes that test the conditions, each with the number of documents that it must touch."""
        thread = commit.thread
        head = {"_id": thread.hex(), "t": _shard_key(thread), "n": commit.version, "v": commit.header}
        current: Document = (
            {"_id": thread.hex(), "n": commit.if_version} if commit.if_version else {"_id": thread.hex()}
        )
        if commit.header is None:
            checks = [(self._delete(_RECORDS, thread, current), 1 if commit.if_version else 0)]
        elif commit.if_version:
            checks = [({"update": _RECORDS, "filter": self._on_shard(thread, current), "updateMods": head}, 1)]
        else:
            checks = [({"insert": _RECORDS, "document": head}, 1)]
        for key in commit.if_absent:
            if key not in commit.puts:  # else its insert is the test
                checks.append((self._delete(_RECORDS, thread, {"_id": _record_id(thread, key)}), 0))
        return checks

    def _changes(self, commit: Commit, all_new: bool) -> list[Document]:
        thread, shard, absent = commit.thread, _shard_key(commit.thread), set(commit.if_absent)
        inserts, others = list[Document](), list[Document]()
        for key, value in commit.puts.items():
            record = {"_id": _record_id(thread, key), "t": shard, "v": value}
            if all_new or key in absent or not commit.if_version:
                inserts.append({"insert": _RECORDS, "document": record})
            else:
                others.append(self._upsert(_RECORDS, thread, record))
        entries = [{"_id": entry.hex(), "t": shard} for entry in commit.add_entries]
        if all_new:
            inserts += [{"insert": _ENTRIES, "document": entry} for entry in entries]
        else:
            others += [self._upsert(_ENTRIES, thread, entry) for entry in entries]
        others += [self._delete(_ENTRIES, thread, {"_id": entry.hex()}) for entry in commit.remove_entries]
        if commit.deletes:
            ids = [_record_id(thread, key) for key in commit.deletes]
            others.append({**self._delete(_RECORDS, thread, {"_id": {"$in": ids}}), "multi": True})
        return inserts + others

    def _upsert(self, collection: int, thread: bytes, document: Document) -> Document:
        where = self._on_shard(thread, {"_id": document["_id"]})
        return {"update": collection, "filter": where, "updateMods": document, "upsert": True}

    def _delete(self, collection: int, thread: bytes, where: Document) -> Document:
        return {"delete": collection, "filter": self._on_shard(thread, where)}

    def _on_shard(self, thread: bytes, where: Document) -> Document:
        """Without shards the key is left out, since a filter on `_id` alone needs no planning."""
        return {**where, "t": _shard_key(thread)} if self._sharded else where

    async def _abort_abandoned(self) -> None:
        """A server that died within a transaction would lock its threads for a minute. An abort is always safe."""
        abandoned = {
            "appName": self._application,
            "active": False,
            "transaction.timeInactiveMicros": {"$gt": _ABANDONED_SECONDS * 1_000_000},
        }
        with suppress(OperationFailure):  # on a sharded cluster it takes the `inprog` right
            own = {"allUsers": self._sharded, "idleSessions": True}
            cursor = await self._admin.aggregate([{"$currentOp": own}, {"$match": abandoned}])
            if sessions := [{"id": operation["lsid"]["id"]} async for operation in cursor]:
                await self._admin.command("killSessions", sessions)

    def _recognize(self, error: Exception) -> ServiceError | None:
        if isinstance(error, OperationFailure) and error.code == _OUT_OF_DISK:
            return StoreFullError("MongoDB's disk is full: delete threads, or make room on it")
        return None

    async def _reconnect(self, error: Exception) -> None:
        # The driver clears its pool when a connection is cut, but not when one goes silent.
        silent = isinstance(error, TimeoutError) or (isinstance(error, PyMongoError) and error.timeout)
        if silent and not isinstance(error, NoServerError) and time.monotonic() - self._connected_at > ANSWER_SECONDS:
            self._start(_retire(self._client))
            self._connect()

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(self._client.close(), *self._tasks, return_exceptions=True)


async def _retire(client: AsyncMongoClient[Document]) -> None:
    """The database may only be slow, so the calls that are under way get time to finish."""
    try:
        await asyncio.sleep(_RETIRE_SECONDS)
    finally:
        await client.close()


def _record_id(thread: bytes, key: bytes) -> str:
    return f"{thread.hex()}/{key.hex()}"


def _shard_key(thread: bytes) -> int:
    return int.from_bytes(thread[:4], signed=True)


def _cut(order: list[bytes], values: dict[bytes, bytes], span: Span) -> list[Record]:
    keys = order[bisect_left(order, span.start) : bisect_left(order, span.end)]
    if span.reverse:
        keys.reverse()
    return [(key, b"" if span.keys_only else values[key]) for key in keys[: span.limit]]


async def connect(url: str, create: bool) -> Store:
    return await MongoStore(StoreUrl(url)).open(create)
