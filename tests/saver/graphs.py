"""Small graphs and checkpoints that the saver's tests share."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt

from tests.support.newer import DeltaChannel

every_store = pytest.mark.usefixtures("server")
every_durability = pytest.mark.parametrize("durability", ["sync", "async", "exit"])
blocking_and_async = pytest.mark.parametrize("is_async", [False, True], ids=["invoke", "ainvoke"])

PATIENCE = 60
"""Seconds to wait for what is bound to happen."""


class Log(TypedDict):
    log: Annotated[list, operator.add]


def delta_log(**options):
    def extend(items, writes):
        return [*items, *(item for write in writes for item in write)]

    return TypedDict("DeltaLog", {"log": Annotated[list, DeltaChannel(extend, **options)]})


def thread(thread_id, **configurable):
    return {"configurable": {"thread_id": thread_id, **configurable}}


def says(word):
    return lambda _: {"log": [word]}


def asks(_):
    return {"log": [interrupt("well?")]}


def chain(saver, state=Log, /, *, interrupt_before=None, **nodes):
    """The nodes, one after the other."""
    builder = StateGraph(state).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))
    return builder.compile(checkpointer=saver, interrupt_before=interrupt_before)


def side_by_side(saver, state=Log, /, **nodes):
    builder = StateGraph(state)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(checkpointer=saver)


def looping(saver, state, node, length):
    """The node runs again and again, until the log is that long."""
    builder = StateGraph(state).add_node("step", node).add_edge(START, "step")
    builder.add_conditional_edges("step", lambda now: "step" if len(now["log"]) < length else END)
    return builder.compile(checkpointer=saver).with_config(recursion_limit=length + 10)


def call(target, method, is_async, *args, **options):
    """Calls a method, or its async twin on a new event loop."""
    if is_async:
        return asyncio.run(getattr(target, f"a{method}")(*args, **options))
    return getattr(target, method)(*args, **options)


def put(saver, config, values, *, checkpoint_id=None, metadata=None, version=None):
    """Stores a checkpoint in which all these channels changed, as a child of the config's."""
    checkpoint = empty_checkpoint()
    versions = dict.fromkeys(values, version or saver.get_next_version(None, None))
    checkpoint |= {"id": checkpoint_id or checkpoint["id"], "channel_values": values, "channel_versions": versions}
    config = {"configurable": {"checkpoint_ns": "", **config["configurable"]}}
    return saver.put(config, checkpoint, metadata or {}, versions)


def values_at(saver, config):
    return saver.get_tuple(config).checkpoint["channel_values"]
