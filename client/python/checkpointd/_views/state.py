"""A checkpoint's state with its delta channels rebuilt. That is for display: only the graph's reducer is exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.forms import Opaque
from checkpointd._model import Checkpoint
from checkpointd._session.session import Session
from checkpointd._transport.drivers import run
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._views.conversation import as_message

_REMOVE_ALL = "__remove_all__"
_UNWRITTEN: dict[str, Any] = {"$snapshot": None, "$writes": []}


@dataclass(frozen=True, slots=True)
class State:
    stored: dict[str, Any]
    """Here a delta key is `{"$snapshot": ..., "$writes": [...]}`."""
    rebuilt: dict[str, Any]
    """The delta keys that could be rebuilt. Tell the reader which these are."""

    @property
    def values(self) -> dict[str, Any]:
        """What to show. It leaves out a delta key that nothing was written to."""
        return {key: value for key, value in self.stored.items() if value != _UNWRITTEN} | self.rebuilt


class _Overwrites(Dialect):
    """A plain client reads `Overwrite(None)` as None, so this gives each in LangGraph's form for JSON."""

    def build_record(self, language: str, name: str, value: Any) -> Any:
        if (language, name) == ("langgraph", "Overwrite"):
            return {"__overwrite__": value}
        return super().build_record(language, name, value)


def read_state(session: Session, checkpoint: Checkpoint, generation: int = 0) -> State:
    """It calls the server only if there are delta keys. A checkpoint never changes, so the result can be kept."""
    if not checkpoint.delta_keys:
        return State(checkpoint.values, {})
    request = pb.ListDeltasRequest(
        thread_id=checkpoint.thread_id,
        namespace=checkpoint.namespace,
        checkpoint_id=checkpoint.id,
        keys=checkpoint.delta_keys,
        generation=generation,
    )
    stored: dict[str, Any] = {key: {"$snapshot": None, "$writes": []} for key in checkpoint.delta_keys}
    writes: dict[str, list[Any]] = {key: [] for key in checkpoint.delta_keys}
    decode, decode_write = Decoder(Dialect(), notes="drop").decode, Decoder(_Overwrites(), notes="drop").decode
    for ancestor in reversed(run(session.deltas(request))):
        for key, blob in ancestor.values.items():
            stored[key]["$snapshot"] = decode(blob.data())
        for _, write, blob in ancestor.writes:
            value = decode_write(blob.data())
            writes[write.key].append(value)
            stored[write.key]["$writes"].append(decode(blob.data()) if _overwritten(value) else value)
    rebuilt = {key: rebuild(one["$snapshot"], writes[key], is_chat=key == "messages") for key, one in stored.items()}
    return State(checkpoint.values | stored, {key: value for key, value in rebuilt.items() if value is not None})


def rebuild(snapshot: Any, writes: Sequence[Any], *, is_chat: bool = False) -> Any:
    """Applies the writes as the usual reducers of lists and maps do. None means that there is no telling."""
    for at in reversed(range(len(writes))):
        if overwritten := _overwritten(writes[at]):
            snapshot, writes = overwritten[0], writes[at + 1 :]
            break
    if not writes:
        return snapshot
    if any(isinstance(write, Opaque) for write in writes):
        return None
    first = writes[0] if snapshot is None else snapshot
    if isinstance(first, list) or (snapshot is None and (is_chat or as_message(first))):
        return _appended(snapshot or [], writes, is_chat)
    if isinstance(first, dict) and all(isinstance(write, dict) for write in writes):
        return _merged(snapshot or {}, writes)
    return None


def _overwritten(write: Any) -> list[Any]:
    """Gives the new value in a list, which is empty for an ordinary write."""
    match write:
        case {"__overwrite__": value} | {"type": "__overwrite__", "value": value}:
            return [value]
    return []


def _appended(snapshot: list[Any], writes: Sequence[Any], is_chat: bool) -> list[Any]:
    """A message replaces or removes the one with its id. Any other item is added, even if it has an id."""
    items: dict[object, Any] = {}
    for write in (snapshot, *writes):
        is_one = not isinstance(write, list) or (is_chat and write is not snapshot and as_message(write))
        for item in [write] if is_one else write:
            message = as_message(item)
            if not (message and isinstance(message.get("id"), str)):
                items[object()] = item
            elif message["role"] != "remove":
                items[message["id"]] = item
            elif message["id"] == _REMOVE_ALL:
                items.clear()
            else:
                items.pop(message["id"], None)
    return list(items.values())


def _merged(snapshot: dict[Any, Any], writes: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
    merged = dict(snapshot)
    for write in writes:
        for key, value in write.items():
            if value is None:
                merged.pop(key, None)
            else:
                merged[key] = value
    return merged
