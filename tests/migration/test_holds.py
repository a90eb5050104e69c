"""Holds, beside an old saver and in an archive."""

from types import SimpleNamespace

import pytest

from checkpointd import AccessDeniedError, Client, HeldError
from checkpointd.langgraph import Cleanup, RemoteSaver, RemoteStore
from tests.cli.command import ask, run
from tests.migration.application import config, echo, heard, say, stored
from tests.support.access import add_token
from tests.support.servers import ServerProcess


@pytest.fixture
def old(stock_sqlite):
    say(echo(stock_sqlite.saver), "T", "1")
    return stock_sqlite.saver


@pytest.fixture
def guarded(tmp_path):
    """An empty server with a token of each access."""
    tokens = {level: add_token(tmp_path / "tokens", level, access=level) for level in ("read", "write", "admin")}
    with (
        ServerProcess("memory://", "--tokens", tmp_path / "tokens") as server,
        Client(server.address, token=tokens["admin"]) as client,
    ):
        yield SimpleNamespace(address=server.address, client=client, tokens=tokens)


@pytest.mark.parametrize(("access", "error"), [("write", HeldError), ("read", AccessDeniedError)])
def test_a_refused_delete_leaves_the_old_copy(old, guarded, access, error):
    before = stored(old, "T")
    if error is HeldError:
        guarded.client.put("T", {})
        guarded.client.hold("T", "case 77")
    with RemoteSaver(guarded.address, token=guarded.tokens[access], fallback=old) as saver, pytest.raises(error):
        saver.delete_thread("T")
    assert stored(old, "T") == before


def test_a_cleanup_that_another_writer_overtakes_leaves_the_old_copy(old, address, monkeypatch):
    before = stored(old, "T")
    with RemoteSaver(address, fallback=old, cleanup=Cleanup(on_finish="clear")) as saver, Client(address) as client:
        delete = saver._session.delete

        def overtaken(*arguments):
            client.put("T", {})
            return delete(*arguments)

        monkeypatch.setattr(saver._session, "delete", overtaken)
        say(echo(saver), "T", "2")
        assert client.get_thread("T") and stored(old, "T") == before


def test_a_held_thread_that_went_on_in_the_old_saver_is_read_and_run_from_the_server(old, address, caplog):
    with RemoteSaver(address, fallback=old) as saver, Client(address) as client:
        saver.get_tuple(config("T"))
        client.hold("T", "case 77")
        say(echo(old), "T", "2")
        assert heard(echo(saver), "T") == ["1"] and "'T' is on hold" in caplog.text
        say(echo(saver), "T", "3")
        assert (heard(echo(saver), "T"), heard(echo(old), "T")) == (["1", "3"], ["1", "2"])


@pytest.fixture
def bring(address, guarded, tmp_path, monkeypatch):
    """Imports `before` or `after`, between which the threads a and b of a to h were put on hold."""
    with Client(address) as client, RemoteStore(address) as store:
        for name in "abcdefgh" * 2:
            client.put(name, {})
        store.put(("users",), "ada", {"likes": "tea"})
        run(address, "export", tmp_path / "before")
        for name in "ab":
            client.hold(name, "case 77")
        run(address, "export", tmp_path / "after")

    def imported(archive, access, *arguments, how=ask, **outcome):
        monkeypatch.setenv("CHECKPOINTD_TOKEN", guarded.tokens[access])
        return how(guarded.address, "import", tmp_path / archive, *arguments, **outcome)

    return imported


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_thread_that_is_already_there_gets_the_archives_hold_unless_it_has_one(bring, guarded, is_pruned):
    client = guarded.client
    bring("before", "write")
    if is_pruned:
        client.prune("a", keep_last=1)
    own = client.hold("b", "case 78").hold
    failed = bring("after", "write", code=1)["failed"]
    assert list(failed) == ["a"] and "admin" in failed["a"]
    for archive in ("after", "before"):
        assert bring(archive, "admin")["present"] == 8
        assert (client.get_thread("a").hold.reason, client.get_thread("b").hold) == ("case 77", own)


def test_a_write_token_imports_all_but_the_held_threads_and_a_read_token_stops(bring, guarded):
    stopped = bring("after", "read", "--thread", "a", "--thread", "b", how=run, code=1)
    assert "can only read" in stopped.stderr and len(stopped.output.splitlines()) == 1
    assert sorted(bring("after", "write", code=1)["failed"]) == ["a", "b"]
    assert sorted(row.id for row in guarded.client.list_threads()) == list("cdefgh")
    with RemoteStore(guarded.address, token=guarded.tokens["read"]) as store:
        assert store.get(("users",), "ada")
