"""`checkpointd import` from the stock savers."""

import collections
import datetime
import decimal
import ipaddress
import json
import pathlib
import re
import shlex
import sqlite3
import subprocess
import sys
import time
import uuid
import zoneinfo

import numpy
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk, ChatMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Interrupt, Overwrite, Send, interrupt
from pydantic import SecretStr

from benchmarks import workloads
from checkpointd import Client
from checkpointd._transport import streams
from checkpointd.langgraph import RemoteSaver
from tests.cli.command import ask, run
from tests.migration.application import Order, Quote, State, Urgency, config, echo, heard, say, shop, stored
from tests.support.databases import ask_postgres
from tests.support.servers import CHECKPOINTD, free_port


def command(address, source, *flags):
    return [CHECKPOINTD, "import", source, "--address", address, "--json", *flags]


def answer(graph, thread_id):
    graph.invoke(Command(resume="yes"), config(thread_id))
    return graph.invoke(Command(resume="quite"), config(thread_id))


def put(saver, thread_id, values):
    versions = dict.fromkeys(values, saver.get_next_version(None, None))
    checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
    return saver.put(config(thread_id, checkpoint_ns=""), checkpoint, {"source": "input", "step": -1}, versions)


def test_a_paused_thread_has_the_same_history_and_resumes_though_the_importer_lacks_its_classes(
    stock, address, tmp_path
):
    old = shop(stock.saver)
    for item in ("tea", "milk"):
        say(old, "T", item, user_id="ada")
        answer(old, "T")
    say(old, "T", "salt", user_id="ada")
    old.invoke(Command(resume="yes"), config("T"))
    before = stored(stock.saver, "T")

    done = subprocess.run(command(address, stock.url, "--label-from", "user_id"), capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, b"")
    assert json.loads(done.stdout)["checkpoints"] == len(before)

    with RemoteSaver(address) as saver, Client(address) as client:
        new = shop(saver)
        assert stored(saver, "T") == before == stored(stock.saver, "T")
        assert list(new.get_state_history(config("T"))) == list(old.get_state_history(config("T")))
        assert new.get_state(config("T"), subgraphs=True) == old.get_state(config("T"), subgraphs=True)

        row, times = client.get_thread("T"), sorted(saved.checkpoint["ts"] for saved in before.values())
        assert (row.labels, row.status, row.next) == ({"user_id": "ada"}, "interrupted", ("review", "stock"))
        assert [row.created_at, row.updated_at] == [datetime.datetime.fromisoformat(times[at]) for at in (0, -1)]
        assert client.get("T").values["order"]["item"] == "salt"
        assert client.get("T").nodes == ("quote",)

        resumed, expected = (graph.invoke(Command(resume="quite"), config("T")) for graph in (new, old))
        assert resumed["messages"].pop().content == expected["messages"].pop().content == "yes and quite for HIGH"
        assert resumed == expected == {**resumed, "order": Order(item="salt", urgency=Urgency.HIGH)}
        assert resumed["quotes"][-1] == Quote("c", resumed["order"])
        assert new.get_state(config("T")).values["log"] == resumed["log"]

        client.prune("T", keep_last=1)
        assert new.get_state(config("T")).values["log"] == resumed["log"]


Point = collections.namedtuple("Point", "x y")


class Signed(AIMessage):
    signature: str


def test_each_kind_of_value_comes_back_as_the_stock_saver_gives_it(stock, address):
    order, zone = Order(item="tea", urgency=Urgency.LOW), zoneinfo.ZoneInfo("Europe/Oslo")
    call = {"id": "c", "name": "find", "args": {"how": Urgency.LOW}}
    kinds = [
        *(order, Quote("a", order), Urgency.HIGH, Point(1, order), SecretStr("hush"), Document("page")),
        *(uuid.uuid4(), decimal.Decimal("1.50"), pathlib.Path("/a/b"), re.compile("a+"), ipaddress.ip_address("::1")),
        *(datetime.datetime.now(zone), datetime.date.today(), datetime.time(1, 2), datetime.timedelta(3), zone),
        *({"a", "b"}, {Urgency.LOW}, {(1, 2)}, frozenset({1}), collections.deque([order]), b"\x00", {1: None}, 0, ""),
        *(AIMessage("", tool_calls=[call]), ToolMessage("ok", tool_call_id="c", artifact={"on": datetime.date.max})),
        *(AIMessageChunk("a"), ChatMessage("a", role="critic"), RemoveMessage("m"), Signed("a", signature="s")),
        *(Send("node", order), Send("node", 1, timeout=5), Interrupt(order, "i"), Overwrite([order])),
        Command(update={"order": order}, goto="node"),
    ]
    place = put(stock.saver, "T", {"all": kinds, **{f"one{at}": kind for at, kind in enumerate(kinds)}})
    stock.saver.put_writes(place, [("out", kind) for kind in kinds], "task")
    put(stock.saver, "array", {"grid": numpy.eye(2)})
    run(address, "import", stock.url)
    with RemoteSaver(address) as saver:
        ours, theirs = saver.get_tuple(config("T")), stock.saver.get_tuple(config("T"))
        assert ours == theirs
        assert [type(write[2]) for write in ours.pending_writes] == [type(write[2]) for write in theirs.pending_writes]
        assert (saver.get(config("array"))["channel_values"]["grid"] == numpy.eye(2)).all()


def test_no_module_that_the_source_names_is_imported(stock_sqlite, address, tmp_path, monkeypatch):
    (tmp_path / "shop_models.py").write_text("import enum\nclass Size(enum.Enum): S = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    put(stock_sqlite.saver, "T", {"size": [__import__("shop_models").Size.S]})
    del sys.modules["shop_models"]
    run(address, "import", stock_sqlite.url)
    run(address, "show", "T")
    assert "shop_models" not in sys.modules


async def test_an_imported_chat_is_stored_once_like_a_live_one(address, tmp_path):
    async with AsyncSqliteSaver.from_conn_string(f"{tmp_path}/old.db") as old:
        await old.conn.execute("PRAGMA synchronous=OFF")
        messages = await workloads.chat(old, "moved", 30)
    report = ask(address, "import", f"sqlite:///{tmp_path}/old.db")
    with RemoteSaver(address) as saver, Client(address) as client:
        await workloads.chat(saver, "live", 30)
        assert saver.get(config("moved"))["channel_values"]["messages"] == messages
        assert report["size_bytes"] < 1.1 * client.get_thread("live").size_bytes < report["source_bytes"] / 20


def test_an_import_that_is_killed_and_run_again_gives_the_same_threads(stock_sqlite, address):
    graph, names = echo(stock_sqlite.saver), [f"T{number}" for number in range(80)]
    for name in names:
        say(graph, name, name)
    with Client(address) as client, RemoteSaver(address) as saver:
        with subprocess.Popen(command(address, stock_sqlite.url), stdout=subprocess.DEVNULL) as importer:
            while not list(client.list_threads(limit=1)):
                assert importer.poll() is None
                time.sleep(0.02)
            importer.kill()
        report = ask(address, "import", stock_sqlite.url)
        assert report["copied"] > 0 < report["present"] == len(names) - report["copied"]
        assert all(stored(saver, name) == stored(stock_sqlite.saver, name) for name in names)


def test_another_run_brings_new_turns_and_never_overwrites_a_thread_that_went_on_here(stock_sqlite, address):
    with RemoteSaver(address) as saver, Client(address) as client:
        old, new = echo(stock_sqlite.saver), echo(saver)
        for name in ("still", "there", "here", "both", "taken"):
            say(old, name, "1")
        say(new, "taken", "another thread")
        say(shop(stock_sqlite.saver), "answered", "tea")
        assert list(ask(address, "import", stock_sqlite.url, code=1)["failed"]) == ["taken"]

        client.update_thread("there", labels={"kept": "yes"})
        for graph, name, text in ((old, "there", "2"), (new, "here", "2"), (new, "both", "new"), (old, "both", "old")):
            say(graph, name, text)
        shop(stock_sqlite.saver).invoke(Command(resume="yes"), config("answered"))
        report = ask(address, "import", stock_sqlite.url, code=1)

        assert (report["updated"], report["present"], sorted(report["failed"])) == (2, 2, ["both", "taken"])
        assert [heard(new, name) for name in ("there", "here", "both")] == [["1", "2"], ["1", "2"], ["1", "new"]]
        assert client.get_thread("there").labels == {"kept": "yes"}
        assert shop(saver).invoke(Command(resume="quite"), config("answered"))["verdict"].startswith("yes and quite")


def test_a_slow_import_does_not_take_back_an_answer_that_a_faster_one_has_brought(stock_sqlite, address, tmp_path):
    def ask_thrice(_):
        return {"verdict": " ".join(interrupt(number) for number in range(3))}

    builder = StateGraph(State).add_node(ask_thrice).add_edge(START, "ask_thrice")
    for given in ({}, Command(resume="a")):
        builder.compile(stock_sqlite.saver).invoke(given, config("T"))
    stock_sqlite.saver.conn.execute("VACUUM INTO ?", [f"{tmp_path}/earlier.db"])
    builder.compile(stock_sqlite.saver).invoke(Command(resume="b"), config("T"))
    for source, outcome in (("earlier", "copied"), ("later", "updated"), ("earlier", "present")):
        assert ask(address, "import", f"sqlite:///{tmp_path}/earlier.db" if source == "earlier" else stock_sqlite.url)[
            outcome
        ]
    with RemoteSaver(address) as saver:
        assert builder.compile(saver).invoke(Command(resume="c"), config("T"))["verdict"] == "a b c"


def test_the_source_is_not_written_to(stock, address, tmp_path):
    """Each is in a state that its saver's own set-up would change."""
    say(echo(stock.saver), "T", "1")
    if stock.kind == "sqlite":
        stock.saver.conn.executescript("ALTER TABLE writes DROP COLUMN task_path; PRAGMA journal_mode=DELETE")
        look = pathlib.Path(stock.url.removeprefix("sqlite:///")).read_bytes
    elif stock.kind == "postgres":
        ask_postgres(stock.url, "DROP TABLE checkpoint_migrations")
        query = "SELECT relname FROM pg_class WHERE relnamespace = current_schema()::regnamespace ORDER BY 1"
        look = lambda: ask_postgres(stock.url, query)  # noqa: E731
    else:
        stock.saver.checkpoint_collection.drop_indexes()
        look = stock.saver.checkpoint_collection.index_information
    before = look()
    assert ask(address, "import", stock.url)["copied"] == 1
    assert look() == before


def test_a_copy_that_differs_is_reported_and_removed(stock_sqlite, address, monkeypatch):
    put(stock_sqlite.saver, "T", {"price": 1})
    batches = streams.batches

    def faulty(parts):
        for batch in batches(parts):
            batch[1].checkpoint.values["price"].data = b"\x02"
            yield batch

    monkeypatch.setattr(streams, "batches", faulty)
    assert "differed" in ask(address, "import", stock_sqlite.url, code=1)["failed"]["T"]
    assert ask(address, "threads") == []


def test_a_thread_that_cannot_be_read_is_named_and_the_others_are_copied(stock_sqlite, address):
    connection = stock_sqlite.saver.conn
    for name in ("good", "torn"):
        say(echo(stock_sqlite.saver), name, "1")
    connection.execute("UPDATE checkpoints SET checkpoint = substr(checkpoint, 1, 40) WHERE thread_id = 'torn'")
    say(echo(SqliteSaver(connection, serde=EncryptedSerializer.from_pycryptodome_aes(key=bytes(16)))), "sealed", "1")
    put(SqliteSaver(connection, serde=JsonPlusSerializer(pickle_fallback=True)), "pickled", {"span": range(3)})
    failed = ask(address, "import", stock_sqlite.url, code=1)["failed"]
    assert sorted(failed) == ["pickled", "sealed", "torn"]
    assert "fallback=" in failed["sealed"]
    assert [row["thread_id"] for row in ask(address, "threads")] == ["good"]


def test_chosen_threads_come_without_the_metadata_that_is_excluded(stock_sqlite, address):
    for name in "AB":
        say(echo(stock_sqlite.saver), name, "1", api_key="hush")
    run(address, "import", stock_sqlite.url, "--thread", "A", "--exclude-metadata", "api_key")
    assert [row["thread_id"] for row in ask(address, "threads")] == ["A"]
    assert ask(address, "show", "A")["metadata"].keys() == stock_sqlite.saver.get_tuple(config("A")).metadata.keys() - {
        "api_key"
    }
    assert "no thread 'C'" in run(address, "import", stock_sqlite.url, "--thread", "C", code=1).stderr


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("sqlite:///{folder}/absent.db", "no such file"),
        ("sqlite:///{folder}/other.db", "no tables of LangGraph's"),
        ("{folder}/other.db", "sqlite:///FILE"),
        ("{folder}/absent", "No such file"),
        ("ftp://ada:hush@127.0.0.1:{port}/", "postgresql://"),
        ("postgresql://ada:hush@127.0.0.1:{port}/db", "cannot read the source"),
        ("postgresql://ada:hush%zz@127.0.0.1:{port}/db", "cannot read the source"),
    ],
)
def test_a_wrong_source_gets_advice_that_holds_no_password(address, tmp_path, source, advice):
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE other (x)").connection.close()
    said = run(address, "import", source.format(folder=tmp_path, port=free_port()), code=1).stderr
    assert advice in said
    assert "hush" not in said
    assert not (tmp_path / "absent.db").exists()


def test_the_first_example_of_the_manual_runs(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with SqliteSaver.from_conn_string("checkpoints.db") as old:
        say(echo(old), "T", "1", user_id="ada")
    example = (pathlib.Path(__file__).parents[2] / "docs/migration.md").read_text().split("```")[1]
    bring, back_up, restore, leave = (shlex.split(line, comments=True)[1:] for line in example.splitlines()[1:])
    for line in (bring, back_up, ["delete", "T"], restore, leave):
        run(address, *line)
    assert [row["labels"] for row in ask(address, "threads")] == [{"user_id": "ada"}]
    with SqliteSaver.from_conn_string("stock.db") as stock:
        assert heard(echo(stock), "T") == ["1"]
