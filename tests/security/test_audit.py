"""Who read what, and who was refused."""

import json
from contextlib import suppress

import pytest

from checkpointd import AccessDeniedError, Client
from checkpointd.langgraph import RemoteStore
from tests.operations.waiting import until
from tests.support.access import add_token
from tests.support.servers import ServerProcess


def entries(server):
    lines = (json.loads(line) for line in server.log.splitlines(keepends=True) if line.endswith("}\n"))
    return [line for line in lines if line["message"] == "audit"]


@pytest.mark.parametrize("level", ["changes", "all"])
def test_changes_are_logged_and_on_request_reads_and_never_the_content(tmp_path, level):
    token = add_token(tmp_path / "tokens", "ada", "acme", "admin")
    flags = ["--tokens", tmp_path / "tokens", "--log-format", "json", "--audit", level]
    with (
        ServerProcess("memory://", *flags) as server,
        Client(server.address, token=token) as client,
        RemoteStore(server.address, token=token) as store,
    ):
        first = client.put("T", {"k": "secret"}, labels={"user": "secret 1"})
        client.put("T", {"k": "secret"}, labels={"user": "secret 1"})
        client.put("T", {"k": "secret"}, labels={"user": "secret 2"})
        client.update_thread("T", labels={"team": "secret"})
        client.tag("T", "secret")
        client.undo("T")
        client.restore("T", first.id)
        client.hold("T", "secret")
        client.lift_hold("T")
        store.put(("users", "u7"), "secret", {"k": "secret"})
        client.get("T"), list(client.list_threads()), next(iter(client.watch_threads())), store.search(("users",))
        client.delete("T")
        seen = [one for one in entries(server) if one["call"] != "GetServerInfo"]
        assert "secret" not in server.log
    assert all((one["token"], one["tenant"]) == ("ada", "acme") and one["peer"] for one in seen)
    assert [(one["call"], one["labels"]) for one in seen if "labels" in one] == [
        ("Put", ["user"]),
        ("UpdateThread", ["team"]),
    ]
    changes = ["Put", "UpdateThread", "Tag", "Undo", "Restore", "PlaceHold", "LiftHold", "Delete"]
    if level == "changes":
        assert [(one["call"], one["thread_id"]) for one in seen] == [(name, "T") for name in changes]
    else:
        by_call = {one["call"]: one for one in seen if one["outcome"] == "OK"}
        assert by_call["Get"]["thread_id"] == "T" and set(changes) < set(by_call)
        assert by_call["ListThreads"]["thread_ids"] == by_call["Watch"]["thread_ids"] == ["T"]
        assert by_call["SearchItems"]["namespaces"] == [["users"], ["users", "u7"]]


def test_refusals_are_logged_at_a_bounded_rate_and_all_are_counted(tmp_path):
    reader = add_token(tmp_path / "tokens", "viewer", "acme", "read")
    with (
        ServerProcess("memory://", "--tokens", tmp_path / "tokens", "--log-format", "json") as server,
        Client(server.address, token=reader) as client,
        Client(server.address, token="ckpt_guessed") as stranger,
    ):
        for _ in range(300):
            with suppress(AccessDeniedError):
                client.delete("T")
        with pytest.raises(AccessDeniedError):
            stranger.get("T")

        def denied():
            return [one for one in entries(server) if one["outcome"] == "PERMISSION_DENIED"]

        until(lambda: sum(one.get("more_calls", 1) for one in denied()) == 300)
        assert len(denied()) < 300 and (denied()[0]["call"], denied()[0]["token"]) == ("Delete", "viewer")
        assert any(one["outcome"] == "UNAUTHENTICATED" and one["peer"] for one in entries(server))
        assert "guessed" not in server.log
