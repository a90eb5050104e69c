"""Decoded checkpoints, kept for a minute, since stepping reads each one twice: as itself, and as a parent."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache, cached

from checkpointd._console.callers import Caller, Json
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._errors import NotFoundError
from checkpointd._session.plain import checkpoint_of
from checkpointd._session.session import Loaded
from checkpointd._transport.drivers import run
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._views.history import checkpoint_json
from checkpointd._views.state import read_state

_CACHE_BYTES, _LEAST_BYTES = 256 << 20, 4 << 20
_PULL_PATH = "~__pregel_pull, "


@dataclass(frozen=True, slots=True)
class Snapshot:
    loaded: Loaded
    values: dict[str, Any]
    rebuilt: list[str]
    metadata: dict[str, Any]


def _weight(snapshot: Snapshot | None) -> int:
    return max(_LEAST_BYTES, sum(blob.size for blob in snapshot.loaded.blobs()) if snapshot else 0)


class Reader:
    """Reads the checkpoints of one thread."""

    def __init__(self, caller: Caller, thread_id: str) -> None:
        if not (row := caller.client.get_thread(thread_id)):
            raise NotFoundError(f"there is no thread {thread_id!r}")
        self.caller, self.row = caller, row

    def _key(self, namespace: str, checkpoint_id: str) -> tuple[object, ...]:
        """No revision comes back, so this names one content. A prune shows in the count."""
        row = self.row
        return self.caller.info.tenant, row.id, row.revision, row.checkpoint_count, namespace, checkpoint_id

    def load(self, namespace: str, checkpoint_id: str) -> Loaded | None:
        request = pb.GetRequest(thread_id=self.row.id, namespace=namespace, checkpoint_id=checkpoint_id)
        return run(self.caller.session.get(request))[1]

    @cached(TTLCache(_CACHE_BYTES, 60, getsizeof=_weight), key=_key, lock=threading.Lock())
    def find(self, namespace: str, checkpoint_id: str) -> Snapshot | None:
        """An empty id stands for the latest."""
        loaded = self.load(namespace, checkpoint_id)
        return self.decode(loaded) if loaded else None

    def decode(self, loaded: Loaded) -> Snapshot:
        checkpoint = checkpoint_of(loaded._replace(writes=[]))
        state = read_state(self.caller.session, checkpoint)
        return Snapshot(loaded, state.values, sorted(state.rebuilt), checkpoint.metadata)

    def get(self, place: Json) -> Snapshot:
        if not (found := self.find(place["namespace"], place["id"])):
            raise NotFoundError(f"the thread {self.row.id!r} has no such checkpoint")
        return found


def snapshot_at(caller: Caller, place: Json) -> Snapshot:
    return Reader(caller, place["thread"]).get(place)


def step_json(message: pb.Checkpoint) -> Json:
    return checkpoint_json(message, {}) | {"time": message.create_time.ToMilliseconds(), "preview": message.preview}


def _nodes_of(tasks: Iterable[pb.TaskWrites], loaded: Loaded) -> list[str]:
    """A task that a Send started is stored without its node, which is then one of those that no other task names."""
    named = {task.task_path.removeprefix(_PULL_PATH) for task in loaded.message.writes}
    candidates = list(loaded.message.next)
    others = [node for node in candidates if node not in named] or candidates
    nodes = (task.task_path.removeprefix(_PULL_PATH) for task in tasks)
    return list(dict.fromkeys(one for node in nodes for one in ([node] if node in candidates else others)))


def writers(key: str, parent: Loaded, child: pb.Checkpoint) -> list[str]:
    """Gives the nodes that wrote the key. A runtime that stores no writes runs one node in a step."""
    if child.restored:
        return []
    found = _nodes_of((task for task, write, _ in parent.writes if write.key == key), parent)
    return [node for node in found if node in child.nodes] or list(child.nodes)


def tasks(parent: Loaded, child: pb.Checkpoint) -> int:
    """Counts the tasks of a step. Sends can run one node many times in it."""
    ran = (task for task in parent.message.writes if task.task_path and task.run_id == child.run_id)
    return len({task.task_path for task in ran}) if child.nodes and not child.restored else 0


def failures(loaded: Loaded) -> list[Json]:
    """Gives the errors of the tasks that ran from this checkpoint."""
    errors = ((task, blob) for task, write, blob in loaded.writes if write.key == "__error__")
    return [
        {"nodes": _nodes_of([task], loaded), "text": _error_text(Decoder(Dialect()).decode(blob.data()))[:4000]}
        for task, blob in errors
    ][:20]


def _error_text(error: Any) -> str:
    match error:
        case {"name": name, "message": message}:  # LangGraph.js
            return f"{name}: {message}"
    return str(error)
