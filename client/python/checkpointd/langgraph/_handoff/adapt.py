"""Checkpoints that another runtime wrote, in the form that LangGraph for Python can read and continue.

docs/handoff.md has the rules.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple
from langgraph.types import Interrupt

from checkpointd._encoding.forms import Opaque
from checkpointd._errors import HandoffError
from checkpointd._session.session import Loaded
from checkpointd._transport.drivers import Operation
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._handoff.namespaces import Namespaces
from checkpointd.langgraph._handoff.task_ids import Task, interrupt_id, is_uuid, scheduled, within

RUNTIME = "langgraph-py"
_JAVASCRIPT = "langgraph-js"
_JVM = ("spring-ai-alibaba", "langgraph4j")
_FIRST_VERSION = f"{1:032}.0"

Writes = list[tuple[str, Any]]


def adopt(saved: CheckpointTuple, loaded: Loaded, *, has_bookkeeping: bool) -> CheckpointTuple:
    """Gives a checkpoint from a JVM or a plain client what LangGraph needs."""
    checkpoint: Any = saved.checkpoint
    if has_bookkeeping:
        if loaded.message.runtime != RUNTIME:
            checkpoint.setdefault("updated_channels", None)
        return saved
    checkpoint["channel_values"] |= {internals.BRANCH + node: None for node in loaded.message.next}
    checkpoint |= {
        "v": 4,
        "ts": loaded.message.create_time.ToDatetime(UTC).isoformat(),
        "channel_versions": dict.fromkeys(checkpoint["channel_values"], _FIRST_VERSION),
        # A resume marks only the graph's own keys as seen, so any other would make it pause again.
        "versions_seen": {internals.INTERRUPT: dict.fromkeys(loaded.values, _FIRST_VERSION)},
        "updated_channels": None,
    }
    metadata: Any = {"source": "loop"} | saved.metadata | {"parents": {}}
    if type(metadata.get("step")) is not int:
        metadata["step"] = 0
    return saved._replace(metadata=metadata)


@dataclass(slots=True)
class Adapted:
    saved: CheckpointTuple
    obstacle: str = ""
    """Why a run cannot go on from here."""
    interrupt_ids: dict[str, str] = field(default_factory=dict)
    """This maps JavaScript's ids to Python's."""
    nested: list[tuple[str, Any]] = field(default_factory=list)
    """The namespace and node of each task whose interrupts come from a subgraph."""
    jvm_next: str = ""
    """The next node of a JVM's checkpoint, which is also its namespace if it is a subgraph."""
    unfinished_under: str = ""
    """For a subgraph that has not ended: the checkpoint of the enclosing graph."""

    def check(self, runtime: str) -> None:
        if self.obstacle:
            raise HandoffError(
                f"LangGraph for Python cannot continue checkpoint {self.saved.checkpoint['id']}, written by "
                f"{runtime or 'a plain client'}: {self.obstacle}. No node has run. "
                "Continue it where it was written, or move it on with update_state."
            )


def adapt(saved: CheckpointTuple, loaded: Loaded, namespaces: Namespaces, nodes: Any = None) -> Adapted:
    """Files what JavaScript's tasks left under the ids that Python gives those tasks."""
    message, thread_id = loaded.message, loaded.thread_id
    namespace = namespaces.own(thread_id, message.namespace)
    if namespace:
        _rename(saved, namespace)
    result, step = Adapted(saved), saved.metadata.get("step")
    if not (message.next or message.writes) or not isinstance(step, int):
        return result
    theirs = {
        task.task_id: task.task_path
        for task in message.writes
        if (task.runtime or message.runtime) == _JAVASCRIPT and _is_task(task.task_id, task.task_path, step + 1)
    }
    nodes = nodes or internals.graph_nodes()
    if message.runtime != RUNTIME:
        result.obstacle = _obstacle(saved, list(message.next), nodes)
    if message.runtime in _JVM and message.next:
        result.jvm_next, result.unfinished_under = "" if namespace else message.next[0], message.owner.checkpoint_id
    if not is_uuid(message.id):
        return result
    tasks = scheduled(saved, step + 1, message.next, theirs.values(), nodes)
    their_parent = namespaces.javascript_name(thread_id, namespace)
    known = {path: task_id for task_id, path in theirs.items()}
    for path, task in tasks.items():
        their_id = known.get(path) or task.javascript_id(their_parent)
        namespaces.expect(thread_id, _namespace_of(task, namespace), within(their_parent, f"{task.name}:{their_id}"))
    if not theirs:
        return result

    recency = {task.task_id: task.recency for task in message.writes}
    attempts: dict[str, Writes] = {}
    for task_id, channel, value in saved.pending_writes or ():
        attempts.setdefault(task_id, []).append((channel, value))
    for their_id, path in theirs.items():
        if path not in tasks:
            result.obstacle = (
                "JavaScript has run a @task or an error handler from it, whose result cannot be matched here"
            )
            continue
        task, writes = tasks[path], attempts.pop(their_id, [])
        if any(
            _holds_opaque(_written(writes, one)) for one in (internals.INTERRUPT, internals.RESUME, internals.TASKS)
        ):
            result.obstacle = f"what {task.name} left went through another runtime's serializer"
        ours = _namespace_of(task, namespace)
        for answered in range(_answers(writes) + 1):
            their_interrupt = interrupt_id(namespaces.javascript_name(thread_id, ours), answered)
            result.interrupt_ids[their_interrupt] = interrupt_id(ours, answered)
        if any(one.id not in result.interrupt_ids for one in _interrupts(_written(writes, internals.INTERRUPT))):
            result.nested.append((ours, nodes.get(task.name) if nodes else None))
        own_id = task.python_id(namespace)
        both = [attempts.get(own_id, []), writes]
        attempts[own_id] = _merge(*both[:: 1 if recency[their_id] > recency.get(own_id, -1) else -1])
    pending = [(task_id, channel, value) for task_id, writes in attempts.items() for channel, value in writes]
    result.saved = saved._replace(pending_writes=pending)
    _rename_interrupts(result)
    return result


def descend(adapted: Adapted, latest: Callable[[str, Any], Operation[Adapted | None]]) -> Operation[None]:
    """An interrupt's id is a hash of the namespace of the task that asked, which only its subgraph tells."""
    inner = (yield from latest(adapted.jvm_next, None)) if adapted.jvm_next else None
    if inner and inner.unfinished_under == adapted.saved.checkpoint["id"]:
        adapted.obstacle = f"it stopped inside the subgraph {adapted.jvm_next}"
    for namespace, node in adapted.nested:
        nodes, calls = internals.subgraph_nodes(node), 0
        while inner := (yield from latest(f"{namespace}|{calls}" if calls else namespace, nodes)):
            yield from descend(inner, latest)
            adapted.interrupt_ids |= inner.interrupt_ids
            adapted.obstacle, calls = adapted.obstacle or inner.obstacle, calls + 1
        if not calls and (inner := (yield from latest(re.sub(r":[^|]*", "", namespace), nodes))):
            yield from descend(inner, latest)  # With `checkpointer=True`, a subgraph's namespace has no task ids.
            adapted.interrupt_ids |= inner.interrupt_ids
    if adapted.nested:
        _rename_interrupts(adapted)


def _obstacle(saved: CheckpointTuple, next_nodes: list[str], nodes: Any) -> str:
    for name in next_nodes:
        if name not in nodes if nodes else name.startswith(internals.RESERVED) and name != internals.START:
            return f"its next step, {name}, is not a node of this graph"
    if any(_holds_opaque(saved.checkpoint["channel_values"].get(one)) for one in (internals.START, internals.TASKS)):
        return "the input of its next tasks went through another runtime's serializer"
    return ""


def _rename(saved: CheckpointTuple, namespace: str) -> None:
    """The enclosing graphs' namespaces are prefixes of this one, whichever language's ids they were stored with."""
    for config in filter(None, (saved.config, saved.parent_config)):
        config["configurable"]["checkpoint_ns"] = namespace

    def ours(parent: str) -> str:
        prefix = "|".join(namespace.split("|")[: parent.count("|") + 1])
        return prefix if parent and re.sub(r":[^|]*", ":", prefix) == re.sub(r":[^|]*", ":", parent) else parent

    if parents := saved.metadata.get("parents"):
        saved.metadata["parents"] = {ours(parent): checkpoint_id for parent, checkpoint_id in parents.items()}


def _is_task(task_id: str, path: str, step: int) -> bool:
    return path.startswith(internals.TASK_PATHS) and not internals.is_exit_delta_task(task_id, step)


def _namespace_of(task: Task, parent: str) -> str:
    return within(parent, f"{task.name}:{task.python_id(parent)}")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _written(writes: Writes, wanted: str) -> Any:
    return next((value for channel, value in writes if channel == wanted), None)


def _answers(writes: Writes) -> int:
    return len(_listed(_written(writes, internals.RESUME)))


def _interrupts(value: Any) -> list[Interrupt]:
    return [one for one in _listed(value) if isinstance(one, Interrupt)]


def _holds_opaque(value: Any) -> bool:
    return any(isinstance(one, Opaque) for one in _listed(value))


def _merge(earlier: Writes, later: Writes) -> Writes:
    """Both languages may have worked on one task. The last signal of each kind stands, and the one set of results."""
    special = {channel: value for channel, value in (*earlier, *later) if channel in WRITES_IDX_MAP}
    results = [[write for write in writes if write[0] not in WRITES_IDX_MAP] for writes in (later, earlier)]
    return [*special.items(), *max(results, key=len)]


def _rename_interrupts(adapted: Adapted) -> None:
    for _, channel, value in adapted.saved.pending_writes or ():
        for one in _interrupts(value) if channel == internals.INTERRUPT else ():
            one.id = adapted.interrupt_ids.get(one.id, one.id)
