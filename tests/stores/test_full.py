"""A database that has really run out of room."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from checkpointd_server.errors import StoreFullError
from tests.support.databases import Mysql, Postgres, Redis, ask_postgres
from tests.support.disks import fill, small_disk
from tests.support.stores import Engine, only, opened


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


async def write_until_full(engine, size):
    """Gives the threads that were acknowledged."""
    threads = {}
    with pytest.raises(StoreFullError, match="delete threads"):
        for number in range(2000):
            await engine.put(f"thread-{number}", value := os.urandom(size))
            threads[f"thread-{number}"] = value
    assert threads
    assert await engine.get(f"thread-{number}") is None
    return threads


async def read_and_delete(engine, threads):
    for thread_id, value in threads.items():
        assert await engine.get(thread_id) == value
    for thread_id in threads:
        assert (await engine.delete(thread_id)).deleted
    assert (await engine.sweep()).records > 0


@pytest.mark.parametrize("size", [50_000, 3_000_000])
async def test_sqlite_on_a_full_disk_reads_deletes_and_then_writes_again(stack, size):
    async with opened(f"sqlite:///{stack.enter_context(small_disk(24))}/full.db") as store:
        engine = Engine(store)
        await read_and_delete(engine, await write_until_full(engine, size))
        await engine.put("again", os.urandom(size))


async def test_sqlite_deletes_after_another_program_has_filled_the_disk(stack):
    disk = stack.enter_context(small_disk(128))
    async with opened(f"sqlite:///{disk}/full.db") as store:
        engine = Engine(store)
        await engine.put("large", value := os.urandom(60 << 20))
        await store.compact()  # an empty log has no room of its own
        fill(disk)
        with pytest.raises(StoreFullError):
            await engine.put("refused")
        await read_and_delete(engine, {"large": value})
        await engine.put("again", os.urandom(1 << 20))


@only("redis")
async def test_a_full_redis_opens_reads_deletes_and_then_writes_again(stack):
    url = stack.enter_context(Redis("--maxmemory", "12mb")).new_url()
    async with opened(url) as store:
        threads = await write_until_full(Engine(store), 100_000)
    async with opened(url) as store:
        await read_and_delete(Engine(store), threads)
        await Engine(store).put("again", os.urandom(100_000))


@only("postgres")
async def test_postgres_on_a_full_disk_reads_deletes_and_then_writes_again(stack):
    disk = stack.enter_context(small_disk(8))
    database = stack.enter_context(Postgres())
    os.chown(disk, database.daemons[0].folder.stat().st_uid, -1)
    ask_postgres(database.url, f"CREATE TABLESPACE small LOCATION '{disk}'")
    ask_postgres(database.url, "ALTER ROLE postgres SET default_tablespace = small")
    async with opened(database.new_url()) as store:
        engine = Engine(store)
        for _ in range(2):  # the second time takes a reserve that was made again
            await read_and_delete(engine, await write_until_full(engine, 100_000))
        await engine.put("again", os.urandom(100_000))


@only("mysql")
@pytest.mark.full
async def test_mysql_on_a_full_disk_reads_and_writes_again_once_there_is_room(stack):
    disk = stack.enter_context(small_disk(256))
    async with opened(stack.enter_context(Mysql(parent=disk)).new_url()) as store:
        engine = Engine(store)
        await engine.put("before", value := os.urandom(100_000))
        filler = fill(disk)
        with pytest.raises(StoreFullError, match="make room"):
            for number in range(100):
                await engine.put(f"thread-{number}", os.urandom(100_000))
        assert await engine.get(f"thread-{number}") is None
        assert await engine.get("before") == value
        filler.unlink()
        await read_and_delete(engine, {"before": value})
        await engine.put("again", value)


@pytest.mark.parametrize(("variable", "outcome"), [("true", "1 failed"), ("", "1 skipped")])
def test_where_no_disk_can_be_mounted_these_tests_fail_under_ci(tmp_path, variable, outcome):
    (mount := tmp_path / "mount").write_text("#!/bin/sh\necho 'must be superuser' >&2\nexit 32\n")
    mount.chmod(0o755)
    test = f"{__file__}::{test_sqlite_deletes_after_another_program_has_filled_the_disk.__name__}"
    environment = os.environ | {"CI": variable, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run([sys.executable, "-m", "pytest", test], env=environment, capture_output=True, text=True)
    assert outcome in done.stdout
    assert "must be superuser" in done.stdout
