"""The routes of a fork with edits."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from checkpointd._console.callers import Caller, Json
from checkpointd._console.editing.records import check_kept
from checkpointd._console.editing.values import as_text, check_editable, from_text, with_value
from checkpointd._console.outline import Path, get
from checkpointd._console.snapshots import Snapshot, snapshot_at
from checkpointd._console.threads import row_json
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._errors import CheckpointdError, InvalidArgumentError, UnavailableError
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
