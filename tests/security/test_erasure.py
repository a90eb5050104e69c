"""The steps that the manual gives for each database leave nothing of a deleted thread in its files."""

import uuid
from contextlib import suppress

import pytest

from checkpointd import Client
from tests.operations.waiting import until
from tests.support.databases import Postgres, Redis, Sqlite, ask_postgres, ask_redis
from tests.support.servers import ServerProcess


def clear_postgres(database):
    for statement in ("VACUUM FULL", "SELECT pg_switch_wal()", "CHECKPOINT"):
        ask_postgres(database.url, statement)


@pytest.mark.parametrize(
    ("start", "clear"),
    [
        pytest.param(Sqlite, lambda _: None, id="sqlite"),
        pytest.param(
            lambda: Redis("--rdbcompression", "no"), lambda one: ask_redis(one.daemons[0], "BGREWRITEAOF"), id="redis"
        ),
        pytest.param(lambda: Postgres("wal_recycle=off"), clear_postgres, id="postgres", marks=pytest.mark.full),
    ],
)
def test_nothing_lingers_after_the_documented_steps(start, clear):
    marks = [uuid.uuid4().hex for _ in range(3)]
    with start() as database, ServerProcess(database.url) as server, Client(server.address) as client:

        def lingering():
            found = set()
            for path in (database.daemons or [database])[0].folder.rglob("*"):
                with suppress(FileNotFoundError, IsADirectoryError):
                    data = path.read_bytes()
                    found |= {mark for mark in marks if mark.encode() in data}
            return found

        client.put(marks[0], {"k": marks[1]}, labels={"user": marks[2]})
        assert lingering() == set(marks)
        client.delete(marks[0])
        until(lambda: "swept" in server.log)
        clear(database)
        until(lambda: not lingering())
