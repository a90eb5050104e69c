"""The metadata keys that `import` is given: a wrong one is pointed out, and can be put right."""

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from checkpointd import Client, testing
from checkpointd.langgraph import RemoteSaver
from tests.cli.command import ask, run
from tests.migration.application import echo, heard, say


@pytest.fixture
def address():
    with testing.serve() as address:
        yield address


@pytest.fixture
def source(tmp_path):
    with SqliteSaver.from_conn_string(f"{tmp_path}/stock.db") as saver:
        for name in ("idle", "busy", "relabelled"):
            say(echo(saver), name, "hello", user_id="ada", api_key="secret")
        say(echo(saver), "idle", "again", user_id="")
        say(echo(saver), "anonymous", "hello")
    return f"sqlite:///{tmp_path}/stock.db"


def test_a_label_key_that_threads_lack_is_counted_and_a_second_import_applies_the_right_one(address, source):
    warning = run(address, "import", source, "--label-from", "userid").stderr
    assert "4 of 4 threads got no label" in warning
    assert "Did you mean 'user_id'?" in warning
    with Client(address) as client, RemoteSaver(address) as saver:
        say(echo(saver), "busy", "since the import")
        client.update_thread("relabelled", labels={"user_id": "bob"})
        assert "1 of 4 threads got no label" in run(address, "import", source, "--label-from", "user_id").stderr
        assert heard(echo(saver), "busy") == ["hello", "since the import"]
        assert client.get_thread("relabelled").labels == {"user_id": "bob"}
    assert ask(address, "delete", "--label", "user_id=ada", "--yes")["deleted"] == ["busy", "idle"]


def test_an_excluded_key_that_is_misspelled_or_already_stored_is_pointed_out(address, source):
    assert "Did you mean 'api_key'?" in run(address, "import", source, "--exclude-metadata", "apikey").stderr
    command = ["import", source, "--exclude-metadata", "api_key"]
    assert "still stored in 3 threads" in run(address, *command).stderr
    run(address, "delete", "--all", "--yes")
    assert [run(address, *command).stderr for _ in range(2)] == ["", ""]
