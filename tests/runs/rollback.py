"""Takes a database back to an earlier moment, as a failover to a lagging replica or a restore does."""

import asyncio
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from tests.runs.checker import Rollback


async def roll_back(deployment, seconds):
    """Loses the writes of so many seconds. The servers of a networked database stay up, with all they have cached."""
    backed_up = time.monotonic()
    if deployment.database.kind == "sqlite":
        await asyncio.to_thread(_sqlite, deployment.servers, seconds)
    else:
        await asyncio.to_thread(_daemon, deployment.database, seconds)
    return Rollback(backed_up, time.monotonic())


def _sqlite(servers, seconds):
    path = servers[0].store.removeprefix("sqlite:///")
    with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(f"{path}.backup")) as backup:
        live.backup(backup)
    time.sleep(seconds)
    for server in servers:
        server.kill()
    for ending in ("-wal", "-shm"):
        Path(path + ending).unlink(missing_ok=True)
    Path(f"{path}.backup").replace(path)
    for server in servers:
        server.start(wait=False)
    for server in servers:
        server.wait_until_ready()


def _daemon(database, seconds):
    """A copy of the files of a frozen database is what a snapshot of its disk would hold."""
    folder = database.daemons[0].folder
    backup = folder.with_name(f"{folder.name}.backup")
    try:
        database.pause()
        subprocess.run(["cp", "-pR", folder, backup], check=True)
        database.resume()
        time.sleep(seconds)
        database.kill()
        shutil.rmtree(folder)
        backup.rename(folder)
    finally:
        shutil.rmtree(backup, ignore_errors=True)
    database.start()
