"""Go back to an earlier checkpoint, and try three endings on threads of their own.

Run `make serve`, and then `.venv/bin/python examples/time_travel.py`.
"""

import operator
import uuid
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph

from checkpointd.langgraph import RemoteSaver


class Letter(TypedDict):
    tone: str
    lines: Annotated[list[str], operator.add]


def greet(letter: Letter) -> dict[str, list[str]]:
    return {"lines": ["Dear customer,"]}


def close(letter: Letter) -> dict[str, list[str]]:
    return {"lines": [f"Yours {letter['tone']}"]}


with RemoteSaver() as saver:
    graph = StateGraph(Letter).add_sequence([greet, close]).add_edge(START, "greet").compile(checkpointer=saver)
    thread_id = f"letter-{uuid.uuid4()}"
    config = {"configurable": {"thread_id": thread_id}}
    graph.invoke({"tone": "faithfully"}, config)

    before_closing = next(past for past in graph.get_state_history(config) if past.next == ("close",))
    for tone in ("sincerely", "truly", "in haste"):
        branch = saver.fork(before_closing.config, f"{thread_id}-{tone}")
        graph.update_state(branch, {"tone": tone})
        print(graph.invoke(None, branch)["lines"])
    print("The original:", graph.get_state(config).values["lines"])
