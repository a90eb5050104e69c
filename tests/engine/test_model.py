"""Random calls on two replicas give what a small model gives."""

import copy
import random
from dataclasses import dataclass, field

import pytest

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.errors import AlreadyExistsError, ConflictError, NotFoundError
from tests.engine.harness import DAY, HOUR, content, value

THREADS = ["a", "b", "c/{*}"]
NAMESPACES = ["", "", "sub:1|x"]
TTL = 10 * HOUR


@dataclass
class Thread:
    revision: int = 0
    writer: str = ""
    expires: float = 0
    checkpoints: dict = field(default_factory=dict)  # (namespace, id) -> (parent, values), in commit order
    writes: dict = field(default_factory=dict)  # (namespace, id) -> (task, index) -> content

    def ids(self, namespace):
        return [one for space, one in reversed(self.checkpoints) if namespace in (None, space)]


class Trial:
    def __init__(self, engine, seed):
        self.random = random.Random(seed)
        self.replicas = [engine.replica(ttl=TTL * 10**6) for _ in range(2)]
        self.threads = {}
        self.revisions = {name: [0] for name in THREADS}
        self.answered = []
        self.now = self.count = 0

    async def call(self, name, **fields):
        return await self.random.choice(self.replicas).call(name, **fields)

    async def write(self, name, refusal, **fields):
        self.count += 1
        fields["request_id"] = f"request-{self.count}"
        if refusal:
            with pytest.raises(refusal):
                await self.call(name, **fields)
            return None
        answer = await self.call(name, **fields)
        self.answered.append((name, fields, copy.deepcopy(answer)))
        return answer

    def content(self):
        return self.random.choice([None, 7, "short", self.random.randbytes(self.random.choice([100, 9000, 70_000]))])

    def condition(self, name):
        thread = self.threads.get(name, Thread())
        writer = self.random.choice(["", "", "run-1", "run-2", thread.writer])
        expected = self.random.choice(
            [None, thread.revision, thread.revision, self.random.choice(self.revisions[name])]
        )
        accepted = (
            (not writer and expected is None) or (writer and writer == thread.writer) or expected == thread.revision
        )
        return pb.Condition(writer_id=writer, expected_revision=expected), None if accepted else ConflictError

    def written(self, name, revision, writer=""):
        assert max(self.revisions[name]) < revision < 2**53
        self.revisions[name].append(revision)
        thread = self.threads.setdefault(name, Thread())
        thread.revision, thread.writer, thread.expires = revision, writer, self.now + TTL
        return thread

    async def put(self, name):
        thread, namespace = self.threads.get(name, Thread()), self.random.choice(NAMESPACES)
        known = thread.ids(namespace)
        checkpoint_id = self.random.choice([*known[:1], *(f"{self.random.random():.8f}" for _ in range(8))])
        parent = self.random.choice([one for one in ["", "unknown", *known[:3]] if one != checkpoint_id])
        values = {key: self.content() for key in self.random.sample("xyz", 2)}
        condition, refusal = self.condition(name)
        stored = pb.Checkpoint(
            id=checkpoint_id, namespace=namespace, parent_id=parent, values={k: value(v) for k, v in values.items()}
        )
        refusal = refusal or (checkpoint_id in known and AlreadyExistsError)
        if answer := await self.write("Put", refusal, thread_id=name, checkpoint=stored, condition=condition):
            self.written(name, answer.revision, condition.writer_id).checkpoints[namespace, checkpoint_id] = (
                parent,
                values,
            )

    async def put_writes(self, name):
        if not (checkpoints := list(self.threads.get(name, Thread()).checkpoints)):
            return
        place, task_id = self.random.choice(checkpoints[-3:]), self.random.choice("pq")
        writes = [(self.random.choice([-1, 0, 1]), self.content()) for _ in range(2)]
        task = pb.TaskWrites(namespace=place[0], checkpoint_id=place[1], task_id=task_id)
        task.writes.extend(pb.Write(index=index, key="x", value=value(one)) for index, one in writes)
        condition, refusal = self.condition(name)
        if answer := await self.write("PutWrites", refusal, thread_id=name, writes=[task], condition=condition):
            slots = self.written(name, answer.revision, condition.writer_id).writes.setdefault(place, {})
            for index, one in writes:
                if index < 0 or (task_id, index) not in slots:
                    slots[task_id, index] = one

    async def delete(self, name):
        condition, refusal = self.condition(name)
        if (answer := await self.write("Delete", refusal, thread_id=name, condition=condition)) is not None:
            assert answer.deleted == bool(self.threads.pop(name, None))

    async def fork(self, name):
        source, target = self.threads.get(name, Thread()), self.random.choice(THREADS)
        point = self.random.choice(source.ids("") or ["none"])
        whole = self.random.random() < 0.3
        # Subgraphs without owners are left to the tests of Fork itself.
        if not whole and source.ids(NAMESPACES[-1]):
            return
        found = name in self.threads if whole else ("", point) in source.checkpoints
        refusal = AlreadyExistsError if target in self.threads else None if found else NotFoundError
        fields = {"scope": pb.FORK_SCOPE_THREAD} if whole else {"checkpoint_id": point}
        if answer := await self.write("Fork", refusal, thread_id=name, target_thread_id=target, **fields):
            path, at = set(), point
            while ("", at) in source.checkpoints:
                path.add(("", at))
                at = source.checkpoints["", at][0]
            fork = self.written(target, answer.thread.revision)
            fork.checkpoints = {place: one for place, one in source.checkpoints.items() if whole or place in path}
            fork.writes = copy.deepcopy(
                {place: one for place, one in source.writes.items() if place in fork.checkpoints}
            )
            if not whole and point != source.ids("")[0]:
                fork.writes.pop(("", point), None)

    async def prune(self, name):
        thread, keep = self.threads.get(name, Thread()), self.random.randint(1, 3)
        old = [(space, one) for space, one in thread.checkpoints if one not in thread.ids(space)[:keep]]
        answer = await self.write("Prune", None, thread_id=name, keep_last=keep)
        assert (answer.removed_checkpoints, answer.revision) == (len(old), thread.revision)
        for place in old:
            del thread.checkpoints[place]
            thread.writes.pop(place, None)

    async def retry(self, _):
        if self.answered:
            name, fields, answer = self.random.choice(self.answered)
            again = await self.call(name, **fields)
            if name == "Fork":  # where it came from is forgotten with the thread
                again.thread.forked_from.CopyFrom(answer.thread.forked_from)
            assert again == answer

    async def wait(self, _):
        self.now += 3 * HOUR
        await self.replicas[0].wait(3 * HOUR, self.replicas[1])
        self.answered = []
        self.threads = {name: thread for name, thread in self.threads.items() if thread.expires > self.now}

    async def sweep(self, _):
        await self.random.choice(self.replicas).sweep()

    async def compare(self, name):
        thread, engine = self.threads.get(name, Thread()), self.random.choice(self.replicas)
        namespace = self.random.choice([None, *NAMESPACES])
        size = self.random.choice([0, 2])
        listed = await engine.pages("List", "checkpoints", thread_id=name, namespace=namespace, page_size=size)
        assert [one.id for one in listed] == thread.ids(namespace)
        for one in listed:
            place = one.namespace, one.id
            assert (one.parent_id, {k: content(v) for k, v in one.values.items()}) == thread.checkpoints[place]
            writes = [
                ((task.task_id, write.index), content(write.value)) for task in one.writes for write in task.writes
            ]
            assert writes == sorted(thread.writes.get(place, {}).items(), key=lambda slot: slot[0])
        latest = await engine.call("Get", thread_id=name, namespace=namespace or "")
        assert (latest.revision, latest.checkpoint.id) == (thread.revision, [*thread.ids(namespace or ""), ""][0])
        assert sorted(await engine.thread_ids(page_size=size)) == sorted(self.threads)


@pytest.mark.parametrize("seed", range(3))
async def test_random_calls_give_what_the_model_gives_and_leave_nothing_behind(engine, seed):
    trial = Trial(engine, seed)
    actions = {
        "put": 12,
        "put_writes": 5,
        "delete": 3,
        "fork": 4,
        "prune": 2,
        "retry": 3,
        "wait": 1,
        "sweep": 2,
        "compare": 6,
    }
    for action in trial.random.choices(list(actions), list(actions.values()), k=250):
        await getattr(trial, action)(trial.random.choice(THREADS))
    for name in THREADS:
        await trial.compare(name)

    for _ in range(2):  # the threads expire, and then the answers that they leave
        await engine.wait(DAY)
        await engine.sweep()
    assert [(await engine.raw(name))[:4] for name in THREADS] == [(0, b"", {}, [[]])] * len(THREADS)
    assert await engine.index() == []
