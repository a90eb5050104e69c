"""The tasks that a checkpoint leads to, and the ids that each LangGraph gives them."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from langgraph.checkpoint.base import CheckpointTuple
from xxhash import xxh3_128_hexdigest

from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._internals import BRANCH, HANDLER_PATH, JOIN, PULL, PULL_PATH, PUSH


class Task(NamedTuple):
    checkpoint_id: str
    step: int
    name: str
    position: int | None = None
    """Its position among the Sends, if it is one."""
    triggers: Sequence[str] = ()
    """For any other task, Python hashes all the channels that can start it."""
    fired: str = ""
    """JavaScript hashes the first of them that does start it."""

    def python_id(self, namespace: str) -> str:
        kind = [PULL, *sorted(self.triggers)] if self.position is None else [PUSH, str(self.position)]
        parts = "".join([within(namespace, self.name), str(self.step), self.name, *kind])
        return str(uuid.UUID(xxh3_128_hexdigest(uuid.UUID(self.checkpoint_id).bytes + parts.encode())))

    def javascript_id(self, namespace: str) -> str:
        kind: list[object] = [PULL, [self.fired]] if self.position is None else [PUSH, str(self.position)]
        parts = [within(namespace, self.name), str(self.step), self.name, *kind]
        name = json.dumps(parts, ensure_ascii=False, separators=(",", ":")).encode()
        digest = hashlib.sha1(uuid.UUID(self.checkpoint_id).bytes + name, usedforsecurity=False).digest()
        return str(uuid.UUID(bytes=digest[:16], version=5))


def within(namespace: str, part: str) -> str:
    return f"{namespace}|{part}" if namespace else part


def interrupt_id(task_namespace: str, answered: int) -> str:
    """The formula is the same in both languages, but a task's namespace holds its id."""
    return xxh3_128_hexdigest((f"{task_namespace}|{answered}" if answered else task_namespace).encode())


def is_uuid(checkpoint_id: str) -> bool:
    digits = checkpoint_id.replace("-", "").lower()
    return len(digits) == 32 and not digits.strip("0123456789abcdef")


def scheduled(
    saved: CheckpointTuple, step: int, next_nodes: Iterable[str], paths: Iterable[str], nodes: Any
) -> dict[str, Task]:
    """Gives the tasks by path, which is the same in both languages. `paths` tell of tasks that a `Command` added.

    `nodes` are the graph's, if they are known: a checkpoint does not show a join that was never written.
    """
    checkpoint = saved.checkpoint
    given, writes = checkpoint["channel_values"], saved.pending_writes or ()
    commanded = [send for task, channel, send in writes if (task, channel) == (internals.NULL_TASK, internals.TASKS)]
    sends = commanded or given.get(internals.TASKS)
    tasks = {
        internals.send_path(position): Task(checkpoint["id"], step, send.node, position)
        for position, send in enumerate(sends if isinstance(sends, list) else ())
        if hasattr(send, "node")
    }
    pulled = [path.removeprefix(PULL_PATH) for path in paths if path.startswith(PULL_PATH)]
    for name in {*next_nodes, *(name for name in pulled if not name.endswith(HANDLER_PATH))}:
        joins = [one for one in checkpoint["channel_versions"] if one.startswith(JOIN) and one.endswith(f":{name}")]
        shown = [name] if name == internals.START else [BRANCH + name, *joins]
        triggers = list(nodes[name].triggers) if nodes and name in nodes else shown
        fired = next((channel for channel in triggers if _is_ready(channel, given)), shown[0])
        tasks[PULL_PATH + name] = Task(checkpoint["id"], step, name, None, triggers, fired)
    return tasks


def _is_ready(channel: str, given: Mapping[str, Any]) -> bool:
    if channel not in given or not channel.startswith(JOIN):
        return channel in given
    arrived = given[channel][0] if isinstance(given[channel], list | tuple) and given[channel] else given[channel]
    return len("+".join(arrived)) == len(channel.split(":")[1])
