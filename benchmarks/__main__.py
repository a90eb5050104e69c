"""Runs checkpointd and the stock savers by turns on durable databases, and prints the median round."""

import argparse
import asyncio
import gc
import statistics
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial

from langgraph.graph import MessagesState

from benchmarks import measures, savers, workloads
from benchmarks.measures import Seconds
from tests.support.databases import KINDS
from tests.support.servers import ServerProcess

FIGURES = ["late turn", "whole chat", "fleet", "history of 50", "early turn", "cold resume", "durable step"]
PARTS = ["chat", "steps", "fleet", "delta", "fork", "load"]


async def compare(kind: str, parts: list[str], rounds: int) -> None:
    with ExitStack() as stack:
        database = stack.enter_context(KINDS[kind](durable=True))
        # The stock Redis saver needs modules, so the stock PostgreSQL saver stands in for it.
        rival = stack.enter_context(KINDS["postgres"](durable=True)) if kind == "redis" else database
        server = stack.enter_context(ServerProcess(database.new_url()))
        openers = {"floor": savers.floor(), "stock": savers.stock(rival.url), "ours": savers.ours(server.address)}
        jobs: list[tuple[str, Callable[[], Awaitable[Seconds]]]] = []
        for name, opener in openers.items():
            if "chat" in parts:
                options = {"read_back": name != "floor", "whole_history": "fork" in parts}
                jobs.append((name, partial(measures.chat, opener, MessagesState, **options)))
            jobs += [(name, partial(getattr(measures, part), opener)) for part in ("steps", "fleet") if part in parts]
        if "delta" in parts:
            jobs.append(("stock with DeltaChannel", partial(measures.chat, openers["stock"], workloads.delta_state())))

        samples: dict[str, dict[str, list[float]]] = {}
        for _ in range(rounds):
            for name, job in jobs:
                gc.collect()
                for figure, seconds in (await job()).items():
                    samples.setdefault(figure, {}).setdefault(name, []).append(seconds)
        print_table(
            kind, {figure: {k: statistics.median(v) for k, v in row.items()} for figure, row in samples.items()}
        )
        for clients in (1, 16, 256) if "load" in parts else ():
            rate, p99 = await measures.load(server.address, clients)
            print(f"{clients} clients: {rate:,.0f} calls a second, p99 {1000 * p99:.1f} ms", flush=True)


def print_table(kind: str, medians: dict[str, dict[str, float]]) -> None:
    names = ["floor", "stock", "stock with DeltaChannel", "ours"]
    print(f"\n| {kind}, ms | {' | '.join(names)} | speed-up |\n|---|{'--:|' * (len(names) + 1)}")
    for figure in [*FIGURES, "whole history", "fork"]:
        if row := medians.get(figure):
            cells = [f"{1000 * row[name]:,.{0 if row[name] >= 0.1 else 1}f}" if name in row else "" for name in names]
            ratio = f"{row['stock'] / row['ours']:.1f}x" if {"stock", "ours"} <= row.keys() else ""
            print(f"| {figure} | {' | '.join(cells)} | {ratio} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--stores", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for kind in arguments.stores:
        asyncio.run(compare(kind, arguments.parts, arguments.rounds))


main()
