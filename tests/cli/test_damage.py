"""A damaged thread hides no other: each command does the healthy ones, and then fails."""

import sqlite3
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from checkpointd import Client, testing
from checkpointd.langgraph import RemoteSaver
from tests.cli.command import ask, run
from tests.cli.test_backups import threads_in

HEALTHY = ["after", "before"]


@pytest.fixture
def address(tmp_path):
    """The thread "damaged" has one wrong bit in its header. The archive "backup" is from before that."""
    store = f"sqlite:///{tmp_path}/store.db"
    with testing.serve(store) as address, Client(address) as client:
        for name in ("before", "damaged", "after"):
            for number in range(3):
                client.put(name, {"n": number}, labels={"user": "ada"})
        run(address, "export", tmp_path / "backup")
    with closing(sqlite3.connect(tmp_path / "store.db")) as database, database:
        number, header = database.execute("SELECT id, header FROM threads ORDER BY id").fetchall()[1]
        database.execute("UPDATE threads SET header = ? WHERE id = ?", (header[:-1] + bytes([header[-1] ^ 1]), number))
    with testing.serve(store) as address:
        yield address


@pytest.mark.parametrize("conditions", [[], ["--label", "user=ada"], ["--limit", 5], ["--largest"]])
def test_threads_lists_the_healthy_ones_and_counts_the_rest(address, conditions):
    assert sorted(row["thread_id"] for row in ask(address, "threads", *conditions, code=1)) == HEALTHY
    assert "1 damaged thread" in run(address, "threads", *conditions, code=1).stderr


def test_stats_adds_up_the_healthy_threads(address):
    assert ask(address, "stats", code=1)["checkpoints"] == 6


@pytest.mark.parametrize("chosen", [["--all"], ["--label", "user=ada"], ["damaged", *HEALTHY]])
def test_prune_does_the_healthy_threads(address, chosen):
    assert ask(address, "prune", *chosen, "--keep-last", 1, "--yes", code=1)["removed"] == dict.fromkeys(HEALTHY, 2)
    assert ask(address, "stats", code=1)["checkpoints"] == 2


@pytest.mark.parametrize("chosen", [["--all"], ["--label", "user=ada"]])
def test_delete_erases_the_healthy_threads_and_does_not_claim_to_be_done(address, chosen):
    assert ask(address, "delete", *chosen, "--yes", code=1)["deleted"] == HEALTHY
    assert "no threads" not in run(address, "threads", code=1).stderr


def test_a_damaged_thread_that_is_named_is_deleted_and_can_be_restored(address, tmp_path):
    assert "and 1 damaged thread" in run(address, "delete", "damaged", "--dry-run").stdout
    assert "nothing was removed" in run(address, "delete", "damaged", "after", answer="n\n", code=1).stderr
    assert ask(address, "delete", "damaged")["deleted"] == ["damaged"]
    assert sorted(row["thread_id"] for row in ask(address, "threads")) == HEALTHY
    assert ask(address, "import", tmp_path / "backup")["copied"] == 1


def test_a_saver_with_a_fallback_deletes_a_damaged_thread(address):
    with RemoteSaver(address, fallback=InMemorySaver()) as saver:
        saver.delete_thread("damaged")
    assert sorted(row["thread_id"] for row in ask(address, "threads")) == HEALTHY


@pytest.mark.parametrize("chosen", [[], ["damaged", *HEALTHY]])
def test_export_writes_the_healthy_threads_beside_the_last_good_backup(address, tmp_path, chosen):
    assert "1 damaged thread" in run(address, "export", tmp_path / "backup", *chosen, code=1).stderr
    assert threads_in(tmp_path / "backup.incomplete") == HEALTHY
    assert threads_in(tmp_path / "backup") == [*HEALTHY, "damaged"]
