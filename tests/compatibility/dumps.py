"""A store's content as its database holds it, as JSON, and back. It passes through none of the server's code."""

import base64
import subprocess
from functools import partial
from pathlib import Path

import pymongo
import redis
from bson import json_util

from tests.support.databases import ask_mysql, with_option
from tests.support.programs import unprivileged_program


class SqliteDump:
    def __init__(self, database, name):
        self.path = Path(database.folder, f"{name}.db")
        self.url = f"sqlite:///{self.path}"

    def save(self):
        """After the server has stopped, so that the file holds everything."""
        return base64.b64encode(self.path.read_bytes()).decode()

    def restore(self, saved):
        for log in self.path.parent.glob(f"{self.path.name}-*"):
            log.unlink()
        self.path.write_bytes(base64.b64decode(saved))


class RedisDump:
    """By type and not with DUMP, whose format one Redis release may not take from another."""

    def __init__(self, database, name):
        self.database, self.pattern, self.url = database, f"{name}:*", with_option(database.url, f"prefix={name}")

    def save(self):
        with redis.Redis.from_url(self.database.url) as client:

            def commands(key):
                match client.type(key):
                    case b"string":
                        return [[b"SET", key, client.get(key)]]
                    case b"hash":
                        return [[b"HSET", key, *pair] for pair in client.hgetall(key).items()]
                members = client.zrange(key, 0, -1, withscores=True)
                return [[b"ZADD", key, str(score).encode(), member] for member, score in members]

            keys = sorted(client.scan_iter(self.pattern))
            return [[word.hex() for word in command] for key in keys for command in commands(key)]

    def restore(self, saved):
        with redis.Redis.from_url(self.database.url) as client:
            for key in list(client.scan_iter(self.pattern)):
                client.delete(key)
            for command in saved:
                client.execute_command(*map(bytes.fromhex, command))


class MongoDump:
    def __init__(self, database, name):
        self.database, self.name, self.url = database, name, with_option(database.url, f"prefix={name}")

    def save(self):
        with pymongo.MongoClient(self.database.url) as client:
            database = client.get_default_database()
            names = database.list_collection_names(filter={"name": {"$regex": f"^{self.name}_"}})
            documents = {name: list(database[name].find()) for name in names}
            return json_util.dumps(documents, json_options=json_util.CANONICAL_JSON_OPTIONS)

    def restore(self, saved):
        with pymongo.MongoClient(self.database.url) as client:
            for name, documents in json_util.loads(saved).items():
                client.get_default_database().drop_collection(name)
                client.get_default_database()[name].insert_many(documents)


class PostgresDump:
    def __init__(self, database, name):
        self.database, self.name, self.url = database, name, with_option(database.url, f"schema={name}")
        self.tool = unprivileged_program("postgres").with_name

    def save(self):
        command = [self.tool("pg_dump"), f"--schema={self.name}", "--no-owner", self.database.url]
        return subprocess.check_output(command, text=True)

    def restore(self, saved):
        command = [self.tool("psql"), "--quiet", "-v", "ON_ERROR_STOP=1", self.database.url]
        subprocess.check_output(command, input=f"DROP SCHEMA IF EXISTS {self.name} CASCADE;\n{saved}", text=True)


class MysqlDump:
    def __init__(self, database, name):
        self.database, self.name, self.url = database, name, with_option(database.url, f"prefix={name}")

    def save(self):
        def literal(value):
            return f"X'{value.hex()}'" if isinstance(value, bytes) else str(value)

        ask, statements = partial(ask_mysql, self.database.url), []
        for (table,) in ask(f"SHOW TABLES LIKE '{self.name}\\_%'"):
            statements += [f"DROP TABLE IF EXISTS {table}", ask(f"SHOW CREATE TABLE {table}")[0][1]]
            rows = ", ".join(f"({', '.join(map(literal, row))})" for row in ask(f"SELECT * FROM {table}"))
            statements.append(f"INSERT INTO {table} VALUES {rows}")
        return statements

    def restore(self, saved):
        ask_mysql(self.database.url, *saved)


DUMPS = {"sqlite": SqliteDump, "redis": RedisDump, "mongo": MongoDump, "postgres": PostgresDump, "mysql": MysqlDump}


def dump_of(database, release):
    return DUMPS[database.kind](database, f"release_{release.replace('.', '_')}")
