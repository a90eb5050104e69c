"""What each release stored, every later one must open. Never regenerate the fixtures of a published release."""

import gzip
import json
from importlib.metadata import version

import pytest
from langgraph.types import Command

from checkpointd import Client
from checkpointd.langgraph import RemoteSaver
from tests.compatibility.dumps import dump_of
from tests.compatibility.generate import PAUSED, RELEASES, approval, call
from tests.support.servers import ServerProcess


def without_new_fields(answer, old):
    if isinstance(answer, dict) and isinstance(old, dict):
        return {key: without_new_fields(value, old[key]) for key, value in answer.items() if key in old}
    if isinstance(answer, list) and isinstance(old, list) and len(answer) == len(old):
        return list(map(without_new_fields, answer, old))
    return answer


def test_this_release_has_fixtures():
    assert (RELEASES / version("checkpointd")).is_dir(), "run `make fixtures`"


@pytest.mark.parametrize("release", sorted(folder.name for folder in RELEASES.iterdir()))
def test_a_store_of_any_release_reads_as_it_did_and_can_be_continued(database, release):
    fixture = json.loads(gzip.decompress((RELEASES / release / f"{database.kind}.json.gz").read_bytes()))
    dump = dump_of(database, release)
    dump.restore(fixture["store"])
    with ServerProcess(dump.url) as server, Client(server.address) as client, RemoteSaver(server.address) as saver:
        for method, fields, old in fixture["answers"]:
            assert without_new_fields(call(server.address, method, fields), old) == old, (method, fields)
        assert client.get("deleted") is None

        latest = client.get("plain")
        assert (latest.values["text"], len(latest.values["items"])) == ("ab" * 6000, 90)
        client.put("plain", longer := latest.values | {"number": 3}, expected_revision=latest.revision)
        assert client.prune("plain", keep_last=1) == 2
        assert client.get("plain").values == longer
        assert client.once("fork", "done")(lambda key, order: None)("A-17") == {"refunded": "A-17"}
        messages = approval(saver).invoke(Command(resume="Approved"), PAUSED)["messages"]
        assert [message.text for message in messages] == ["My parcel never came", "Approved"]
