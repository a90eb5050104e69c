"""Run on the oldest LangGraph: what depends on its internals still works there."""

import asyncio
import sys

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from checkpointd import ConflictError
from checkpointd.langgraph import Cleanup, RemoteSaver


def graph_on(saver):
    inner = StateGraph(MessagesState).add_node("ask", lambda _: {"messages": [("user", interrupt("Which?"))]})
    outer = StateGraph(MessagesState).add_node("inner", inner.add_edge(START, "ask").compile())
    return outer.add_edge(START, "inner").compile(checkpointer=saver)


async def main(address):
    graph, config = graph_on(RemoteSaver(address)), {"configurable": {"thread_id": "old"}}
    await graph.ainvoke({"messages": [("user", "Hi")]}, config)
    stale = graph.stream(Command(resume="first"), config, durability="exit", stream_mode="values")
    next(stale)
    await graph.ainvoke(Command(resume="second"), config)
    try:
        list(stale)
    except ConflictError:
        graph.update_state(config, {"messages": [("ai", "Noted")]})
    assert [one.content for one in graph.get_state(config).values["messages"]] == ["Hi", "second", "Noted"]

    clearing = graph_on(RemoteSaver(address, cleanup=Cleanup(on_finish="clear")))
    assert "__interrupt__" in clearing.invoke({"messages": []}, config)
    assert len((await clearing.ainvoke(Command(resume="last"), config))["messages"]) == 4
    assert clearing.get_state(config).values == {}


asyncio.run(main(sys.argv[1]))
