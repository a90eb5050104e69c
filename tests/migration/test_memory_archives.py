"""Archives carry memories."""

import io
import random
import sqlite3
import time
from contextlib import ExitStack, closing

import pytest

from checkpointd import CheckpointdError, Client, testing
from checkpointd._archive.file import Archive
from checkpointd._archive.memories import Server
from checkpointd.langgraph import RemoteStore
from tests.cli.command import ask, run
from tests.migration.memories import INDEX, everything, outcomes, put
from tests.migration.test_archives import mutated
from tests.support.databases import kinds_under_test


def fill(address):
    with RemoteStore(address, index=INDEX) as store, Client(address) as client:
        for user in ("ada", "bea"):
            client.put(user, {"n": 1}, labels={"user": user})
            store.put(("users", user), "drink", {"text": "tea", "notes": ["a window", "milk"]}, ttl=60)


def test_memories_go_through_every_store_with_their_vectors_times_and_order(address, database_of, tmp_path):
    fill(address)
    put(address, ["a.b", "*", "\0/"], "", '{"n": 123456789012345678901234567890, "t": "\\u0000"}')
    with RemoteStore(address) as store:
        for number in range(3):
            store.put(("large",), number, {"text": "x" * 1_500_000})
        order = [(item.namespace, item.key) for item in store.search(())]
    original, path = everything(address), tmp_path / "backup"
    with ExitStack() as stack:
        for kind in kinds_under_test():
            assert outcomes(address, "export", path) == {"copied": 6}
            address = stack.enter_context(testing.serve(database_of(kind).new_url()))
            assert outcomes(address, "import", path) == {"copied": 6}
            assert everything(address) == original
        assert outcomes(address, "import", path) == {"present": 6}
        with RemoteStore(address) as store:
            assert [(item.namespace, item.key) for item in store.search(())] == order


@pytest.mark.parametrize(
    ("for_export", "for_import", "threads", "users"),
    [
        (["ada"], ["--thread", "ada"], ["ada"], []),
        (["--label", "user=ada", "--memory", "users/ada"], ["--thread=ada", "--memory=users/ada"], ["ada"], ["ada"]),
        (["--memory", "[]"], ["--memory", "users"], [], ["ada", "bea"]),
        (["--no-memory"], ["--no-memory"], ["ada", "bea"], []),
    ],
)
def test_a_command_takes_all_that_is_named_and_nothing_else(address, for_export, for_import, threads, users):
    fill(address)
    for exporting, importing in ((for_export, []), ([], for_import)):
        with testing.serve() as other:
            run(other, "import", "-", *importing, answer=run(address, "export", "-", *exporting).stdout_bytes)
            assert sorted(row["thread_id"] for row in ask(other, "threads")) == threads
            assert [labels[1] for labels, _ in everything(other)] == users


def test_of_two_writes_the_later_stays_even_if_it_comes_during_the_import(address, tmp_path, monkeypatch):
    with testing.serve() as other:
        for server, key in [
            (other, "older"),
            *((address, key) for key in ("older", "newer", "raced")),
            (other, "newer"),
        ]:
            put(server, ["n"], key, '{"from": "archive"}' if server == address else "{}")
        run(address, "export", tmp_path / "backup")
        write = Server.write

        def overtaken(*arguments):
            monkeypatch.undo()
            put(other, ["n"], "raced", "{}")
            write(*arguments)

        monkeypatch.setattr(Server, "write", overtaken)
        assert outcomes(other, "import", tmp_path / "backup") == {"updated": 1, "ahead": 2}
        assert [key for (_, key), item in everything(other).items() if "archive" in item.value] == ["older"]


def test_an_expiry_that_has_passed_since_the_export_starts_anew(address, tmp_path, monkeypatch):
    fill(address)
    run(address, "export", tmp_path / "backup")
    before, later = everything(address), time.time() + 7200
    with testing.serve() as other:
        monkeypatch.setattr(
            "checkpointd._cli.transfer.import_.time", type("Clock", (), {**vars(time), "time": lambda: later})
        )
        assert outcomes(other, "import", tmp_path / "backup") == {"copied": 2}
        for place, item in everything(other).items():
            assert item.expire_time.ToMicroseconds() > before[place].expire_time.ToMicroseconds()


def test_a_copy_that_differs_is_reported(address, tmp_path, monkeypatch):
    fill(address)
    run(address, "export", tmp_path / "backup")
    write = Server.write

    def lossy(self, writes):
        del writes[0].put.embeddings[0]
        write(self, writes if "ada" in writes[0].put.namespace else [])

    monkeypatch.setattr(Server, "write", lossy)
    with testing.serve() as other:
        errors = run(other, "import", tmp_path / "backup", code=1).stderr
        assert "'drink' in users/ada: the copy differs" in errors and "users/bea: the copy is gone" in errors
        monkeypatch.undo()
        assert outcomes(other, "import", tmp_path / "backup") == {"updated": 1, "copied": 1}


def test_the_reader_refuses_every_cut_and_every_fuzzed_change(address):
    fill(address)
    whole, noise = run(address, "export", "-").stdout_bytes, random.Random(3)
    assert len(Archive(io.BytesIO(whole)).namespaces) == 2
    for data in [*(whole[:length] for length in range(len(whole))), *(mutated(noise, whole) for _ in range(1000))]:
        if data != whole:
            with pytest.raises(CheckpointdError, match="archive"):
                Archive(io.BytesIO(data))


def test_a_selection_that_finds_nothing_keeps_a_backup_of_memories(address, tmp_path):
    fill(address)
    run(address, "export", path := tmp_path / "backup", "--memory", "users")
    before = path.read_bytes()
    for misspelled in (["--memory", "usres"], ["--label", "usre=ada", "--memory", "users/ada"]):
        assert "was kept" in run(address, "export", path, *misspelled, code=1).stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(("table", "column"), [("threads", "header"), ("records", "value")])
def test_a_damaged_namespace_keeps_the_last_backup_and_can_be_erased_and_restored(tmp_path, table, column):
    url, path = f"sqlite:///{tmp_path}/store.db", tmp_path / "backup"
    with testing.serve(url) as address:
        put(address, ["n"], "k", "{}")
        run(address, "export", path)
    before = path.read_bytes()
    with closing(sqlite3.connect(tmp_path / "store.db")) as database, database:
        database.execute(f"UPDATE {table} SET {column} = zeroblob(length({column}))")
    with testing.serve(url) as address, Client(address) as client:
        client.put("T", {})
        assert ask(address, "export", path, code=1)["exported"] == 1
        assert path.read_bytes() == before
        run(address, "delete", "--memory", "n", answer="y\n")
        assert outcomes(address, "import", path) == {"copied": 1}
