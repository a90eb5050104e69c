"""Graphs that the tests run in processes of their own: `python -m tests.saver.programs NAME ADDRESS THREAD FILE`.

Each pauses, says so, and waits to be killed. Nodes and tools note their calls in the file.
"""

import sys
from pathlib import Path
from typing import TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import chain, thread


class Ticket(TypedDict, total=False):
    ticket: str
    draft: str
    verdict: str
    result: str


def approval(saver, note):
    def prepare(state):
        note(f"prepare, after {state.get('draft')}")
        return {"draft": f"draft for {state['ticket']}"}

    def review(_):
        note("review")
        return {"verdict": "approved"}

    def write(state):
        note("write")
        return {"result": f"{state['draft']}: {state['verdict']}"}

    return chain(saver, Ticket, prepare=prepare, review=review, write=write, interrupt_before=["review"])


class ScriptedModel(BaseChatModel):
    """Gives what its script makes of the latest message."""

    script: object

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=self.script(messages[-1]))])


def agent(saver, note):
    @tool
    def refund(order: int) -> str:
        """Pays an order back."""
        note(f"refund {order}")
        return "paid back"

    def script(latest):
        if latest.type == "tool":
            return AIMessage("Done." if latest.status == "success" else "I was not allowed to.")
        return AIMessage("", tool_calls=[{"id": "call-1", "name": "refund", "args": {"order": 42}}])

    approvals = HumanInTheLoopMiddleware(interrupt_on={"refund": True})
    return create_agent(ScriptedModel(script=script), [refund], middleware=[approvals], checkpointer=saver)


PROGRAMS = {
    "approval": (approval, {"ticket": "ticket-42"}),
    "agent": (agent, {"messages": [("user", "Refund order 42.")]}),
}


def noting(path):
    def note(line):
        with Path(path).open("a") as file:
            print(line, file=file)

    return note


if __name__ == "__main__":
    name, address, thread_id, path = sys.argv[1:]
    build, given = PROGRAMS[name]
    build(RemoteSaver(address), noting(path)).invoke(given, thread(thread_id))
    print("paused", flush=True)
    sys.stdin.read()
