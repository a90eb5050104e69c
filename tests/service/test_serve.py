"""Starting and stopping `checkpointd serve`."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import suppress

import click
import pytest

from checkpointd import Client, UnavailableError
from checkpointd_server.cli import serve
from checkpointd_server.server import Options, serving
from checkpointd_server.stores.sqlite import SqliteStore
from tests.support.servers import CHECKPOINTD, ServerProcess


def refusal(*flags, cwd=None):
    ended = subprocess.run([CHECKPOINTD, "serve", *flags], capture_output=True, text=True, timeout=120, cwd=cwd)
    assert ended.returncode == 1
    (line,) = (ended.stdout + ended.stderr).splitlines()
    return line


def test_a_port_in_use_is_one_line_and_makes_no_database(sqlite_server, tmp_path):
    assert "is in use" in refusal("--listen", sqlite_server.address, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--store", "oracle://me:hunter2@localhost/db"], "sqlite://"),
        (["--store", "checkpoints.db"], "sqlite:///checkpointd.db"),
        (["--store", "sqlite://two-slashes.db"], "sqlite:///relative.db"),
        (["--store", "sqlite:///no/such/folder.db"], "create it"),
        (["--listen", "7733"], "HOST:PORT"),
        (["--listen", ":0"], "anyone who can reach 0.0.0.0:0"),
        (["--store", "postgresql://me:[hunter2]@/db?host=/no/socket&keepalives_idle=5"], "cannot use PostgreSQL at"),
    ],
)
def test_a_bad_url_or_address_is_one_line_that_says_what_to_do(flags, advice, tmp_path):
    line = refusal("--listen", "127.0.0.1:0", *flags, cwd=tmp_path)
    assert advice in line
    assert "hunter2" not in line


@pytest.mark.parametrize("name", ["STORE", "TOKENS", "TLS_CERT", "TLS_KEY", "TLS_CLIENT_CA"])
def test_a_variable_that_is_set_but_empty_is_refused_unless_its_flag_is_given(name, monkeypatch):
    monkeypatch.setenv(f"CHECKPOINTD_{name}", "")
    with pytest.raises(click.ClickException, match=f"CHECKPOINTD_{name} is set but empty"):
        serve.make_context("serve", [])
    assert str(serve.make_context("serve", [f"--{name.lower().replace('_', '-')}=x"]).params[name.lower()]) == "x"


def test_the_first_line_names_the_settings_and_sighup_reloads_the_files(tmp_path):
    (tokens := tmp_path / "tokens").touch()
    flags = ["--tokens", tokens, "--ttl", "30 days", "--keep-last", "7", "--max-bytes", "512Mi", "--log-format", "json"]
    with ServerProcess(f"sqlite:///{tmp_path}/c.db\n", *flags) as server:
        first = json.loads(server.log.splitlines()[0])
        assert first["store"] == f"sqlite:///{tmp_path}/c.db"
        assert (first["ttl"], first["keep_last"], first["access"]) == ("30d", 7, "tokens")
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded the token file" in server.log)
        assert server.stop() == 0


async def test_the_server_stops_though_its_driver_swallows_a_cancellation(monkeypatch):
    waiting = asyncio.Event()

    async def find(*_):
        monkeypatch.undo()
        waiting.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        return []

    monkeypatch.setattr(SqliteStore, "find", find)
    async with asyncio.timeout(60), serving(Options("memory://", "127.0.0.1:0", sweep_seconds=0.01)):
        await waiting.wait()


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("not a database\n" * 100)
    assert "a new file" in refusal("--listen", "127.0.0.1:0", "--store", f"sqlite:///{path}")
    assert path.read_text() == "not a database\n" * 100


def test_a_file_from_a_newer_release_is_refused(tmp_path):
    url = f"sqlite:///{tmp_path}/new.db"
    ServerProcess(url).stop()
    with sqlite3.connect(tmp_path / "new.db") as db:
        db.execute("PRAGMA user_version = 999")
    assert "upgrade checkpointd" in refusal("--listen", "127.0.0.1:0", "--store", url)


def test_sigterm_lets_a_write_in_progress_finish_and_the_client_goes_on_after_the_restart(tmp_path):
    with ServerProcess(f"sqlite:///{tmp_path}/c.db") as server, Client(server.address, timeout=120) as client:
        client.put("t", {"n": 0})
        blocker = sqlite3.connect(tmp_path / "c.db", isolation_level=None)
        blocker.execute("BEGIN IMMEDIATE")
        answers = []
        writer = threading.Thread(target=lambda: answers.append(client.put("t", {"n": 1})))
        writer.start()
        time.sleep(0.5)
        client.get("other")  # it went out after the write, on the same connection
        server.process.terminate()
        while "draining" not in server.log:
            time.sleep(0.02)
        blocker.close()
        writer.join()

        assert server.process.wait(15) == 0
        assert len(answers) == 1
        with pytest.raises(UnavailableError), Client(server.address, timeout=0.2) as impatient:
            impatient.get("t")
        server.start()
        assert client.get("t").id == answers[0].id


def test_flags_come_from_variables_and_the_sweeper_frees_what_expires(tmp_path):
    settings = {"CHECKPOINTD_TTL": "2s", "CHECKPOINTD_SWEEP_INTERVAL": "100ms", "CHECKPOINTD_KEEP_LAST": "2"}
    with (
        ServerProcess(f"sqlite:///{tmp_path}/c.db", env=os.environ | settings) as server,
        Client(server.address) as client,
    ):
        for step in range(5):
            client.put("exempt", {"step": step}, ttl=0)
        client.put("brief", {"x": 1})
        wait_until(lambda: "thread expired" in server.log and client.get_thread("exempt").checkpoint_count == 2)
        assert [row.id for row in client.list_threads()] == ["exempt"]


@pytest.mark.parametrize("how", ["delete", "expire"])
def test_a_thread_that_goes_leaves_no_content_and_the_file_shrinks(tmp_path, how):
    marker = os.urandom(32)

    def on_disk():
        return b"".join(path.read_bytes() for path in tmp_path.iterdir() if "reserve" not in path.name)

    with (
        ServerProcess(f"sqlite:///{tmp_path}/c.db", "--sweep-interval", "100ms") as server,
        Client(server.address) as client,
    ):
        client.put("stays", {"x": 1})
        before = len(on_disk())
        for _ in range(10):
            client.put("private-id", {"x": [marker + os.urandom(100_000) for _ in range(20)]}, labels={"user": "ada-l"})
        assert marker in on_disk()
        client.delete("private-id") if how == "delete" else client.update_thread("private-id", ttl="1ms")
        wait_until(lambda: len(data := on_disk()) < before + 500_000 and marker not in data)
        wait_until(lambda: b"private-id" not in (data := on_disk()) and b"ada-l" not in data)
        assert client.get("stays").values == {"x": 1}


def test_it_listens_on_loopback_only_by_default():
    shown = subprocess.run([CHECKPOINTD, "serve", "--help"], capture_output=True, text=True, check=True).stdout
    assert {"127.0.0.1:7733", "sqlite:///checkpointd.db"} <= set(shown.replace("]", " ").split())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
