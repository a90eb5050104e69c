"""What several servers on one database promise. A test module inherits it, as with `StoreContract`."""

import asyncio
import random
import time
import uuid
from contextlib import ExitStack

import grpc
import msgpack
import pytest

from tests.support.servers import ServerProcess
from tests.support.stores import Remote


async def increment(server, thread_id, times):
    """Gives the number of conflicts that it met."""
    conflicts = done = 0
    async with Remote(server) as client:
        while done < times:
            started = time.monotonic()
            seen = await client.call("Get", thread_id=thread_id)
            count = msgpack.unpackb(seen.checkpoint.values["value"].data) if seen.revision else 0
            try:
                await client.put(thread_id, count + 1, condition={"expected_revision": seen.revision})
                done += 1
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.ABORTED:
                    raise
                conflicts += 1
                # In step with the machine: a fixed pause is too short on a slow one, where nearly all then collide.
                await asyncio.sleep(random.uniform(0, min(10, 20 * (time.monotonic() - started))))
    return conflicts


class ReplicaPromises:
    @pytest.fixture(scope="class")
    @classmethod
    def replicas(cls, database):
        """Four servers that have started at once on an empty database."""
        url = database.new_url()
        with ExitStack() as stack:
            servers = [stack.enter_context(ServerProcess(url, wait=False)) for _ in range(4)]
            for server in servers:
                server.wait_until_ready()
            yield servers

    @pytest.fixture
    def total(self):
        return 320

    async def test_sixteen_clients_on_three_replicas_lose_no_increment(self, replicas, thread_id, total):
        conflicts = await asyncio.gather(
            *(increment(replicas[number % 3], thread_id, total // 16) for number in range(16))
        )
        async with Remote(replicas[3]) as client:
            assert await client.get(thread_id) == total
        assert sum(conflicts) > 0

    async def test_forks_made_on_one_replica_are_whole_on_another_and_outlive_their_source(self, replicas):
        value, forks = random.randbytes(200_000), [f"fork-{number}" for number in range(24)]
        async with Remote(replicas[0]) as first, Remote(replicas[3]) as other:
            await first.put("source", value)
            for fork in forks:
                await first.call("Fork", thread_id="source", target_thread_id=fork, request_id=uuid.uuid4().hex)
            await other.delete("source")
            assert await first.get("source") is None
            assert [await other.get(fork) == value for fork in forks] == [True] * 24
