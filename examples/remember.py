"""An agent that recalls a preference in a new thread, whatever has restarted since.

python examples/remember.py ada "I prefer tea"
python examples/remember.py ada "Bring me a drink"
"""

import sys
import uuid
from dataclasses import dataclass

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime

from checkpointd.langgraph import RemoteSaver, RemoteStore


@dataclass
class Context:
    user_id: str


def reply(state: MessagesState, runtime: Runtime[Context]) -> dict[str, object]:
    """This stands in for a model with tools that save and recall."""
    assert runtime.store
    namespace, text = ("users", runtime.context.user_id), state["messages"][-1].text
    if text.startswith("I prefer "):
        runtime.store.put(namespace, "drink", {"text": text.removeprefix("I prefer ")})
        return {"messages": [("ai", "I will remember that.")]}
    known = runtime.store.get(namespace, "drink")
    return {"messages": [("ai", f"Here is your {known.value['text']}." if known else "What would you like?")]}


def main(user_id: str, text: str) -> None:
    with RemoteSaver(fixed_labels=["user_id"]) as saver, RemoteStore() as store:
        builder = StateGraph(MessagesState, Context).add_node(reply).add_edge(START, "reply")
        graph = builder.compile(checkpointer=saver, store=store)
        new_thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
        print(graph.invoke({"messages": [("user", text)]}, new_thread, context=Context(user_id))["messages"][-1].text)


if __name__ == "__main__":
    main(*sys.argv[1:])
