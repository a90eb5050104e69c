"""A damaged thread is loud, can be deleted, and hides no other."""

import pytest

from checkpointd_server.engine.format import keys
from checkpointd_server.errors import DataLossError
from tests.engine.harness import HOUR
from tests.support.stores import change

DAMAGE = {
    "a flipped bit": lambda header: bytes([header[0] ^ 1]) + header[1:],
    "cut short": lambda header: header[:3],
}


async def three_threads(engine, damage):
    for name in ("first", "damaged", "last"):
        await engine.put(name, values={"x": name}, run_id="run", request={"changes": {"labels": {"user": "ada"}}})
    raw = await engine.raw("damaged")
    assert await engine.store.commit(change(keys.thread(engine.tenant, "damaged"), raw.version, damage(raw.header)))


@pytest.mark.parametrize("query", [{}, {"labels": {"user": "ada"}}, {"run_id": "run"}])
async def test_a_listing_leaves_a_damaged_thread_out_only_when_asked_and_counts_it(memory_engine, query):
    await three_threads(memory_engine, DAMAGE["a flipped bit"])
    with pytest.raises(DataLossError, match="the thread 'damaged' is damaged"):
        await memory_engine.thread_ids(**query)
    page = await memory_engine.call("ListThreads", skip_damaged=True, **query)
    assert (sorted(row.thread_id for row in page.threads), page.damaged_count) == (["first", "last"], 1)


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
async def test_a_damaged_thread_is_deleted_whole_and_its_id_can_be_used_again(engine, damage):
    await three_threads(engine, damage)
    await engine.wait(HOUR)
    await engine.sweep()
    with pytest.raises(DataLossError):
        await engine.values("damaged")
    with pytest.raises(DataLossError):
        await engine.call("Delete", thread_id="damaged", condition={"expected_revision": 1})

    assert (await engine.call("Delete", thread_id="damaged")).deleted
    assert (await engine.raw("damaged")).spans == [[]]
    assert not [hit for hit in await engine.index() if hit.entry.endswith(keys.thread(engine.tenant, "damaged"))]
    await engine.put("damaged", values={"x": "new"})
    assert [await engine.values(name) for name in await engine.thread_ids()] == [
        {"x": x} for x in ("new", "last", "first")
    ]


async def test_a_thread_with_damaged_records_is_freed_after_its_delete(memory_engine):
    await memory_engine.put("t", values={"x": "y" * 1000}, run_id="run", request={"request_id": "r"})
    raw = await memory_engine.raw("t")
    noise = {key: b"noise" for key, _ in raw.spans[0]}
    assert await memory_engine.store.commit(
        change(keys.thread(memory_engine.tenant, "t"), raw.version, raw.header, puts=noise)
    )
    assert (await memory_engine.call("Delete", thread_id="t", request_id="delete")).deleted
    await memory_engine.wait(HOUR)
    await memory_engine.sweep()
    assert ((await memory_engine.raw("t")).spans, await memory_engine.index()) == ([[]], [])
