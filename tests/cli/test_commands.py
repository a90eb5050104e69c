"""The commands that look at threads and remove them."""

import json
import os
import pty
import random
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest
from langgraph.types import Command

from checkpointd import Client, testing
from checkpointd._transport import streams
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import RemoteSaver
from tests.cli.command import ask, run
from tests.migration.application import config, echo, heard, say, shop
from tests.support.newer import needs_newer
from tests.support.servers import CHECKPOINTD, ServerProcess, free_port

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def address():
    with testing.serve() as address:
        yield address


@pytest.fixture
def client(address):
    with Client(address) as client:
        yield client


def put_idle(client, thread_id, **fields):
    row = pb.Thread(thread_id=thread_id, update_time={"seconds": 10**9}, **fields)
    parts = [pb.ThreadPart(thread=row), pb.ThreadPart(checkpoint={"id": "c"}), pb.ThreadPart(end=True)]
    streams.import_thread(client._session.connection, lambda: parts)


def listed(address, *flags):
    return [row["thread_id"] for row in ask(address, "threads", *flags)]


def test_threads_are_found_by_label_status_idle_time_and_size(address, client):
    assert listed(address) == []
    put_idle(client, "idle")
    client.put("large", {"file": random.Random(1).randbytes(50_000)}, labels={"user": "ada", "url": "a=b"})
    client.put("paused", {}, labels={"user": "ada"}, status="interrupted", next=["review"])
    assert listed(address) == ["paused", "large", "idle"]
    assert listed(address, "--limit", 1) == listed(address, "--status", "interrupted") == ["paused"]
    assert listed(address, "--label", "user=ada", "--label", "url=a=b") == ["large"]
    assert listed(address, "--largest", "--limit", 1) == ["large"]
    assert listed(address, "--idle", "30d") == ["idle"]
    header, first, *_ = run(address, "threads").stdout.splitlines()
    assert first.split()[:4] == ["paused", "interrupted", "review", "1"]
    assert first.index("user=ada") == header.index("LABELS")

    stats = ask(address, "stats")
    assert (stats["threads"], stats["checkpoints"], stats["by_status"]["finished"]) == (3, 3, 2)
    assert stats["size_bytes"] == sum(row.size_bytes for row in client.list_threads())
    assert re.search(r"Largest +large \(50\.\d kB\)", run(address, "stats").stdout)


def test_history_draws_branches_and_subgraphs_with_their_nodes(address, client):
    owner = {"checkpoint_id": "b"}
    for name, parent, more in (
        ("a", "", {"next": ["plan"]}),
        ("b", "a", {"nodes": ["plan"], "next": ["sub"]}),
        ("s1", "", {"namespace": "sub:1", "owner": owner}),
        ("s2", "s1", {"namespace": "sub:1", "owner": owner}),
        ("c", "b", {}),
        ("x", "b", {}),
        ("y", "x", {}),
        ("d", "c", {}),
    ):
        request = pb.PutRequest(thread_id="T", checkpoint={"id": name, "parent_id": parent, **more})
        client._session.connection.call("Put", request).result()
    lines = [re.split(r"\s{2,}", line) for line in run(address, "history", "T").stdout.splitlines()[1:]]
    assert [line[0] for line in lines] == ["* a", "* b", ": * s1", ": * s2", "|-* x", "| * y", "* c", "* d"]
    assert (lines[1][2:], lines[2][-1], lines[-1][-1]) == (["plan", "sub"], "in sub:1", "head, finished")
    assert [one["id"] for one in ask(address, "history", "T", "--limit", 2)] == ["y", "d"]
    assert ask(address, "show", "T", "s2")["namespace"] == "sub:1"


@pytest.mark.parametrize("order", ["a b s1 s2 t c", "a s1 b s2 t c", "t s1 s2 a b c", "a b c t s1 s2"])
def test_history_draws_a_subgraph_under_its_owner_whichever_was_committed_first(address, client, order):
    checkpoints = {
        "a": {},
        "b": {"parent_id": "a"},
        "c": {"parent_id": "b"},
        "s1": {"namespace": "sub:1", "owner": {"checkpoint_id": "b"}},
        "s2": {"namespace": "sub:1", "owner": {"checkpoint_id": "b"}, "parent_id": "s1"},
        "t": {"namespace": "sub:1|inner:2", "owner": {"namespace": "sub:1", "checkpoint_id": "s2"}},
    }
    for name in order.split():
        request = pb.PutRequest(thread_id="T", checkpoint={"id": name, **checkpoints[name]})
        client._session.connection.call("Put", request).result()
    lines = [re.split(r"\s{2,}", line)[0] for line in run(address, "history", "T").stdout.splitlines()[1:]]
    assert lines == ["* a", "* b", ": * s1", ": * s2", ": : * t", "* c"]


def test_history_draws_checkpoints_that_name_each_other_as_their_owner(address, client):
    for name, other in ("xy", "yx"):
        checkpoint = {"id": name, "namespace": name, "owner": {"namespace": other, "checkpoint_id": other}}
        client._session.connection.call("Put", pb.PutRequest(thread_id="T", checkpoint=checkpoint)).result()
    assert re.findall(r"\* (\w)", run(address, "history", "T").stdout) == ["x", "y"]


@needs_newer
def test_show_and_diff_tell_what_a_graph_holds_and_what_a_step_changed(address):
    with RemoteSaver(address) as saver:
        say(shop(saver), "T", "tea")
        shown = ask(address, "show", "T")
        assert shown["values"]["messages"][0]["content"] == shown["values"]["order"]["item"] == "tea"
        assert shown["values"]["log"]["$writes"][0] == ["took tea"]
        assert "__interrupt__" in [write["key"] for write in shown["writes"]]
        assert '"content": "tea"' in run(address, "show", "T", "--raw").stdout
        for answer in ("yes", "quite"):
            shop(saver).invoke(Command(resume=answer), config("T"))
    assert '+ messages[1]: {"role": "assistant", "content": "yes and quite' in run(address, "diff", "T").stdout


def test_diff_compares_any_two_checkpoints_also_across_a_fork(address, client):
    first = client.put("T", {"items": ["a", {"n": 1}, "c"], "gone": b"\x00", "flag": 1, "same": float("nan")})
    client.put("T", {"items": ["a", {"n": 2}, "c", "d"], "flag": True, "same": float("nan")})
    assert run(address, "diff", "T").stdout.splitlines()[2:] == [
        "- flag: 1",
        "+ flag: true",
        '- gone: {"$base64": "AA=="}',
        "- items[1].n: 1",
        "+ items[1].n: 2",
        '+ items[3]: "d"',
    ]
    assert ask(address, "fork", "T", "F", "--checkpoint", first.id, "--label", "a=b")["labels"] == {"a": "b"}
    assert ask(address, "diff", "F", "--to-thread", "T") == ask(address, "diff", "T")
    assert ask(address, "diff", "T", first.id, first.id)["changes"] == []


def test_bulk_removal_is_previewed_and_needs_a_yes(address, client):
    for name in "ABC":
        for number in range(3):
            client.put(name, {"n": number}, labels={"user": "bob" if name == "C" else "ada"})
    for command in (["prune", "--keep-last", 1, "--label", "user=ada"], ["delete", "--label", "user=ada"]):
        before = list(client.list_threads())
        assert re.search(r"^A .*Would \w+ .*2 threads", run(address, *command, "--dry-run").stdout, re.S | re.M)
        for answer in ("n\n", ""):
            assert "nothing was removed" in run(address, *command, answer=answer, code=1).stderr
        run(address, *command, "--json", code=2)
        assert list(client.list_threads()) == before
        run(address, *command, answer="y\n")
        counts = {row.id: row.checkpoint_count for row in client.list_threads()}
        assert counts == ({"A": 1, "B": 1, "C": 3} if command[0] == "prune" else {"C": 3})
    assert ask(address, "prune", "C", "--keep-last", 2)["removed"] == {"C": 1}
    assert ask(address, "delete", "C")["deleted"] == ["C"]
    assert listed(address) == []


def test_a_run_that_left_only_writes_is_previewed_and_pruned(address, client):
    head = client.put("T", {})
    task = {"checkpoint_id": head.id, "run_id": "resume", "writes": [{"key": "answer", "value": {"json": "1"}}]}
    client._session.connection.call("PutWrites", pb.PutWritesRequest(thread_id="T", writes=[task])).result()
    client.put("other", {})
    command = ["prune", "--all", "--run", "resume"]
    assert ask(address, *command, "--dry-run")["removed"] == {"T": 0}
    run(address, *command, answer="n\n", code=1)
    assert client.get("T").writes
    run(address, *command, answer="y\n")
    assert not client.get("T").writes


def test_a_run_that_a_fork_shares_is_pruned_only_from_threads_that_are_named(address, client):
    with RemoteSaver(address) as saver:
        for text in ("one", "two"):
            say(echo(saver), "T", text)
        client.fork("T", "F")
        command = ["prune", "--run", client.get("F").run_id, "--yes"]
        assert "'F', 'T'" in run(address, *command, "--all", code=1).stderr
        run(address, *command, "F")
        assert [heard(echo(saver), name) for name in "TF"] == [["one", "two"], ["one"]]


def test_the_documented_command_removes_idle_threads_that_a_new_ttl_does_not_reach(tmp_path, monkeypatch):
    section = (DOCS / "command-line.md").read_text().partition("## After turning on a TTL")[2]
    preview, removal = (shlex.split(line)[1:] for line in re.findall(r"^checkpointd .*", section, re.M)[:2])
    store = f"sqlite:///{tmp_path}/store.db"
    with testing.serve(store) as address, Client(address) as client:
        for name in ("idle", "woken"):
            put_idle(client, name)
        put_idle(client, "exempt", retention={"ttl": {}})
        client.put("active", {})
    with ServerProcess(store, "--ttl", "30d") as server, Client(server.address) as client:
        assert sorted(re.findall(r"^(\w+) +finished", run(server.address, *preview).stdout, re.M)) == ["idle", "woken"]
        assert len(listed(server.address)) == 4
        monkeypatch.setattr(click, "confirm", lambda *_, **__: client.put("woken", {}))  # while the question is open
        assert "Deleted 1 thread" in run(server.address, *removal).stdout
        assert sorted(listed(server.address)) == ["active", "exempt", "woken"]
        assert ask(server.address, *removal, "--include-exempt", "--yes")["deleted"] == ["exempt"]


def test_the_first_example_of_the_manual_runs(address, client):
    client.put("T9", {"pickup": "friday"}, labels={"user": "ada"}, status="interrupted")
    example = (DOCS / "command-line.md").read_text().split("```")[1]
    lines = [shlex.split(line, comments=True)[1:] for line in re.findall(r"^checkpointd .*", example, re.M)]
    assert len(lines) > 3
    assert all("T9" in run(address, *line).stdout or line[0] in ("history", "diff") for line in lines)


def on_a_terminal(address, *arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen([CHECKPOINTD, *arguments, "--address", address], stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), open(ours, "rb", 0) as terminal:  # how a terminal says that it has ended
            while data := terminal.read(1 << 16):
                shown += data
            raise OSError
    return shown.decode()


def test_stored_text_cannot_send_control_codes(address, client):
    text = "é\x1b]0;title\x07\x9b2J\x7f\u202e\r\nforged"
    for values in ({}, {text: [text, {text: text}]}):
        client.put(text, values, metadata={text: text}, next=[text], labels={text: text})
    commands = [["threads"], ["stats"], ["history", text], ["show", text], ["diff", text], ["fork", text, text + "2"]]
    commands += [["prune", "--all", "--keep-last", 1, "--dry-run"], ["delete", "--all", "--dry-run"]]
    outputs = [run(address, "show", text + "?", code=1).output, run(address, "fork", text, text, code=1).output]
    for command in commands:
        outputs += [
            run(address, *command).output,
            run(address, *(word + "j" if word == text + "2" else word for word in command), "--json").output,
        ]
    outputs.append(on_a_terminal(address, "show", text).replace("\r\n", "\n"))
    for output in outputs:
        assert "forged" in output
        assert "\nforged" not in output
        assert output.replace("\n", "").isprintable()
    assert "é" in outputs[2]
    assert json.loads(outputs[3])[0]["thread_id"] == text


def test_long_work_shows_progress_on_a_terminal(address, client, tmp_path):
    for name in "ABC":
        client.put(name, {})
    assert re.search(r"Exporting .* 3/3", on_a_terminal(address, "export", tmp_path / "backup"))


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        ("delete", 2, "say which threads"),
        ("delete T --idle 1d", 2, "say which threads"),
        ("delete T unknown --yes", 1, "no thread 'unknown'"),
        ("prune T", 2, "--keep-last"),
        ("threads --idle 30", 2, "30d"),
        ("threads --label user", 2, "NAME=VALUE"),
        ("threads --address nowhere", 1, "HOST:PORT"),
        ("threads --address 127.0.0.1:{port} --timeout 100ms", 1, "did not answer"),
        ("history unknown", 1, "checkpointd threads"),
        ("history T --generation -1", 1, "no generation -1"),
        ("export no/folder/backup", 1, "no folder"),
        ("show T unknown", 1, "checkpointd history"),
        ("fork T T", 1, "exists"),
    ],
)
def test_a_mistake_gets_advice_and_changes_nothing(address, client, arguments, code, advice):
    client.put("T", {})
    assert advice in run(address, *arguments.format(port=free_port()).split(), code=code).stderr
    assert listed(address) == ["T"]
