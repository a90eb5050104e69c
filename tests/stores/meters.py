"""What a database itself counts: the work that some calls cause, and the bytes that a store takes.

Each `*_work` is an async context manager that gives a list, and appends its count on the way out.
It fails if the database scanned.
"""

import re
import sqlite3
from collections import Counter
from contextlib import asynccontextmanager, closing

import pymongo
import redis

from checkpointd_server.stores.mysql.statements import TABLES
from tests.support.databases import ask_mysql, ask_postgres


def split(url):
    """The database's URL, and the prefix or schema that `new_url` added."""
    return re.fullmatch(r"(.*)[?&]\w+=(\w+)", url).groups()


@asynccontextmanager
async def sqlite_work(store, url):
    """Steps of SQLite's virtual machine."""
    steps, statements, result = [], [], []
    await store._reader.set_progress_handler(lambda: steps.append(1), 1)
    await store._reader.set_trace_callback(statements.append)
    yield result
    await store._reader.set_progress_handler(None, 1)
    await store._reader.set_trace_callback(None)
    result.append(len(steps))
    for statement in statements:
        plan = await store._reader.execute_fetchall(f"EXPLAIN QUERY PLAN {statement}")
        assert all(step[3].startswith("SEARCH") for step in plan), (statement, plan)


@asynccontextmanager
async def redis_work(store, url):
    """Commands that the scripts run, and their arguments. A range counts as its limit, or as what is then fetched."""
    address, prefix = split(url)
    result, count = [], 0
    with redis.Redis.from_url(address, encoding_errors="replace") as client, client.monitor() as monitor:
        yield result
        client.echo(f"{prefix} is done")
        while (command := monitor.next_command())["command"] != f"ECHO {prefix} is done":
            if command["client_type"] == "lua" and f" {prefix}:" in command["command"]:
                words = command["command"].split(" ")
                assert words[0] in ("HGET", "HMGET", "ZRANGE")
                count += max(1, int(words[-1])) if words[0] == "ZRANGE" else len(words)
    result.append(count)


@asynccontextmanager
async def mongo_work(store, url):
    """Keys and documents examined, from the profiler."""
    address, prefix = split(url)
    result = []
    with pymongo.MongoClient(address) as client:
        database = client.get_default_database("checkpointd")
        database["system.profile"].drop()
        database.command("profile", 2)
        try:
            yield result
        finally:
            database.command("profile", 0)
        operations = list(database["system.profile"].find({"appName": f"checkpointd/{prefix}"}))
    assert not [op for op in operations if "COLLSCAN" in op.get("planSummary", "") or op.get("hasSortStage")]
    result.append(sum(op.get("keysExamined", 0) + op.get("docsExamined", 0) for op in operations))


@asynccontextmanager
async def postgres_work(store, url):
    """Index rows and pages read."""
    address, schema = split(url)

    async def counters():
        for connection in store._idle:
            await connection.execute("SELECT pg_stat_force_next_flush()")
        query = (
            "SELECT sum(seq_scan), sum(idx_tup_fetch + heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit)"
            " FROM pg_stat_user_tables t JOIN pg_statio_user_tables USING (relid)"
            " WHERE t.schemaname = %s AND idx_scan IS NOT NULL"
        )
        return ask_postgres(address, query, schema)[0]

    for table in ("threads", "records", "entries"):  # its reads would be counted too
        ask_postgres(address, f"ALTER TABLE {schema}.checkpointd_{table} SET (autovacuum_enabled = off)")
    result, (scans, before) = [], await counters()
    yield result
    scans_after, after = await counters()
    assert scans_after == scans
    result.append(int(after - before))


@asynccontextmanager
async def mysql_work(store, url):
    """Index rows read, on the store's own connections."""

    async def counters():
        counts = Counter()
        for connection, _ in store._idle:
            async with connection.cursor() as cursor:
                await cursor.execute("SHOW SESSION STATUS")
                counts.update({name: int(value) for name, value in await cursor.fetchall() if value.isdigit()})
        return counts

    await store._reconnect(None)  # so that no connection grows old and leaves with its counts
    result = []
    yield result
    counts = await counters()
    # SHOW scans a table of its own, once on each connection, and that is counted as it starts.
    assert counts["Select_scan"] <= len(store._idle)
    assert counts["Select_full_join"] == counts["Sort_rows"] == counts["Handler_read_first"] == 0
    result.append(sum(counts[f"Handler_read_{way}"] for way in ("key", "next", "prev")))


WORK = {"sqlite": sqlite_work, "redis": redis_work, "mongo": mongo_work, "postgres": postgres_work, "mysql": mysql_work}


def stored_bytes(kind, url):
    """Data and indexes, with no vacuum or compaction first, and for MongoDB before its compression."""
    if kind == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            return db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
    address, name = split(url)
    if kind == "postgres":
        query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = %s"
        return int(ask_postgres(address, query, name)[0][0])
    if kind == "mysql":
        tables = [f"{name}_{table}" for table in TABLES]
        query = (
            f"SELECT sum(data_length + index_length) FROM information_schema.tables WHERE table_name IN {(*tables,)}"
        )
        return int(ask_mysql(address, f"ANALYZE TABLE {', '.join(tables)}", query)[0][0])
    if kind == "redis":
        with redis.Redis.from_url(address) as client:
            return sum(client.memory_usage(key, samples=0) for key in client.scan_iter(f"{name}:*", 1000))
    with pymongo.MongoClient(address) as client:
        client.admin.command("fsync")
        database = client.get_default_database("checkpointd")
        stats = [database.command("collStats", f"{name}_{part}") for part in ("records", "entries")]
        return sum(max(one["size"], one["storageSize"]) + one["totalIndexSize"] for one in stats)
