"""What each release stored, every later one must open. Never regenerate the fixtures of a published release."""

from importlib.metadata import version

import pytest
from langgraph.types import Command

from checkpointd import Client, HeldError
from checkpointd.langgraph import RemoteSaver, RemoteStore
from tests.compatibility.generate import EXACT, INDEX, PAUSED, RELEASES, STEERED, approval
from tests.compatibility.stored import check_answers, fixture, restore
from tests.support.databases import Sqlite
from tests.support.servers import ServerProcess


def test_this_release_has_fixtures():
    assert (RELEASES / version("checkpointd")).is_dir(), "run `make fixtures`"


@pytest.mark.parametrize("release", sorted(folder.name for folder in RELEASES.iterdir()))
def test_a_store_of_any_release_reads_as_it_did_and_can_be_continued(database, release):
    with ServerProcess(restore(database, release)) as server:
        check_answers(server.address, database, release)
        go_on(server.address)
        if release != "0.1.0":
            go_on_with_format_2(server.address)


@pytest.mark.parametrize("release", sorted(path.parent.name for path in RELEASES.glob("*/encrypted.*")))
def test_so_does_an_encrypted_one(release, tmp_path):
    (keys := tmp_path / "keys").write_text(fixture(release, "encrypted")["keys"])
    with Sqlite() as database, ServerProcess(restore(database, release, "encrypted"), "--keys", keys) as server:
        check_answers(server.address, database, release, "encrypted")
        go_on(server.address)
        go_on_with_format_2(server.address)


def go_on(address):
    with Client(address) as client, RemoteSaver(address) as saver:
        assert client.get("deleted") is None

        latest = client.get("plain")
        assert (latest.values["text"], len(latest.values["items"])) == ("ab" * 6000, 90)
        client.put("plain", longer := latest.values | {"number": 3}, expected_revision=latest.revision)
        assert client.prune("plain", keep_last=1) == 2
        assert client.get("plain").values == longer
        assert client.once("fork", "done")(lambda key, order: None)("A-17") == {"refunded": "A-17"}
        messages = approval(saver).invoke(Command(resume="Approved"), PAUSED)["messages"]
        assert [message.text for message in messages] == ["My parcel never came", "Approved"]


def go_on_with_format_2(address):
    with Client(address) as client, RemoteSaver(address) as saver, RemoteStore(address, index=INDEX) as store:
        graph, (question,) = approval(saver), client.interrupts("steered")
        messages = graph.invoke(Command(resume=question.answer.value), STEERED)["messages"]
        assert [message.text for message in messages] == ["Second", "Approved"]
        client.restore("steered", client.get_thread("steered").tags["first"])
        assert [message.text for message in graph.get_state(STEERED).values["messages"]] == ["First"]
        assert saver.get({"configurable": {"thread_id": "held"}})["channel_values"] == EXACT
        with pytest.raises(HeldError):
            client.delete("held")
        assert [item.key for item in store.search(("users",), query="tea")] == ["drink", "seat"]
        assert store.delete_namespace(("users",)) == 2
