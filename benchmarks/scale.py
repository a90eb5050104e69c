"""What a call and a turn cost the server and its database, with the clients in processes of their own."""

import asyncio
import multiprocessing
import statistics
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import psutil

from benchmarks import workloads
from benchmarks.tables import STORES, print_header, print_row
from checkpointd import AsyncClient, Client
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import RemoteSaver
from tests.support.databases import KINDS, Database
from tests.support.servers import ServerProcess

PROCESSES, SECONDS = 2, 10
CALLERS, CHATS, TURNS = 64, 16, 20


class _Cost(NamedTuple):
    took: list[float]
    """The seconds of each call or turn."""
    calls: int
    server_seconds: float
    database_seconds: float
    server_bytes: int
    stored_bytes: int


def _calls(address: str, seconds: float) -> list[float]:
    """Each caller has a thread, and puts and gets 1 kB by turns."""
    took, deadline = list[float](), time.monotonic() + seconds

    async def call(client: AsyncClient, thread_id: str) -> None:
        revision = 0
        while (started := time.monotonic()) < deadline:
            saved = await client.put(thread_id, {"text": uuid.uuid4().hex * 32}, expected_revision=revision)
            revision, between = saved.revision, time.monotonic()
            assert await client.get(thread_id) == saved
            took.extend((between - started, time.monotonic() - between))

    async def run() -> None:
        async with AsyncClient(address) as client:
            await asyncio.gather(*(call(client, str(uuid.uuid4())) for _ in range(CALLERS)))

    asyncio.run(run())
    return took


def _turns(address: str, seconds: float) -> list[float]:
    """Chats of so many turns, one after the other."""
    took, deadline = list[float](), time.monotonic() + seconds

    async def chat(saver: RemoteSaver) -> None:
        agent = workloads.chat_agent(saver)
        while time.monotonic() < deadline:
            config = {"configurable": {"thread_id": (thread_id := str(uuid.uuid4()))}}
            for turn in range(TURNS if seconds > 1 else 1):
                started = time.monotonic()
                values = await agent.ainvoke(workloads.question(thread_id, turn), config)
                assert len(values["messages"]) == 4 * (turn + 1)
                took.append(time.monotonic() - started)

    async def run() -> None:
        async with RemoteSaver(address) as saver:
            await asyncio.gather(*(chat(saver) for _ in range(CHATS)))

    asyncio.run(run())
    return took


def _cpu_seconds(process_ids: Iterable[int]) -> float:
    parents = [psutil.Process(one) for one in process_ids]
    return sum(sum(one.cpu_times()[:4]) for parent in parents for one in (parent, *parent.children(recursive=True)))


def _cost(database: Database, pool: ProcessPoolExecutor, work: Callable[[str, float], list[float]]) -> _Cost:
    with ServerProcess(database.new_url()) as server, Client(server.address) as client:

        def counters() -> list[float]:
            info = client._session.connection.call("GetServerInfo", pb.GetServerInfoRequest()).result()
            cpu = _cpu_seconds([server.process.pid]), _cpu_seconds(one.process.pid for one in database.daemons)
            return [info.usage.calls, *cpu, sum(row.size_bytes for row in client.list_threads())]

        def run(seconds: float) -> list[float]:
            return [one for some in pool.map(work, [server.address] * PROCESSES, [seconds] * PROCESSES) for one in some]

        run(1)
        before, took = counters(), run(SECONDS)
        calls, own, its, stored = (after - earlier for after, earlier in zip(counters(), before, strict=True))
        return _Cost(took, int(calls), own, its, psutil.Process(server.process.pid).memory_info().rss, int(stored))


def measure(kinds: list[str]) -> None:
    plain, agents = list[_Cost](), list[_Cost]()
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as pool:
        for kind in kinds:
            with KINDS[kind](durable=True) as database:
                plain.append(_cost(database, pool, _calls))
                agents.append(_cost(database, pool, _turns))

    def rows(title: str, costs: list[_Cost], figures: dict[str, Callable[[_Cost], float]]) -> None:
        print_header(title, *(STORES[kind] for kind in kinds))
        figures = {"Calls per CPU-second of the server": lambda one: one.calls / one.server_seconds, **figures}
        for name, figure in figures.items():
            print_row(name, *(f"{value:,.{int(value < 100)}f}" if (value := figure(one)) else "" for one in costs))

    rows(
        f"{PROCESSES * CALLERS} plain callers",
        plain,
        {
            "Calls a second": lambda one: len(one.took) / SECONDS,
            "Their p99, ms": lambda one: 1000 * statistics.quantiles(one.took, n=100)[-1],
        },
    )
    rows(
        f"{PROCESSES * CHATS} chats",
        agents,
        {
            "Calls in a turn": lambda one: one.calls / len(one.took),
            "The server's CPU for a turn, ms": lambda one: 1000 * one.server_seconds / len(one.took),
            "The database's, ms": lambda one: 1000 * one.database_seconds / len(one.took),
            "Stored for a turn, kB": lambda one: one.stored_bytes / 1000 / len(one.took),
            "The server's memory, MB": lambda one: one.server_bytes / 1e6,
        },
    )
