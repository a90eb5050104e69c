"""How fast `checkpointd import` moves chats out of each stock saver, and how much room they take afterwards.

python -m benchmarks.migration [--threads 200] [--turns 10]
"""

import argparse
import asyncio
import json
import resource
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.mongodb import MongoDBSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.workloads import chat
from tests.support.databases import Mongo, Postgres
from tests.support.servers import CHECKPOINTD, ServerProcess


class _Feeding(InMemorySaver):
    """The chat is async, and the savers that are filled block."""

    def __init__(self, saver: Any) -> None:
        super().__init__()
        for name in ("get_tuple", "put", "put_writes", "get_next_version"):
            setattr(self, name, getattr(saver, name))


@contextmanager
def _stock(kind: str, folder: str) -> Iterator[tuple[Any, str]]:
    if kind == "sqlite":
        with SqliteSaver.from_conn_string(f"{folder}/old.db") as saver:
            saver.conn.execute("PRAGMA synchronous=OFF")
            yield saver, f"sqlite:///{folder}/old.db"
    elif kind == "postgres":
        with Postgres() as database, PostgresSaver.from_conn_string(database.url) as saver:
            saver.setup()
            yield saver, database.url
    else:
        with Mongo() as database, MongoDBSaver.from_conn_string(database.url, "checkpointd") as saver:
            yield saver, database.url


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(kind: str, threads: int, turns: int) -> str:
    with tempfile.TemporaryDirectory() as folder, _stock(kind, folder) as (saver, url):
        for number in range(threads):
            asyncio.run(chat(_Feeding(saver), f"chat-{number}", turns))
        store, cpu = Path(folder, "new.db"), _children_cpu()
        with ServerProcess(f"sqlite:///{store}") as server:
            started = time.monotonic()
            report = json.loads(
                subprocess.check_output([CHECKPOINTD, "import", url, "--json", "--address", server.address])
            )
            seconds = time.monotonic() - started
            server.stop()
        cpu = _children_cpu() - cpu
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        sizes = f"{report['source_bytes'] / 1e6:.1f} MB | {store.stat().st_size / 1e6:.1f} MB"
        return f"| {kind} | {report['copied'] / seconds:.1f} | {1000 * cpu / report['copied']:.0f} ms | {sizes} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=200)
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--sources", nargs="+", default=["sqlite", "postgres", "mongo"])
    given = parser.parse_args()
    print("| Source | Threads/s | CPU for a thread | In the source | In checkpointd |\n|---|---|---|---|---|")
    for source in given.sources:
        print(measure(source, given.threads, given.turns), flush=True)
