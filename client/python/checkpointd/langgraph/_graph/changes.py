"""Refuses to resume at a node that the graph lacks. LangGraph would run nothing, and the thread would look finished."""

import re
from collections.abc import Sequence
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from checkpointd._errors import GraphChangedError
from checkpointd._session.session import Loaded
from checkpointd._transport.drivers import Operation
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._context import Context
from checkpointd.langgraph._handoff import adapt as handoff
from checkpointd.langgraph._handoff import task_ids


def check_next_nodes(context: Context, loaded: Loaded, saved: CheckpointTuple, nodes: Any) -> Operation[None]:
    """It looks into the subgraphs that wait too, because by the time they load, the run has written its resume."""
    message, thread_id = loaded.message, loaded.thread_id
    namespace = saved.config["configurable"].get("checkpoint_ns", "")
    if any(write.amends and write.key.startswith(internals.BRANCH) for _, write, _ in loaded.writes):
        return  # A command has sent the run elsewhere.
    # A reserved name is a step of another runtime's own making, which the hand-off refuses.
    if lacking := [name for name in message.next if name not in nodes and not name.startswith(internals.RESERVED)]:
        raise _changed(thread_id, namespace, lacking, nodes)
    step = saved.metadata.get("step")
    if not any(name in nodes and nodes[name].subgraphs for name in message.next):
        return
    if not isinstance(step, int) or not task_ids.is_uuid(message.id):
        return
    for task in task_ids.scheduled(saved, step + 1, message.next, (), nodes).values():
        # Of a node that calls several subgraphs, nothing tells which one a namespace belongs to.
        if not (inner_nodes := internals.only_subgraph_nodes(nodes.get(task.name))):
            continue
        inner = task_ids.within(namespace, f"{task.name}:{task.python_id(namespace)}")
        if internals.remembers(nodes[task.name]):
            inner = re.sub(r":[^|]*", "", inner)
        stored = yield from context.namespaces.resolve(thread_id, inner)
        _, waiting = yield from context.session.get(pb.GetRequest(thread_id=thread_id, namespace=stored))
        if waiting and waiting.message.owner.checkpoint_id == message.id:
            read = convert.read(waiting, context.values(thread_id))[0]
            adapted = handoff.adapt(read, waiting, context.namespaces, inner_nodes)
            yield from check_next_nodes(context, waiting, adapted.saved, inner_nodes)


def _changed(thread_id: str, namespace: str, lacking: Sequence[str], nodes: Any) -> GraphChangedError:
    graph = f"the subgraph {re.sub(r':[^|]*', '', namespace)}" if namespace else "this graph"
    has = ", ".join(sorted(name for name in nodes if name != internals.START)[:20])
    return GraphChangedError(
        f"the thread {thread_id[:200]!r} waits at {', '.join(lacking)}, which is not a node of {graph} (it has {has})."
        " No node has run, and the thread still waits. Resume it with the graph that it had, give it new input, or pick"
        " its next nodes with Client.restore(thread_id, checkpoint_id, next=[...])."
    )
