"""The engine on a real store, with a clock that a test can move and a sweeper that runs only when told to."""

import ormsgpack

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1 import memory_pb2
from checkpointd_server.api.methods import METHODS
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.settings import Settings
from checkpointd_server.engine.sweeper import Sweeper
from checkpointd_server.engine.txn.runner import CallContext, Runner
from checkpointd_server.stores.base import Span

MINUTE, HOUR, DAY = 60, 3600, 86400


def value(content):
    return pb.Value(data=ormsgpack.packb(content))


def content(stored):
    return ormsgpack.unpackb(stored.data)


class WatchedStore:
    def __init__(self, store):
        self._store = store
        self.ahead = 0
        self.round_trips = self.records_read = 0
        self.before_commit = None

    async def read(self, thread, keys=(), spans=()):
        snapshot = await self._store.read(thread, keys, spans)
        self.round_trips += 1
        self.records_read += len(snapshot.found) + sum(map(len, snapshot.spans))
        return snapshot._replace(now=snapshot.now + self.ahead)

    async def commit(self, commit):
        self.round_trips += 1
        if self.before_commit:
            await self.before_commit(commit)
        return await self._store.commit(commit)

    def __getattr__(self, name):
        return getattr(self._store, name)


class Engine:
    def __init__(self, store, tenant="tenant", **settings):
        self.store = store if isinstance(store, WatchedStore) else WatchedStore(store)
        self.runner = Runner(self.store, Settings(**settings))
        self.tenant = tenant

    def replica(self, **settings):
        """Another server on the same database, with a cache of its own."""
        return Engine(self.store, **settings)

    async def call(self, name, /, **fields):
        kind = getattr(pb, f"{name}Request", None) or getattr(memory_pb2, f"{name}Request")
        request = METHODS[name].request(kind(**fields).SerializeToString())
        return await METHODS[name].handler(CallContext(self.runner, self.tenant), request)

    async def put(self, thread_id, checkpoint_id="", values=(), *, request=(), **fields):
        values = {key: value(one) for key, one in dict(values).items()}
        checkpoint = pb.Checkpoint(id=checkpoint_id, values=values, **fields)
        return await self.call(
            "Put", thread_id=thread_id, checkpoint=checkpoint, **{"follow_head": True, **dict(request)}
        )

    async def write(self, thread_id, checkpoint_id, writes, task_id="task", **fields):
        """`writes` are (index, key, content)."""
        writes = [pb.Write(index=index, key=key, value=value(one)) for index, key, one in writes]
        task = pb.TaskWrites(checkpoint_id=checkpoint_id, task_id=task_id, writes=writes, **fields)
        return await self.call("PutWrites", thread_id=thread_id, writes=[task])

    async def values(self, thread_id, **fields):
        found = await self.call("Get", thread_id=thread_id, **fields)
        return (
            {key: content(one) for key, one in found.checkpoint.values.items()}
            if found.HasField("checkpoint")
            else None
        )

    async def pages(self, name, items, **fields):
        found, token = [], ""
        while True:
            page = await self.call(name, page_token=token, **fields)
            found += getattr(page, items)
            if not (token := page.next_page_token):
                return found

    async def ids(self, thread_id, **fields):
        return [
            one.id for one in await self.pages("List", "checkpoints", thread_id=thread_id, omit_state=True, **fields)
        ]

    async def thread_ids(self, **fields):
        return [row.thread_id for row in await self.pages("ListThreads", "threads", **fields)]

    async def wait(self, seconds, *others):
        self.store.ahead += int(seconds * 1e6)
        for engine in (self, *others):
            await engine.runner.now()

    async def sweep(self):
        return await Sweeper(self.runner).sweep()

    async def raw(self, thread_id):
        """The thread's header and records, as the database has them."""
        return await self.store.read(keys.thread(self.tenant, thread_id), spans=[Span(b"\x00", b"\xff" * 48)])

    async def index(self):
        return await self.store.find(b"\x00", b"\xff", 10_000)
