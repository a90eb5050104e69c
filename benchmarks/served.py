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
from benchmarks.savers import Opener

MODEL_SECONDS, TOOL_SECONDS = 0.05, 0.02
FIGURES = {"early turn": (2, False), "late turn": (200, False), "cold turn": (200, True)}
"""How many turns came before, and whether a new saver serves each."""
_WARM_UP = 2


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


async def turns(openers: dict[str, Opener], past: int, cold: bool, count: int = 10) -> dict[str, float]:
    """The median turn of each saver, in seconds. They take turns, so a slow second of the machine hits them alike."""
    agent = create_agent(_Model(), [search], middleware=[HumanInTheLoopMiddleware({"refund": True})])
    threads = {name: str(uuid.uuid4()) for name in openers}
    took: dict[str, list[float]] = {name: [] for name in openers}
    async with AsyncExitStack() as stack:
        savers = {name: await stack.enter_async_context(opener()) for name, opener in openers.items()}
        for name, thread_id in threads.items():
            graph, config = agent.copy({"checkpointer": savers[name]}), {"configurable": {"thread_id": thread_id}}
            for turn in range(past):
                await graph.aupdate_state(config, _past_turn(thread_id, turn), as_node="model")
        for turn in range(past, past + _WARM_UP + count):
            for name, thread_id in threads.items():
                async with AsyncExitStack() as own:
                    saver = await own.enter_async_context(openers[name]()) if cold else savers[name]
                    graph, question = agent.copy({"checkpointer": saver}), workloads.question(thread_id, turn)
                    await graph.aget_state({"configurable": {"thread_id": "connects"}})
                    started = time.perf_counter()
                    values = await graph.ainvoke(question, {"configurable": {"thread_id": thread_id}})
                    took[name].append(time.perf_counter() - started)
                assert len(values["messages"]) == 4 * (turn + 1)
    return {name: statistics.median(seconds[_WARM_UP:]) for name, seconds in took.items()}
