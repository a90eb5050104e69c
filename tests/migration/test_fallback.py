"""`RemoteSaver(fallback=...)`: a move without downtime."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from checkpointd import AlreadyExistsError, Client
from checkpointd.langgraph import Cleanup, RemoteSaver
from tests.cli.command import ask, run
from tests.migration.application import config, echo, heard, say, shop, stored
from tests.support.newer import needs_newer


@pytest.fixture
def old(stock_sqlite):
    say(echo(stock_sqlite.saver), "T", "1", user_id="ada")
    return stock_sqlite.saver


def test_a_paused_thread_comes_over_when_it_is_first_used_and_resumes(stock, address):
    say(shop(stock.saver), "T", "tea")
    with RemoteSaver(address, fallback=stock.saver) as saver:
        assert stored(saver, "T") == stored(stock.saver, "T")
        shop(stock.saver).invoke(Command(resume="yes"), config("T"))  # by a process that has not moved yet
        before = stored(stock.saver, "T")
        assert shop(saver).invoke(Command(resume="quite"), config("T"))["verdict"] == "yes and quite for HIGH"
        assert stored(stock.saver, "T") == before
        saver.delete_thread("T")
        assert stored(saver, "T") == stored(stock.saver, "T") == {}


def test_a_thread_with_integer_versions_can_be_updated_and_continued(stock_sqlite, address):
    """The stock MongoDB saver has them."""
    stock_sqlite.saver.get_next_version = lambda current, _: (current or 0) + 1
    for name in "AB":
        say(echo(stock_sqlite.saver), name, "1")
    with RemoteSaver(address, fallback=stock_sqlite.saver) as saver:
        echo(saver).update_state(config("A"), {"verdict": "no"})
        assert [say(echo(saver), name, "2").get("verdict") for name in "AB"] == ["no", None]


@needs_newer
def test_a_move_under_live_traffic_loses_no_turn(stock, address):
    """Each conversation moves at another turn, while imports run over and over."""
    turns, finished = [str(turn) for turn in range(8)], threading.Event()
    with RemoteSaver(address, fallback=stock.saver) as saver, ThreadPoolExecutor(8) as pool:
        old, new = echo(stock.saver), echo(saver)
        say(old, "idle", "0")

        def converse(moves_at):
            for at, turn in enumerate(turns):
                say(old if at < moves_at else new, f"T{moves_at}", turn)
                new.get_state(config(f"T{moves_at}"))  # which brings a copy that the next turn may outdate

        def keep_importing():
            while not finished.is_set():
                run(address, "import", stock.url)

        importing = pool.submit(keep_importing)
        try:
            list(pool.map(converse, range(0, 9, 2)))
        finally:
            finished.set()
        importing.result()
    run(address, "import", stock.url)
    with RemoteSaver(address) as alone:
        assert [heard(echo(alone), f"T{moves_at}") for moves_at in range(0, 9, 2)] == [turns] * 5
        assert heard(echo(alone), "idle") == ["0"]


async def test_an_async_saver_can_be_the_fallback_and_many_readers_bring_one_copy(address, tmp_path):
    async with (
        AsyncSqliteSaver.from_conn_string(f"{tmp_path}/old.db") as old,
        RemoteSaver(address, fallback=old) as saver,
    ):
        await echo(old).ainvoke({"messages": ["1"]}, config("T"))
        states = await asyncio.gather(*(echo(saver).aget_state(config("T")) for _ in range(5)))
        assert states == [await echo(old).aget_state(config("T"))] * 5
        assert len({saver.revision(state.config) for state in states}) == 1
        assert len((await echo(saver).ainvoke({"messages": ["2"]}, config("T")))["messages"]) == 4
        await saver.adelete_thread("T")
        assert await saver.aget_tuple(config("T")) is await old.aget_tuple(config("T")) is None


@pytest.mark.parametrize("keep_last", [None, 1])
def test_a_thread_that_has_moved_is_not_read_whole_again(old, address, monkeypatch, keep_last):
    with RemoteSaver(address, fallback=old) as saver, Client(address) as client:
        say(echo(saver), "T", "2")
        if keep_last:
            client.prune("T", keep_last=keep_last)
        monkeypatch.setattr(old, "list", lambda *_, **__: pytest.fail("the old history was read"))
        say(echo(saver), "T", "3")
        assert heard(echo(saver), "T") == ["1", "2", "3"]


def test_a_thread_that_went_on_in_both_savers_keeps_its_turns_here_and_is_reported(old, address, caplog):
    with RemoteSaver(address, fallback=old) as saver:
        say(echo(saver), "T", "new")
        say(echo(old), "T", "old")
        assert heard(echo(saver), "T") == ["1", "new"]
    assert "went on in both savers" in caplog.text


@pytest.mark.parametrize("way", ["prune", "cleanup"])
def test_the_other_deletes_reach_both_too(old, address, way):
    with RemoteSaver(address, fallback=old, cleanup=Cleanup(on_finish="clear")) as saver:
        saver.prune(["T"], strategy="delete") if way == "prune" else say(echo(saver), "T", "2")
        assert stored(saver, "T") == stored(old, "T") == {}


def test_a_delete_that_overtakes_the_copy_is_final(old, address, monkeypatch):
    listed = old.list

    def overtaken(*arguments, **options):
        found = list(listed(*arguments, **options))
        saver.delete_thread("T")
        return found

    with RemoteSaver(address, fallback=old) as saver:
        monkeypatch.setattr(old, "list", overtaken)
        assert saver.get_tuple(config("T")) is None
    assert ask(address, "threads") == []


def test_forks_copies_and_leases_see_a_thread_that_has_not_come_yet(old, address):
    for name in "ABC":
        say(echo(old), name, name)
    with RemoteSaver(address, fallback=old) as saver:
        saver.fork(config("A"), "fork")
        saver.copy_thread("B", "copy")
        with saver.lease(config("C")):
            say(echo(saver), "C", "2")
        with pytest.raises(AlreadyExistsError):
            saver.fork(config("A"), "T")
        assert [heard(echo(saver), name) for name in ("fork", "copy", "C", "T")] == [["A"], ["B"], ["C", "2"], ["1"]]


def test_a_thread_comes_under_the_savers_labels_retention_and_exclusions(old, address):
    with RemoteSaver(address, fallback=old, labels=["user_id"], ttl="1d", exclude_metadata=["user_id"]) as saver:
        assert "user_id" not in saver.get_tuple(config("T")).metadata
    (row,) = ask(address, "threads")
    assert (row["labels"], row["ttl"]) == ({"user_id": "ada"}, 86400)


def test_an_encrypted_thread_stays_encrypted(stock_sqlite, address):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=bytes(16))
    old = SqliteSaver(stock_sqlite.saver.conn, serde=serde)
    say(echo(old), "T", "a secret")
    with RemoteSaver(address, serde=serde, fallback=old) as saver:
        assert heard(echo(saver), "T") == ["a secret"]
    assert [list(item) for item in ask(address, "show", "T")["values"]["messages"]] == [["$opaque", "bytes"]] * 2


def test_an_old_saver_that_fails_is_an_error_and_no_new_conversation(old, address):
    old.conn.close()
    with RemoteSaver(address, fallback=old) as saver, pytest.raises(sqlite3.ProgrammingError):
        say(echo(saver), "T", "2")
    assert ask(address, "threads") == []
