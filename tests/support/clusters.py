"""Databases of several nodes, used like those of `databases.py`. Each node is in `daemons`."""

import psycopg
import pymongo
import redis

from tests.support.daemons import Daemon, wait_for
from tests.support.databases import (
    Database,
    Mongo,
    Postgres,
    ask_mongo,
    ask_postgres,
    ask_redis,
    postgres_daemon,
    redis_daemon,
)
from tests.support.programs import program, unprivileged_program
from tests.support.servers import free_port


class RedisCluster(Database):
    """Three masters."""

    kind = "redis"

    def __init__(self, durable=False):
        buses = [free_port() for _ in range(3)]
        flags = ["--cluster-enabled", "yes", "--cluster-node-timeout", "5000", "--cluster-port"]
        self.daemons = [redis_daemon(*flags, bus, durable=durable) for bus in buses]
        self.url = f"redis://{self.daemons[0].address}"
        for number, daemon in enumerate(self.daemons):
            daemon.start()
            ask_redis(daemon, "CLUSTER", "ADDSLOTSRANGE", number * 16384 // 3, (number + 1) * 16384 // 3 - 1)
            ask_redis(daemon, "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            ask_redis(daemon, "CLUSTER", "MEET", "127.0.0.1", self.daemons[0].port, buses[0])
        self.wait_until_ready()

    def wait_until_ready(self):
        def agreed():
            return all("cluster_state:ok" in ask_redis(daemon, "CLUSTER", "INFO") for daemon in self.daemons)

        wait_for(agreed, "the Redis nodes to meet", errors=redis.RedisError)


class RedisSentinel(Database):
    """A master, a replica and three Sentinels."""

    kind = "redis"

    def __init__(self, durable=False):
        master = redis_daemon("--repl-diskless-sync-delay", "0", durable=durable)
        replica = redis_daemon("--repl-diskless-sync-delay", "0", durable=durable)
        self.nodes = [master, replica]
        for node, setting in ((master, ""), (replica, f"replicaof 127.0.0.1 {master.port}\n")):
            (node.folder / "redis.conf").write_text(setting)  # where Sentinel records the node's role
            node.command.insert(1, "redis.conf")
            node.start()
        wait_for(lambda: ask_redis(replica, "INFO")["master_link_status"] == "up", "the Redis replica to follow")
        self.sentinels = [Daemon() for _ in range(3)]
        for sentinel in self.sentinels:
            (sentinel.folder / "sentinel.conf").write_text(
                f"bind 127.0.0.1\nport {sentinel.port}\nsentinel monitor main 127.0.0.1 {master.port} 2\n"
                "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n"
            )
            sentinel.command = [program("redis-server"), "sentinel.conf", "--sentinel"]
        self.daemons = [*self.nodes, *self.sentinels]
        self.url = f"redis://{','.join(sentinel.address for sentinel in self.sentinels)}/0?sentinel=main"
        self.start()

    def primary(self):
        _, port = ask_redis(self.sentinels[0], "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")
        return next(node for node in self.nodes if node.port == int(port))

    def offset(self, node):
        """How much of the stream of writes the node has."""
        return ask_redis(node, "INFO")["master_repl_offset"]

    def wait_until_replicating(self):
        """After a failover, the old master comes back as a master until a Sentinel tells it otherwise."""

        def follows():
            return any(ask_redis(node, "INFO").get("master_link_status") == "up" for node in self.nodes)

        wait_for(follows, "the Redis replica to follow", errors=redis.RedisError)

    def wait_until_ready(self):
        def can_fail_over():
            views = [ask_redis(sentinel, "INFO")["master0"] for sentinel in self.sentinels]
            return all((view["status"], view["slaves"], view["sentinels"]) == ("ok", 1, 3) for view in views)

        wait_for(can_fail_over, "the Sentinels to meet", errors=redis.RedisError)


class ShardedMongo(Database):
    """Two routers over two shards. `url` names both routers."""

    kind = "mongo"

    def __init__(self, durable=True):
        config = Mongo("--configsvr", name="config")
        self.shards = [Mongo("--shardsvr", name=f"shard{number}") for number in range(2)]
        self.routers = [Daemon(), Daemon()]
        for router in self.routers:
            router.command = [program("mongos"), "--bind_ip", "127.0.0.1", "--port", router.port, "--quiet"]
            router.command += ["--nounixsocket", "--configdb", f"config/{config.hosts}"]
        self.daemons = [*config.daemons, *(shard.daemons[0] for shard in self.shards), *self.routers]
        self.url = f"mongodb://{','.join(router.address for router in self.routers)}/checkpointd"
        self.start()
        for number, shard in enumerate(self.shards):
            ask_mongo(self.routers[0], "addShard", f"shard{number}/{shard.hosts}")

    def wait_until_ready(self):
        for router in self.routers:
            wait_for(lambda r=router: ask_mongo(r, "listShards"), "mongos", errors=pymongo.errors.PyMongoError)


class PostgresWithStandby(Postgres):
    """A primary and a synchronous standby. `url` names both."""

    def __init__(self, durable=False):
        super().__init__(durable=durable)
        primary, standby = self.daemons[0], postgres_daemon(durable=durable)
        backup = standby.command[0].with_name("pg_basebackup")
        standby.run(backup, "-d", self.url, "-D", "data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        standby.start()
        self.daemons.append(standby)
        ask_postgres(self.url, "ALTER SYSTEM SET synchronous_standby_names = '*'")
        ask_postgres(self.url, "SELECT pg_reload_conf()")
        query = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
        wait_for(lambda: ask_postgres(self.url, query), "the standby to follow")
        self.url = f"postgresql://postgres@{primary.address},{standby.address}/postgres"

    def fail_over(self):
        """Kills the primary for good, and promotes the standby. It can be done once."""
        self.daemons.pop(0).close()
        wait_for(lambda: ask_postgres(self.url, "SELECT pg_promote()")[0][0], "promotion", errors=psycopg.Error)


class PgBouncer(Postgres):
    """In transaction mode, with fewer connections to PostgreSQL than a server opens."""

    def __init__(self, durable=False):
        super().__init__(durable=durable)
        bouncer = Daemon(unprivileged=True)
        (bouncer.folder / "users").write_text('"postgres" ""\n')
        (bouncer.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.daemons[0].port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {bouncer.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n"
        )
        bouncer.command = [unprivileged_program("pgbouncer"), "pgbouncer.ini"]
        self.daemons.append(bouncer)
        self.url = f"postgresql://postgres@{bouncer.address}/postgres"
        self.start()
