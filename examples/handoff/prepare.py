"""The first leg: Python drafts an answer, and the run pauses before its review."""

import operator
import sys
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.graph import START, StateGraph

from checkpointd.langgraph import RemoteSaver


class State(TypedDict):
    ticket: str
    messages: Annotated[list[BaseMessage], operator.add]


def prepare(state: State) -> dict[str, list[BaseMessage]]:
    return {"messages": [HumanMessage(f"Please refund {state['ticket']}."), AIMessage("I suggest a refund of 20.")]}


def elsewhere(state: State) -> None:
    raise NotImplementedError("another language runs this node")


builder = StateGraph(State).add_sequence([("prepare", prepare), ("review", elsewhere), ("write", elsewhere)])
builder.add_edge(START, "prepare")

with RemoteSaver() as saver:
    graph = builder.compile(checkpointer=saver, interrupt_before=["review"])
    state = graph.invoke({"ticket": "ticket-42", "messages": []}, {"configurable": {"thread_id": sys.argv[1]}})
    print("Python prepared:", state["messages"][-1].content)
