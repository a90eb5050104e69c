"""People who chat, press Stop, send twice, approve from several tabs and fork. Each keeps to threads of their own."""

import asyncio
import itertools
import random

from tests.runs.workers import JVM_GRAPHS

MIX = {"chat": 28, "order": 22, "stop_and_send": 22, "stop_and_resume": 8, "send_twice": 8, "look": 5, "fork": 7}
KEEP_LAST = 4
ACTIONS_IN_A_THREAD = 12


class User:
    def __init__(self, name, workers, seed, history, mix=MIX):
        self.name, self.workers, self.history, self.mix = name, workers, history, mix
        self.chance = random.Random(f"{seed}/{name}")
        self.numbers = itertools.count(1)
        self.threads = {}
        """Each with its keep-last."""
        self.stopping = False
        self.durations = {}
        """How long the last turn of each delay took, so that a stop falls inside a run on any machine."""

    async def run(self):
        while not self.stopping:
            self.thread = self.new_thread(self.chance.choice([0, KEEP_LAST]))
            for action in self.chance.choices(list(self.mix), self.mix.values(), k=ACTIONS_IN_A_THREAD):
                if not self.stopping:
                    await getattr(self, action)()
                    await asyncio.sleep(self.chance.uniform(0, 0.3))

    def new_thread(self, keep_last):
        thread = f"{self.name}-{next(self.numbers)}"
        self.threads[thread] = keep_last
        return thread

    def any_worker(self):
        return self.chance.choice([one for one in self.workers if one.ready.is_set()] or self.workers)

    async def call(self, kind, worker=None, shown=None, **request):
        keep_last, chance = self.threads[self.thread], self.chance
        request |= {"saver": f"keeping {keep_last}", "keep_last": keep_last, "style": chance.randrange(6)}
        request["durability"] = chance.choice(["async", "async", "sync", "exit"])
        call = await (worker or self.any_worker()).call(kind, self.thread, **request)
        call.shown = shown
        self.history.append(call)
        return call

    async def send(self, worker=None, *, is_order=False, stopped=False):
        delay = self.chance.choice([0, 0, 5, 20, 60, 150])
        seconds = self.durations.get(delay, 0.05 + 4 * delay / 1000)
        stop = {"stop_after": int(1000 * seconds * self.chance.random())} if stopped else {}
        call = await self.call("turn", worker, turn=f"m{next(self.numbers)}", delay=delay, is_order=is_order, **stop)
        if call.outcome == "OK":
            self.durations[delay] = call.ended - call.started
        return call

    async def chat(self):
        if (await self.send()).outcome != "OK":
            await self.recover()

    async def recover(self, worker=None):
        """The JVM runtimes cannot go on in a subgraph that has failed."""
        if self.workers[0].runtime not in JVM_GRAPHS and (shown := await self.look()).reply.get("next"):
            await self.call("resume", worker, shown)

    async def stop_and_send(self):
        worker = self.any_worker()
        await self.send(worker, stopped=True)
        await self.send(worker)

    async def stop_and_resume(self):
        worker = self.any_worker()
        await self.send(worker, stopped=True)
        await self.recover(worker)

    async def send_twice(self):
        await asyncio.gather(self.send(), self.later(self.send()))

    async def later(self, call):
        await asyncio.sleep(self.chance.choice([0, 0.01, 0.05]))
        return await call

    async def order(self):
        """Approves until the thread no longer waits, which outlasts the claim of a worker that was killed."""
        await self.send(is_order=True)
        while not self.stopping and (shown := await self.look()).reply.get("waits"):
            tabs = [self.approve(shown) for _ in range(self.chance.randint(1, 3))]
            if any(call.outcome == "OK" for call in await asyncio.gather(tabs[0], *map(self.later, tabs[1:]))):
                return
            await asyncio.sleep(self.chance.uniform(0, 1))

    def approve(self, shown):
        page = {key: shown.reply[key] for key in self.chance.choice([["checkpoint"], ["checkpoint", "revision"]])}
        stop = {"stop_after": self.chance.randrange(60)} if self.chance.random() < 0.15 else {}
        return self.call("approve", shown=shown, **page, **stop)

    def look(self):
        return self.call("show")

    async def fork(self):
        if not (await self.look()).reply.get("checkpoint"):
            return
        target, scope = self.new_thread(self.threads[self.thread]), self.chance.choice(["ancestors", "minimal"])
        if (await self.call("fork", target=target, scope=scope)).outcome == "OK":
            self.thread = target

    async def read_everything(self):
        """With a saver that has nothing cached."""
        patient = self.workers[-1]
        for thread in self.threads:
            self.history.append(await patient.call("show", thread, saver="cold", keep_last=0))
