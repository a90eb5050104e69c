"""The graphs that the benchmarks time and the size tests weigh."""

import operator
import random
from itertools import accumulate
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, MessagesState, StateGraph

QUESTION_BYTES, RESULT_BYTES, ANSWER_BYTES = 300, 2000, 900


def _vocabulary(size: int) -> list[str]:
    letters = random.Random("vocabulary")
    weights = [3, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    return ["".join(letters.choices("etaoinshrdlcumwfgypb", weights, k=letters.randint(2, 9))) for _ in range(size)]


_VOCABULARY = _vocabulary(20_000)
_FREQUENCIES = list(accumulate(1 / (rank + 1) for rank in range(len(_VOCABULARY))))


def text(seed: object, length: int) -> str:
    """Made-up words at Zipf's frequencies, so that it compresses like prose and no better."""
    words = random.Random(str(seed)).choices(_VOCABULARY, cum_weights=_FREQUENCIES, k=length // 4)
    return " ".join(words)[:length]


def question(thread_id: str, turn: int) -> dict[str, Any]:
    return {"messages": [HumanMessage(text((thread_id, turn), QUESTION_BYTES))]}


def delta_state() -> type:
    """The chat's state, rewritten for DeltaChannel."""
    from langgraph.channels.delta import DeltaChannel
    from langgraph.graph.message import _messages_delta_reducer

    class DeltaState(TypedDict):
        messages: Annotated[list[Any], DeltaChannel(_messages_delta_reducer)]

    return DeltaState


def chat_agent(saver: BaseCheckpointSaver[Any], state: type = MessagesState) -> Any:
    """For `ainvoke`. A turn is a question, a tool call, its result and an answer: 3.2 kB in five checkpoints."""

    async def model(values):
        latest = values["messages"][-1]
        if latest.type == "tool":
            return {"messages": [AIMessage(text(latest.content[:40], ANSWER_BYTES))]}
        search = {"id": f"call-{latest.id}", "name": "search", "args": {"query": latest.content[:60]}}
        return {"messages": [AIMessage("", tool_calls=[search])]}

    async def tool(values):
        (search,) = values["messages"][-1].tool_calls
        return {"messages": [ToolMessage(text(search["args"]["query"], RESULT_BYTES), tool_call_id=search["id"])]}

    async def after_model(values):
        return "tool" if values["messages"][-1].tool_calls else END

    builder = StateGraph(state)
    builder.add_node(model).add_node(tool)
    builder.add_edge(START, "model").add_edge("tool", "model").add_conditional_edges("model", after_model)
    return builder.compile(checkpointer=saver)


async def chat(saver: BaseCheckpointSaver[Any], thread_id: str, turns: int, first_turn: int = 0) -> list[Any]:
    """Holds a chat, and gives its messages."""
    agent, config = chat_agent(saver), {"configurable": {"thread_id": thread_id}}
    for turn in range(first_turn, first_turn + turns):
        values = await agent.ainvoke(question(thread_id, turn), config)
    return list(values["messages"])


class _Count(TypedDict):
    count: Annotated[int, operator.add]


def counter(saver: BaseCheckpointSaver[Any], steps: int) -> Any:
    """A state of one number, which each step raises by one."""

    async def add_one(_: _Count) -> _Count:
        return {"count": 1}

    async def again(values: _Count) -> str:
        return END if values["count"] >= steps else "add_one"

    builder = StateGraph(_Count).add_node(add_one)
    builder.add_edge(START, "add_one").add_conditional_edges("add_one", again)
    return builder.compile(checkpointer=saver)


async def count(saver: BaseCheckpointSaver[Any], thread_id: str, checkpoints: int) -> None:
    """Makes a long thread out of one run."""
    config = {"configurable": {"thread_id": thread_id}, "recursion_limit": 2 * checkpoints}
    await counter(saver, checkpoints - 2).ainvoke({"count": 0}, config)
