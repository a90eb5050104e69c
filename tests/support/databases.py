"""Real databases on loopback, for tests and benchmarks. Each is ready when its constructor returns.

    with Postgres(durable=True) as database:
        url = database.new_url()      # an empty store; `database.url` is the database itself
        database.kill(); database.start(); database.pause(); database.resume()

`durable=True` syncs each commit to disk. Without it a commit still survives a killed process.
The ones of several nodes are in `clusters.py`.
"""

import getpass
import os
import shutil
import tempfile
import uuid
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psycopg
import pymongo
import pymysql
import redis

from tests.support.daemons import Daemon, wait_for
from tests.support.programs import program, unprivileged_program


def with_option(url, option):
    return f"{url}{'&' if '?' in url else '?'}{option}"


class Database:
    kind = ""
    url = ""
    daemons = ()

    def new_url(self):
        option = "schema" if self.kind == "postgres" else "prefix"
        return with_option(self.url, f"{option}=t{uuid.uuid4().hex[:10]}")

    def start(self):
        """Starts the nodes that are not running, and waits until the database takes writes."""
        for daemon in self.daemons:
            daemon.start(wait=False)
        for daemon in self.daemons:
            daemon.start()
        self.wait_until_ready()

    def wait_until_ready(self):
        pass

    def kill(self):
        for daemon in self.daemons:
            daemon.kill()

    def pause(self):
        for daemon in self.daemons:
            daemon.pause()

    def resume(self):
        for daemon in self.daemons:
            daemon.resume()

    def close(self):
        for daemon in self.daemons:
            daemon.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Given(Database):
    """Someone else's database. The stores that tests make are left in it."""

    def __init__(self, kind, url):
        self.kind, self.url = kind, url


class Sqlite(Database):
    kind = "sqlite"

    def __init__(self, durable=True, parent=None):
        self.folder = Path(tempfile.mkdtemp(prefix="checkpointd-db-", dir=parent))
        self.url = self.new_url()

    def new_url(self):
        return f"sqlite:///{self.folder}/{uuid.uuid4().hex[:10]}.db"

    def close(self):
        shutil.rmtree(self.folder, ignore_errors=True)


def redis_daemon(*flags, durable=False, server="redis-server"):
    path, daemon = program(server), Daemon()
    daemon.command = [path, "--bind", "127.0.0.1", "--port", daemon.port, "--save", "", "--appendonly", "yes"]
    daemon.command += ["--appendfsync", "always" if durable else "no", *flags]
    return daemon


def ask_redis(daemon, *command):
    with redis.Redis("127.0.0.1", daemon.port, socket_timeout=10, retry=None, decode_responses=True) as client:
        return client.execute_command(*command)


class Redis(Database):
    kind = "redis"

    def __init__(self, *flags, durable=False, server="redis-server"):
        self.daemons = [redis_daemon(*flags, durable=durable, server=server)]
        self.url = f"redis://{self.daemons[0].address}/0"
        self.start()

    def wait_until_ready(self):
        wait_for(lambda: ask_redis(self.daemons[0], "PING"), "Redis to load", errors=redis.RedisError)


def mongo_daemon(*flags, parent=None):
    path, daemon = program("mongod"), Daemon(parent=parent)
    daemon.command = [path, "--bind_ip", "127.0.0.1", "--port", daemon.port, "--dbpath", daemon.folder, "--quiet"]
    daemon.command += ["--nounixsocket", "--wiredTigerCacheSizeGB", "0.5", *flags]
    daemon.command += ["--setParameter", "diagnosticDataCollectionEnabled=false"]
    return daemon


def ask_mongo(daemon, *command, **options):
    with pymongo.MongoClient(daemon.address, directConnection=True, timeoutMS=30_000) as client:
        return client.admin.command(*command, **options)


class Mongo(Database):
    """A replica set. Its majority writes are always durable."""

    kind = "mongo"

    def __init__(self, *flags, durable=True, nodes=1, name="rs0", parent=None):
        self.daemons = [mongo_daemon("--replSet", name, *flags, parent=parent) for _ in range(nodes)]
        self.hosts = ",".join(daemon.address for daemon in self.daemons)
        self.url = f"mongodb://{self.hosts}/checkpointd?replicaSet={name}"
        for daemon in self.daemons:
            daemon.start()
        members = [{"_id": number, "host": daemon.address} for number, daemon in enumerate(self.daemons)]
        settings = {"electionTimeoutMillis": 3000, "heartbeatIntervalMillis": 500}
        ask_mongo(self.daemons[0], "replSetInitiate", {"_id": name, "members": members, "settings": settings})
        self.wait_until_ready()

    def primary(self):
        """The daemon that takes writes, once there is one. Resume any paused one first."""

        def elected():
            return next((d for d in self.daemons if d.running and ask_mongo(d, "hello")["isWritablePrimary"]), None)

        return wait_for(elected, "a MongoDB primary", errors=pymongo.errors.PyMongoError)

    def wait_until_ready(self):
        self.primary()


def postgres_daemon(*settings, durable=False, parent=None):
    """Its folder `data` is yet to be made."""
    path, daemon = unprivileged_program("postgres"), Daemon(unprivileged=True, parent=parent)
    settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=300", *settings]
    settings += ["dynamic_shared_memory_type=mmap", f"fsync={'on' if durable else 'off'}"]
    daemon.command = [path, "-D", "data", "-p", daemon.port, *(f"--{setting}" for setting in settings)]
    return daemon


def ask_postgres(url, query, *parameters):
    with psycopg.connect(url, autocommit=True, connect_timeout=10) as connection:
        cursor = connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else None


class Postgres(Database):
    """The role `postgres` needs no password. Any other does."""

    kind = "postgres"

    def __init__(self, *settings, durable=False, parent=None):
        daemon = postgres_daemon(*settings, durable=durable, parent=parent)
        initdb = daemon.command[0].with_name("initdb")
        daemon.run(initdb, "-D", "data", "-U", "postgres", "--no-sync", "--no-locale", "--encoding=UTF8")
        rules = ["all postgres 127.0.0.1/32 trust", "replication postgres 127.0.0.1/32 trust"]
        rules += ["all all 127.0.0.1/32 scram-sha-256"]
        (daemon.folder / "data/pg_hba.conf").write_text("".join(f"host {rule}\n" for rule in rules))
        self.daemons = [daemon]
        self.url = f"postgresql://postgres@{daemon.address}/postgres"
        self.start()

    def wait_until_ready(self):
        wait_for(lambda: ask_postgres(self.url, "SELECT 1"), "PostgreSQL to recover", errors=psycopg.OperationalError)


def connect_mysql(url):
    parts = urlsplit(url)
    login = {"user": parts.username, "password": unquote(parts.password or ""), "database": parts.path[1:] or None}
    return pymysql.connect(host=parts.hostname, port=parts.port or 3306, autocommit=True, **login)


def ask_mysql(url, *queries):
    """Gives the rows of the last."""
    with connect_mysql(url) as connection, connection.cursor() as cursor:
        for query in queries:
            cursor.execute(query)
        return cursor.fetchall()


class Mysql(Database):
    """The user `root` needs no password. It offers no TLS unless the flags give it a certificate."""

    kind = "mysql"

    def __init__(self, *flags, durable=False, parent=None):
        daemon = Daemon(parent=parent)
        common = ["--no-defaults", f"--user={getpass.getuser()}", f"--datadir={daemon.folder}/data"]
        # With the kernel's own asynchronous writes, the files of a frozen server could still change.
        common += [f"--tmpdir={daemon.folder}", "--performance-schema=off", "--innodb-use-native-aio=off"]
        quick = ["--innodb-flush-method=nosync", "--innodb-doublewrite=0", "--skip-log-bin"]
        daemon.command = [*self.prepare(daemon, common, quick), "--bind-address=127.0.0.1", f"--port={daemon.port}"]
        daemon.command += [f"--socket={daemon.folder}/socket", "--max-connections=300", *([] if durable else quick)]
        daemon.command += flags
        self.daemons = [daemon]
        self.url = f"mysql://root@{daemon.address}"
        self.start()
        ask_mysql(self.url, "CREATE DATABASE agents CHARACTER SET utf8mb4")
        self.url += "/agents"

    def prepare(self, daemon, common, quick):
        """Makes the data folder, and gives the start of the command."""
        command = [program("mysqld"), *common, "--innodb-redo-log-capacity=64M", "--auto-generate-certs=off"]
        command += ["--sha256-password-auto-generate-rsa-keys=off", "--collation-server=utf8mb4_0900_ai_ci"]
        command += ["--character-set-server=utf8mb4"]
        daemon.run(*command, *quick, "--initialize-insecure")
        return [*command, "--mysqlx=off"]

    def wait_until_ready(self):
        wait_for(lambda: ask_mysql(self.url, "SELECT 1"), "MySQL to recover", errors=pymysql.OperationalError)


class Mariadb(Mysql):
    """Anyone may log in to it."""

    def prepare(self, daemon, common, quick):
        path = program("mariadbd")
        (daemon.folder / "data").mkdir()
        return [path, *common, f"--basedir={path.parents[1]}/usr", "--skip-grant-tables", "--max-allowed-packet=64M"]


KINDS = {"sqlite": Sqlite, "redis": Redis, "mongo": Mongo, "postgres": Postgres, "mysql": Mysql}


def kinds_under_test():
    """Those named in CHECKPOINTD_TEST_STORES, or all."""
    kinds = os.environ.get("CHECKPOINTD_TEST_STORES", ",".join(KINDS)).split(",")
    if unknown := set(kinds) - set(KINDS):
        raise ValueError(f"CHECKPOINTD_TEST_STORES names {unknown}: choose from {', '.join(KINDS)}")
    return kinds


def open_database(kind):
    """The one named in CHECKPOINTD_TEST_REDIS, _MONGO, _POSTGRES or _MYSQL, or else a new one."""
    url = kind != "sqlite" and os.environ.get(f"CHECKPOINTD_TEST_{kind.upper()}")
    return Given(kind, url) if url else KINDS[kind]()
