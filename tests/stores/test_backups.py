"""A backup made as docs/stores.md says, beside an open store, can be served."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.databases import Mysql, Postgres, Redis, ask_mysql, ask_postgres
from tests.support.programs import program
from tests.support.stores import Engine, only, opened


async def check_backup(url, back_up):
    """`back_up` gives the URL of the restored copy."""
    async with opened(url) as store:
        await Engine(store).put("thread", b"saved")
        restored = back_up()
        await Engine(store).put("thread", b"later")
    async with opened(restored) as store:
        engine = Engine(store)
        assert await engine.get("thread") == b"saved"
        await engine.put("new")
        assert len((await engine.call("ListThreads")).threads) == 2


async def test_a_sqlite_backup_can_be_served(tmp_path):
    def back_up():
        with (
            closing(sqlite3.connect(tmp_path / "live.db")) as live,
            closing(sqlite3.connect(tmp_path / "copy.db")) as copy,
        ):
            live.backup(copy)
        return f"sqlite:///{tmp_path}/copy.db"

    await check_backup(f"sqlite:///{tmp_path}/live.db", back_up)


@only("postgres")
async def test_a_pg_dump_can_be_served():
    def back_up():
        tool, restored = program("postgres").with_name, database.url.rpartition("/")[0] + "/restored"
        dump = subprocess.check_output([tool("pg_dump"), "--schema=checkpointd", database.url])
        ask_postgres(database.url, "CREATE DATABASE restored")
        subprocess.check_output([tool("psql"), "-v", "ON_ERROR_STOP=1", restored], input=dump)
        return restored

    with Postgres() as database:
        await check_backup(database.url, back_up)


@only("mysql")
@pytest.mark.full
async def test_a_mysqldump_can_be_served():
    def back_up():
        tool = program("mysqldump").with_name
        login = ["--no-defaults", "--host=127.0.0.1", f"--port={database.daemons[0].port}", "--user=root"]
        dump = subprocess.check_output([tool("mysqldump"), *login, "--single-transaction", "--hex-blob", "agents"])
        ask_mysql(database.url, "CREATE DATABASE restored")
        subprocess.check_output([tool("mysql"), *login, "restored"], input=dump)
        return database.url.replace("/agents", "/restored")

    with Mysql() as database:
        await check_backup(database.url, back_up)


@only("redis")
async def test_a_redis_snapshot_can_be_served():
    def back_up():
        restored.kill()
        dump = restored.daemons[0].folder / "dump.rdb"
        subprocess.check_output([program("redis-server").with_name("redis-cli"), "-p", port, "--rdb", dump])
        restored.start()
        return restored.url

    with Redis("--repl-diskless-sync-delay", "0") as live, Redis("--appendonly", "no") as restored:
        port = str(live.daemons[0].port)
        await check_backup(live.url, back_up)
