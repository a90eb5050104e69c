"""Drives a store: directly, through the engine, or through a server."""

import os
import random
import uuid
from contextlib import asynccontextmanager
from unittest import mock

import grpc
import msgpack
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.api.methods import METHODS
from checkpointd_server.engine.settings import Settings
from checkpointd_server.engine.sweeper import Sweeper
from checkpointd_server.engine.txn.runner import CallContext, Runner
from checkpointd_server.stores import open_store, sqlite
from checkpointd_server.stores.base import FORMAT, MAX_KEY_BYTES, THREAD_BYTES, Commit, Span
from checkpointd_server.stores.mysql import statements
from checkpointd_server.stores.postgres import PostgresStore
from tests.support.databases import kinds_under_test

LAST = b"\xff" * (MAX_KEY_BYTES + 1)
EVERYTHING = Span(b"", LAST)

across_a_network = pytest.mark.parametrize("database", sorted(set(kinds_under_test()) - {"sqlite"}), indirect=True)


def only(kind):
    """Marks a test that starts a database of this kind by itself."""
    return pytest.mark.skipif(kind not in kinds_under_test(), reason=f"CHECKPOINTD_TEST_STORES leaves {kind} out")


@asynccontextmanager
async def opened(url):
    store = await open_store(url)
    try:
        yield store
    finally:
        await store.close()


async def upgrade_as_a_later_release(url):
    """Moves the store one format beyond this release's."""
    later = FORMAT + 1
    with (
        mock.patch.dict(sqlite._MIGRATIONS, {later: ()}),
        mock.patch.dict(statements.MIGRATIONS, {later: ()}),
        mock.patch.object(
            PostgresStore,
            "_migration",
            lambda self, _: f"UPDATE {self._schema}.checkpointd_format SET format = {later}",
        ),
    ):
        async with opened(url) as store:
            await store.migrate(later)


def new_thread():
    return os.urandom(THREAD_BYTES)


def change(thread, if_version=0, header=b"header", **fields):
    return Commit(thread, if_version, random.SystemRandom().randrange(1, 2**53), header, **fields)


async def write(store, thread, **fields):
    """Commits on top of whatever is there."""
    commit = change(thread, (await store.read(thread)).version, **fields)
    assert await store.commit(commit)
    return commit


async def records_of(store, thread):
    return dict((await store.read(thread, spans=[EVERYTHING])).spans[0])


class Calls:
    """Threads of one value. Nothing here retries."""

    async def put(self, thread_id, value=b"", **fields):
        checkpoint = {"id": uuid.uuid4().hex, "values": {"value": pb.Value(data=msgpack.packb(value))}}
        request = {"thread_id": thread_id, "request_id": uuid.uuid4().hex, "checkpoint": checkpoint, **fields}
        return await self.call("Put", follow_head=True, **request)

    async def get(self, thread_id):
        response = await self.call("Get", thread_id=thread_id)
        return msgpack.unpackb(response.checkpoint.values["value"].data) if response.HasField("checkpoint") else None

    async def delete(self, thread_id):
        return await self.call("Delete", thread_id=thread_id, request_id=uuid.uuid4().hex)


class Engine(Calls):
    """The server's engine in this process, where nothing sweeps or probes in the background."""

    def __init__(self, store):
        self.runner = Runner(store, Settings())

    async def call(self, name, **fields):
        request = getattr(pb, f"{name}Request")(**fields)
        return await METHODS[name].handler(CallContext(self.runner, "default"), request)

    async def sweep(self):
        return await Sweeper(self.runner).sweep()


class Remote(Calls):
    """A connection to a `ServerProcess`."""

    def __init__(self, server):
        self.channel = grpc.aio.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1)])

    async def call(self, name, **fields):
        method = self.channel.unary_unary(f"/checkpointd.v1.CheckpointService/{name}")
        reply = await method(getattr(pb, f"{name}Request")(**fields).SerializeToString(), timeout=90)
        return getattr(pb, f"{name}Response").FromString(reply)

    async def wait_for_health(self, status):
        async for update in health_pb2_grpc.HealthStub(self.channel).Watch(health_pb2.HealthCheckRequest(), timeout=90):
            if update.status == getattr(health_pb2.HealthCheckResponse, status):
                return
        raise AssertionError("the server stopped")

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.channel.close()
