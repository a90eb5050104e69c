"""The routes that look back along a checkpoint's ancestors."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, pairwise

from checkpointd._console.callers import Caller, Json
from checkpointd._console.checkpoints import main_conversation, opening
from checkpointd._console.outline import ABSENT, Path, find, outline_changes
from checkpointd._console.snapshots import Reader, step_json, writers
from checkpointd._session.session import Loaded
from checkpointd._transport.drivers import iterate
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._views.diff import Change, changes

_EXAMINED, _DECODED, _FOUND = 1000, 50, 20


def key_history(caller: Caller, body: Json) -> Json:
    """Gives the steps that changed the value at a path, newest first, and the checkpoint at which to go on."""
    reader, path, decoded = Reader(caller, body["thread"]), body["path"], 0
    entries: list[Json] = []
    for examined, (child, parent) in enumerate(pairwise(_ancestors(reader, reader.get(body).loaded))):
        assert child
        if examined == _EXAMINED or decoded == _DECODED or len(entries) == _FOUND:
            return {"entries": entries, "cursor": child.message.id}
        if not _may_differ(path[0], parent, child):
            continue
        decoded += 1
        if found := _changes_at(path, reader, parent, child):
            nodes = writers(path[0], parent, child.message) if parent else list(child.message.nodes)
            is_cut = not parent and bool(child.message.parent_id)
            diff = outline_changes(found, 5)
            entries.append({"step": step_json(child.message), "nodes": nodes, "diff": diff, "is_cut": is_cut})
    return {"entries": entries, "cursor": None}


def _ancestors(reader: Reader, last: Loaded) -> Iterator[Loaded | None]:
    """Starts with `last` and ends with None. A listing sends each value once, however many checkpoints have it."""
    yield last
    message = last.message
    request = pb.ListRequest(thread_id=last.thread_id, namespace=message.namespace, before_id=message.id)
    listing = iterate(reader.caller.session.list_checkpoints(request, None, lambda loaded: loaded))
    while message.parent_id and (parent := next((one for one in listing if one.message.id == message.parent_id), None)):
        yield parent
        message = parent.message
    yield None


def _may_differ(key: str, parent: Loaded | None, child: Loaded) -> bool:
    if not parent:
        return True
    if key in child.message.delta_keys:
        return any(write.key == key for _, write, _ in parent.writes)
    old, new = parent.values.get(key), child.values.get(key)
    return old is not new and not (old and new and old.chunks == new.chunks)


def _changes_at(path: Path, reader: Reader, parent: Loaded | None, child: Loaded) -> list[Change]:
    def side(loaded: Loaded | None) -> Json:
        snapshot = loaded and reader.find(loaded.message.namespace, loaded.message.id)
        found = find(snapshot.values, path) if snapshot else ABSENT
        return {} if found is ABSENT else {"": found}

    return [one | {"path": [*path, *islice(one["path"], 1, None)]} for one in changes(side(parent), side(child))]


def replaced(caller: Caller, body: Json) -> str | None:
    """Of these ancestors, oldest first, gives the last whose conversation a summary or a trim has cut since."""
    reader, ids = Reader(caller, body["thread"]), body["ids"]

    def opening_at(checkpoint_id: str) -> int:
        snapshot = reader.find(body["namespace"], checkpoint_id)
        return opening(main_conversation(snapshot)[1]) if snapshot else 0

    first = bisect_left(ids, True, key=lambda one: opening_at(one) == body["opening"])
    return str(ids[first - 1]) if first and opening_at(ids[first - 1]) else None
