"""`checkpointd export` into the stock savers."""

import collections
import datetime
import decimal
import json
import math
import os
import pathlib
import pty
import re
import signal
import sqlite3
import subprocess
import sys
import uuid
import zoneinfo
from contextlib import closing, suppress
from fractions import Fraction
from typing import Annotated, TypedDict

import numpy
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk, ChatMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import id as checkpoint_ids
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Interrupt, Overwrite, Send, interrupt
from pydantic import RootModel, SecretStr

from checkpointd import Client, Opaque, testing
from checkpointd.langgraph import RemoteSaver
from checkpointd.langgraph._migration.back.losses import Loss
from checkpointd.langgraph._migration.back.values import TargetSerde
from tests.cli.command import ask, run
from tests.handoff import twins
from tests.migration.application import Order, Quote, Urgency, config, echo, extend, heard, say, shop, stored
from tests.migration.test_archives import call
from tests.migration.test_stock_savers import Point, Signed, answer, put
from tests.saver.random_graphs import KINDS, World, told
from tests.support.databases import kinds_under_test
from tests.support.pages import ROOT
from tests.support.servers import CHECKPOINTD

slow_beyond_sqlite = pytest.mark.parametrize(
    "stock",
    [
        pytest.param(kind, marks=[pytest.mark.full] * (kind != "sqlite"))
        for kind in ("sqlite", "postgres", "mongo")
        if kind in kinds_under_test()
    ],
    indirect=True,
)
SEALING = EncryptedSerializer.from_pycryptodome_aes(key=bytes(16))


@pytest.fixture
def saver(address):
    with RemoteSaver(address) as saver:
        yield saver


@pytest.fixture
def client(address):
    with Client(address) as client:
        yield client


def states(graph, thread_id="T"):
    return [(one.config, one.values, one.next) for one in graph.get_state_history(config(thread_id))]


def without_message_ids(result):
    return result | {"messages": [message.content for message in result["messages"]]}


def test_a_paused_thread_has_the_same_history_and_resumes_though_the_exporter_lacks_its_classes(
    stock, address, saver, tmp_path
):
    here, there = shop(saver), shop(stock.saver)
    for item in ("tea", "milk"):
        say(here, "T", item)
        answer(here, "T")
    say(here, "T", "salt")
    (question,) = here.invoke(Command(resume="yes"), config("T"))["__interrupt__"]

    command = [CHECKPOINTD, "export", stock.url, "--address", address, "--json"]
    report = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert report["checkpoints"] == len(stored(saver, "T"))
    assert states(there) == states(here)
    if stock.kind != "mongo":
        assert report["not_held"] == {}
        assert list(there.get_state_history(config("T"))) == list(here.get_state_history(config("T")))
        assert there.get_state(config("T"), subgraphs=True) == here.get_state(config("T"), subgraphs=True)

    resumed, expected = (graph.invoke(Command(resume={question.id: "quite"}), config("T")) for graph in (there, here))
    assert without_message_ids(resumed) == without_message_ids(expected)
    assert (resumed["verdict"], resumed["quotes"][-1]) == ("yes and quite for HIGH", Quote("c", resumed["order"]))


@slow_beyond_sqlite
def test_undone_and_edited_threads_go_there_and_an_imported_one_can_be_undone(stock, address, saver, client):
    here, there = shop(saver), shop(stock.saver)
    for item in ("tea", "milk"):
        say(here, "T", item)
        answer(here, "T")
    for _ in range(3):
        saver.undo(config("T"))
    client.restore("T", client.tag("T", "good").head_id, {"verdict": "edited"})
    assert "tags" in ask(address, "export", stock.url)["not_held"]
    assert there.get_state(config("T")).values == here.get_state(config("T")).values
    assert heard(there, "T") == ["tea"]

    for item in ("one", "two"):
        say(echo(stock.saver), "U", item)
    client.delete("T")
    ask(address, "import", stock.url)
    assert (client.get_thread("U").preview, client.undo("U").preview) == ("two", "one")
    assert heard(echo(saver), "U") == ["one"]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "transcript"])
@slow_beyond_sqlite
def test_random_runs_edits_and_time_travel_read_and_go_on_there_as_here(stock, address, saver, kind):
    for seed in range(int(os.environ.get("CHECKPOINTD_TEST_SEEDS", 1))):
        name = f"{stock.kind}-{kind}-{seed}"
        here, there = World(kind, name, saver, name), World(kind, name, stock.saver, name)
        for step in range(8):
            here.act(f"{name}-{step}")
            if step in (3, 7):
                run(address, "export", stock.url, name)
        theirs = states(there.graph, name)
        assert [one for one in states(here.graph, name) if one not in theirs] == []
        assert there.finish(there.config) == here.finish(here.config)


def test_the_tables_are_created(stock, address, saver):
    if stock.kind == "mongo":
        stock.saver.client.drop_database(stock.saver.db)
    else:
        tables = "checkpoint_migrations checkpoint_blobs checkpoint_writes checkpoints writes"
        for table in tables.split():
            stock.saver.conn.execute(f"DROP TABLE IF EXISTS {table}")
    say(echo(saver), "T", "1")
    run(address, "export", stock.url)
    assert heard(echo(stock.saver), "T") == ["1"]
    assert stock.kind != "mongo" or len(stock.saver.writes_collection.index_information()) == 2


class Scores(RootModel[list[int]]):
    pass


def test_each_kind_of_value_reads_as_if_the_stock_saver_had_written_it(stock, address, saver):
    order, zone = Order(item="tea", urgency=Urgency.LOW), zoneinfo.ZoneInfo("Europe/Oslo")
    tool_call = {"id": "c", "name": "find", "args": {"how": Urgency.LOW}}
    kinds = [
        *(order, Quote("a", order), Urgency.HIGH, Point(1, order), SecretStr("hush"), Document("page")),
        *(uuid.uuid4(), decimal.Decimal("1.50"), pathlib.Path("/a/b"), re.compile("a+"), 1.0, True, None),
        *(datetime.datetime.now(zone), datetime.date.today(), datetime.time(1, 2), datetime.timedelta(3), zone),
        *({"a", "b"}, {Urgency.LOW}, frozenset({1}), collections.deque([order]), b"\x00", {1: None}, 0, ""),
        *(AIMessage("", tool_calls=[tool_call]), ToolMessage("ok", tool_call_id="c", artifact=datetime.date.max)),
        *(AIMessageChunk("a"), ChatMessage("a", role="critic"), RemoveMessage("m"), Signed("a", signature="s")),
        *(Send("node", order), Send("node", 1, timeout=5), Interrupt(order, "i"), Overwrite([order])),
        Command(update={"order": order}, goto="node"),
    ]
    for one, name in ((saver, "T"), (stock.saver, "own")):
        place = put(one, name, {"all": kinds, **{f"one{at}": kind for at, kind in enumerate(kinds)}})
        one.put_writes(place, [("out", kind) for kind in kinds], "task")
    beyond_json = {"nul": "a\0b", "large": 1e100, "endless": math.inf, "scores": Scores([1])}
    place = put(saver, "beyond", beyond_json | {"grid": numpy.eye(2)})
    saver.put_writes(place, [("out", bytearray(b"a"))], "task")
    run(address, "export", stock.url)
    ours, theirs = (stock.saver.get_tuple(config(name)) for name in ("T", "own"))
    assert ours.checkpoint["channel_values"] == theirs.checkpoint["channel_values"]
    assert ours.pending_writes == theirs.pending_writes
    assert [type(write[2]) for write in ours.pending_writes] == [type(write[2]) for write in theirs.pending_writes]
    values = stock.saver.get(config("beyond"))["channel_values"]
    assert (values.pop("grid") == numpy.eye(2)).all()
    assert values == beyond_json
    assert stock.saver.get_tuple(config("beyond")).pending_writes == [("task", "out", bytearray(b"a"))]


@slow_beyond_sqlite
def test_a_thread_with_the_applications_own_serializer_goes_with_that(stock, address):
    with RemoteSaver(address, serde=SEALING) as saver:
        say(shop(saver), "T", "tea")
    assert "--serde" in ask(address, "export", stock.url, code=1)["failed"]["T"]
    assert "MODULE:NAME" in run(address, "export", stock.url, "--serde", "absent:serde", code=2).stderr
    run(address, "export", stock.url, "--serde", f"{__name__}:SEALING")
    with pytest.raises(NotImplementedError, match="aes"):
        stock.saver.get_tuple(config("T"))
    stock.saver.serde = SEALING
    assert answer(shop(stock.saver), "T")["verdict"] == "yes and quite for HIGH"


class Logged(TypedDict):
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=3)]
    notes: Annotated[list, DeltaChannel(extend, snapshot_frequency=50)]


def logging(saver):
    builder = StateGraph(Logged).add_node("first", lambda _: {"log": ["first"], "notes": ["first"]})
    builder.add_node("ask", lambda _: {"log": [interrupt("what?")]})
    return builder.add_edge(START, "first").add_edge("first", "ask").compile(saver)


def turn(graph, text):
    graph.invoke({"log": []}, config("T"))
    return graph.invoke(Command(resume=text), config("T"))


@slow_beyond_sqlite
def test_a_pruned_thread_keeps_its_delta_channels_and_its_copy_is_replaced_later(stock, address, saver, client):
    here, there = logging(saver), logging(stock.saver)
    for outcome in ("copied", "updated"):
        for text in "abc":
            turn(here, text)
        client.prune("T", keep_last=1)
        report = ask(address, "export", stock.url)
        assert (report[outcome], report["not_held"]) == (1, {"pruned": 1})
        assert states(there)[0] == states(here)[0]
    assert turn(there, "there") == turn(here, "there")
    client.prune("T", keep_last=1)
    assert list(ask(address, "export", stock.url, code=1)["failed"]) == ["T"]


def test_branches_do_not_mix_their_delta_writes(stock, address, saver):
    here, there = logging(saver), logging(stock.saver)
    here.invoke({"log": []}, config("T"))
    paused = here.get_state(config("T")).config
    edited = here.update_state(paused, {"notes": ["edited"]})
    here.invoke(Command(resume="late"), paused)
    assert ask(address, "export", stock.url)["not_held"] == {"branches": 1}
    assert there.get_state(edited).values == {"log": ["first"], "notes": ["first", "edited"]}
    assert [one for one in states(here) if one not in states(there)] == []
    assert ask(address, "export", stock.url)["present"] == 1


@pytest.mark.parametrize("fast_turn", [0, 1])
@slow_beyond_sqlite
def test_a_host_whose_clock_was_fast_leaves_the_right_head_and_its_approval(
    stock, address, saver, monkeypatch, fast_turn
):
    here, there = shop(saver), shop(stock.saver)
    for number, item in enumerate(("tea", "milk")):
        with monkeypatch.context() as clock:
            if number == fast_turn:  # LangGraph draws no id below its last one, so this is a day ahead.
                checkpoint_ids.uuid6()
                clock.setattr(checkpoint_ids, "_last_v6_timestamp", checkpoint_ids._last_v6_timestamp + 864 * 10**9)
            say(here, "T", item)
            here.invoke(Command(resume="yes"), config("T"))
    assert "ids" in ask(address, "export", stock.url)["not_held"]
    assert [one[1:] for one in states(there)] == [one[1:] for one in states(here)]
    resumed, expected = (
        graph.invoke(Command(resume={graph.get_state(config("T")).interrupts[0].id: "quite"}), config("T"))
        for graph in (there, here)
    )
    assert without_message_ids(resumed) == without_message_ids(expected)
    assert there.get_state(config("T")).values["verdict"] == "yes and quite for HIGH"


def test_plain_checkpoints_keep_their_order_and_their_own_values_and_go_on(stock, address, client):
    for number in range(6):
        client.put("T", {"log": [number]}, next=["ask"])
    assert ask(address, "export", stock.url)["not_held"]["runtime"] == 1
    there = logging(stock.saver)
    assert [values["log"] for _, values, _ in states(there)] == [[5], [4], [3], [2], [1], [0]]
    there.invoke(None, config("T"))
    there.invoke(Command(resume="yes"), config("T"))
    assert there.get_state(config("T")).values["log"] == [5, "yes"]


def test_a_run_that_javascript_paused_goes_on_in_python(stock_sqlite, address, saver):
    javascript = twins.JavaScript(address)
    names = ["parallel", "half-full join", "sends to a subgraph", "nested subgraphs", "a subgraph called twice"]
    names += ["a subgraph with memory", "a subgraph that pauses without asking", "delta"]
    with javascript.process:
        for name in [*names, "functional"]:
            asked = javascript(name, name, input={"log": ["start"]})["questions"]
            if asked and name != "functional":
                javascript(name, name, resume=dict.fromkeys(asked.values(), "first"))
    assert ask(address, "export", stock_sqlite.url)["not_held"] == {"runtime": len(names) + 1, "tasks": 1}

    def story(name, one):
        graph, pauses = twins.GRAPHS[name]().compile(checkpointer=one), []
        twins.ran.clear()
        while (state := graph.get_state(config(name))).tasks and len(pauses) < 10:
            answers = {one.id: one.value for task in state.tasks if task.result is None for one in task.interrupts}
            pauses.append(told(graph.invoke(Command(resume=answers) if answers else None, config(name))))
        return pauses, sorted(twins.ran)

    for name in names:
        assert story(name, stock_sqlite.saver) == story(name, saver) != ([], [])


@slow_beyond_sqlite
def test_a_transcript_goes_on_as_a_plain_list(stock, address, saver):
    class Chat(TypedDict):
        messages: Annotated[list, TranscriptChannel]

    builder = StateGraph(Chat).add_node("reply", lambda _: {"messages": [AIMessage("ok")]}).add_edge(START, "reply")
    say(builder.compile(saver), "T", "1")
    assert ask(address, "export", stock.url)["not_held"] == {"transcripts": 1}
    say(builder.compile(stock.saver), "T", "2")
    assert heard(builder.compile(stock.saver), "T") == ["1", "2"]


@slow_beyond_sqlite
def test_what_a_stock_saver_cannot_hold_is_named(stock, address, saver, client):
    for name in ("labels", "retention", "receipts", "generations", "empty"):
        say(echo(saver), name, "1")
    client.update_thread("labels", labels={"user": "ada"})
    client.update_thread("retention", ttl=3600)
    client.once("receipts", "mail")(lambda _: "sent")()
    for name in ("generations", "empty"):
        call(client, "Release", thread_id=name)
    say(echo(saver), "generations", "2")
    client.fork("generations", "origin")
    put(saver, "types", {"share": Fraction(1, 3)})
    put(saver, "opaque", {"bean": Opaque("java", "serialized", b"\x01")})
    echo(saver).invoke({"messages": [HumanMessage("1")]}, config("metadata") | {"metadata": {"score": math.nan}})
    said = run(address, "export", stock.url).stderr
    for name in ("labels", "retention", "receipts", "origin", "types", "opaque", "metadata"):
        assert f"in 1 thread, such as {name!r}, {Loss[name.upper()].value}" in said
    assert "'empty', there is no current checkpoint" in said
    assert Loss.GENERATIONS.value in said
    assert heard(echo(stock.saver), "generations") == ["2"]
    assert stock.saver.get(config("opaque"))["channel_values"]["bean"]["data"] == b"\x01"


def test_the_manual_has_a_row_for_each_thing_that_is_not_held():
    section = (ROOT / "docs/migration.md").read_text().partition("### What a stock saver cannot hold")[2]
    assert re.findall(r"^\| `(\w+)` \|", section.partition("\n#")[0], re.M) == [loss.name.lower() for loss in Loss]


@slow_beyond_sqlite
def test_another_run_brings_new_turns_and_never_overwrites_a_thread_that_went_on_there(stock, address, saver):
    here, there = echo(saver), echo(stock.saver)
    for name in ("still", "there", "here", "both", "taken"):
        say(here, name, "1")
    say(there, "taken", "another thread")
    for name in ("answered here", "answered there", "answered twice"):
        say(shop(saver), name, "tea")
    assert list(ask(address, "export", stock.url, code=1)["failed"]) == ["taken"]

    for graph, name, text in ((there, "there", "2"), (here, "here", "2"), (here, "both", "a"), (there, "both", "b")):
        say(graph, name, text)
    for one, name in ((saver, "answered here"), (stock.saver, "answered there")):
        shop(one).invoke(Command(resume="yes"), config(name))
        shop(one).invoke(Command(resume=name), config("answered twice"))
    report = ask(address, "export", stock.url, code=1)

    assert (report["updated"], report["present"], report["ahead"]) == (2, 1, 2)
    assert sorted(report["failed"]) == ["answered twice", "both", "taken"]
    assert [heard(there, name) for name in ("there", "here", "both")] == [["1", "2"], ["1", "2"], ["1", "b"]]
    for name, first in (("answered here", "yes"), ("answered there", "yes"), ("answered twice", "answered there")):
        assert shop(stock.saver).invoke(Command(resume="sure"), config(name))["verdict"].startswith(first)
    assert "'there', the target has gone on" in run(address, "export", stock.url, "there").stderr


@slow_beyond_sqlite
def test_threads_go_back_into_the_saver_that_they_came_from(stock, address, saver):
    for name in ("still", "on"):
        say(shop(stock.saver), name, "tea")
    run(address, "import", stock.url)
    answer(shop(saver), "on")
    report = ask(address, "export", stock.url)
    assert (report["present"], report["updated"]) == (1, 1)
    assert states(shop(stock.saver), "on") == states(shop(saver), "on")


KILLED_AT_A_WORD = """
import os, signal, sys
from checkpointd._cli import main
from checkpointd.langgraph._migration.back.values import TargetSerde

def dumps_typed(self, value, dumps=TargetSerde.dumps_typed):
    if b"fatal" in (typed := dumps(self, value))[1]:
        os.kill(os.getpid(), signal.SIGKILL)
    return typed

TargetSerde.dumps_typed = dumps_typed
main(sys.argv[1:])
"""


def test_a_killed_export_leaves_no_part_of_a_thread_that_looks_whole(stock, address, saver):
    here, there = echo(saver), echo(stock.saver)
    say(here, "first", "1")
    say(here, "T", "1")
    run(address, "export", stock.url, "T")
    for text in ("2", "fatal"):
        say(here, "T", text)
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_WORD, "export", stock.url, "--address", address])
    assert killed.returncode == -signal.SIGKILL
    if stock.kind == "mongo":
        with pytest.raises(NotImplementedError, match="an unfinished checkpointd export"):
            say(there, "T", "3")
    else:
        assert heard(there, "T") == ["1"]
    report = ask(address, "export", stock.url)
    assert (report["present"], report["updated"]) == (1, 1)
    assert states(there) == states(here)


def test_a_copy_that_differs_is_reported_and_does_not_stay(stock_sqlite, address, saver, monkeypatch):
    put(saver, "T", {"price": "low"})
    dumps = JsonPlusSerializer().dumps_typed
    monkeypatch.setattr(TargetSerde, "dumps_typed", lambda _, one: ("msgpack", dumps(one)[1].replace(b"low", b"top")))
    assert "back changed" in ask(address, "export", stock_sqlite.url, code=1)["failed"]["T"]
    assert stored(stock_sqlite.saver, "T") == {}


def test_damaged_threads_do_not_stop_the_others(stock_sqlite, tmp_path):
    store = f"sqlite:///{tmp_path}/store.db"
    with testing.serve(store) as address, RemoteSaver(address) as saver:
        for name in ("before", "records", "header", "after"):
            say(echo(saver), name, name)
    with closing(sqlite3.connect(tmp_path / "store.db")) as database, database:
        _, records, header, _ = database.execute("SELECT id FROM threads ORDER BY id").fetchall()
        database.execute("DELETE FROM records WHERE thread = ?", records)
        database.execute("UPDATE threads SET header = substr(header, 1, 20) WHERE id = ?", header)
    with testing.serve(store) as address:
        said = run(address, "export", stock_sqlite.url, code=1).stderr
    assert said.startswith("records: ")
    assert "1 damaged thread" in said
    assert {saved.config["configurable"]["thread_id"] for saved in stock_sqlite.saver.list(None)} == {"before", "after"}


def test_a_terminal_shows_progress_and_only_the_owner_reads_a_new_file(address, saver, tmp_path):
    for name, user in (("A", "ada"), ("B", "ada"), ("C", "bob")):
        with RemoteSaver(address, labels=["user"]) as labelling:
            say(echo(labelling), name, "1", user=user)
    screen, terminal = pty.openpty()
    command = [CHECKPOINTD, "export", "sqlite:///new.db", "--label", "user=ada", "--address", address]
    subprocess.run(command, stderr=terminal, cwd=tmp_path, check=True)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):  # Linux ends a terminal with an error.
        while some := file.read(4096):
            shown += some
    assert re.search(rb"Exporting.*2/2", shown)
    assert (tmp_path / "new.db").stat().st_mode & 0o777 == 0o600


PEAK_MEMORY = """
import re, sys
from checkpointd._cli import main

main(sys.argv[1:], standalone_mode=False)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


@pytest.mark.full
@pytest.mark.timeout(900)
def test_a_thousand_threads_go_there_and_back_unchanged_in_memory_that_does_not_grow(address, saver, client, tmp_path):
    def measured(server, *arguments):
        command = [sys.executable, "-c", PEAK_MEMORY, *arguments, "--address", server, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        report, peak = json.loads(done.stdout), int(done.stderr.split()[-1]) / 1000
        print(f"{arguments[0]}: {report['copied']} threads in {report['seconds']:.1f} s, at most {peak:.1f} MB")
        return peak

    names, peaks = [f"T{number}" for number in range(1000)], []
    for some in (names[:100], names[100:]):
        for name in some:
            say((echo if int(name[1:]) % 10 else shop)(saver), name, os.urandom(10_000).hex())
        url = f"sqlite:///{tmp_path}/{len(some)}.db"
        with testing.serve() as other, RemoteSaver(other) as back:
            peaks.append((measured(address, "export", url), measured(other, "import", url)))
            assert all(stored(back, name) == stored(saver, name) for name in names[: names.index(some[-1]) + 1])
    # The 900 more threads hold 18 MB of text, which a stock saver repeats several times.
    assert all(many - few < 10 for few, many in zip(*peaks, strict=True))
