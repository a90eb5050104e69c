"""`Client` and `AsyncClient`."""

import asyncio
import inspect
import os
import pickle
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import checkpointd
import checkpointd.langgraph
import checkpointd.testing
from checkpointd import (
    AlreadyExistsError,
    AsyncClient,
    CheckpointdError,
    Client,
    ConflictError,
    InvalidArgumentError,
    NotFoundError,
)


@pytest.fixture
def client(server):
    with Client(server.address, timeout=200) as opened:
        yield opened


@pytest.fixture
def sqlite_client(sqlite_server):
    with Client(sqlite_server.address, timeout=200) as opened:
        yield opened


def test_of_two_requests_that_read_one_revision_the_second_is_told_the_current_one(client, thread_id):
    seen = client.put(thread_id, {"pickup": "tomorrow"}, expected_revision=0)
    changed = client.put(thread_id, {"pickup": "friday"}, expected_revision=seen.revision)
    for stale in (seen.revision, 0):
        with pytest.raises(ConflictError, match=str(changed.revision)) as conflict:
            client.put(thread_id, {"pickup": "tomorrow", "confirmed": True}, expected_revision=stale)
    with pytest.raises(ConflictError):
        client.delete(thread_id, expected_revision=seen.revision)

    error = pickle.loads(pickle.dumps(conflict.value))
    assert (error.revision, error.head_id) == (changed.revision, changed.id)
    assert client.get(thread_id) == changed
    assert [(one.id, one.parent_id) for one in client.list(thread_id)] == [(changed.id, seen.id), (seen.id, None)]


def test_a_fork_is_independent_and_never_overwrites(client, thread_id):
    first = client.put(thread_id, {"step": 1}, labels={"user": thread_id})
    client.put(thread_id, {"step": 2})
    fork = client.fork(thread_id, f"{thread_id}-b", checkpoint_id=first.id)
    with pytest.raises(AlreadyExistsError):
        client.fork(thread_id, fork.id)
    with pytest.raises(NotFoundError):
        client.fork(thread_id, f"{thread_id}-c", checkpoint_id="unknown")

    assert fork.forked_from == (thread_id, first.id)
    assert client.get(fork.id).values == {"step": 1}
    assert client.delete_threads(labels={"user": thread_id}) == 2
    assert (client.get(fork.id), client.get_thread(thread_id), client.delete(thread_id)) == (None, None, False)


def test_a_released_thread_reads_as_empty_and_keeps_its_history(client, thread_id):
    stored = client.put(thread_id, {"n": 1})
    with pytest.raises(ConflictError):
        client.release(thread_id, expected_revision=0)

    assert client.release(thread_id, expected_revision=stored.revision) == 1

    assert (client.get(thread_id), client.get(thread_id, generation=-1).values) == (None, {"n": 1})
    assert client.release(thread_id) == 0


def test_a_list_of_100_large_checkpoints_is_exact(client, thread_id):
    values = [os.urandom(100_000) for _ in range(100)]
    for value in values:
        client.put(thread_id, {"x": value})
    assert [one.values["x"] for one in client.list(thread_id)] == values[::-1]
    assert [one.values for one in client.list(thread_id, limit=2, state=False)] == [{}, {}]


def test_a_value_of_100_mb_goes_in_and_comes_back(sqlite_server, sqlite_client, thread_id):
    value = os.urandom(100_000_000)
    sqlite_client.put(thread_id, {"x": value})
    with Client(sqlite_server.address, timeout=200) as cold:
        assert cold.get(thread_id).values["x"] == value
    sqlite_client.delete(thread_id)


@pytest.mark.parametrize("cache_bytes", [0, 1 << 30])
def test_a_growing_list_is_stored_once_with_any_cache_and_a_stale_one_costs_only_a_retry(
    sqlite_server, sqlite_client, thread_id, cache_bytes
):
    items = [os.urandom(1000) for _ in range(100)]
    with Client(sqlite_server.address, cache_bytes=cache_bytes) as writer:
        for _ in range(20):
            items.append(os.urandom(1000))
            writer.put(thread_id, {"items": items})
        assert writer.get_thread(thread_id).size_bytes < 140_000
        sqlite_client.delete(thread_id)
        sqlite_client.put(thread_id, {"items": [os.urandom(1000) for _ in range(200)]})
        writer.put(thread_id, {"items": items})
    assert sqlite_client.get(thread_id).values == {"items": items}


def test_retention_and_labels_can_be_changed_and_reset(sqlite_client, thread_id):
    sqlite_client.put(thread_id, {}, next=["review"], status="interrupted", labels={"user": 7, "old": "x"}, ttl="30d")
    row = sqlite_client.update_thread(thread_id, labels={"plan": "pro"}, remove_labels=["old"], keep_last=5)
    assert (row.labels, row.ttl, row.keep_last) == ({"plan": "pro", "user": "7"}, timedelta(days=30), 5)
    assert (row.status, row.next) == ("interrupted", ("review",))
    row = sqlite_client.update_thread(thread_id, reset_retention=True)
    assert (row.ttl, row.keep_last, row.expires_at) == (None, None, None)


def test_deleting_idle_threads_spares_the_exempt(sqlite_client, thread_id):
    labels = {"test": thread_id}
    sqlite_client.put(thread_id, {}, labels=labels, ttl=0)
    sqlite_client.put(f"{thread_id}-idle", {}, labels=labels)
    assert sqlite_client.delete_threads(labels=labels, idle_for=0) == 1
    assert [row.id for row in sqlite_client.list_threads(labels=labels)] == [thread_id]
    assert sqlite_client.delete_threads(labels=labels) == 1


@pytest.mark.parametrize("given", [0, 1, uuid.UUID(int=5)])
def test_a_number_or_a_uuid_stands_for_its_text(given):
    with checkpointd.testing.serve() as address, Client(address) as client:
        saved = client.put(given, {"x": 1})
        assert client.get(str(given)) == client.get(given) == next(client.list(given)) == saved
        assert client.delete(given)


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.get(None),
        lambda client: client.get({"id": 1}),
        lambda client: client.get(True),
        lambda client: client.get(""),
        lambda client: client.get("\ud800"),
        lambda client: client.put("t", ["no", "map"]),
        lambda client: client.put("t", {1: "key"}),
        lambda client: client.put("t", {"x": object()}),
        lambda client: client.put("t", {}, expected_revision=-1),
        lambda client: client.put("t", {}, next="review"),
        lambda client: client.put("t", {}, ttl="30"),
        lambda client: client.put("t", {}, metadata={1: "key"}),
        lambda client: client.prune("t"),
        lambda client: client.prune("t", keep_last=0),
        lambda client: client.list_threads(status="paused"),
        lambda client: client.delete_threads(),
        lambda client: client.fork("t", "u", scope="all"),
        lambda _: Client("http://127.0.0.1:7733"),
        lambda _: Client(timeout="11m"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(sqlite_client, call):
    with pytest.raises(InvalidArgumentError):
        call(sqlite_client)
    assert sqlite_client.get_thread("t") is None


def test_one_async_client_serves_several_loops_at_once(sqlite_server, thread_id):
    client = AsyncClient(sqlite_server.address)

    async def use(name):
        await asyncio.gather(*(client.put(name, {"n": n}) for n in range(5)))
        return sorted([one.values["n"] async for one in client.list(name)])

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda n: asyncio.run(use(f"{thread_id}-{n}")), range(3))) == [[0, 1, 2, 3, 4]] * 3
    asyncio.run(client.close())
    with pytest.raises(CheckpointdError, match="closed"):
        asyncio.run(client.get(thread_id))


def test_the_two_clients_are_twins():
    def calls(cls):
        members = inspect.getmembers(cls, inspect.isfunction)
        return {name: list(inspect.signature(one).parameters.values()) for name, one in members if name[0] != "_"}

    assert calls(Client) == calls(AsyncClient)


def test_the_client_loads_neither_the_server_nor_langgraph():
    code = (
        "import sys, checkpointd, checkpointd._cli, checkpointd.testing; print(*{m.split('.')[0] for m in sys.modules})"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"checkpointd_server", "langgraph", "langchain_core", "aiosqlite"}.isdisjoint(loaded)
