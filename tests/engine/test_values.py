"""Values that are spelled out in terms of others come back whole, are stored once, and are freed."""

import asyncio
import os
import random

import pytest

from checkpointd._session.sharing import Incoming
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.errors import (
    DataLossError,
    InvalidArgumentError,
    LimitExceededError,
    UnavailableError,
    ValueNotHeldError,
)
from checkpointd_server.stores.base import Commit
from tests.engine.harness import HOUR


async def put_parts(engine, checkpoint_id, parts, thread_id="t"):
    checkpoint = pb.Checkpoint(id=checkpoint_id, values={"x": pb.Value(id=b"1")})
    definitions = [pb.Definition(id=b"1", parts=parts)]
    answer = await engine.call(
        "Put", thread_id=thread_id, checkpoint=checkpoint, definitions=definitions, follow_head=True
    )
    return answer.value_id_prefix + b"1"


async def stored_bytes(engine, kind=b""):
    return sum(len(data) for key, data in (await engine.raw("t")).spans[0] if key[keys.PREFIX_BYTES :].startswith(kind))


@pytest.mark.parametrize("seed", range(3))
async def test_any_splice_of_earlier_values_reads_back_whole_and_shared_through_prune_and_fork(memory_engine, seed):
    chance, held, expected = random.Random(seed), {}, {}
    replicas = [memory_engine, memory_engine.replica()]
    for step in range(80):
        parts, data = [], b""
        for _ in range(chance.randint(1, 6)):
            part = pb.Part(chunks=[chance.randbytes(chance.choice([3, 60, 500])) for _ in range(chance.randint(1, 3))])
            if held and len(data) < 30_000:
                part.source_id = chance.choice(list(held)[-4:])
                part.offset = chance.randrange(len(held[part.source_id]) // 3 + 1)
                part.length = chance.randint(1, len(held[part.source_id]) - part.offset)
                data += held[part.source_id][part.offset : part.offset + part.length]
            parts.append(part)
            data += b"".join(part.chunks)
        held[await put_parts(chance.choice(replicas), str(step), parts)] = expected[str(step)] = data
        if step % 25 == 24:
            await chance.choice(replicas).call("Prune", thread_id="t", keep_last=6)
    await memory_engine.call("Fork", thread_id="t", target_thread_id="fork")

    for thread_id in ("t", "fork"):
        cold, offered = memory_engine.replica(), {}
        listed = await cold.pages("List", "checkpoints", thread_id=thread_id)
        assert len(listed) == 11
        for one in listed:
            assert one.values["x"].data == expected[one.id]
            sharing = pb.Sharing(held_ids=list(offered)[-3:])
            shared = await cold.call("Get", thread_id=thread_id, checkpoint_id=one.id, sharing=sharing)
            blob = Incoming(shared.definitions, offered).of(shared.checkpoint.values["x"])
            assert blob.data() == expected[one.id]
            offered[blob.id] = blob


async def test_a_list_whose_items_lie_scattered_still_takes_linear_space(memory_engine):
    sizes, previous, length = [], b"", 0
    for step in range(1, 601):
        await put_parts(memory_engine, f"other-{step}", [pb.Part(chunks=[os.urandom(50)])])
        copy = pb.Part(source_id=previous, offset=3, length=length, chunks=[os.urandom(50)])
        previous = await put_parts(memory_engine, str(step), [pb.Part(chunks=[step.to_bytes(3)]), copy])
        length += 50
        if step in (150, 600):
            sizes.append(await stored_bytes(memory_engine, b"v"))
    assert sizes[1] < 6 * sizes[0]  # stored flat, it would be 16 times


async def test_a_sender_with_a_cold_cache_does_not_store_the_state_again(memory_engine):
    chunks = [os.urandom(1000) for _ in range(100)]
    await put_parts(memory_engine, "1", [pb.Part(chunks=chunks)])
    await put_parts(memory_engine.replica(), "2", [pb.Part(chunks=[*chunks, os.urandom(1000)])])
    assert await stored_bytes(memory_engine) < 110_000


@pytest.mark.parametrize("how", ["Prune", "Delete", "Release"])
async def test_naming_a_value_that_has_gone_is_refused_on_the_replica_that_cached_it(memory_engine, how):
    gone = await put_parts(memory_engine, "1", [pb.Part(chunks=[os.urandom(100)])])
    await memory_engine.put("t", "2")
    await memory_engine.replica().call(how, thread_id="t", **({"keep_last": 1} if how == "Prune" else {}))
    with pytest.raises(ValueNotHeldError):
        await put_parts(memory_engine, "3", [pb.Part(source_id=gone, length=100)])


async def test_parts_cannot_reach_past_their_source_or_multiply_past_the_limit(memory_engine):
    held = await put_parts(memory_engine, "1", [pb.Part(chunks=[bytes(1 << 20)])])
    with pytest.raises(InvalidArgumentError, match="past the end"):
        await put_parts(memory_engine, "2", [pb.Part(source_id=held, offset=1, length=1 << 20)])
    with pytest.raises(LimitExceededError, match="checkpoint size"):
        await put_parts(memory_engine, "2", [pb.Part(source_id=held, length=1 << 20)] * 257)


async def test_a_warm_put_is_one_round_trip_and_the_latest_costs_its_state_not_its_history(memory_engine):
    store, costs = memory_engine.store, []
    for step in range(200):
        await memory_engine.runner.now()
        before = store.round_trips
        await memory_engine.put("t", values={"x": os.urandom(9000)}, request={"request_id": str(step)})
        assert store.round_trips - before == (1 if step else 2)
        if step in (1, 199):
            before = store.records_read
            await memory_engine.replica().values("t")
            costs.append(store.records_read - before)
    assert costs[0] == costs[1]


@pytest.mark.parametrize("call", ["Put", "Fork"])
async def test_large_work_that_dies_half_way_is_unseen_and_then_freed(engine, call):
    large, commits = os.urandom(13 << 20), []
    await engine.put("source", values={"x": large})

    async def die(commit):
        commits.append(commit)
        if len(commits) > 2:
            raise UnavailableError("the server was killed")

    engine.store.before_commit = die
    with pytest.raises(UnavailableError):
        await (
            engine.put("t", values={"x": large})
            if call == "Put"
            else engine.call("Fork", thread_id="source", target_thread_id="t")
        )
    engine.store.before_commit = None

    assert await stored_bytes(engine) > 2 << 20
    assert (await engine.call("Get", thread_id="t")).revision == 0
    assert await engine.thread_ids() == ["source"]
    await engine.wait(HOUR)
    await engine.sweep()
    assert await stored_bytes(engine) == 0


async def test_a_large_put_ends_although_another_replica_writes_between_all_its_commits(memory_engine):
    large, other, busy = os.urandom(17 << 20), memory_engine.replica(), []
    await memory_engine.put("t", "first")

    async def interfere(commit):
        if sum(map(len, commit.puts.values())) > 1 << 20:
            busy.append(commit)
            if len(busy) % 2 == 0:
                await other.put("t", values={"y": os.urandom(9000)}, namespace="other")

    memory_engine.store.before_commit = interfere
    await asyncio.wait_for(memory_engine.put("t", "large", {"x": large}), 120)
    assert await other.values("t") == {"x": large}
    assert len((await other.values("t", namespace="other"))["y"]) == 9000


@pytest.mark.parametrize("kind", [b"b", b"v", b"c"])
@pytest.mark.parametrize("damage", ["removed", "altered"])
async def test_a_missing_or_damaged_record_is_data_loss_and_never_an_empty_thread(engine, kind, damage):
    await engine.put("t", "1", {"x": os.urandom(200_000)})
    raw = await engine.raw("t")
    key, data = [record for record in raw.spans[0] if record[0][keys.PREFIX_BYTES :].startswith(kind)][-1]
    change = {"deletes": [key]} if damage == "removed" else {"puts": {key: data[:-1] + bytes([data[-1] ^ 1])}}
    assert await engine.store.commit(Commit(keys.thread(engine.tenant, "t"), raw.version, 1, raw.header, **change))

    for name, fields in [("Get", {}), ("List", {}), ("Fork", {"target_thread_id": "fork"})]:
        with pytest.raises(DataLossError):
            await engine.replica().call(name, thread_id="t", **fields)
    assert (await engine.call("Delete", thread_id="t")).deleted
