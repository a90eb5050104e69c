"""One run: traffic under faults, and then the verdict on its history."""

import asyncio
import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tests.robustness.deployment import REPLICAS, deploy, faults_of
from tests.robustness.traffic import ATTEMPT_SECONDS, PATIENCE_SECONDS, Traffic
from tests.support.programs import TOOLS, program


@dataclass
class Report:
    outcomes: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    hits: Counter = field(default_factory=Counter)
    """The faults that broke a write in flight, or held it up until they were mended."""
    copies: int = 0
    """The puts that were accepted with a part of a value that the thread already held."""
    item_writes: Counter = field(default_factory=Counter)
    """The outcomes of the writes to long-term memory."""
    torn: list = field(default_factory=list)
    rejected: list = field(default_factory=list)

    def __str__(self):
        faults = ", ".join(f"{kind} {self.hits[kind]}/{count}" for kind, count in sorted(self.faults.items()))
        return (
            f"{self.outcomes.total()} operations {dict(self.outcomes.most_common())}, {self.copies} copies\n"
            f"of those, writes of items: {dict(self.item_writes.most_common())}\n"
            f"{self.faults.total()} faults (hit a write in flight/all): {faults}"
        )


@cache
def checker():
    binary, go = TOOLS / "checker", shutil.which("go") or program("go")
    environment = os.environ | {"CGO_ENABLED": "0"}
    command = [go, "build", "-buildvcs=false", "-o", binary, "."]
    subprocess.run(command, cwd=Path(__file__).with_name("checker"), env=environment, check=True)
    return binary


def check(history, folder, timeout="5m"):
    """A line for each thread or namespace that the model rejects, or on which the checker gives up."""
    path = folder / "history.jsonl"
    path.write_text("".join(json.dumps(op) + "\n" for op in history))
    return subprocess.run([checker(), path, timeout], stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


async def run(name, folder, *, seed, operations, faults=0, seconds=0, bug="none"):
    """Goes on until it has had so many operations, faults and seconds, and each kind of fault has hit a write.

    The seed fixes the clients' choices and the faults. Their timing is the machine's.
    """
    report, chance = Report(), random.Random(seed)
    checker()
    async with deploy(name, bug) as deployment:
        traffic = Traffic(deployment.addresses, seed)
        report.outcomes, report.torn = traffic.outcomes, traffic.torn
        clients = asyncio.create_task(traffic.run())

        async def until(condition, every=0.02):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while not condition():
                    assert not clients.done(), clients.result()
                    assert all(one.process.poll() in (None, -signal.SIGKILL) for one in deployment.servers), "a crash"
                    await asyncio.sleep(every)

        async def progress(goal):
            """Each replica must come back by itself."""
            before = traffic.written.copy()
            await until(lambda: all(traffic.written[n] > before[n] + 2 for n in range(REPLICAS)))
            while (done := traffic.outcomes.total()) < goal:
                await until(lambda: traffic.outcomes.total() > done, 0.05)

        async def strike(kind):
            replica = chance.randrange(REPLICAS)
            # Some outlast the clients' deadline, a lease and a thread's time to live.
            lasts = ATTEMPT_SECONDS + 0.5 if chance.random() < 0.1 else chance.uniform(0.1, 0.7)
            await deployment.take_aim(kind)
            await until(lambda: any(attempt.replica == replica for attempt in traffic.writing), 0.001)
            struck = [attempt for attempt in traffic.writing if attempt.replica == replica]
            async with getattr(deployment, kind)(replica):
                await asyncio.sleep(lasts)
                mended = time.monotonic_ns()
            await until(lambda: all(attempt.ended for attempt in struck))
            report.faults[kind] += 1
            report.hits[kind] += any(not attempt.answered or attempt.ended > mended for attempt in struck)

        try:
            await progress(0)
            started, kinds, planned = time.monotonic(), faults_of(name), []
            while faults and report.faults.total() < faults + 5 * len(kinds):
                possible = [kind for kind in kinds if kind != "fail_over" or deployment.can_fail_over]
                if report.faults.total() >= faults:
                    possible = [kind for kind in possible if not report.hits[kind]]
                if not possible:
                    break
                planned = [kind for kind in planned if kind in possible] or chance.sample(possible, len(possible))
                await progress(operations * min(report.faults.total() + 1, faults) // (faults + 1))
                await strike(planned.pop())
            await progress(operations)
            await asyncio.sleep(started + seconds - time.monotonic())
            traffic.stopping = True
            await clients
            if faults:
                await deployment.crash_everything()
            await traffic.read_everything()
            report.copies = traffic.copies
            report.item_writes.update(op["outcome"] for op in traffic.history if op["kind"] == "write items")
        finally:
            clients.cancel()
            await traffic.close()
    if name != "redis-failover":  # it can lose the last writes, so it promises only that no thread is torn
        report.rejected = check(traffic.history, folder)
    return report
