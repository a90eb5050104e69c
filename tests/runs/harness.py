"""One run of the harness: users on real savers under faults, and then the verdict."""

import asyncio
import itertools
import json
import random
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass

from checkpointd import Client
from tests.robustness.deployment import REPLICAS, deploy, faults_of
from tests.robustness.launcher import RUN_BUGS
from tests.runs import checker
from tests.runs.rollback import roll_back
from tests.runs.users import MIX, User
from tests.runs.workers import JVM_GRAPHS, PATIENCE_SECONDS, Worker

TIMEOUTS = (2, 60)
"""In seconds, for the workers of each replica. The first give up in a longer outage, and the second wait it out."""
USERS_PER_RUNTIME = 2


@dataclass
class Report:
    history: list
    faults: Counter
    violations: list
    rolled_back: int
    seconds: float

    def count(self, kind=None, outcome=None, runtime=""):
        return sum(
            kind in (None, call.kind) and outcome in (None, call.outcome) and call.process.startswith(runtime)
            for call in self.history
        )

    @property
    def payments(self):
        return Counter(one["event"] for call in self.history for one in call.events)

    def __str__(self):
        lines = [f"{self.seconds:.0f} s, {self.faults.total()} faults: {dict(self.faults)}"]
        for kind in ("turn", "resume", "approve", "fork", "show"):
            lines.append(f"{kind}: {dict(Counter(call.outcome for call in self.history if call.kind == kind))}")
        returned = (call for call in self.history if (call.kind, call.outcome) == ("turn", "OK"))
        lines.append(f"turns that returned: {dict(Counter(call.process.partition('/')[0] for call in returned))}")
        lines.append(f"paying node: {dict(self.payments)}")
        return "\n".join([*lines, f"returned and rolled back: {self.rolled_back}"])


def plan(store, runtimes, chance):
    """Each kind of fault once, and then rounds in which those that are dear to mend come less often."""
    kinds = [*faults_of(store), "roll_back", *runtimes]
    yield from chance.sample(kinds, len(kinds))
    deck = [kind for kind in kinds for _ in range(1 if kind in JVM_GRAPHS else 6 if kind == "roll_back" else 3)]
    while True:
        yield from chance.sample(deck, len(deck))


async def run(store, folder, *, seed, runtimes, turns, faults, only=None, mix=MIX, bug="none"):
    """Goes on until so many turns have returned, with the faults spread among them. `only` is the one kind to use.

    The seed fixes the users' choices and the faults. Their timing is the machine's.
    """
    history, rollbacks, struck, chance = [], [], Counter(), random.Random(seed)
    async with deploy(store, bug if bug in RUN_BUGS else "none") as deployment, AsyncExitStack() as stack:
        workers = [
            Worker(runtime, replica, deployment.addresses[replica], TIMEOUTS[replica], bug, folder)
            for runtime in runtimes
            for replica in range(REPLICAS)
        ]
        for worker in workers:
            stack.push_async_callback(worker.kill)
        await asyncio.gather(*(worker.start() for worker in workers))
        users = [
            User(f"{runtime}-{number}", [one for one in workers if one.runtime == runtime], seed, history, mix)
            for runtime in runtimes
            for number in range(USERS_PER_RUNTIME * (3 if len(runtimes) == 1 else 1))
        ]
        tasks, started = [asyncio.create_task(user.run()) for user in users], time.monotonic()
        for task in tasks:
            stack.callback(task.cancel)

        def returned(runtime=""):
            return sum((c.kind, c.outcome) == ("turn", "OK") and c.process.startswith(runtime) for c in history)

        async def until(condition, every=0.05):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while not condition():
                    assert not [task.result() for task in tasks if task.done()]
                    assert all(one.process.poll() in (None, -signal.SIGKILL) for one in deployment.servers), "a crash"
                    await asyncio.sleep(every)

        async def progress(goal):
            goal = max(goal, returned() + 3)
            while (done := returned()) < goal:
                await until(lambda: returned() > done)

        async def strike(kind):
            replica = chance.randrange(REPLICAS)
            lasts = TIMEOUTS[0] + 0.5 if chance.random() < 0.1 else chance.uniform(0.1, 0.5)
            victims = [
                one for one in workers if one.replica == replica and (kind == one.runtime or kind not in runtimes)
            ]
            # Half of the kills aim at a payment. On a busy machine, a worker can go long without winning one.
            aims_until = time.monotonic() + (20 if kind in runtimes and chance.random() < 0.5 else 0)
            await until(
                lambda: any(call.events or time.monotonic() > aims_until for one in victims for call in one.running),
                0.005,
            )
            if kind in runtimes:
                await asyncio.sleep(chance.uniform(0, 0.02))
                await victims[0].kill()
                await victims[0].start()
            elif kind == "roll_back":
                rollbacks.append(await roll_back(deployment, chance.uniform(0.1, 0.4)))
            else:
                async with getattr(deployment, kind)(replica):
                    await asyncio.sleep(lasts)
            struck[f"kill {kind}" if kind in runtimes else kind] += 1

        planned = [only] * faults if only else list(itertools.islice(plan(store, runtimes, chance), faults))
        await until(lambda: all(map(returned, runtimes)))
        for number, kind in enumerate(planned, 1):
            await progress(turns * number // (faults + 1))
            await strike(kind)
        await progress(turns)
        for user in users:
            user.stopping = True
        await asyncio.gather(*tasks)
        if faults:
            await deployment.crash_everything()
        last = len(history)
        await asyncio.gather(*(user.read_everything() for user in users))
        violations, rolled_back = checker.check(history, rollbacks)
        violations += [("error", f"{call} gave {call.outcome}") for call in history[last:] if call.outcome != "OK"]
        violations += await asyncio.to_thread(_broken_chains, deployment.servers[0].address, users)
    with (folder / "history.jsonl").open("w") as file:
        for one in [*history, *rollbacks]:
            print(json.dumps(one._asdict() if one in rollbacks else vars(one), default=str), file=file)
    return Report(history, struck, violations, rolled_back, time.monotonic() - started)


def _broken_chains(address, users):
    """A later snapshot can hide a hole from the head, so each checkpoint must also follow the one before it."""
    broken = []
    with Client(address) as client:
        for thread in (thread for user in users for thread in user.threads):
            for child, parent in itertools.pairwise(client.list(thread, state=False)):
                if child.parent_id != parent.id:
                    broken.append(("hole", f"{thread}: checkpoint {child.id} does not follow {parent.id}"))
    return broken
