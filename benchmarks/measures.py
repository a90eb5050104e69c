"""What is timed. Each measure checks what it reads back, and gives seconds by name."""

import asyncio
import statistics
import time
import uuid
from collections.abc import Awaitable
from typing import Any, TypeVar

from benchmarks import workloads
from benchmarks.savers import Opener
from checkpointd.langgraph import RemoteSaver

T = TypeVar("T")
Seconds = dict[str, float]

TURNS = 200
HISTORY = 50
STEPS = 500
CONVERSATIONS = 64


async def _timed(work: Awaitable[T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = await work
    return time.perf_counter() - start, result


def _new_config() -> dict[str, Any]:
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


async def _talk(agent: Any, config: dict[str, Any], turns: int) -> tuple[list[float], Any]:
    took = []
    for turn in range(turns):
        seconds, values = await _timed(
            agent.ainvoke(workloads.question(config["configurable"]["thread_id"], turn), config)
        )
        assert len(values["messages"]) == 4 * (turn + 1)
        took.append(seconds)
    return took, values


async def chat(
    opener: Opener, state: type, *, read_back: bool = True, history: bool = True, whole_history: bool = False
) -> Seconds:
    config = _new_config()
    async with opener() as saver:
        took, values = await _talk(workloads.chat_agent(saver, state), config, TURNS)
    figures = {
        "late turn": statistics.median(took[-10:]),
        "whole chat": sum(took),
        "early turn": statistics.median(took[1:11]),
    }
    figures |= {f"turn {turn}": seconds for turn, seconds in enumerate(took, 1)}
    if not read_back:
        return figures
    async with opener() as saver:
        agent = workloads.chat_agent(saver, state)
        await agent.aget_state(_new_config())  # connects
        figures["cold resume"], snapshot = await _timed(agent.aget_state(config))
        assert snapshot.values == values
        if not history:
            return figures

        async def lengths(limit: int | None) -> list[int]:
            return [
                len(past.values.get("messages", ())) async for past in agent.aget_state_history(config, limit=limit)
            ]

        figures["history of 50"], found = await _timed(lengths(HISTORY))
        assert len(found) == HISTORY and found == sorted(found, reverse=True)
        if isinstance(saver, RemoteSaver):
            figures["fork"], fork = await _timed(saver.afork(config, uuid.uuid4()))
            assert (await agent.aget_state(fork)).values == values
        elif whole_history:
            figures["whole history"], found = await _timed(lengths(None))
            assert len(found) == 5 * TURNS
    return figures


async def steps(opener: Opener) -> Seconds:
    async with opener() as saver:
        graph, config = workloads.counter(saver, STEPS), _new_config() | {"recursion_limit": 2 * STEPS}
        await graph.aget_state(config)
        seconds, _ = await _timed(graph.ainvoke({"count": 0}, config, durability="sync"))
        assert (await graph.aget_state(config)).values == {"count": STEPS}
    return {"durable step": seconds / STEPS}


async def fleet(opener: Opener) -> Seconds:
    async with opener() as saver:
        agent = workloads.chat_agent(saver)
        seconds, _ = await _timed(asyncio.gather(*(_talk(agent, _new_config(), 10) for _ in range(CONVERSATIONS))))
    return {"fleet": seconds}
