"""What a saver adds to a turn of `create_agent` whose model and tool take time."""

import statistics
import time
import uuid
from contextlib import AsyncExitStack
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks import workloads
from benchmarks.report import Samples
from benchmarks.savers import Opener
from benchmarks.tables import STORES, print_header, print_row

MODEL_SECONDS, TOOL_SECONDS = 0.05, 0.02
FIGURES = {"early turn": (2, False), "late turn": (200, False), "cold turn": (200, True)}
"""How many turns came before, and whether a new saver serves each."""
TURNS, _WARM_UP = 10, 2


def _reply(latest: BaseMessage) -> AIMessage:
    if latest.type == "tool":
        return AIMessage(workloads.text(latest.content[:40], workloads.ANSWER_BYTES))
    return AIMessage(
        "", tool_calls=[{"id": uuid.uuid4().hex, "name": "search", "args": {"query": latest.content[:60]}}]
    )


class _Model(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> "_Model":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        time.sleep(MODEL_SECONDS)
        return ChatResult(generations=[ChatGeneration(message=_reply(messages[-1]))])


def search(query: str) -> str:
    """Finds a page."""
    time.sleep(TOOL_SECONDS)
    return workloads.text(query, workloads.RESULT_BYTES)


def _past_turn(thread_id: str, turn: int) -> dict[str, Any]:
    (asked,) = workloads.question(thread_id, turn)["messages"]
    call = _reply(asked)
    result = ToolMessage(workloads.text(turn, workloads.RESULT_BYTES), tool_call_id=call.tool_calls[0]["id"])
    return {"messages": [asked, call, result, _reply(result)]}


async def turns(
    openers: dict[str, Opener], past: int, cold: bool, count: int = TURNS, *, blocking: bool = False
) -> dict[str, list[float]]:
    """The seconds of each saver's turns. They take turns, so a slow second of the machine hits them alike."""

    async def call(graph: Any, name: str, *arguments: Any, **options: Any) -> Any:
        result = getattr(graph, name if blocking else f"a{name}")(*arguments, **options)
        return result if blocking else await result

    agent = create_agent(_Model(), [search], middleware=[HumanInTheLoopMiddleware({"refund": True})])
    threads = {name: str(uuid.uuid4()) for name in openers}
    took: dict[str, list[float]] = {name: [] for name in openers}
    async with AsyncExitStack() as stack:
        savers = {name: await stack.enter_async_context(opener()) for name, opener in openers.items()}
        for name, thread_id in threads.items():
            graph, config = agent.copy({"checkpointer": savers[name]}), {"configurable": {"thread_id": thread_id}}
            for turn in range(past):
                await call(graph, "update_state", config, _past_turn(thread_id, turn), as_node="model")
        for turn in range(past, past + _WARM_UP + count):
            for name, thread_id in threads.items():
                async with AsyncExitStack() as own:
                    saver = await own.enter_async_context(openers[name]()) if cold else savers[name]
                    graph, question = agent.copy({"checkpointer": saver}), workloads.question(thread_id, turn)
                    await call(graph, "get_state", {"configurable": {"thread_id": "connects"}})
                    started = time.perf_counter()
                    values = await call(graph, "invoke", question, {"configurable": {"thread_id": thread_id}})
                    took[name].append(time.perf_counter() - started)
                assert len(values["messages"]) == 4 * (turn + 1)
    return {name: seconds[_WARM_UP:] for name, seconds in took.items()}


async def measure(openers: dict[str, Opener], rounds: int, *, blocking: bool) -> Samples:
    samples: Samples = {figure: {name: [] for name in openers} for figure in FIGURES}
    for figure, (past, cold) in FIGURES.items():
        # Ten more turns leave a long chat much as it was, but not a short one.
        for count in [TURNS] * rounds if past < TURNS else [TURNS * rounds]:
            for name, seconds in (await turns(openers, past, cold, count, blocking=blocking)).items():
                samples[figure][name] += seconds
    return samples


def added(took: dict[str, list[float]], name: str) -> tuple[float, float]:
    """What a saver adds to the floor's turn, in ms: the median, and half the distance between the quartiles."""
    differences = [1000 * (own - floor) for own, floor in zip(took[name], took["floor"], strict=True)]
    low, middle, high = statistics.quantiles(differences)
    return middle, (high - low) / 2


def print_table(title: str, by_store: dict[str, Samples]) -> None:
    print_header(f"{title}: stock / ours, ms added", *(STORES[kind] for kind in by_store))
    for figure in FIGURES:
        cells = []
        for samples in by_store.values():
            (stock, its_spread), (ours, spread) = (added(samples[figure], name) for name in ("stock", "ours"))
            ratio = f"{stock / ours:.1f}x" if stock >= ours else f"**{stock / ours:.1f}x**"
            cells.append(f"{stock:.0f} ±{its_spread:.0f} / {ours:.0f} ±{spread:.0f} = {ratio}")
        print_row(figure.capitalize(), *cells)
