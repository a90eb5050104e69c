"""The commands that go back in a thread, answer its questions and watch it."""

import json
import re
import shlex
import signal
import subprocess
from datetime import timedelta

import click
import pytest
from langgraph.types import Command

from checkpointd.langgraph import RemoteSaver
from tests.cli.command import ask, run
from tests.cli.test_commands import DOCS, address, client, listed  # noqa: F401
from tests.migration.application import config
from tests.saver.graphs import asks, chain, side_by_side
from tests.steering.chats import DeltaMessages, chat, said, say
from tests.support.servers import CHECKPOINTD

# ruff: noqa: F811


@pytest.fixture
def saver(address):
    with RemoteSaver(address) as saver:
        yield saver


def test_undo_and_restore_go_back_by_run_tag_and_the_start_of_an_id(address, saver):
    app, thread = chat(saver, DeltaMessages), config("T")
    say(app, thread, "one")
    first = ask(address, "tag", "T", "good")["good"]
    say(app, thread, "two", "three")
    [before] = ask(address, "threads")
    assert "re: three" in run(address, "threads").stdout
    added = re.findall(r'^\+ messages\[(\d)\].*"content": "(.*?)"', run(address, "diff", "T", "--run").stdout, re.M)
    assert added == [("4", "three"), ("5", "re: three")]

    run(address, "undo", "T", "--revision", before["revision"])
    run(address, "undo", "T", "--revision", before["revision"], code=1)
    assert said(app, thread) == ["one", "two"]
    run(address, "restore", "T", "good")
    assert said(app, thread) == ["one"]
    run(address, "restore", "T", before["head_id"][:-2])
    assert said(app, thread) == ["one", "two", "three"]

    history = run(address, "history", "T").stdout
    assert (history.count("restored"), history.count(" run ")) == (3, 3)
    assert re.search(f"{first} .*tag good", history)
    assert run(address, "show", "T", "good").stdout.count("\nuser: ") == 1
    assert run(address, "tags", "T").stdout.split()[2:] == ["good", first]
    assert ask(address, "untag", "T", "good") == ask(address, "tags", "T") == {}


def test_restore_replaces_values_and_next_nodes(address, client):
    old = client.put("T", {"kept": 1, "n": 1}, next=["a"]).id
    run(address, "restore", "T", old, "--set", 'n={"a": "b=c"}', "--set-text", "zip=007", "--next", "b", "--next", "c")
    assert (client.get("T").values, client.get("T").next) == ({"kept": 1, "n": {"a": "b=c"}, "zip": "007"}, ("b", "c"))
    assert ask(address, "restore", "T", old)["next"] == ["a"]
    assert ask(address, "restore", "T", old, "--finish")["status"] == "finished"


def test_the_inbox_pages_through_questions_whose_answers_resume_the_graph(address, client, saver):
    one, two = chain(saver, review=asks), side_by_side(saver, left=asks, right=asks)
    for app, name in ((one, "A"), (one, "B"), (two, "C")):
        app.invoke({"log": []}, config(name))
    page = ask(address, "inbox", "--limit", 2)
    assert [(row["thread_id"], len(row["interrupts"])) for row in page["threads"]] == [("C", 2), ("B", 1)]
    more = run(address, "inbox", "--limit", 2).stderr.split()[-1]
    assert [row["thread_id"] for row in ask(address, "inbox", more)["threads"]] == ["A"]

    run(address, "answer", "A", "true", "--by", "ada")
    assert "ada" in run(address, "answer", "A", "no", code=1).stderr
    assert 'answered by ada: "true"' in run(address, "inbox", "--next", "review").stdout
    assert "--interrupt" in run(address, "answer", "C", "yes", code=1).stderr
    row = page["threads"][0]
    for question in row["interrupts"]:
        run(address, "answer", "C", "--value", "true", "--interrupt", question["id"], "--revision", row["revision"])
    for app, name, log in ((one, "A", ["true"]), (two, "C", [True, True])):
        answers = {question.id: question.answer.value for question in client.interrupts(name)}
        assert app.invoke(Command(resume=answers), config(name)) == {"log": log}


def test_update_changes_labels_and_the_ttl(address, client):
    client.put("T", {}, labels={"a": "1", "b": "2"})
    assert "expires at" in run(address, "update", "T", "--label", "c=3", "--remove-label", "a", "--ttl", "2d").stdout
    assert (client.get_thread("T").labels, client.get_thread("T").ttl) == ({"b": "2", "c": "3"}, timedelta(days=2))
    assert ask(address, "update", "T", "--ttl", "0s")["ttl"] == 0
    assert ask(address, "update", "T", "--reset-retention")["ttl"] is None


def test_a_delete_by_next_node_leaves_a_thread_that_has_moved_on(address, client, monkeypatch):
    for name, node in (("waits", "review"), ("moves", "review"), ("other", "plan")):
        client.put(name, {}, next=[node])
    assert ask(address, "stats")["by_next"] == {"review": 2, "plan": 1}
    monkeypatch.setattr(click, "confirm", lambda *_, **__: client.put("moves", {}))
    run(address, "delete", "--next", "review")
    assert listed(address) == ["moves", "other"]


def test_watch_prints_each_change_at_once_and_ends_quietly(address, client):
    client.put("old", {}, next=["review"])
    command = [CHECKPOINTD, "threads", "--watch", "--json", "--next", "review", "--address", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watching:
        try:
            assert json.loads(watching.stdout.readline())["thread_id"] == "old"
            client.put("other", {})
            client.put("new", {}, next=["review"])
            assert json.loads(watching.stdout.readline())["thread_id"] == "new"
            watching.send_signal(signal.SIGINT)
            assert (watching.wait(30), watching.stderr.read()) == (0, b"")
        finally:
            watching.kill()


def test_the_steering_examples_of_the_manual_run(address, saver):
    app, manual = chain(saver, review=asks), (DOCS / "command-line.md").read_text()
    app.invoke({"log": []}, config("T9"))
    lines = re.findall(r"^checkpointd (.*)", manual.partition("## Questions")[2].partition("## Memories")[0], re.M)
    for line in lines:
        run(address, *shlex.split(line, comments=True))
    assert ask(address, "show", "T9")["values"]["order_id"] == "A17"


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        ("undo unknown", 1, "unknown"),
        ("restore T unknown", 1, "no such checkpoint or tag"),
        ("restore T ''", 1, "no such checkpoint or tag"),
        ("restore T v1 --set n=text", 2, "--set-text"),
        ("restore T v1 --set n=1 --set-text n=1", 2, "once"),
        ("restore T v1 --next a --finish", 2, "not both"),
        ("restore T v1 --revision 1", 1, "revision"),
        ("untag T unknown", 1, "tag"),
        ("answer T yes", 1, "asks nothing"),
        ("answer unknown yes", 1, "no thread"),
        ("answer T", 2, "TEXT"),
        ("answer T --value yes", 2, "not JSON"),
        ("inbox --after nonsense", 1, "token|cursor"),
        ("update T", 2, "say what"),
        ("update T --remove-label a=b", 2, "name"),
        ("threads --watch --idle 1d", 2, "--watch"),
        ("delete --label a=b --next '' --yes", 2, "node"),
        ("diff T v1 v1 --run", 2, "--run"),
    ],
)
def test_a_mistake_gets_advice_and_changes_nothing(address, client, arguments, code, advice):
    client.put("T", {}, labels={"a": "b"})
    before = client.tag("T", "v1")
    assert re.search(advice, run(address, *shlex.split(arguments), code=code).stderr)
    assert client.get_thread("T") == before
