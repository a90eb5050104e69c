"""What the administrator of a database, or whoever finds its backup, can read."""

import asyncio
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from checkpointd import Client
from checkpointd.langgraph import RemoteSaver, RemoteStore
from checkpointd_server.stores import open_store
from checkpointd_server.stores.base import Span
from tests.operations.waiting import until
from tests.support.databases import ask_postgres
from tests.support.servers import ServerProcess

PLACES = "state metadata thread label tag preview question answer hold receipt namespace key memory"


class State(TypedDict):
    messages: list
    note: str


def store_markers(address):
    marks = {place: uuid.uuid4().hex for place in PLACES.split()}
    thread = marks["thread"]
    with RemoteSaver(address, labels=["user"]) as saver, Client(address) as client, RemoteStore(address) as store:
        builder = StateGraph(State).add_node("ask", lambda _: {"note": interrupt(marks["question"])})
        config = {"configurable": {"thread_id": thread, "user": marks["label"]}, "metadata": {"m": marks["metadata"]}}
        state = {"messages": [{"role": "user", "content": marks["preview"]}], "note": marks["state"]}
        builder.add_edge(START, "ask").compile(checkpointer=saver).invoke(state, config)
        client.answer(thread, client.interrupts(thread)[0].id, marks["answer"])
        client.put("small enough not to be compressed", {}, metadata={"m": marks["metadata"]})
        client.tag(thread, marks["tag"])
        client.once(thread, "charge")(lambda _: marks["receipt"])()
        client.hold(thread, marks["hold"])
        store.put((marks["namespace"],), marks["key"], {"text": marks["memory"]})
        assert [row.preview for row in client.list_threads(labels={"user": marks["label"]})] == [marks["preview"]]
        assert store.search((marks["namespace"],), filter={"text": marks["memory"]})
    return marks


async def dump(url):
    store = await open_store(url)
    hits = await store.find(b"\x00", b"\xff", 10_000)
    snapshots = [await store.read(hit.entry[-16:], spans=[Span(b"\x00", b"\xff" * 48)]) for hit in hits]
    await store.close()
    return [*map(b"".join, hits), *(b"".join(record) for one in snapshots for record in one.spans[0])]


@pytest.mark.parametrize("encrypted", [False, True])
def test_with_keys_no_marker_is_in_the_databases_files_or_dump(database, store_url, key_file, encrypted):
    with ServerProcess(store_url, "--audit", "all", *["--keys", key_file] * encrypted) as server:
        marks = store_markers(server.address)
        log = server.log

    def found_in(contents):
        return {place for data in contents for place, mark in marks.items() if mark.encode() in data}

    folders = [one.folder for one in database.daemons or [database]]
    files = (path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file())
    assert found_in(files) == found_in(asyncio.run(dump(store_url))) == (set() if encrypted else set(marks))
    assert found_in([log.encode()]) == {"thread", "namespace"}


def test_a_key_is_rotated_on_two_replicas_under_load_and_kills(store_url, key_file, command):
    old_line, stop = key_file.read_text(), Event()
    with ServerProcess(store_url, "--keys", key_file) as first, ServerProcess(store_url, "--keys", key_file) as second:

        def write(number):
            with Client((first, second)[number % 2].address, timeout=120) as client:
                turn = 0
                while not stop.wait(0.02):
                    client.put(f"busy-{number}", {"turn": turn})
                    client.put(f"once-{number}-{turn}", {"turn": turn})
                    turn += 1
                return turn

        with ThreadPoolExecutor() as pool:
            writers = [pool.submit(write, number) for number in range(4)]
            try:
                until(lambda: "in use" in command("keys", "--store", store_url, "--keys", key_file))
                assert "checkpointd rekey" in command("key", "--keys", key_file)
                rekey = pool.submit(command, "rekey", "--store", store_url, "--keys", key_file)
                while not rekey.done():
                    second.kill()
                    second.start()
                    stop.wait(1)
                assert f"Nothing in the store needs {old_line.split()[0]}" in rekey.result()
                assert "no earlier backup can be restored" in rekey.result()
                reloads = first.log.count("reloaded the key file")
                key_file.write_text(key_file.read_text().removeprefix(old_line))
                until(lambda: first.log.count("reloaded the key file") > reloads)
            finally:
                stop.set()
        with Client(first.address) as client:
            for number, writer in enumerate(writers):
                turns = list(range(writer.result()))
                assert [one.values["turn"] for one in client.list(f"busy-{number}")] == turns[::-1]
                assert [client.get(f"once-{number}-{turn}").values["turn"] for turn in turns] == turns
        assert old_line.split()[1] not in first.log + second.log


def test_a_backup_does_not_open_once_its_key_is_destroyed(tmp_path, key_file, command):
    url, old_line = f"sqlite:///{tmp_path}/live.db", key_file.read_text()
    with ServerProcess(url, "--keys", key_file) as server, Client(server.address) as client:
        client.put("T", {"secret": 1})
        with closing(sqlite3.connect(tmp_path / "live.db")) as live:
            live.execute("VACUUM INTO ?", [f"{tmp_path}/backup.db"])
        client.delete("T")
    command("key", "--keys", key_file)
    command("rekey", "--store", url, "--keys", key_file)
    backup = f"sqlite:///{tmp_path}/backup.db"
    with ServerProcess(backup, "--keys", key_file) as server, Client(server.address) as client:
        assert client.get("T").values == {"secret": 1}

    key_file.write_text(key_file.read_text().removeprefix(old_line))
    assert old_line.split()[0] not in command("keys", "--store", url, "--keys", key_file)
    for flags in (["--keys", key_file], []):
        with pytest.raises(RuntimeError, match=f"encrypted with the key {old_line.split()[0]}"):
            ServerProcess(backup, *flags)


def test_postgresql_copies_no_header_or_record_into_its_statistics(database_of):
    database = database_of("postgres")
    url = database.new_url()
    schema = url.rpartition("=")[2]
    with ServerProcess(url) as server, Client(server.address) as client:
        for number in range(5):
            client.put(f"T{number}", {"secret": number})
    ask_postgres(database.url, f"ANALYZE {schema}.checkpointd_threads, {schema}.checkpointd_records")
    columns = ask_postgres(database.url, "SELECT DISTINCT attname FROM pg_stats WHERE schemaname = %s", schema)
    assert {name for (name,) in columns} >= {"thread", "key"} and not {("header",), ("value",)} & set(columns)
