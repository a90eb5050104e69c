"""A prune goes in pieces, and another replica writes between any two of its calls to the database."""

import asyncio
import gc
import itertools
import random

import pytest

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.cleanup import checkpoints, pieces, values
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.values import write
from checkpointd_server.errors import NotFoundError, UnavailableError, ValueNotHeldError
from checkpointd_server.stores.base import Commit
from tests.engine.harness import HOUR, Engine, WatchedStore


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    for module in (checkpoints, values):
        monkeypatch.setattr(module, "PIECE_RECORDS", 6)
    monkeypatch.setattr(checkpoints, "COMMIT_RECORDS", 6)
    monkeypatch.setattr(pieces, "SMALL_TREE", 3)
    monkeypatch.setattr(values, "_WAIT_SECONDS", 0)
    monkeypatch.setattr(write, "COMMIT_RECORDS", 2)


class Interrupted(WatchedStore):
    """Runs `meanwhile` before each call."""

    def __init__(self, store, meanwhile):
        super().__init__(store)
        self._meanwhile = meanwhile

    async def read(self, *arguments, **options):
        await self._meanwhile()
        return await super().read(*arguments, **options)

    async def commit(self, commit):
        await self._meanwhile()
        return await super().commit(commit)


class Writer:
    """It names and copies old values, branches from old checkpoints, and lets writes overtake their checkpoint."""

    def __init__(self, engine, chance):
        self.engine, self.chance = engine, chance
        self.held, self.states, self.written, self.logs = {}, {}, {}, {}
        self.head = ""

    def value(self, kind):
        old = self.chance.choice(list(self.held)) if self.held else None
        if old and kind == "named":
            return self.held[old], pb.Value(id=old), []
        chunks = [self.chance.randbytes(60) for _ in range(self.chance.randint(1, 3))]
        copied = self.held[old][-120:] if old and kind == "copied" else b""
        part = pb.Part(chunks=chunks)
        if copied:
            part.source_id, part.offset, part.length = old, len(self.held[old]) - len(copied), len(copied)
        return copied + b"".join(chunks), pb.Value(id=b"\x01"), [pb.Definition(id=b"\x01", parts=[part])]

    async def step(self, kind="new", parent=None, writes_to=None):
        data, value, definitions = self.value(kind)
        name, parent = f"c{len(self.states)}", self.head if parent is None else parent
        request = {"thread_id": "t", "definitions": definitions}
        try:
            if writes_to:
                task = pb.TaskWrites(checkpoint_id=writes_to, task_id=data.hex(), writes=[{"key": "w", "value": value}])
                answer = await self.engine.call("PutWrites", writes=[task], **request)
                self.written[writes_to, task.task_id] = data
            else:
                checkpoint = pb.Checkpoint(id=name, parent_id=parent, run_id=f"r{len(self.states) // 4}")
                checkpoint.values["x"].CopyFrom(value)
                if is_delta := parent and self.chance.random() < 0.6:
                    checkpoint.delta_keys.append("log")
                else:
                    checkpoint.values["log"].data = name.encode()
                answer = await self.engine.call("Put", checkpoint=checkpoint, **request)
                self.states[name], self.head = data, name
                self.logs[name] = self.logs[parent] if is_delta else name
        except (ValueNotHeldError, NotFoundError):
            return
        if definitions:
            self.held[answer.value_id_prefix + b"\x01"] = data

    async def anything(self):
        kind, old = self.chance.choice(["new", "named", "copied"]), self.chance.choice(list(self.states))
        place = self.chance.choices(
            [{}, {"parent": old}, {"writes_to": self.head}, {"writes_to": f"c{len(self.states)}"}, {"writes_to": old}],
            [20, 2, 6, 3, 1],
        )[0]
        await self.step(kind, **place)

    async def check(self):
        """All that can be read is right, and so is each value that can still be named."""
        for one in await self.engine.pages("List", "checkpoints", thread_id="t"):
            assert one.values["x"].data == self.states[one.id]
            assert all(task.writes[0].value.data == self.written[one.id, task.task_id] for task in one.writes)
            if one.delta_keys:
                chain = await self.engine.pages(
                    "ListDeltas", "ancestors", thread_id="t", checkpoint_id=one.id, keys=["log"]
                )
                assert chain[-1].values["log"].data.decode() == self.logs[one.id]
        assert (await self.engine.call("Get", thread_id="t")).checkpoint.id == self.head


@pytest.mark.parametrize("seed", range(25))
async def test_what_is_written_during_a_prune_stays_whole_and_all_else_is_freed_in_the_end(memory_engine, seed):
    chance = random.Random(seed)
    writer, writes_left = Writer(memory_engine, chance), itertools.count(25, -1)
    await writer.step()
    for _ in range(40):
        await writer.anything()

    async def meanwhile():
        if chance.random() < 0.2 and next(writes_left) > 0:
            await writer.anything()
            await writer.check()

    pruner = Engine(Interrupted(memory_engine.store, meanwhile))
    for _ in range(10):
        try:
            await pruner.call("Prune", thread_id="t", keep_last=chance.choice([1, 5]), request_id="once")
            break
        except UnavailableError:
            continue
    await writer.check()
    assert len(await memory_engine.ids("t")) < 40

    await memory_engine.put("t", "last", {"x": 1})
    await memory_engine.wait(HOUR)
    await memory_engine.call("Prune", thread_id="t", keep_last=1)
    await memory_engine.sweep()
    (row,), (records,) = (await memory_engine.call("ListThreads")).threads, (await memory_engine.raw("t")).spans
    assert (row.checkpoint_count, len(records)) == (1, 2)
    assert row.size_bytes == sum(len(key) + len(value) for key, value in records)


@pytest.mark.parametrize("lasts", [1, 2, 3, 4])
@pytest.mark.parametrize("begins", range(20))
async def test_a_write_in_several_commits_is_whole_wherever_it_falls_into_a_prune(memory_engine, begins, lasts):
    for name in "abc":
        await memory_engine.put("t", name, {"x": name * 9000})
    slow, calls, chunks = Engine(WatchedStore(memory_engine.store)), itertools.count(), [b"1" * 60, b"2" * 60]
    has_staged, may_end = asyncio.Event(), asyncio.Event()

    async def hold_the_last_commit(commit):
        if commit.header and not any(key[keys.PREFIX_BYTES] == ord("b") for key in commit.puts):
            has_staged.set()
            await may_end.wait()

    async def put():
        checkpoint = pb.Checkpoint(id="large", values={"x": pb.Value(id=b"1")})
        definitions = [pb.Definition(id=b"1", parts=[pb.Part(chunks=chunks)])]
        await slow.call("Put", thread_id="t", checkpoint=checkpoint, definitions=definitions)

    async def meanwhile():
        if (number := next(calls)) == begins:
            puts.append(asyncio.create_task(put()))
            await has_staged.wait()
        elif number == begins + lasts:
            may_end.set()
            await puts[0]

    puts, slow.store.before_commit = [], hold_the_last_commit
    await Engine(Interrupted(memory_engine.store, meanwhile)).call("Prune", thread_id="t", keep_last=1)
    may_end.set()
    await (puts[0] if puts else put())
    assert (await memory_engine.call("Get", thread_id="t")).checkpoint.values["x"].data == b"".join(chunks)


@pytest.mark.parametrize("call", [("PlaceHold", {"reason": "case"}), ("Tag", {"name": "x", "checkpoint_id": "0"})])
async def test_a_hold_or_a_tag_that_comes_during_a_prune_keeps_what_is_left(memory_engine, call):
    for number in range(20):
        await memory_engine.put("t", str(number))

    async def meanwhile():
        (row,) = (await memory_engine.call("ListThreads")).threads
        if row.checkpoint_count < 15 and not (row.tags or row.HasField("hold")):
            await memory_engine.call(call[0], thread_id="t", **call[1])

    await memory_engine.call("UpdateThread", thread_id="t", changes={"retention": {"keep_last": 1}})
    await Engine(Interrupted(memory_engine.store, meanwhile)).sweep()
    left = await memory_engine.ids("t")
    assert left == ["19", "0"] if call[0] == "Tag" else 10 < len(left) < 15


@pytest.mark.parametrize("calls_before", range(1, 8))
async def test_a_failover_that_loses_writes_during_a_sweep_costs_none_that_come_after_it(memory_engine, calls_before):
    thread, calls = keys.thread(memory_engine.tenant, "t"), itertools.count()
    for name in "abcde":
        await memory_engine.put("t", name, {"x": name * 9000})
    await memory_engine.call("UpdateThread", thread_id="t", changes={"retention": {"keep_last": 100}})
    earlier = await memory_engine.raw("t")
    await memory_engine.put("t", "lost", {"x": "l" * 9000})

    async def meanwhile():
        if next(calls) == calls_before:
            now = await memory_engine.raw("t")
            lost = list(dict(now.spans[0]).keys() - dict(earlier.spans[0]).keys())
            assert await memory_engine.store.commit(Commit(thread, now.version, 1, earlier.header, deletes=lost))
            await memory_engine.put("t", "new", {"x": "n" * 9000})

    await Engine(Interrupted(memory_engine.store, meanwhile)).sweep()
    assert await memory_engine.values("t") == {"x": "n" * 9000}


async def test_many_runs_are_removed_in_pieces_and_the_thread_is_as_before_them(memory_engine):
    for number in range(30):
        await memory_engine.put("t", str(number), {"n": number}, run_id=f"run {number // 3}")
    answer = await memory_engine.call("Prune", thread_id="t", run_ids=[f"run {number}" for number in range(2, 10)])

    assert answer.removed_checkpoints == 24
    assert await memory_engine.values("t") == {"n": 5}
    assert [await memory_engine.thread_ids(run_id=f"run {number}") for number in range(10)] == [["t"]] * 2 + [[]] * 8


async def test_a_large_keep_last_is_not_applied_at_each_sweep(memory_engine):
    engine = memory_engine.replica(keep_last=2000)
    for first in range(0, 2100, 100):
        *earlier, last = (pb.Checkpoint(id=str(number)) for number in range(first, first + 100))
        await engine.call("Put", thread_id="t", earlier=earlier, checkpoint=last)
    engine.store.records_read = 0
    await engine.wait(5)
    await engine.sweep()
    assert engine.store.records_read == 0

    await engine.wait(6)
    await engine.sweep()
    assert len(await engine.ids("t")) == 2000


async def test_the_answers_kept_for_retries_are_freed_in_pieces_each_in_its_time(memory_engine, monkeypatch):
    monkeypatch.setattr("checkpointd_server.engine.sweeper.PIECE_RECORDS", 6)
    for age in ("old", "young"):
        for number in range(20):
            await memory_engine.write("t", "c", [(0, "k", 1)], task_id=f"{age} {number}")
            await memory_engine.call("Withdraw", thread_id="t", request_ids=[f"{age} {number}"])
        await memory_engine.wait(HOUR / 6)
    assert (await memory_engine.sweep()).records == 80
    await memory_engine.wait(HOUR / 6)
    assert (await memory_engine.sweep()).records == 80


async def test_the_collector_is_as_before_once_a_large_tree_has_been_freed(memory_engine, monkeypatch):
    monkeypatch.setattr("checkpointd_server.engine.history.tree.SMALL_TREE", 3)
    for number in range(5):
        await memory_engine.put("t", str(number))
    usual, seen = gc.get_threshold(), set()

    async def look():
        seen.add(gc.get_threshold())

    await Engine(Interrupted(memory_engine.store, look)).call("Fork", thread_id="t", target_thread_id="fork")
    assert seen > {usual}
    async with asyncio.timeout(60):
        while gc.get_threshold() != usual:
            await asyncio.sleep(0.01)
