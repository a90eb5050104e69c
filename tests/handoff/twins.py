"""Graphs that client/typescript/test/twins.mjs has too, and one way to run them in either language."""

import asyncio
import json
import operator
import subprocess
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from checkpointd.langgraph import RemoteSaver
from tests.support.newer import DeltaChannel

ran = []


class Fields(TypedDict, total=False):
    item: str
    kept: Annotated[list, operator.add]
    messages: Annotated[list, operator.add]


class State(Fields, total=False):
    log: Annotated[list, operator.add]


class Delta(Fields, total=False):
    log: Annotated[list, DeltaChannel(lambda state, writes: [*state, *(item for write in writes for item in write)])]


def node(name, questions=0):
    def run(state):
        label = name + state.get("item", "")
        ran.append(label)
        return {"log": [label, *[interrupt(f"{label}?{number}") for number in range(questions)]]}

    return run


def graph(nodes, edges, state=State, defer=None):
    """`nodes` maps a name to its count of questions, or to a function or a graph. An edge is `(from, to)`."""
    builder = StateGraph(state)
    for name, body in nodes.items():
        builder.add_node(name, node(name, body) if isinstance(body, int) else body, defer=name == defer)
    for start, end in edges:
        (builder.add_conditional_edges if callable(end) else builder.add_edge)(start, end)
    return builder


def line(*names):
    return list(zip((START, *names), names, strict=False))


def fan(_):
    return [Send("work", {"item": item}) for item in "xyz"]


def inner(**options):
    return graph({"first": 0, "ask": 2, "last": 0}, line("first", "ask", "last")).compile(**options)


def calling(subgraph, times=1):
    def run(state):
        given = {key: state[key] for key in state.keys() & {"item"}}
        return {"log": [entry for _ in range(times) for entry in subgraph.invoke(given)["log"]]}

    return run


def work(state):
    return node("work", 0 if state["item"] == "x" else 2)(state)


@task
def helper():
    return node("helper")({})


async def timed(state):
    return node("work", 1)(state)


def add(_):
    return {"kept": ["py"], "messages": [AIMessage("from py")]}


GRAPHS = {
    "questions": lambda: graph({"a": 0, "ask": 3, "z": 0}, line("a", "ask", "z")),
    "parallel": lambda: graph({"done": 0, "ask": 2, "z": 0}, [*line("done"), *line("ask"), (["done", "ask"], "z")]),
    "half-full join": lambda: graph({"a": 0, "b": 0, "c": 1, "z": 2}, [*line("a"), *line("b", "c"), (["a", "c"], "z")]),
    "unused join": lambda: graph(
        {"a": 0, "b": 0, "z": 0, "ask": 2}, [*line("z"), *line("ask", "a", "b"), (["a", "b"], "z")]
    ),
    "deferred": lambda: graph({"a": 0, "b": 0, "c": 1, "z": 1}, [*line("a", "z"), *line("b", "c")], defer="z"),
    "sends": lambda: graph({"work": work, "z": 0}, [(START, fan), ("work", "z")]),
    "subgraph": lambda: graph({"a": 0, "sub": inner(), "z": 0}, line("a", "sub", "z")),
    "nested subgraphs": lambda: graph(
        {"mid": graph({"m": 0, "sub": inner()}, line("m", "sub")).compile()}, line("mid")
    ),
    "sends to a subgraph": lambda: graph({"work": calling(inner())}, [(START, fan)]),
    "a subgraph called twice": lambda: graph({"twice": calling(inner(), 2)}, line("twice")),
    "a subgraph that pauses without asking": lambda: graph(
        {"sub": inner(interrupt_before=["ask", "last"])}, line("sub")
    ),
    "a subgraph that pauses behind an unused join": lambda: graph(
        {"a": 0, "b": 0, "sub": inner(interrupt_before=["ask"]), "z": 0}, [*line("sub", "z"), (["a", "b"], "sub")]
    ),
    "a subgraph with memory": lambda: graph({"sub": inner(checkpointer=True)}, line("sub")),
    "delta": lambda: graph({"a": 0, "b": 0, "ask": 2, "z": 1}, [*line("a", "b", "z"), ("a", "ask")], state=Delta),
    "functional": lambda: graph({"ask": lambda state: helper().result() and node("ask", 1)(state)}, line("ask")),
    "timed": lambda: graph({"work": timed}, [(START, lambda _: Send("work", {}, timeout=600))]),
    "carry": lambda: graph({"add": add}, line("add")),
}


class Python:
    """Each call has a new saver, as a new process would. With neither `input` nor `resume` it only reads."""

    def __init__(self, address, asynchronous=False):
        self.address, self.asynchronous = address, asynchronous

    def __call__(self, name, thread, durability="async", **request):
        config = {"configurable": {"thread_id": thread}}
        reply = {}
        ran.clear()
        with RemoteSaver(self.address) as saver:
            compiled = GRAPHS[name]().compile(checkpointer=saver)
            try:
                if request:
                    value = Command(resume=request["resume"]) if "resume" in request else request["input"]
                    self._call(compiled, "invoke", value, config, durability=durability)
            except Exception as error:
                reply["error"] = f"{type(error).__name__}: {error}"
            state = self._call(compiled, "get_state", config)
            history = [
                [old.config["configurable"]["checkpoint_id"], old.values.get("log", []), sorted(old.next)]
                for old in compiled.get_state_history(config)
            ]
        questions = {one.value: one.id for task in state.tasks if task.result is None for one in task.interrupts}
        reply |= {"ran": list(ran), "log": state.values.get("log"), "next": list(state.next), "values": state.values}
        return reply | {"questions": questions, "history": history}

    def _call(self, compiled, method, *args, **options):
        if self.asynchronous:
            return asyncio.run(getattr(compiled, f"a{method}")(*args, **options))
        return getattr(compiled, method)(*args, **options)


class JavaScript:
    def __init__(self, address):
        self.address = address
        script = Path(__file__).parents[2] / "client/typescript/test/twins.mjs"
        self.process = subprocess.Popen(["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __call__(self, name, thread, **request):
        print(json.dumps({"address": self.address, "name": name, "thread": thread} | request), file=self.process.stdin)
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, "node has exited; `make build-typescript` builds what it needs"
        return json.loads(answer)
