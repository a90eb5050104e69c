"""Python's part in test_inbox.py: `agent.py ADDRESS THREAD INBOX` asks for a user, and resumes as staff."""

import sys

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.types import Command

from checkpointd import Client
from checkpointd.langgraph import RemoteSaver


class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def refund(amount: int):
    """Moves money."""
    print("refunded", amount)


def main(address, thread_id, inbox):
    call = {"id": "call-1", "name": "refund", "args": {"amount": 20}}
    model = Model(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done")]))
    with Client(address) as client, RemoteSaver(address, fixed_labels=["user_id", "inbox"]) as saver:
        agent = create_agent(
            model, [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})], checkpointer=saver
        )
        user = {"configurable": {"thread_id": thread_id, "user_id": "u7", "inbox": inbox}}
        agent.invoke({"messages": [("user", "refund")]}, user)

        next(row for row in client.watch(thread_id) if row.answered_at)
        staff = {"configurable": {"thread_id": thread_id, "user_id": "staff"}}
        for _ in range(2):
            with saver.lease(staff):
                if answers := {one.id: one.answer.value for one in client.interrupts(thread_id) if one.answer}:
                    agent.invoke(Command(resume=answers), staff)


if __name__ == "__main__":
    main(*sys.argv[1:])
