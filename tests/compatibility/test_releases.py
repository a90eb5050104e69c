"""What each release stored, every later one must open. Never regenerate the fixtures of a published release."""

from importlib.metadata import version

import pytest
from langgraph.types import Command

from checkpointd import Client
from checkpointd.langgraph import RemoteSaver
from tests.compatibility.generate import PAUSED, RELEASES, approval
from tests.compatibility.stored import check_answers, restore
from tests.support.servers import ServerProcess


def test_this_release_has_fixtures():
    assert (RELEASES / version("checkpointd")).is_dir(), "run `make fixtures`"


@pytest.mark.parametrize("release", sorted(folder.name for folder in RELEASES.iterdir()))
def test_a_store_of_any_release_reads_as_it_did_and_can_be_continued(database, release):
    url = restore(database, release)
    with ServerProcess(url) as server, Client(server.address) as client, RemoteSaver(server.address) as saver:
        check_answers(server.address, database, release)
        assert client.get("deleted") is None

        latest = client.get("plain")
        assert (latest.values["text"], len(latest.values["items"])) == ("ab" * 6000, 90)
        client.put("plain", longer := latest.values | {"number": 3}, expected_revision=latest.revision)
        assert client.prune("plain", keep_last=1) == 2
        assert client.get("plain").values == longer
        assert client.once("fork", "done")(lambda key, order: None)("A-17") == {"refunded": "A-17"}
        messages = approval(saver).invoke(Command(resume="Approved"), PAUSED)["messages"]
        assert [message.text for message in messages] == ["My parcel never came", "Approved"]
