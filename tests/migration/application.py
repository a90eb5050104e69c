"""An application whose threads are moved. The installed `checkpointd` command cannot import this module."""

import enum
import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Send, interrupt
from pydantic import BaseModel

from tests.support.newer import DeltaChannel


class Urgency(enum.Enum):
    LOW, HIGH = "low", "high"


class Order(BaseModel):
    item: str
    urgency: Urgency


@dataclass
class Quote:
    supplier: str
    order: Order


def extend(log, writes):
    return [*(log or ()), *(item for write in writes for item in write)]


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    order: Order
    quotes: Annotated[list, operator.add]
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=4)]
    verdict: str


class Review(TypedDict, total=False):
    order: Order
    verdict: str


def shop(saver):
    """A turn fans out, joins, and pauses in a subgraph for two answers, beside a task that has finished."""

    def take(state):
        order = Order(item=state["messages"][-1].content, urgency=Urgency.HIGH)
        return {"order": order, "log": [f"took {order.item}"]}

    def ask(state):
        first = interrupt(state["order"])
        return {"verdict": f"{first} and {interrupt('sure?')} for {state['order'].urgency.name}"}

    builder = StateGraph(State).add_node(take)
    builder.add_node("quote", lambda quote: {"quotes": [quote], "log": [f"quoted by {quote.supplier}"]})
    builder.add_node("review", StateGraph(Review).add_node(ask).add_edge(START, "ask").compile())
    builder.add_node("stock", lambda _: {"log": ["checked stock"]})
    builder.add_node("reply", lambda state: {"messages": [AIMessage(state["verdict"])], "log": ["replied"]})
    builder.add_edge(START, "take").add_edge("quote", "review").add_edge("quote", "stock")
    builder.add_conditional_edges("take", lambda state: [Send("quote", Quote(name, state["order"])) for name in "abc"])
    return builder.add_edge(["review", "stock"], "reply").compile(checkpointer=saver)


def echo(saver):
    builder = StateGraph(State).add_node(
        "reply", lambda state: {"messages": [AIMessage(state["messages"][-1].content)]}
    )
    return builder.add_edge(START, "reply").compile(checkpointer=saver)


def config(thread_id, **more):
    return {"configurable": {"thread_id": thread_id, **more}}


def say(graph, thread_id, text, **more):
    return graph.invoke({"messages": [HumanMessage(text)]}, config(thread_id, **more))


def heard(graph, thread_id):
    return [message.content for message in graph.get_state(config(thread_id)).values.get("messages", ())][::2]


def stored(saver, thread_id):
    """All that a saver tells of a thread. Savers differ in the order of namespaces and of a checkpoint's writes."""
    found = {}
    for saved in saver.list(config(thread_id)):
        writes = sorted(saved.pending_writes, key=lambda write: write[:2])
        place = saved.config["configurable"]
        found[place["checkpoint_ns"], place["checkpoint_id"]] = saved._replace(pending_writes=writes)
    return found
