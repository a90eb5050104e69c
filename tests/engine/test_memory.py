"""Long-term memory inside the engine: time, what is left in the database, retries and the cache of vectors."""

import itertools
import random

import pytest

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.txn.cache import VectorCache
from checkpointd_server.errors import DataLossError, InvalidArgumentError
from checkpointd_server.stores.base import Commit, Span
from tests.engine.harness import HOUR, MINUTE, Engine
from tests.memory.model import cosine


def put(key, namespace=("users", "u7"), vector=None, **fields):
    embeddings = [{"values": vector}] if vector else []
    return {"put": {"namespace": namespace, "key": key, "value": "{}", "embeddings": embeddings, **fields}}


async def found(engine, **fields):
    return [item.key for item in await engine.pages("SearchItems", "items", **fields)]


async def listed(engine):
    return [tuple(row.labels) for row in await engine.pages("ListNamespaces", "namespaces", page_size=1)]


async def records(engine, namespace=("users", "u7")):
    return await engine.store.read(keys.namespace(engine.tenant, namespace), spans=[Span(b"\x00", b"\xff" * 48)])


async def test_an_expired_item_is_gone_at_once_and_the_sweeper_leaves_nothing(engine):
    ttl = {"seconds": 10 * MINUTE}
    writes = [put("read", ttl=ttl, vector=[1]), put("unread", ttl=ttl, vector=[1]), put("other", ["other"], ttl=ttl)]
    revision = (await engine.call("WriteItems", writes=writes, request_id="r")).revisions[0]
    place = [{"namespace": ["users", "u7"], "key": key} for key in ("read", "unread")]
    await engine.wait(6 * MINUTE)
    await engine.call("GetItems", keys=place[:1], refresh=True)
    assert await found(engine) == ["other", "unread", "read"]
    await engine.wait(6 * MINUTE)
    for _ in ("before the sweep", "after it"):
        assert [item.revision for item in (await engine.call("GetItems", keys=place)).items] == [revision, 0]
        assert await found(engine) == await found(engine, query={"values": [1]}) == ["read"]
        assert await found(engine, offset=1) == [] and await listed(engine) == [("users", "u7")]
        await engine.sweep()
    await engine.wait(HOUR)
    assert await listed(engine) == []
    await engine.sweep()
    left = await records(engine)
    assert (left.header, left.spans, await engine.index()) == (b"", [[]], [])


async def test_a_retry_gets_the_first_answer_and_changes_nothing(engine):
    other, writes = engine.replica(), [put("a"), put("b", ["users", "u8"]), put("a", value='{"n": 2}')]
    first = await engine.call("WriteItems", writes=writes, request_id="w")
    assert (await engine.call("DeleteNamespace", prefix=["users"], request_id="d")).deleted_items == 2
    assert await other.call("WriteItems", writes=writes, request_id="w") == first and await found(other) == []
    await engine.call("WriteItems", writes=[put("later")])
    assert (await other.call("DeleteNamespace", prefix=["users"], request_id="d")).deleted_items == 2
    assert await found(other) == ["later"]


async def test_an_item_comes_from_elsewhere_with_its_times_and_vectors(engine):
    times = {"create_time": {"seconds": 100}, "update_time": {"seconds": 200}}
    await engine.call("WriteItems", writes=[put("new"), put("old", vector=[0.5, -2], **times)])
    assert await found(engine, page_size=1) == ["new", "old"]
    (old,) = [one for one in await engine.pages("ListItems", "items", namespace=["users", "u7"]) if one.embeddings]
    assert (old.create_time.seconds, old.update_time.seconds, old.embeddings[0].values) == (100, 200, [0.5, -2])


@pytest.mark.parametrize("fits", [True, False], ids=["cached", "streamed"])
async def test_a_search_by_meaning_follows_the_writes_of_another_replica(memory_engine, monkeypatch, fits):
    engine, other, chance, vectors = memory_engine, memory_engine.replica(), random.Random(0), {}
    monkeypatch.setattr("checkpointd_server.engine.memory.ranking._PAGE_BYTES", 100)
    if not fits:
        monkeypatch.setattr("checkpointd_server.engine.txn.cache._MAX_VECTOR_BYTES", 1)
        engine.runner.vectors = VectorCache()
    for _ in range(60):
        writes = []
        for key in map(str, chance.sample(range(40), chance.randint(1, 4))):
            vectors[key] = [chance.randint(-99, 99) for _ in range(4)] if chance.random() < 0.8 else None
            writes.append(put(key, vector=vectors[key]))
        await other.call("WriteItems", writes=writes)
        query = [chance.randint(1, 99) for _ in range(4)]
        expected = sorted(filter(vectors.get, vectors), key=lambda key: -cosine(query, vectors[key]))
        assert await found(engine, query={"values": query}, page_size=25) == expected
    before = engine.store.records_read
    await engine.call("SearchItems", query={"values": query}, page_size=2)
    assert (engine.store.records_read - before <= 3) == fits


async def test_a_page_reads_only_its_own_items(memory_engine):
    await memory_engine.call("WriteItems", writes=[put("k", ["users", str(number)]) for number in range(300)])
    before = memory_engine.store.records_read
    page = await memory_engine.call("SearchItems", prefix=["users"], page_size=5, offset=200)
    assert [item.namespace[1] for item in page.items] == ["99", "98", "97", "96", "95"]
    assert memory_engine.store.records_read - before <= 12


@pytest.mark.parametrize("part", ["item", "header"])
async def test_a_damaged_namespace_is_loud_stays_local_and_can_be_erased(memory_engine, part):
    engine = memory_engine
    await engine.call("WriteItems", writes=[put("bad"), put("good", ["users", "u8"])])
    stored = await records(engine)
    damage = {"header": b"damaged", "puts": {}}
    if part == "item":
        damage = {"header": stored.header, "puts": {stored.spans[0][0][0]: b"damaged"}}
    assert await engine.store.commit(
        Commit(keys.namespace(engine.tenant, ("users", "u7")), stored.version, 1, **damage)
    )
    engine = engine.replica()
    with pytest.raises(DataLossError):
        await found(engine, prefix=["users"])
    assert await found(engine, prefix=["users", "u8"]) == ["good"]
    await engine.call("DeleteNamespace", prefix=["users", "u7"])
    assert await found(engine) == ["good"] and (await records(engine)).spans == [[]]


@pytest.mark.parametrize(
    "search", [{"query": {"values": [1, 0]}}, {"filter": '{"hot": true}'}], ids=["meaning", "filter"]
)
async def test_a_search_finds_an_item_that_is_written_again_at_any_moment(memory_engine, monkeypatch, search):
    engine, other = memory_engine, Engine(memory_engine.store._store)
    monkeypatch.setattr("checkpointd_server.engine.memory.ranking._PAGE_BYTES", 400)
    hot, calls = put("hot", vector=[1, 0], value='{"hot": true}'), 0

    def interrupted(call):
        async def wrapper(*arguments, **options):
            nonlocal calls
            if first <= (calls := calls + 1) < first + times:
                await other.call("WriteItems", writes=[hot])
            return await call(*arguments, **options)

        return wrapper

    for name in ("read", "find"):
        monkeypatch.setattr(engine.store, name, interrupted(getattr(engine.store, name)), raising=False)
    for first, times in itertools.product(range(1, 14), (1, 3, 100)):
        await other.call("WriteItems", writes=[hot, *(put(str(n), vector=[n, 99]) for n in range(30))])
        calls = 0
        assert (await engine.call("SearchItems", page_size=3, **search)).items[0].key == "hot", (first, times)


async def test_the_dimensions_of_an_expired_item_refuse_no_query(memory_engine):
    engine = memory_engine
    await engine.call("WriteItems", writes=[put("old", vector=[1], ttl={"seconds": 60}), put("new", vector=[1, 2])])
    with pytest.raises(InvalidArgumentError, match="dimensions"):
        await found(engine, query={"values": [1, 2]})
    await engine.wait(2 * MINUTE)
    assert await found(engine, query={"values": [1, 2]}) == ["new"]


@pytest.mark.parametrize(("options", "expected"), [("[1.0]", "a"), ("[true]", "b"), ('[[1], {"x": 1}, null]', "cef")])
async def test_in_and_nin_tell_values_apart_as_equality_does(memory_engine, options, expected):
    values = dict(zip("abcdef", ["1", "true", "[1]", "[true]", '{"x": 1}', "null"], strict=True))
    await memory_engine.call("WriteItems", writes=[put(key, value=f'{{"v": {one}}}') for key, one in values.items()])
    assert set(await found(memory_engine, filter=f'{{"v": {{"$in": {options}}}}}')) == set(expected)
    assert set(await found(memory_engine, filter=f'{{"v": {{"$nin": {options}}}}}')) == values.keys() - set(expected)
