"""A wrong URL, a missing driver or a refused login gets one sentence, without the password."""

import re
import socket
import sys
from urllib.parse import urlsplit

import pytest

from checkpointd._cli.transfer import databases
from tests.cli.command import run
from tests.support.databases import kinds_under_test
from tests.support.servers import free_port

pytestmark = pytest.mark.parametrize("command", ["export", "import"])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert [path.name for path in tmp_path.iterdir() if path.name != "notes.txt"] == []


def refusal(server, command, url):
    (line,) = run(server.address, command, url, code=1).output.splitlines()
    assert not re.search("tr0ub|d0r", line)
    assert len(line) < 250
    return line


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("sqlite:///absent/checkpoints.db", "no such file|no folder"),
        ("sqlite:///notes.txt", "not a database"),
        ("sqlite://checkpoints.db", "sqlite:///relative.db"),
        ("sqlite:///:memory:", "names no file"),
        ("sqlite:checkpoints.db", "starts with sqlite:///"),
        ("redis://ada:tr0ub@{host}/0", "starts with sqlite:///"),
        ("postgresql:/ada:tr0ub@{host}/db", "starts with sqlite:///"),
        ("host=127.0.0.1 password=tr0ub", "starts with sqlite:///"),
        (" PostgreSQL://ada:tr0ub@{host}/db\r\n", "Connection refused"),
        ("postgresql://ada:tr0ub?d0r#@{host}/db", "Connection refused"),
        ("postgresql://ada@{host}/db?password=tr0ub%zz", "invalid percent-encoded"),
        ("postgresql://ada:tr0ub@{host}/db?sslmod=require", "sslmod"),
        ("postgresql://ada:tr0ub@d0r@{host}/db", "percent-encoded"),
        ("postgresql://ada:12/tr0ub@{host}/db", "percent-encoded"),
        ("mongodb://ada:tr0ub/d0r@{host}/db", "percent-encoded"),
        ("mongodb://ada:tr0ub%zz@{host}/db", "must be escaped"),
        ("mongodb://ada:tr0ub?d0r@{host}/db?serverSelectionTimeoutMS=100", "Connection refused"),
    ],
)
def test_a_wrong_url_is_explained(sqlite_server, tmp_path, command, url, cause):
    (tmp_path / "notes.txt").write_text("no database " * 100)
    assert re.search(cause, refusal(sqlite_server, command, url.format(host=f"127.0.0.1:{free_port()}")))


@pytest.mark.parametrize("scheme", ["postgresql", "mongodb"])
def test_a_database_that_never_answers_is_given_up(sqlite_server, monkeypatch, command, scheme):
    monkeypatch.setattr(databases, "_CONNECT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://ada:tr0ub@127.0.0.1:{silent.getsockname()[1]}/db"
        assert re.search("(?i)time", refusal(sqlite_server, command, url))


@pytest.mark.parametrize("scheme", ["sqlite", "postgres", "mongodb"])
def test_a_missing_driver_is_named(sqlite_server, monkeypatch, command, scheme):
    monkeypatch.setitem(sys.modules, f"langgraph.checkpoint.{scheme}", None)
    url = "sqlite:///checkpoints.db" if scheme == "sqlite" else f"{scheme}://ada:tr0ub@127.0.0.1:{free_port()}/db"
    assert f"pip install langgraph-checkpoint-{scheme}" in refusal(sqlite_server, command, url)


@pytest.mark.parametrize("kind", [kind for kind in kinds_under_test() if kind in ("postgres", "mongo")])
def test_a_refused_login_is_named(sqlite_server, database_of, command, kind):
    parts = urlsplit(database_of(kind).url)
    url = parts._replace(netloc=f"nobody:tr0ub%40d0r@{parts.netloc.rpartition('@')[2]}").geturl()
    assert "authentication failed" in refusal(sqlite_server, command, url).lower()
