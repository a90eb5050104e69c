"""A release renames the node at which threads wait. The server, each release and the count are processes."""

import re
import subprocess
import sys

from tests.cli.command import ask
from tests.support.servers import CHECKPOINTD, ServerProcess

RELEASE = """
import sys
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from checkpointd.langgraph import RemoteSaver

address, node, action, *thread_ids = sys.argv[1:]
builder = StateGraph(MessagesState).add_node(node, lambda _: {"messages": [("ai", interrupt("Refund?"))]})
graph = builder.add_edge(START, node).compile(checkpointer=RemoteSaver(address))
for thread_id in thread_ids:
    given = Command(resume="yes") if action == "resume" else {"messages": [("user", "refund")]}
    graph.invoke(given, {"configurable": {"thread_id": thread_id}})
"""


def test_one_command_counts_who_waits_at_a_node_and_after_its_renaming_they_still_wait(tmp_path):
    def release(*arguments):
        command = [sys.executable, "-c", RELEASE, server.address, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    with ServerProcess(f"sqlite:///{tmp_path}/store.db") as server:
        release("review", "ask", *(f"T{number}" for number in range(30))).check_returncode()
        count = [CHECKPOINTD, "stats", "--status", "interrupted", "--address", server.address]
        assert re.findall(r"Next at (\w+) +(\d+)", subprocess.check_output(count, text=True)) == [("review", "30")]
        before = ask(server.address, "inbox", "--limit", 50, "--next", "review")
        assert [row["interrupts"][0]["value"] for row in before["threads"]] == ["Refund?"] * 30

        error = release("approve", "resume", "T7").stderr
        assert all(part in error for part in ("GraphChangedError", "waits at review", "it has approve")), error
        assert ask(server.address, "inbox", "--limit", 50, "--next", "review") == before
