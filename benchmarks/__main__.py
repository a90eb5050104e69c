"""Runs checkpointd and the stock savers by turns on durable databases, and prints the median round."""

import argparse
import asyncio
import gc
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from langgraph.graph import MessagesState

from benchmarks import java, measures, report, savers, scale, served, stalls, typescript, workloads
from benchmarks.measures import Seconds
from benchmarks.report import DELTA, Medians, Samples
from benchmarks.savers import Opener
from tests.support.databases import KINDS
from tests.support.servers import ServerProcess

RUNTIMES = {"typescript": typescript, "java": java}
PARTS = ["served", "chat", "steps", "fleet", "delta", "fork", *RUNTIMES, "scale", "stalls"]

Job = tuple[str, Callable[[], Awaitable[Seconds]]]


def jobs(openers: dict[str, Opener], parts: list[str], is_first_round: bool) -> Iterator[Job]:
    """The savers do each workload one after the other, so that a slow minute of the machine hits them alike."""
    if "chat" in parts:
        whole_history = "fork" in parts and is_first_round  # it takes longer than all the rest
        for name, opener in openers.items():
            yield (
                name,
                partial(measures.chat, opener, MessagesState, read_back=name != "floor", whole_history=whole_history),
            )
    if "delta" in parts:
        yield DELTA, partial(measures.chat, openers["stock"], workloads.delta_state(), history=False)
    for part in ("steps", "fleet"):
        if part in parts:
            yield from ((name, partial(getattr(measures, part), opener)) for name, opener in openers.items())


async def in_python(openers: dict[str, Opener], parts: list[str], rounds: int) -> Samples:
    samples: Samples = {}
    for number in range(rounds):
        for name, job in jobs(openers, parts, number == 0):
            gc.collect()
            for figure, seconds in (await job()).items():
                samples.setdefault(figure, {}).setdefault(name, []).append(seconds)
    return samples


@contextmanager
def databases(kind: str) -> Iterator[tuple[str, str]]:
    """Gives the address of a server on such a store, and the URL for the stock saver."""
    with ExitStack() as stack:
        database = stack.enter_context(KINDS[kind](durable=True))
        # The stock Redis saver needs modules, so the stock PostgreSQL saver stands in for it.
        rival = stack.enter_context(KINDS["postgres"](durable=True)) if kind == "redis" else database
        yield stack.enter_context(ServerProcess(database.new_url())).address, rival.url


def serve_turns(kinds: list[str], rounds: int) -> None:
    tables: dict[str, dict[str, Samples]] = {"ainvoke": {}, "invoke": {}}
    for kind in kinds:
        with databases(kind) as (address, url):
            for call, stock in (("ainvoke", savers.stock), ("invoke", savers.blocking_stock)):
                openers = {"floor": savers.floor(), "stock": stock(url), "ours": savers.ours(address)}
                tables[call][kind] = asyncio.run(served.measure(openers, rounds, blocking=call == "invoke"))
    for call, by_store in tables.items():
        served.print_table(f"Python, `{call}`", by_store)
    with ExitStack() as stack:  # The other languages have one stock saver each, beside ours on all the stores.
        url = stack.enter_context(KINDS["postgres"](durable=True)).url
        stores = {kind: stack.enter_context(KINDS[kind](durable=True)).new_url() for kind in kinds}
        addresses = {kind: stack.enter_context(ServerProcess(store)).address for kind, store in stores.items()}
        for runtime in RUNTIMES.values():
            for title, samples in runtime.served(addresses, url, served.TURNS).items():
                by_store = {kind: {name: row | {"ours": row[kind]} for name, row in samples.items()} for kind in kinds}
                served.print_table(title, by_store)


def compare(kind: str, parts: list[str], rounds: int) -> Medians:
    """Gives the figures of LangGraph for Python."""
    with databases(kind) as (address, url):
        openers = {"floor": savers.floor(), "stock": savers.stock(url), "ours": savers.ours(address)}
        medians = report.medians(asyncio.run(in_python(openers, parts, rounds)))
        report.print_table(kind, medians)
    for part, runtime in RUNTIMES.items():
        if part in parts and kind in runtime.STORES:
            with KINDS[kind](durable=True) as database, ServerProcess(database.new_url()) as server:
                for title, samples in runtime.measure(server.address, database.url, rounds).items():
                    report.print_table(f"{title}, {kind}", report.medians(samples))
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--stores", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the time of each turn of the chat, as SVG")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if arguments.plot and "chat" not in arguments.parts:
        parser.error("--plot needs the part chat")
    if "served" in arguments.parts:
        serve_turns(arguments.stores, arguments.rounds)
    by_store = {kind: compare(kind, arguments.parts, arguments.rounds) for kind in arguments.stores}
    if arguments.plot:
        report.plot(by_store, arguments.plot)
    if "scale" in arguments.parts:
        scale.measure(arguments.stores)
    if "stalls" in arguments.parts:
        for kind in arguments.stores:
            stalls.measure(kind)


if __name__ == "__main__":
    main()
