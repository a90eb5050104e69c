"""RemoteStore, as a program uses it."""

import asyncio
import copy
import math
import os
import pickle
import subprocess
import sys
from datetime import datetime
from typing import Any, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp

from checkpointd import ConflictError, InvalidArgumentError, LimitExceededError, testing
from checkpointd.langgraph import Item, RemoteStore, SearchItem
from tests.memory.model import INDEX
from tests.saver.graphs import chain
from tests.support.access import add_token
from tests.support.pages import ROOT, run_python_blocks
from tests.support.servers import ServerProcess

INCREMENT = """
import sys
from checkpointd import ConflictError
from checkpointd.langgraph import RemoteStore
store, done = RemoteStore(sys.argv[1], timeout=120), 0
while done < 50:
    item = store.get(("counters",), "n")
    count, revision = (item.value["n"], item.revision) if item else (0, 0)
    try:
        store.put(("counters",), "n", {"n": count + 1}, expected_revision=revision)
    except ConflictError:
        continue
    done += 1
    print(flush=True)
"""


def test_four_processes_lose_no_increment_through_kills_of_the_server(store_url):
    with ServerProcess(store_url) as server, RemoteStore(server.address) as store:
        reading, writing = os.pipe()
        workers = [
            subprocess.Popen([sys.executable, "-c", INCREMENT, server.address], stdout=writing) for _ in range(4)
        ]
        os.close(writing)
        with open(reading) as acknowledged:
            for count, _ in enumerate(acknowledged, 1):
                if count in (40, 100, 150):
                    server.kill()
                    server.start()
        assert [worker.wait() for worker in workers] == [0] * 4
        assert store.get(("counters",), "n").value == {"n": 200}


async def test_a_write_can_be_conditional_and_an_update_keeps_the_time_of_creation(store, root):
    await store.aput(root, "k", {"n": 1}, expected_revision=0)
    first = await store.aget(root, "k")
    store.put(root, "k", {"n": 2}, expected_revision=first.revision)
    (second,) = store.search(root)
    assert second.created_at == first.created_at == first.updated_at < second.updated_at
    for revision in (0, first.revision):
        with pytest.raises(ConflictError) as refusal:
            store.put(root, "k", {"n": 3}, expected_revision=revision)
        assert refusal.value.revision == second.revision
        with pytest.raises(ConflictError):
            await store.adelete(root, "k", expected_revision=revision)
    store.delete(root, "k", expected_revision=second.revision)
    store.put(root, "k", {"n": 4}, expected_revision=0)
    assert store.get(root, "k").revision > second.revision and await store.adelete_namespace(root) == 1


async def test_bad_input_gets_a_clear_error_and_harms_no_other_callers_operation(address, store, root):
    nan = RemoteStore(address, index={"dims": 2, "embed": lambda texts: [[math.nan, 1]] * len(texts)})
    flat = RemoteStore(address, index={"embed": lambda texts: [0.5] * len(texts)})
    short = RemoteStore(address, index={**INDEX, "dims": 9})
    other = RemoteStore(address, index={"embed": lambda texts: [[1, 2]] * len(texts)})
    RemoteStore(address, index=INDEX).put(root, "embedded", {"texts": ["text"]})
    deep = {}
    for _ in range(250):
        deep = {"in": deep}
    bad = [
        (ValueError, "empty", store.aput((*root, ""), "k", {})),
        (InvalidArgumentError, "label of the namespace is empty", store.abatch([PutOp((*root, ""), "k", {})])),
        (InvalidArgumentError, "not one text", store.abatch([GetOp("users", "k")])),
        (InvalidArgumentError, "not JSON.*datetime", store.aput(root, "k", {"when": datetime.now()})),
        (InvalidArgumentError, "not JSON", store.aput(root, "k", {"n": math.nan})),
        (InvalidArgumentError, "key must be text", store.aput(root, "k", {"in": [{1: 2}]})),
        (InvalidArgumentError, "must be a dict", store.aput(root, "k", "text")),
        (InvalidArgumentError, "surrogate", store.aput(root, "k", {"text": "\ud800"})),
        (InvalidArgumentError, "minutes", store.aput(root, "k", {}, ttl=-1)),
        (LimitExceededError, "item's value.*2,097,152", store.aput(root, "k", {"text": "x" * (3 << 20)})),
        (LimitExceededError, "nesting", store.aput(root, "k", deep)),
        (LimitExceededError, "labels of a namespace", store.aput(root * 17, "k", {})),
        (InvalidArgumentError, "NaN", nan.aput(root, "k", {})),
        (InvalidArgumentError, "NaN", nan.asearch(root, query="text")),
        (InvalidArgumentError, "8 dimensions, and the index has dims=9", short.asearch(root, query="text")),
        (InvalidArgumentError, "has 2 dimensions.*have 8", other.asearch(root, query="text")),
        (InvalidArgumentError, "needs an index", store.asearch(root, query="text")),
        (
            InvalidArgumentError,
            r"unknown operator '\$like'",
            store.asearch((*root, "none"), filter={"n": {"$like": 1}}),
        ),
        (InvalidArgumentError, "where a field belongs", store.asearch(root, filter={"$or": []})),
        (InvalidArgumentError, "takes a list", store.asearch(root, filter={"n": {"$in": 1}})),
        (InvalidArgumentError, "list of numbers", flat.aput(root, "k", {})),
        (InvalidArgumentError, "list of paths", flat.aput(root, "k", {}, index=True)),
        (InvalidArgumentError, "query must be text", flat.asearch(root, query=5)),
        (InvalidArgumentError, "tuple of labels", store.adelete_namespace(None)),
        (InvalidArgumentError, "every memory", store.adelete_namespace(())),
    ]

    async def refused(error, text, call):
        with pytest.raises(error, match=text):
            await call

    await asyncio.gather(*(refused(*one) for one in bad), *(store.aput(root, f"good {n}", {}) for n in range(9)))
    assert len(store.search(root, limit=100)) == 10


def test_a_setting_that_would_be_ignored_is_refused(address):
    for key, settings in [
        ("default", {"ttl": {"default": 5}}),
        ("field", {"index": {**INDEX, "field": ["text"]}}),
        ("distance_type", {"index": {**INDEX, "distance_type": "l2"}}),
    ]:
        with pytest.raises(InvalidArgumentError, match=f"'{key}': its keys are"):
            RemoteStore(address, **settings)
    of_postgres = {**INDEX, "distance_type": "cosine", "ann_index_config": {"kind": "hnsw"}}
    RemoteStore(address, index=of_postgres, ttl={"omit_expired": True, "sweep_interval_minutes": 1}).close()


def test_the_audit_log_names_each_namespace_that_loses_an_item():
    with ServerProcess("memory://") as server, RemoteStore(server.address) as store:
        store.put(("a", "b"), "k", {})
        store.batch([PutOp(("a/b",), "k", None), PutOp(("c",), "k", None), PutOp(("c",), "l", None)])
        store.delete_namespace(("a", "b"))
        batch, erasure = (line for line in server.log.splitlines() if " audit " in line)
    assert 'namespaces=[["a/b"], ["c"]] deletes=3' in batch and 'namespaces=[["a", "b"]] deleted_items=1' in erasure


def test_large_batches_and_long_pages_come_whole(store, root):
    values = [{"n": number, "text": "x" * (1_500_000 if number % 300 == 0 else 10)} for number in range(1300)]
    store.batch([PutOp(root, str(value["n"]), value) for value in values])
    assert [one.value for one in store.search(root, limit=5000)] == values[::-1]
    assert [one.value["n"] for one in store.search(root, offset=1290, limit=20)] == list(range(9, -1, -1))
    assert [one.value for one in store.batch([GetOp(root, str(number)) for number in range(1300)])] == values
    assert store.delete_namespace(root) == 1300


@pytest.mark.parametrize(("count", "size"), [(499, 1), (2, 1_200_000)])
def test_a_large_batch_is_not_cut_through_neighbouring_writes_to_one_namespace(store, root, count, size):
    log, account = (*root, "log"), (*root, "account")
    large = {"text": "x" * size}
    before = [PutOp(log, str(number), large) for number in range(count)]
    with pytest.raises(LimitExceededError, match="key"):
        store.batch([*before, PutOp(account, "k", {}), PutOp(account, "k" * 2000, large)])
    assert store.search(account) == []
    store.batch([*before, PutOp(account, "k", {}), PutOp(account, "l", large)])
    assert len(store.search(root, limit=1000)) == count + 2


def test_a_batch_takes_a_label_with_a_period(store, root):
    namespace = (*root, "ada@example.com")
    listing = ListNamespacesOp((MatchCondition("prefix", namespace),))
    _, item, found, listed = store.batch(
        [PutOp(namespace, "k", {}), GetOp(namespace, "k"), SearchOp(namespace), listing]
    )
    assert item.key == "k" and found == [item] and listed == [namespace]


def test_no_call_for_threads_shows_a_memory_and_a_read_token_refreshes_nothing(tmp_path):
    from checkpointd import Client, _memory
    from checkpointd._transport.drivers import iterate

    tokens = tmp_path / "tokens"
    writer, reader = add_token(tokens, "writer"), add_token(tokens, "reader", access="read")
    with ServerProcess("memory://", "--tokens", tokens) as server, Client(server.address, token=writer) as client:
        store = RemoteStore(server.address, token=writer, ttl={"default_ttl": 0.5})
        store.put(("t",), "k", {})
        assert not list(client.list_threads()) and not client.delete("t")

        def expiry():
            return next(iterate(_memory.list_items(client._session.connection, ["t"]))).expire_time.ToMicroseconds()

        first, reading = expiry(), RemoteStore(server.address, token=reader)
        asyncio.run(asyncio.sleep(0.35))  # A refresh that gains less than a hundredth is left out.
        assert reading.get(("t",), "k") and reading.search(("t",)) and store.get(("t",), "k", refresh_ttl=False)
        assert expiry() == first
        assert store.search(("t",)) and expiry() > first


@pytest.mark.parametrize("stock", [False, True])
def test_an_item_keeps_its_revision_in_a_state_a_copy_and_a_pickle(new_saver, address, root, config, stock):
    class State(TypedDict):
        found: Any

    with RemoteStore(address, index=INDEX) as store:
        store.put(root, "k", {"texts": ["text"]})
        items = [store.get(root, "k"), *store.search(root, query="text")]
    writer, reader = [InMemorySaver()] * 2 if stock else (new_saver(), new_saver())
    chain(writer, State, look=lambda _: {"found": items}).invoke({"found": None}, config)
    found = chain(reader, State, look=lambda _: {}).get_state(config).values["found"]
    for item, match in (found, map(copy.copy, items), copy.deepcopy(items), pickle.loads(pickle.dumps(items))):
        assert [item, match] == items and (type(item), type(match)) == (Item, SearchItem)
        assert item.revision == match.revision == items[0].revision > 0 and match.score == items[1].score
    for item in items:
        with pytest.raises(TypeError, match="revision"):
            type(item)(namespace=root, key="k", value={}, created_at=item.created_at, updated_at=item.updated_at)


def test_a_store_can_be_pickled(store, root):
    store.put(root, "k", {"n": 1})
    assert pickle.loads(pickle.dumps(store)).get(root, "k").value == {"n": 1}


def test_the_page_prints_what_it_says(tmp_path):
    with testing.serve() as address:
        run_python_blocks("docs/memory.md", sys.executable, address, tmp_path)


def test_the_example_recalls_a_preference_in_a_new_thread_after_a_restart(database_of):
    with ServerProcess(database_of("sqlite").new_url()) as server:

        def say(text):
            command = [sys.executable, ROOT / "examples/remember.py", "ada", text]
            return subprocess.check_output(command, env=os.environ | {"CHECKPOINTD_ADDRESS": server.address}, text=True)

        say("I prefer tea")
        server.kill()
        server.start()
        assert say("Bring me a drink") == "Here is your tea.\n"
