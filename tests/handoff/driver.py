"""Runs the approval graph in LangGraph for Python: `driver.py ADDRESS THREAD start|resume|read`."""

import json
import operator
import sys
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, StateGraph

from checkpointd.langgraph import RemoteSaver

ROLES = {"human": "user", "ai": "assistant"}


class State(TypedDict):
    ticket: str
    log: Annotated[list, operator.add]
    messages: Annotated[list, operator.add]


def lookup(ticket):
    return [
        HumanMessage(ticket),
        AIMessage("", tool_calls=[{"id": "call-1", "name": "lookup", "args": {"ticket": ticket}}]),
        ToolMessage("found", tool_call_id="call-1", name="lookup"),
    ]


def build(saver, ran):
    def node(name):
        def run(state):
            ran.append(name)
            return {"log": [name]} | ({"messages": lookup(state["ticket"])} if name == "prepare" else {})

        return name, run

    builder = StateGraph(State).add_sequence([node("prepare"), node("review"), node("write")])
    return builder.add_edge(START, "prepare").compile(checkpointer=saver, interrupt_before=["review"])


def plain(message):
    calls = getattr(message, "tool_calls", [])
    return {
        "role": ROLES.get(message.type, message.type),
        "content": message.content,
        "tool_calls": [{key: call[key] for key in ("id", "name", "args")} for call in calls],
        "tool_call_id": getattr(message, "tool_call_id", None),
    }


def describe(snapshot):
    values = dict(snapshot.values)
    if "messages" in values:
        values["messages"] = [plain(message) for message in values["messages"]]
    return {"values": values, "next": list(snapshot.next)}


def main(address, thread, command):
    ran, config = [], {"configurable": {"thread_id": thread}}
    inputs = {"start": [{"ticket": "ticket-42"}], "resume": [None], "read": []}[command]
    with RemoteSaver(address) as saver:
        graph = build(saver, ran)
        for value in inputs:
            graph.invoke(value, config)
        history = [
            {"id": snapshot.config["configurable"]["checkpoint_id"], **describe(snapshot)}
            for snapshot in graph.get_state_history(config)
        ]
        print(json.dumps({"ran": ran, **describe(graph.get_state(config)), "history": history}))


if __name__ == "__main__":
    main(*sys.argv[1:])
