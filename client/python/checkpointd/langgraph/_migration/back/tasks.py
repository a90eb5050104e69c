"""Gives tasks the ids that LangGraph for Python will expect of them, where those are not the stored ones.

A task's id is a hash of its checkpoint's id and its namespace, and JavaScript hashes them in another way. The
namespace of a subgraph and the id of an interrupt are in turn made from a task's id.
"""

import re
from typing import Any

from langgraph.types import Interrupt

from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._handoff.task_ids import interrupt_id, is_uuid, scheduled, within
from checkpointd.langgraph._migration.back.history import History, Step, standing
from checkpointd.langgraph._migration.back.losses import Loss


def rename_tasks(history: History) -> dict[str, str]:
    """Renames tasks and namespaces in place, and gives the new ids of interrupts by their stored ones."""
    namespaces: dict[str, str] = {}
    renamed: list[tuple[Step, dict[str, str]]] = []
    heads = {step.namespace: step for step in history.steps}
    for step in sorted(history.steps, key=lambda step: len(step.namespace)):  # An enclosing graph comes first.
        message = step.loaded.message
        calls = re.search(r"(\|\d+)*\Z", message.namespace)  # A node's later calls of a subgraph are numbered.
        assert calls
        task_namespace = message.namespace[: calls.start()]
        step.namespace = namespaces.get(task_namespace, task_namespace) + calls[0]
        if isinstance(parents := step.metadata.get("parents"), dict):
            owners = ((history.by_stored_id.get((name, str(one))), name, one) for name, one in parents.items())
            pairs = ((owner.namespace, owner.id) if owner else (name, one) for owner, name, one in owners)
            step.metadata = step.metadata | {"parents": dict(pairs)}
        runtimes = {message.runtime, *(write.runtime or message.runtime for write in step.writes)}
        is_as_stored = (step.namespace, step.id) == (message.namespace, message.id) and runtimes == {convert.RUNTIME}
        if not (is_as_stored or step.is_duplicate or message.pruned):
            renamed.append((step, _rename(history, step, namespaces, is_head=step is heads[message.namespace])))
    interrupt_ids: dict[str, str] = {}
    for step, task_namespaces in reversed(renamed):  # An interrupt belongs to the innermost task that shows it.
        writes = {(write.task_id, write.key): write.blob for write in standing(step.writes)}
        for task_id, namespace in task_namespaces.items():
            asked, answers = (
                _listed(history.values.decode(blob)) if (blob := writes.get((task_id, key))) else []
                for key in (internals.INTERRUPT, internals.RESUME)
            )
            for one in interrupts_in(asked):
                interrupt_ids.setdefault(one.id, interrupt_id(namespace, len(answers)))
    return interrupt_ids


def _rename(history: History, step: Step, namespaces: dict[str, str], *, is_head: bool) -> dict[str, str]:
    """Gives the namespace of each of the checkpoint's tasks, by its new id."""
    message, saved = step.loaded.message, history.read(step)
    if not isinstance(number := saved.metadata.get("step"), int):
        return {}
    paths = {
        write.task_id: write.task_path
        for write in step.writes
        if write.task_path.startswith(internals.TASK_PATHS)
        and not internals.is_exit_delta_task(write.task_id, number + 1)
    }
    sends = [
        (write.task_id, write.key, history.values.decode(write.blob))
        for write in standing(step.writes)
        if write.key == internals.TASKS
    ]
    new_ids, task_namespaces = {}, {}
    tasks = scheduled(saved._replace(pending_writes=sends), number + 1, message.next, paths.values(), None)
    for path, task in tasks.items():
        new_id = task._replace(checkpoint_id=step.id).python_id(step.namespace)
        task_namespaces[new_id] = within(step.namespace, f"{task.name}:{new_id}")
        old_ids = [task_id for task_id in paths if paths[task_id] == path]
        if is_uuid(message.id):  # A task that has written nothing may still have started a subgraph.
            old_ids += task.python_id(message.namespace), task.javascript_id(message.namespace)
        for old_id in old_ids:
            new_ids[old_id] = new_id
            namespaces[within(message.namespace, f"{task.name}:{old_id}")] = task_namespaces[new_id]
    if is_head and paths.keys() - new_ids.keys():
        history.losses.add(Loss.TASKS)
    step.writes = [write._replace(task_id=new_ids.get(write.task_id, write.task_id)) for write in step.writes]
    return task_namespaces


def interrupts_in(value: Any) -> list[Interrupt]:
    return [one for one in _listed(value) if isinstance(one, Interrupt)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
