"""Small graphs for the console to show."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


def echo(saver, ran=None, name="reply"):
    """It answers in capitals. To a message that ends in a question mark, it answers what a person says."""

    def reply(state):
        text = state["messages"][-1].text
        if ran is not None:
            ran.append(text)
        return {"messages": [("ai", str(interrupt(text)) if text.endswith("?") else text.upper())]}

    return StateGraph(MessagesState).add_node(name, reply).add_edge(START, name).compile(checkpointer=saver)


def say(graph, config, *texts):
    for text in texts:
        graph.invoke({"messages": [("user", text)]}, config)
