"""Processes that run one graph on a real saver, as a web service's workers do.

A turn appends `TURN:STAGE` to the state's `log` for each of `STAGES`, two of them from a subgraph. An order then waits
for an approval, and pays under a receipt. In LangGraph `log` is a delta channel, and `copy` is a plain one that gets
the same entries.

A worker reads one JSON request a line, works on all at once, and answers each with a line that has its `id` and an
`outcome`: "OK", "Stopped" or the class of an error. A request names its `thread`, and a `saver` with its `keep_last`.

    kind     takes                                    gives
    turn     turn, is_order, delay (ms a node)        log, copy
    resume                                            log, copy
    approve  checkpoint, perhaps revision             log, copy; before that the events of the paying node
    show                                              log, copy, checkpoint, revision, next, waits
    fork     target, scope

The first three take a `durability` and a `style`, and perhaps `stop_after` (ms). The events are "entered", and then
"paid" for a first attempt or "asked" for a later one, each with the idempotency `key`.
"""

import asyncio
import itertools
import json
import re
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[2]
STAGES = ["ask", "plan", "search", "read", "reply", "pay"]
JVM_GRAPHS = {"langgraph4j": "langgraph4j.LangGraph4jGraphs", "spring-ai-alibaba": "alibaba.AlibabaGraphs"}
RUNTIMES = ["langgraph-py", "langgraph-js", *JVM_GRAPHS]
PATIENCE_SECONDS = 120

_ids = itertools.count(1)


@dataclass(eq=False)
class Call:
    """A request and what came of it, by the harness's clock."""

    kind: str
    thread: str
    process: str
    started: float
    ended: float = 0.0
    outcome: str = ""
    request: dict = field(default_factory=dict)
    reply: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    shown: "Call | None" = None
    """For an approval: the read that the person saw."""

    def __str__(self):
        return f"{self.kind} {self.request.get('id')} on {self.thread} in {self.process}"


def _command(runtime, bug):
    if runtime == "langgraph-py":
        return [sys.executable, Path(__file__).with_name("worker.py"), bug]
    if runtime == "langgraph-js":
        return ["node", ROOT / "client/typescript/test/worker.mjs"]
    target = ROOT / "client/java" / runtime / "target"
    path = f"{target / 'classes'}:{target / 'test-classes'}:{(target / 'classpath.txt').read_text()}"
    main = ["io.github.checkpointd.testing.Worker", f"io.github.checkpointd.{JVM_GRAPHS[runtime]}"]
    return ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", path, *main]


class Worker:
    def __init__(self, runtime, replica, address, timeout, bug, folder):
        self.runtime, self.replica = runtime, replica
        self._command = [*_command(runtime, bug), address, str(timeout)]
        self._log = folder / f"{runtime}-{replica}.log"
        self._calls, self._waiting = {}, {}
        self._process = self._reader = None
        self.ready = asyncio.Event()

    @property
    def running(self):
        """The runs in flight."""
        return [call for call in self._waiting if call.kind in ("turn", "resume", "approve")]

    async def start(self):
        pipe = asyncio.subprocess.PIPE
        with self._log.open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(*self._command, stdin=pipe, stdout=pipe, stderr=log)
        self._reader = asyncio.create_task(self._read())
        await self._unless_it_ends(self.ready.wait(), "start")

    async def kill(self):
        self.ready.clear()
        if self._process and self._process.returncode is None:
            self._process.kill()
            await self._process.wait()
            await self._reader
        for call in list(self._waiting):
            self._end(call, {"outcome": "Killed"})

    async def call(self, kind, thread, **request):
        while not self.ready.is_set():
            await self.ready.wait()
        request |= {"id": next(_ids), "kind": kind, "thread": thread}
        call = Call(kind, thread, f"{self.runtime}/{self._process.pid}", time.monotonic(), request=request)
        self._calls[request["id"]], self._waiting[call] = call, asyncio.Event()
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        await self._unless_it_ends(self._waiting[call].wait(), f"answer {request}")
        return call

    async def _unless_it_ends(self, waiting, what):
        try:
            await asyncio.wait_for(waiting, PATIENCE_SECONDS)
        except TimeoutError:
            raise AssertionError(f"{self.runtime} did not {what}:\n{self._log.read_text()[-3000:]}") from None

    async def _read(self):
        async for line in self._process.stdout:
            if not (line.startswith(b"{") and line.endswith(b"\n")):
                continue  # A JVM's libraries log here too.
            message = json.loads(line)
            if message.get("event") == "ready":
                self.ready.set()
            elif "event" in message:
                self._calls[message["id"]].events.append(message | {"at": time.monotonic()})
            else:
                self._end(self._calls[message["id"]], message)
        for call in list(self._waiting) if self.ready.is_set() else []:
            self._end(call, {"outcome": "Crashed", "message": self._log.read_text()[-1000:]})

    def _end(self, call, reply):
        call.ended, call.reply = time.monotonic(), reply
        call.outcome = re.sub("(Error|Exception)$", "", reply["outcome"]) or "Error"
        self._waiting.pop(call).set()
