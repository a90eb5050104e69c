"""List, ListDeltas and ListThreads."""

import os

import pytest

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.errors import AlreadyExistsError, DataLossError, InvalidArgumentError, NotFoundError
from checkpointd_server.stores.base import Commit
from tests.engine.harness import content, value

ODD = ["a:b", "a|b", "%", "_", "*", "a'\"", "{a}", "$ne", "a.b", "a\0b", "é", "e\u0301", "A", "a", "a ", "🙂"]


async def test_separators_wildcards_and_quotes_are_data(engine):
    for text in ODD:
        changes = {"changes": {"labels": {text: text}}}
        await engine.put(text, text, {text: text}, namespace=text, metadata=value({text: text}), request=changes)
        await engine.put("all", text, metadata=value({text: text}))
    for text in ODD:
        assert await engine.values(text, namespace=text, checkpoint_id=text) == {text: text}
        assert await engine.thread_ids(labels={text: text}) == [text]
        assert await engine.ids("all", filter=value({text: text}), page_size=1) == [text]


async def test_a_filter_compares_content_and_applies_before_the_page_size(memory_engine):
    stored = [{"n": 1}, {"n": True}, {"n": {"b": [1], "a": 2}}, {}, *[{"n": "other"}] * 150]
    for number, metadata in enumerate(stored):
        await memory_engine.put("t", str(number), metadata=value(metadata))
    for wanted, found in [("1.0", "0"), ("true", "1"), ('{"a": 2, "b": [1]}', "2"), ("null", "3")]:
        page = await memory_engine.call("List", thread_id="t", filter={"json": f'{{"n": {wanted}}}'}, page_size=1)
        assert [one.id for one in page.checkpoints] == [found]


async def test_order_is_commit_order_and_a_foreign_bound_compares_ids(memory_engine):
    for checkpoint_id in "cab":
        await memory_engine.put("t", checkpoint_id)
    assert (await memory_engine.call("Get", thread_id="t")).checkpoint.id == "b"
    assert await memory_engine.ids("t", before_id="b", page_size=1) == ["a", "c"]
    assert await memory_engine.ids("t", before_id="bb", page_size=1) == ["b", "a"]


async def test_earlier_checkpoints_are_committed_in_order_and_all_or_none(engine):
    def put(last, *ids):
        earlier = [pb.Checkpoint(id=one, values={"n": value(one)}) for one in ids]
        return engine.put("t", last, request={"earlier": earlier, "follow_head": False}, parent_id=ids[-1])

    answer = await put("a", "c", "b")
    with pytest.raises(AlreadyExistsError):
        await put("f", "e", "b")
    for ids in [("f", "e", "e"), ("f", "f", "e"), ("f", "", "e")]:
        with pytest.raises(InvalidArgumentError):
            await put(*ids)
    assert (answer.checkpoint_id, answer.parent_id) == ("a", "b")
    assert (await engine.ids("t"), await engine.values("t", checkpoint_id="c")) == (["a", "b", "c"], {"n": "c"})


async def test_writes_that_arrive_first_make_no_phantom(memory_engine):
    await memory_engine.write("t", "1", [(0, "x", 1)])
    assert (await memory_engine.ids("t"), await memory_engine.values("t", checkpoint_id="1")) == ([], None)
    await memory_engine.put("t", "1")
    assert content((await memory_engine.call("Get", thread_id="t")).checkpoint.writes[0].writes[0].value) == 1


async def test_an_empty_list_of_writes_does_nothing(memory_engine):
    assert (await memory_engine.write("t", "1", [])).revision == 0
    assert (await memory_engine.raw("t")).version == 0


async def test_pages_fit_what_grpc_receives_by_default(memory_engine):
    await memory_engine.put("t", "0", {"log": []})
    for step in range(12):
        await memory_engine.write("t", str(step), [(0, "log", os.urandom(900_000))])
        await memory_engine.put("t", str(step + 1), delta_keys=["log"])
    for name, items, fields, count in [
        ("List", "checkpoints", {}, 13),
        ("ListDeltas", "ancestors", {"keys": ["log"]}, 12),
    ]:
        first = await memory_engine.call(name, thread_id="t", **fields)
        assert first.next_page_token
        assert first.ByteSize() < 4 << 20
        ids = [one.id for one in await memory_engine.pages(name, items, thread_id="t", **fields)]
        assert ids == [str(step) for step in reversed(range(count))]


async def test_a_later_branch_does_not_rewrite_the_deltas_of_an_earlier_one(memory_engine):
    await memory_engine.put("t", "root", {"log": [1]})
    await memory_engine.write("t", "root", [(0, "log", 2)], "first", run_id="first")
    await memory_engine.put("t", "two", delta_keys=["log"], run_id="first")
    await memory_engine.write("t", "root", [(0, "log", 3)], "second", run_id="second")
    (root,) = await memory_engine.pages("ListDeltas", "ancestors", thread_id="t", checkpoint_id="two", keys=["log"])
    assert [content(write.value) for task in root.writes for write in task.writes] == [2]


@pytest.mark.parametrize("removal", [("Delete", {}), ("Prune", {"keep_last": 1})])
async def test_the_deltas_of_a_checkpoint_that_has_gone_are_an_error_and_not_an_empty_state(memory_engine, removal):
    await memory_engine.put("t", "root", {"log": [1]})
    await memory_engine.put("t", "read", delta_keys=["log"])
    await memory_engine.put("t", "later", {"log": [1, 2]})
    await memory_engine.call(removal[0], thread_id="t", **removal[1])
    with pytest.raises(NotFoundError, match="'read'"):
        await memory_engine.call("ListDeltas", thread_id="t", checkpoint_id="read", keys=["log"])


async def test_a_history_whose_order_is_lost_is_damaged_and_not_empty(memory_engine):
    await memory_engine.put("t", "only")
    raw = await memory_engine.raw("t")
    order = [key for key, _ in raw.spans[0] if key[keys.PREFIX_BYTES] == ord("o")]
    thread = keys.thread(memory_engine.tenant, "t")
    assert await memory_engine.store.commit(Commit(thread, raw.version, 1, raw.header, deletes=order))
    with pytest.raises(DataLossError):
        await memory_engine.ids("t")


async def test_parents_that_form_a_cycle_hang_nothing(memory_engine):
    first, second = ({"id": one, "parent_id": other, "delta_keys": ["log"]} for one, other in ("ab", "ba"))
    await memory_engine.call("Put", thread_id="t", earlier=[first], checkpoint=second)
    with pytest.raises(InvalidArgumentError, match="cycle"):
        await memory_engine.call("ListDeltas", thread_id="t", keys=["log"])
    assert (await memory_engine.call("Prune", thread_id="t", keep_last=1)).removed_checkpoints == 0
    assert (await memory_engine.call("Fork", thread_id="t", target_thread_id="fork")).thread.checkpoint_count == 2


async def test_a_page_token_serves_only_its_own_query(memory_engine):
    for thread_id in "tu":
        await memory_engine.put(thread_id)
        await memory_engine.put(thread_id)
    token = (await memory_engine.call("List", thread_id="t", page_size=1)).next_page_token
    for name, fields in [
        ("List", {"thread_id": "u"}),
        ("List", {"thread_id": "t", "namespace": ""}),
        ("ListThreads", {}),
    ]:
        with pytest.raises(InvalidArgumentError, match="page_token"):
            await memory_engine.call(name, page_token=token, **fields)


async def test_a_users_newest_twenty_of_1500_threads_are_listed_without_reading_state(memory_engine):
    engine = memory_engine
    for number in range(1500):
        labels = {"changes": {"labels": {"user": str(number % 3)}}}
        await engine.put(f"t{number}", values={"x": bytes(20_000)}, request=labels)
    await engine.put("t0")
    before = engine.store.records_read
    page = await engine.call("ListThreads", labels={"user": "0"}, page_size=20)
    assert [row.thread_id for row in page.threads] == ["t0", *(f"t{number}" for number in range(1497, 1440, -3))]
    assert engine.store.records_read == before


async def test_labels_move_in_the_index_and_leave_the_revision_alone(engine):
    revision = (await engine.put("t", request={"changes": {"labels": {"user": "ada", "plan": "free"}}})).revision
    changes = pb.ThreadChanges(labels={"user": "bob"})
    row = (await engine.call("UpdateThread", thread_id="t", changes=changes, remove_labels=["plan"])).thread
    assert (row.revision, dict(row.labels)) == (revision, {"user": "bob"})
    found = [await engine.thread_ids(labels=one) for one in ({"user": "ada"}, {"plan": "free"}, {"user": "bob"})]
    assert found == [[], [], ["t"]]
