"""Two replicas on a database, with relays in between, and the faults that can befall them."""

import asyncio
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from tests.support.clusters import PostgresWithStandby, RedisSentinel
from tests.support.daemons import wait_for
from tests.support.databases import KINDS, Mongo
from tests.support.relay import Relay
from tests.support.servers import ServerProcess

REPLICAS = 2
SERVER_FAULTS = ["kill_server", "pause_server", "cut_clients", "drop_server_replies"]
DATABASE_FAULTS = ["kill_database", "pause_database", "cut_database", "drop_database_replies"]
CLUSTERS = {
    "redis-failover": lambda: RedisSentinel(durable=True),
    "mongo-failover": lambda: Mongo(nodes=3),
    "postgres-failover": lambda: PostgresWithStandby(durable=True),
}


def faults_of(name):
    if name in CLUSTERS:
        return ["fail_over", "cut_clients", "drop_server_replies"]
    return SERVER_FAULTS if name == "sqlite" else SERVER_FAULTS + DATABASE_FAULTS


@asynccontextmanager
async def deploy(name, bug):
    class Server(ServerProcess):
        launcher = (sys.executable, str(Path(__file__).with_name("launcher.py")), bug)

    async with AsyncExitStack() as stack:
        database = stack.enter_context(CLUSTERS[name]() if name in CLUSTERS else KINDS[name](durable=True))
        url, back = database.new_url(), None
        if "cut_database" in faults_of(name):
            back = await stack.enter_async_context(Relay(url))
        servers = [
            stack.enter_context(Server(back.url if back else url, "--sweep-interval", "200ms", wait=False))
            for _ in range(REPLICAS)
        ]
        for server in servers:
            await asyncio.to_thread(server.wait_until_ready)
        fronts = [await stack.enter_async_context(Relay(f"grpc://{server.address}")) for server in servers]
        yield Deployment(database, back, servers, fronts)


@asynccontextmanager
async def _cut(relay):
    relay.refusing = True
    relay.cut()
    yield
    relay.refusing = False


@asynccontextmanager
async def _drop_replies(relay):
    relay.lose_replies()
    yield
    relay.cut()


class Deployment:
    """Each fault is a context: it strikes on the way in, and is mended on the way out."""

    def __init__(self, database, back, servers, fronts):
        self.database, self.back, self.servers, self.fronts = database, back, servers, fronts
        self.addresses = [front.url.removeprefix("grpc://") for front in fronts]
        self.can_fail_over = True

    @asynccontextmanager
    async def kill_server(self, replica):
        self.servers[replica].kill()
        yield
        await asyncio.to_thread(self.servers[replica].start)

    @asynccontextmanager
    async def pause_server(self, replica):
        self.servers[replica].pause()
        yield
        self.servers[replica].resume()

    def cut_clients(self, replica):
        return _cut(self.fronts[replica])

    def drop_server_replies(self, replica):
        return _drop_replies(self.fronts[replica])

    @asynccontextmanager
    async def kill_database(self, _):
        self.database.kill()
        yield
        await asyncio.to_thread(self.database.start)

    @asynccontextmanager
    async def pause_database(self, _):
        self.database.pause()
        yield
        self.database.resume()

    def cut_database(self, _):
        return _cut(self.back)

    def drop_database_replies(self, _):
        return _drop_replies(self.back)

    async def take_aim(self, kind):
        """PostgreSQL fails over only once, so writes are held up first, for that to be sure to hit one."""
        if kind == "fail_over" and self.database.kind == "postgres":
            self.database.daemons[0].pause()
            await asyncio.sleep(0.2)

    @asynccontextmanager
    async def fail_over(self, _):
        database = self.database
        if database.kind == "postgres":
            self.can_fail_over = False  # its standby is used up
            database.daemons[0].kill()
            await asyncio.to_thread(database.fail_over)
            yield
            return
        old = await asyncio.to_thread(database.primary)
        old.kill()
        await asyncio.to_thread(wait_for, lambda: database.primary() is not old, "another primary")
        yield
        await asyncio.to_thread(database.start)
        if database.kind == "redis":
            await asyncio.to_thread(database.wait_until_replicating)

    async def crash_everything(self):
        """So that what is read afterwards comes from the disk."""
        for server in self.servers:
            server.kill()
        if self.back:
            async with self.kill_database(None):
                pass
        await asyncio.gather(*(asyncio.to_thread(server.start) for server in self.servers))
