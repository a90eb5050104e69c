"""A run pauses in one of the four runtimes and finishes in another. `make test` builds the drivers first."""

import json
import operator
import subprocess
import sys
import time
from itertools import permutations
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

from checkpointd import Client
from checkpointd.langgraph import RemoteSaver
from tests.java.projects import jvm
from tests.support.newer import DeltaChannel, needs_newer

ROOT = Path(__file__).parents[2]
JVM_GRAPHS = {"spring-ai-alibaba": "alibaba.AlibabaGraphs", "langgraph4j": "langgraph4j.LangGraph4jGraphs"}
RUNTIMES = ["langgraph-py", "langgraph-js", *JVM_GRAPHS]
MESSAGES = [
    {"role": "user", "content": "ticket-42", "tool_calls": [], "tool_call_id": None},
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "call-1", "name": "lookup", "args": {"ticket": "ticket-42"}}],
        "tool_call_id": None,
    },
    {"role": "tool", "content": "found", "tool_calls": [], "tool_call_id": "call-1"},
]


def driver(runtime):
    if runtime == "langgraph-py":
        return [sys.executable, ROOT / "tests/handoff/driver.py"]
    if runtime == "langgraph-js":
        return ["node", ROOT / "client/typescript/test/driver.mjs"]
    return [*jvm(runtime, "testing.Driver"), f"io.github.checkpointd.{JVM_GRAPHS[runtime]}"]


def drive(runtime, server, threads, command):
    """One report for each thread. Only the JVM drivers take several at once, since a JVM is slow to start."""
    arguments = [*driver(runtime), server.address, ",".join(threads), command]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def shown(report):
    """Runtimes differ in whether a list that nothing was appended to is empty or absent."""
    return [(one["id"], {k: v for k, v in one["values"].items() if v != []}, one["next"]) for one in report["history"]]


@pytest.mark.parametrize(("first", "second"), list(permutations(RUNTIMES, 2)))
def test_a_run_pauses_in_one_runtime_and_finishes_in_another(sqlite_server, thread_id, first, second):
    [paused] = drive(first, sqlite_server, [thread_id], "start")
    assert (paused["ran"], paused["next"]) == (["prepare"], ["review"])

    [finished] = drive(second, sqlite_server, [thread_id], "resume")
    assert (finished["ran"], finished["next"]) == (["review", "write"], [])

    [back] = drive(first, sqlite_server, [thread_id], "read")
    for report in (finished, back):
        assert {key: report["values"][key] for key in ("ticket", "log", "messages")} == {
            "ticket": "ticket-42",
            "log": ["prepare", "review", "write"],
            "messages": MESSAGES,
        }
    private = {"_graph_execution_id_"}  # Spring AI Alibaba's own; LangGraph shows only the keys of its schema
    assert without(shown(back), private) == without(shown(finished), private)
    assert without(shown(finished)[2:], private) == without(shown(paused), private)


def test_langgraph_does_not_start_a_jvms_paused_subgraph_over(sqlite_server, thread_id):
    [paused] = drive("langgraph4j", sqlite_server, [thread_id], "nest")
    assert (paused["ran"], paused["next"]) == (["prepare", "a"], ["review"])
    for runtime in ("langgraph-py", "langgraph-js"):
        with pytest.raises(AssertionError, match="stopped inside the subgraph review"):
            drive(runtime, sqlite_server, [thread_id], "resume")


def without(history, keys):
    return [(one, {k: v for k, v in values.items() if k not in keys}, after) for one, values, after in history]


class State(TypedDict):
    ticket: str
    log: Annotated[list, operator.add]


class DeltaState(TypedDict):
    ticket: str
    log: Annotated[list, DeltaChannel(lambda old, batches: [*old, *(item for batch in batches for item in batch)])]


def graph_of(edges, state=State, defer=(), **actions):
    builder = StateGraph(state)
    for name in sorted({target for _, target in edges}):
        builder.add_node(name, actions.get(name, lambda _, name=name: {"log": [name]}), defer=name in defer)
    for source, target in edges:
        builder.add_edge(source, target)
    return builder


def asks(_):
    interrupt("sure?")


CHAIN = [(START, "prepare"), ("prepare", "review"), ("review", "write")]


def sending():
    builder = graph_of(CHAIN[:1]).add_node("review", asks)
    return builder.add_conditional_edges("prepare", lambda _: [Send("review", {"ticket": "other"})])


# By the reason that the refusal gives.
STUCK = {
    "several next nodes": lambda: graph_of([*CHAIN[:2], ("prepare", "write")], review=asks, write=asks),
    "pending Sends": sending,
    "still waits for a node": lambda: graph_of([*CHAIN[:2], (["prepare", "review"], "write")], review=asks),
    "a deferred node": lambda: graph_of([*CHAIN[:2], ("prepare", "write")], defer=["write"], review=asks),
    "inside a subgraph": lambda: graph_of(CHAIN, review=graph_of([(START, "ask")], ask=asks).compile()),
    "delta channels": lambda: graph_of(CHAIN, DeltaState, review=asks),
}


class LateRootSaver(RemoteSaver):
    """Lets a subgraph's saves overtake their owner's, as they can in any run."""

    def put(self, config, *rest):
        if not config["configurable"]["checkpoint_ns"]:
            time.sleep(0.05)
        return super().put(config, *rest)


@pytest.mark.parametrize("runtime", JVM_GRAPHS)
@needs_newer
def test_what_a_jvm_cannot_continue_stays_readable_and_says_why(sqlite_server, thread_id, runtime):
    threads = {}

    def stop(reason, builder):
        threads[reason] = f"{thread_id}-{len(threads)}"
        graph, config = builder.compile(checkpointer=saver), {"configurable": {"thread_id": threads[reason]}}
        graph.invoke({"ticket": "ticket-42"}, config)
        return graph.get_state(config).config

    with LateRootSaver(sqlite_server.address) as saver:
        for reason, build in STUCK.items():
            stop(reason, build())
        # As after a crash between a task's end and the next checkpoint.
        saver.put_writes(stop("finished writes", graph_of(CHAIN, review=asks)), [("log", ["review"])], "task")
        stop(None, graph_of(CHAIN, review=asks))

    with Client(sqlite_server.address) as client:
        before = {reason: client.get(thread) for reason, thread in threads.items()}
        reports = dict(zip(threads, drive(runtime, sqlite_server, threads.values(), "resume"), strict=True))
        assert reports.pop(None)["ran"] == ["review", "write"]  # a lone interrupt() is no obstacle
        for reason, report in reports.items():
            assert reason in report["refusal"]
            assert report["ran"] == []
            assert report["values"]["ticket"] == "ticket-42"
            assert client.get(threads[reason]).revision == before[reason].revision
