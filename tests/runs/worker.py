"""The Python worker: `worker.py BUG ADDRESS TIMEOUT_SECONDS`. `workers.py` describes what it is asked and answers."""

import asyncio
import json
import operator
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from typing import Annotated, TypedDict
from unittest import mock

import anyio
from langchain_core.runnables import RunnableLambda
from langgraph.channels import DeltaChannel
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from checkpointd.langgraph import RemoteSaver


def extend(log, writes):
    return [*log, *(entry for write in writes for entry in write)]


class Message(TypedDict):
    turn: str
    delay: int


class State(Message):
    is_order: bool
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=25)]
    copy: Annotated[list, operator.add]


def say(**line):
    os.write(1, json.dumps(line).encode() + b"\n")  # One write keeps the lines of several threads apart.


def entry(turn, stage):
    return {key: [f"{turn}:{stage}"] for key in ("log", "copy")}


def node(stage):
    def blocking(state):
        time.sleep(state["delay"] / 1000)
        return entry(state["turn"], stage)

    async def awaiting(state):
        await asyncio.sleep(state["delay"] / 1000)
        return entry(state["turn"], stage)

    return stage, RunnableLambda(blocking, awaiting)


@cache
def graph_of(_name, keep_last):
    saver = RemoteSaver(sys.argv[2], timeout=int(sys.argv[3]), keep_last=keep_last or None)

    def pay(state, config):
        interrupt("Pay?")
        call, order = config["configurable"]["call"], state["turn"]
        say(id=call, event="entered")

        def bank(event):
            def send(key):
                say(id=call, event=event, key=key)
                time.sleep(state["delay"] / 1000)
                return key

            return send

        saver.once(config, order, on_unknown=bank("asked"))(bank("paid"))()
        return entry(order, "pay")

    research = StateGraph(State, input_schema=Message).add_sequence([node("search"), node("read")])
    builder = StateGraph(State).add_node(pay)
    builder.add_sequence([node("plan"), ("research", research.add_edge(START, "search").compile()), node("reply")])
    builder.add_conditional_edges("reply", lambda state: "pay" if state["is_order"] else END)
    return builder.add_edge(START, "plan").compile(checkpointer=saver)


async def run(graph, value, config, request):
    """Gives the final state, or None if the run was stopped. Each style is a way in which programs stop one."""
    options, style = {"durability": request["durability"]}, request["style"] % 3
    seconds = request["stop_after"] / 1000 if "stop_after" in request else None

    def stream():
        started, state = time.monotonic(), None
        with closing(graph.stream(value, config, stream_mode="values", **options)) as states:
            for state in states:  # noqa: B007
                if seconds is not None and time.monotonic() - started > seconds:
                    return None
        return state

    if style == 0:
        return await asyncio.to_thread(stream)
    if style == 1:
        task = asyncio.create_task(graph.ainvoke(value, config, **options))
        await asyncio.wait([task], timeout=seconds)
        task.cancel()
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()
    with anyio.move_on_after(seconds):  # Starlette does this when the tab is closed.
        return await graph.ainvoke(value, config, **options)
    return None


async def answer(request):
    graph = graph_of(request["saver"], request["keep_last"])
    saver, value = graph.checkpointer, None
    config = {"configurable": {"thread_id": request["thread"], "call": request["id"]}}
    match request["kind"]:
        case "show":
            shown = await graph.aget_state(config)
            checkpoint = shown.config["configurable"].get("checkpoint_id")
            place = {"checkpoint": checkpoint, "revision": checkpoint and saver.revision(shown.config)}
            return logs(shown.values) | place | {"next": shown.next, "waits": bool(shown.interrupts)}
        case "fork":
            await saver.afork(config, request["target"], scope=request["scope"])
            return {}
        case "turn":
            value = {key: request[key] for key in ("turn", "delay", "is_order")} | entry(request["turn"], "ask")
        case "approve":
            config["configurable"]["checkpoint_id"] = request["checkpoint"]
            value, config = Command(resume=True), saver.expect(config, revision=request.get("revision"))
    state = await run(graph, value, config, request)
    return {"outcome": "Stopped"} if state is None else logs(state)


def logs(state):
    return {key: state.get(key, []) for key in ("log", "copy")}


async def serve():
    async def reply(request):
        try:
            say(id=request["id"], **{"outcome": "OK"} | await answer(request))
        except Exception as error:
            say(id=request["id"], outcome=type(error).__name__, message=str(error))

    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))
    say(event="ready")
    async with asyncio.TaskGroup() as tasks:
        while line := await asyncio.to_thread(sys.stdin.readline):
            tasks.create_task(reply(json.loads(line)))


def leave_older_runs_alone():
    """A planted bug: a new run neither waits for the saves of a stopped one nor ends its writing."""

    def nothing(*_):
        yield from ()
        return 0

    mock.patch("checkpointd.langgraph._load._supersede", nothing).start()
    mock.patch("checkpointd.langgraph._runs.Runs.await_run_saves", nothing).start()


if __name__ == "__main__":
    if sys.argv[1] == "older_runs_left_alone":
        leave_older_runs_alone()
    asyncio.run(serve())
