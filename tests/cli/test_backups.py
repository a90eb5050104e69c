"""What `export` may replace."""

import pytest

from checkpointd import Client, DataLossError, testing
from checkpointd._archive.file import Archive
from checkpointd._transport import streams
from tests.cli.command import ask, run


@pytest.fixture
def address():
    with testing.serve() as address, Client(address) as client:
        for name in ("sound", "damaged"):
            client.put(name, {"n": 1})
        yield address


def threads_in(path):
    with path.open("rb") as file:
        return sorted(entry.thread_id for entry in Archive(file).entries)


def test_export_replaces_only_an_archive_or_an_empty_file(address, tmp_path):
    path = tmp_path / "checkpointd.db"
    for content in (b"SQLite format 3\0" + bytes(100), b"x"):
        path.write_bytes(content)
        assert "pick another name" in run(address, "export", path, code=1).stderr
        assert [one.read_bytes() for one in tmp_path.iterdir()] == [content]
    path.write_bytes(b"")
    for name in ("sound", "damaged"):
        run(address, "export", path, name)
        assert threads_in(path) == [name]


def test_damage_does_not_cost_the_last_good_backup_of_a_thread(address, tmp_path, monkeypatch):
    run(address, "export", tmp_path / "backup")
    export = streams.export_thread

    def with_damage(connection, thread_id, consume):
        if thread_id == "damaged":
            raise DataLossError("a record fails its checksum")
        return export(connection, thread_id, consume)

    monkeypatch.setattr(streams, "export_thread", with_damage)
    assert "backup.incomplete" in run(address, "export", tmp_path / "backup", code=1).stderr
    assert list(ask(address, "export", tmp_path / "first", code=1)["failed"]) == ["damaged"]
    found = {path.name: threads_in(path) for path in tmp_path.iterdir()}
    assert found == {"backup": ["damaged", "sound"], "backup.incomplete": ["sound"], "first": ["sound"]}


@pytest.mark.parametrize("conditions", [["--label", "typo=1"], ["--status", "failed"], ["--idle", "30d"], []])
def test_an_export_of_nothing_never_replaces_a_backup(address, tmp_path, conditions):
    run(address, "export", backup := tmp_path / "backup")
    good = backup.read_bytes()
    with testing.serve() as wrong_server:
        refused = run(address if conditions else wrong_server, "export", backup, *conditions, code=1)
    assert "was kept" in refused.stderr
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [good]


def test_an_export_of_nothing_that_costs_no_backup_only_warns(address, tmp_path):
    for target in (tmp_path / "backup", tmp_path / "backup", "-"):
        assert "the archive is empty" in run(address, "export", target, "--label", "typo=1").stderr
    assert threads_in(tmp_path / "backup") == []
