"""`import` from LangGraph's own stores, and `export` into them."""

import json
import math
import sqlite3
import uuid
from array import array
from contextlib import ExitStack, closing
from datetime import UTC, timedelta
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.base import PutOp
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

from checkpointd import Client, UnavailableError, testing
from checkpointd._archive.memories import Server
from checkpointd._cli.transfer.stores import Loss, StockStore
from checkpointd.langgraph import RemoteStore
from tests.cli.command import ask, run
from tests.migration.application import echo, say
from tests.migration.memories import FIELDS, INDEX, everything, outcomes, put
from tests.support.databases import Postgres, ask_postgres, kinds_under_test
from tests.support.pages import ROOT
from tests.support.programs import unprivileged_program

ADA = ("users", "ada")
NAMED = [f"--index-field={field}" for field in FIELDS]


class WithoutExtensions(sqlite3.Connection):
    """For a Python that was built without them. sqlite-vec gives the store only its distance."""

    def enable_load_extension(self, _):
        pass

    def load_extension(self, _):
        def distance(*blobs):
            left, right = (array("f", blob) for blob in blobs)
            return 1 - sum(a * b for a, b in zip(left, right, strict=True)) / math.hypot(*left) / math.hypot(*right)

        self.create_function("vec_distance_cosine", 2, distance)


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as database:
        yield database.url


@pytest.fixture
def new_stock(request, tmp_path):
    """Kind -> an empty database. `open` sets a stock store up in it."""

    def new(kind, pgvector=True):
        name = f"stock{uuid.uuid4().hex[:8]}"
        if kind == "sqlite":
            url = f"sqlite:///{tmp_path}/{name}.db"
        else:
            ask_postgres(server := request.getfixturevalue("postgres"), f"CREATE DATABASE {name}")
            url, home = f"{server.rpartition('/')[0]}/{name}", unprivileged_program("pgvector").parents[1]
            if pgvector:
                ask_postgres(url, f"ALTER DATABASE {name} SET extension_control_path = '$system:{home}/share'")
                ask_postgres(url, f"ALTER DATABASE {name} SET dynamic_library_path = '$libdir:{home}/lib'")

        def opened(index=INDEX):
            if kind == "sqlite":
                factory = sqlite3.Connection if hasattr(sqlite3.Connection, "load_extension") else WithoutExtensions
                connection = sqlite3.connect(tmp_path / f"{name}.db", isolation_level=None, factory=factory)
                connection.execute("PRAGMA synchronous=OFF")
                index = index and index | {"text_fields": FIELDS}
                store = SqliteStore(stack.enter_context(closing(connection)), index=index)
            else:
                store = stack.enter_context(PostgresStore.from_conn_string(url, index=index))
            store.setup()
            return store

        return SimpleNamespace(kind=kind, url=url, open=opened)

    with ExitStack() as stack:
        yield new


needs_postgres = pytest.mark.skipif("postgres" not in kinds_under_test(), reason="PostgreSQL is not under test")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=[needs_postgres, pytest.mark.full])])
def stock(request, new_stock):
    return new_stock(request.param)


def fill(store):
    store.put(ADA, "drink", {"text": "tea tea", "n": [1, 2.5, 1e22, None], "é": {"b": True}}, ttl=60)
    store.put(ADA, "seat", {"text": "aisle", "notes": ["a window", "tea at a window"]})
    store.put(("users", "ada_%?"), "", {"text": "window"}, index=False)
    store.batch([PutOp(("many",), f"{'kK'[n % 2]} {n}", {"n": n}) for n in range(230)])


def seen(store):
    """Through the store's own calls."""
    items = store.search((), limit=1000, refresh_ttl=False)
    times = [[at.replace(tzinfo=at.tzinfo or UTC) for at in (item.created_at, item.updated_at)] for item in items]
    return {(item.namespace, item.key): (item.value, *at) for item, at in zip(items, times, strict=True)}


def scores(store, query):
    found = store.search(("users",), query=query, refresh_ttl=False)
    return {item.key: pytest.approx(item.score, abs=1e-5) for item in found if item.score is not None}


def test_an_import_keeps_values_vectors_times_and_ttl(address, stock):
    fill(source := stock.open())
    before = seen(source)
    assert outcomes(address, "import", stock.url) == {"copied": 233}
    with RemoteStore(address, index=INDEX) as ours:
        assert seen(ours) == before == seen(source)
        for query in ("tea", "window"):
            assert scores(ours, query) == scores(source, query) and len(scores(ours, query)) == 2
    item = everything(address)[ADA, "drink"]
    assert item.ttl.seconds == 3600 and abs(item.expire_time.seconds - item.update_time.seconds - 3600) < 30
    source.put(ADA, "seat", {"text": "any"})
    put(address, ADA, "drink", "{}")
    assert outcomes(address, "import", stock.url) == {"updated": 1, "ahead": 1, "present": 231}


def test_an_export_serves_a_stock_store_and_comes_back_the_same(address, stock):
    with RemoteStore(address, index=INDEX) as ours:
        fill(ours)
        assert outcomes(address, "export", stock.url, *NAMED) == {"copied": 233}
        target = stock.open()
        assert seen(target) == seen(ours)
        for query in ("tea", "window"):
            assert scores(target, query) == scores(ours, query) and len(scores(ours, query)) == 2
    assert [item.key for item in target.search(("users",), filter={"text": "aisle"})] == ["seat"]
    assert outcomes(address, "export", stock.url, *NAMED) == {"present": 233}
    with testing.serve() as other:
        run(other, "import", stock.url)
        ours, back = everything(address), everything(other)
    for item in (*ours.values(), *back.values()):
        item.embeddings.sort(key=lambda one: list(one.values))
        item.value = json.dumps(json.loads(item.value, parse_int=float), sort_keys=True)
    assert back == ours


def test_with_its_fields_named_a_stock_store_replaces_the_exported_vectors(address, stock):
    put(address, ADA, "drink", '{"text": "tea"}', embeddings=[{"values": [1, 0, 0]}], update_time={"seconds": 1})
    assert "--index-field" in run(address, "export", stock.url).stderr
    assert outcomes(address, "export", stock.url, *NAMED) == {"updated": 1}
    (target := stock.open()).put(ADA, "drink", {"text": "window"})
    assert scores(target, "tea")["drink"].expected < 0.5
    assert outcomes(address, "export", stock.url, *NAMED) == {"ahead": 1}
    assert target.get(ADA, "drink").value == {"text": "window"}


def test_a_copy_that_has_failed_goes_on_when_it_is_run_again(address, stock, monkeypatch):
    fill(source := stock.open())
    source.delete(("users", "ada_%?"), "")
    for command, target, failure in (("import", Server, UnavailableError("gone")), ("export", StockStore, OSError())):
        write = target.write

        def breaking(self, writes, write=write, failure=failure):
            if writes[0].put.namespace == ["many"]:
                raise failure
            write(self, writes)

        with monkeypatch.context() as patch:
            patch.setattr(target, "write", breaking)
            assert "could not be copied" in run(address, command, stock.url, code=1).stderr
        counts = outcomes(address, command, stock.url)
        assert counts["copied"] >= 230 and counts["copied"] + counts.get("present", 0) == 232
        with RemoteStore(address) as ours:
            assert seen(ours) == seen(source)
        source.conn.execute("DELETE FROM store")


def test_an_item_that_the_server_refuses_or_that_has_expired_is_named_and_the_rest_arrive(address, stock):
    source = stock.open(None)
    source.batch([PutOp(ADA, key, {"text": "x" * (3 << 20 if key == "huge" else 1)}) for key in ("a", "huge", "z")])
    source.put(ADA, "k" * 1500, {"a": 1})
    source.put(ADA, "expired", {"a": 1}, ttl=-1)
    source.put(("deep",) * 17, "k", {"a": 1})
    report = outcomes(address, "import", stock.url, code=1)
    assert (report["copied"], report["expired"], len(report["errors"])) == (2, 1, 3)
    assert list(everything(address)) == [(ADA, "a"), (ADA, "z")]


def test_what_a_stock_store_refuses_is_named_and_the_rest_arrive(address, stock):
    for labels, key in ((["a.b"], "k"), (["a", "b"], "good"), (["a", "b"], "nul\0")):
        put(address, labels, key, '{"a": 1}')
    errors = outcomes(address, "export", stock.url, code=1)["errors"]
    assert "a.b: a stock store cannot hold a label with a period" in errors[-1]
    assert len(errors) == 1 + (stock.kind == "postgres")
    assert {key for _, key in seen(stock.open(None))} - {"nul\0"} == {"good"}


@needs_postgres
@pytest.mark.full
@pytest.mark.parametrize(
    ("pgvector", "index", "loss"),
    [
        (False, None, "vectors"),
        (True, INDEX | {"dims": 5}, "vectors"),
        (True, INDEX | {"ann_index_config": {"vector_type": "halfvec"}}, "precision"),
    ],
)
def test_what_postgres_cannot_hold_is_counted(address, new_stock, pgvector, index, loss):
    target = (stock := new_stock("postgres", pgvector)).open(index)
    with RemoteStore(address, index=INDEX) as ours:
        ours.put(ADA, "drink", {"text": "tea"}, ttl=1.25)
        assert outcomes(address, "export", stock.url, *NAMED) == {"copied": 1, "not_held": {loss: 1, "ttl": 1}}
        assert seen(target) == seen(ours)
    with testing.serve() as other:
        run(other, "import", stock.url)
        (item,) = everything(other).values()
    assert item.ttl.ToTimedelta() == timedelta(minutes=2) and len(item.embeddings) == (loss == "precision")


def test_threads_and_memories_in_one_database_move_together(address, new_stock):
    source, target = new_stock("sqlite"), new_stock("sqlite")
    source.open(None).put(ADA, "k", {"a": 1})
    with SqliteSaver.from_conn_string(source.url.removeprefix("sqlite:///")) as saver:
        say(echo(saver), "T", "hello")
    for command, url in (("import", source.url), ("export", target.url)):
        report = ask(address, command, url)
        assert report["copied"] == report["memories"]["copied"] == 1


def test_an_applications_own_table_called_store_is_left_alone(address, tmp_path):
    put(address, ADA, "k", "{}")
    with Client(address) as client, closing(sqlite3.connect(tmp_path / "app.db")) as database:
        client.put("T", {})
        database.execute("CREATE TABLE store (city)")
        url = f"sqlite:///{tmp_path}/app.db"
        assert "is not LangGraph's" in run(address, "export", url, code=1).stderr
        assert [name for (name,) in database.execute("SELECT name FROM sqlite_master") if "store" in name] == ["store"]
        client.delete("T")
    assert ask(address, "import", url)["copied"] == 1


@pytest.mark.full
@pytest.mark.skipif("mongo" not in kinds_under_test(), reason="MongoDB is not under test")
def test_an_export_to_mongo_does_not_leave_memories_out_in_silence(address, open_stock):
    put(address, ADA, "k", "{}")
    url = open_stock("mongo").url
    assert "--no-memory" in run(address, "export", url, code=1).stderr
    run(address, "export", url, "--no-memory")


def test_the_page_names_each_loss():
    section = (ROOT / "docs/migration.md").read_text().partition("## Memories")[2]
    assert all(f"| `{loss.name.lower()}` |" in section for loss in Loss)
