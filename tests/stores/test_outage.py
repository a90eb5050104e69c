import asyncio
import re
from contextlib import contextmanager

import grpc
import pytest

from tests.support.databases import KINDS, ask_mongo, ask_mysql, ask_postgres, ask_redis, with_option
from tests.support.servers import ServerProcess, free_port
from tests.support.stores import Remote, only

PASSWORD = "tr0ub4dor"


def with_password(kind):
    """A database of the test's own, and a URL that logs in to it."""
    if kind == "redis":
        database = KINDS[kind]("--user", "agents", "on", f">{PASSWORD}", "~*", "+@all")
    elif kind == "mongo":
        database = KINDS[kind]()
        ask_mongo(database.primary(), "createUser", "agents", pwd=PASSWORD, roles=["readWriteAnyDatabase"])
        database.url += "&authSource=admin"
    elif kind == "mysql":
        database = KINDS[kind]()
        ask_mysql(database.url, f"CREATE USER agents IDENTIFIED BY '{PASSWORD}'", "GRANT ALL ON agents.* TO agents")
    else:
        database = KINDS[kind]()
        ask_postgres(database.url, f"CREATE ROLE agents SUPERUSER LOGIN PASSWORD '{PASSWORD}'")
    return database, re.sub(r"://(\w+@)?", f"://agents:{PASSWORD}@", database.new_url())


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=only(kind)) for kind in KINDS if kind != "sqlite"])
@pytest.mark.parametrize(
    ("leave", "come_back"), [("kill", "start"), pytest.param("pause", "resume", marks=pytest.mark.full)]
)
async def test_the_server_says_that_its_database_is_away_and_recovers_by_itself(kind, leave, come_back):
    database, url = with_password(kind)
    with database, ServerProcess(url) as server:
        async with Remote(server) as client:
            await client.put("thread", b"before")
            getattr(database, leave)()
            calls = [client.get("thread"), client.get("new"), client.put("other"), client.call("ListThreads")]
            errors = await asyncio.gather(*calls, return_exceptions=True)
            assert [error.code() for error in errors] == [grpc.StatusCode.UNAVAILABLE] * 4
            await client.wait_for_health("NOT_SERVING")

            getattr(database, come_back)()
            await client.wait_for_health("SERVING")
            assert await client.get("thread") == b"before"
            await client.put("thread", b"after")
            assert await client.get("thread") == b"after"
        assert server.stop() == 0
        assert "Traceback" not in server.log
        assert PASSWORD not in server.log + str(errors)


@contextmanager
def read_only_postgres(database):
    def switch(value):
        off = with_option(database.url, "options=-cdefault_transaction_read_only%3Doff")
        ask_postgres(off, f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        ask_postgres(off, "SELECT pg_reload_conf()")

    switch("on")
    yield
    switch("off")


@contextmanager
def demoted_redis(database):
    ask_redis(database.daemons[0], "REPLICAOF", "127.0.0.1", free_port())
    yield
    ask_redis(database.daemons[0], "REPLICAOF", "NO", "ONE")


@contextmanager
def demoted_mongo(database):
    ask_mongo(database.daemons[0], "replSetStepDown", 600, force=True)
    yield
    ask_mongo(database.daemons[0], "replSetFreeze", 0)


@pytest.mark.parametrize(
    ("kind", "demoted", "option"),
    [
        pytest.param("postgres", read_only_postgres, "", marks=only("postgres")),
        pytest.param("redis", demoted_redis, "", marks=only("redis")),
        pytest.param("mongo", demoted_mongo, "&directConnection=true", marks=[only("mongo"), pytest.mark.full]),
    ],
)
async def test_a_database_that_takes_no_writes_is_not_healthy_until_it_takes_them_again(kind, demoted, option):
    with KINDS[kind]() as database, ServerProcess(database.new_url() + option) as server:
        async with Remote(server) as client:
            await client.put("thread", b"before")
            with demoted(database):
                await client.wait_for_health("NOT_SERVING")
                assert "the database takes no writes" in server.log or kind == "mongo"
            await client.wait_for_health("SERVING")
            await client.put("thread", b"after")
            assert await client.get("thread") == b"after"
