"""Chats that the tests go back in."""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import MessagesState, add_messages

from tests.saver.graphs import chain
from tests.support.newer import DeltaChannel


def _add_all(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


DeltaMessages = TypedDict("DeltaMessages", {"messages": Annotated[list, DeltaChannel(_add_all)]})  # noqa: UP013


def chat(saver, state=MessagesState, ran=None):
    def reply(now):
        if ran is not None:
            ran.append(now["messages"][-1].content)
        return {"messages": [AIMessage(f"re: {now['messages'][-1].content}")]}

    return chain(saver, state, reply=reply)


def say(app, config, *texts, **options):
    for text in texts:
        app.invoke({"messages": [HumanMessage(text)]}, config, **options)


def said(app, config):
    return [one.content for one in app.get_state(config).values.get("messages", []) if one.type == "human"]
