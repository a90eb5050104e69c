"""The routes that change a thread. Each is conditional on what the page showed."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from checkpointd import _arguments as arguments
from checkpointd._console.callers import Caller, Json
from checkpointd._console.edits import as_text, check_editable, from_text, with_value
from checkpointd._console.outline import Path, get
from checkpointd._console.records import check_kept
from checkpointd._console.snapshots import Snapshot, snapshot_at
from checkpointd._console.threads import row_json
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._errors import CheckpointdError, ConflictError, DataLossError, InvalidArgumentError, UnavailableError
from checkpointd._model import thread_of
from checkpointd._session.writer import random_id
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._views.diff import changes, path_text
from checkpointd._views.plain import compact

_EDITABLE_CHARACTERS = 200_000


def editable(caller: Caller, body: Json) -> Json:
    value, name = get(snapshot_at(caller, body).values, body["path"]), path_text(body["path"])
    check_editable(value, name)
    if len((shown := as_text(value))["text"]) > _EDITABLE_CHARACTERS:
        raise InvalidArgumentError(f"{name} is too large for a form: edit a value inside it, or use a client")
    return shown


def fork(caller: Caller, body: Json) -> Json:
    """A checkpoint never changes, so its id is the condition."""
    values = _edited(snapshot_at(caller, body), body) if body["edits"] else {}
    row = caller.client.fork(body["thread"], body["target"].strip(), checkpoint_id=body["id"])
    if values or body["next"] is not None:
        try:
            row = caller.client.restore(row.id, body["id"], values, body["next"], expected_revision=row.revision)
        except CheckpointdError as error:
            if not isinstance(error, UnavailableError):
                with suppress(CheckpointdError):  # A fork without its edits would pass for the corrected one.
                    caller.client.delete(row.id, expected_revision=row.revision)
            raise
    return row_json(row)


def _edited(snapshot: Snapshot, body: Json) -> dict[str, Any]:
    values: dict[str, Any] = {}
    state, sent = snapshot.values, _sent(snapshot) if body["next"] is None else set()
    for edit in sorted(body["edits"], key=lambda one: len(one["path"])):
        key, *inner = path = edit["path"]
        old, name = get(state | values, path), path_text(path)
        new = from_text(edit["text"], old, name)
        if sent and _is_sent(sent, path, old, new):
            raise InvalidArgumentError(
                f"a pending Send has its own copy of {name}: pick the next node, which then runs on the edited state"
            )
        if key not in values and key in snapshot.loaded.values:
            check_kept(snapshot.loaded.values[key].data(), state[key], key)
        values[key] = with_value((state | values)[key], inner, new)
    return values


def _sent(snapshot: Snapshot) -> set[str]:
    """Gives each part of the pending Sends' arguments, as JSON."""
    blob = snapshot.loaded.runtime_values.get("__pregel_tasks")
    sends = Decoder(Dialect()).decode(blob.data()) if blob else None
    held = [send.get("arg") if isinstance(send, dict) else send for send in sends] if isinstance(sends, list) else []
    return {compact(part) for one in held for part in _parts(one)}


def _is_sent(sent: set[str], path: Path, old: Any, new: Any) -> bool:
    """Nothing says where a Send's argument came from, so an equal value counts as a copy."""
    changed = changes(old, new)
    replaced = [old, *(part for change in changed if "old" in change for part in _parts(change["old"]))]
    return bool(changed) and ("tool_calls" in path or not sent.isdisjoint(map(compact, replaced)))


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)


def undo(caller: Caller, body: Json) -> Json:
    return row_json(caller.client.undo(body["thread"], expected_revision=int(body["revision"])))


def restore(caller: Caller, body: Json) -> Json:
    return row_json(caller.client.restore(body["thread"], body["id"], expected_revision=int(body["revision"])))


def tag(caller: Caller, body: Json) -> Json:
    request = pb.TagRequest(**_tag_fields(body), checkpoint_id=body["id"])
    return row_json(thread_of(caller.call("Tag", request).thread))


def untag(caller: Caller, body: Json) -> Json:
    return row_json(thread_of(caller.call("Untag", pb.UntagRequest(**_tag_fields(body))).thread))


def _tag_fields(body: Json) -> Json:
    return {
        "thread_id": body["thread"],
        "request_id": random_id(),
        "name": arguments.text("tag", body["name"]),
        "expected_checkpoint_id": body["expected"],
    }


def settings(caller: Caller, body: Json) -> Json:
    """`old` and `new` each have all the labels, as pairs, and the retention."""
    old, new = (
        arguments.changes(dict(one["labels"]), one["ttl"] or None, one["keep_last"]) or pb.ThreadChanges()
        for one in (body["old"], body["new"])
    )
    if len(new.labels) < len(body["new"]["labels"]):
        raise InvalidArgumentError("two labels have the same name: remove one")
    # A change of retention restarts the thread's time to live, so one that stays is not sent.
    is_retention_new = old.retention != new.retention
    request = pb.UpdateThreadRequest(
        thread_id=body["thread"],
        request_id=random_id(),
        changes=pb.ThreadChanges(labels=new.labels, retention=new.retention if is_retention_new else None),
        remove_labels=[name for name in old.labels if name not in new.labels],
        reset_retention=is_retention_new,
        expected=pb.ThreadSettings(labels=old.labels, retention=old.retention),
    )
    return row_json(thread_of(caller.call("UpdateThread", request).thread))


def hold(caller: Caller, body: Json) -> Json:
    return row_json(caller.client.hold(body["thread"], body["reason"].strip()))


def lift_hold(caller: Caller, body: Json) -> Json:
    """Another admin may have put the hold to a new use since the page showed it."""
    row = caller.client.get_thread(body["thread"])
    if row and row.hold and row.hold.reason != body["reason"]:
        raise ConflictError("the hold has another reason now")
    return row_json(caller.client.lift_hold(body["thread"]))


def delete(caller: Caller, body: Json) -> None:
    """A page that showed a damaged thread has no revision, so the condition is that it is still damaged."""
    if body["revision"] is None:
        with suppress(DataLossError):
            if caller.client.get_thread(body["thread"]):
                raise ConflictError("the thread is no longer damaged")
    caller.client.delete(body["thread"], expected_revision=body["revision"])
