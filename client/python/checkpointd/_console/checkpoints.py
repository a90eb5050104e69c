"""The routes that show a thread's history, and what its checkpoints hold."""

import zlib
from collections.abc import Collection
from typing import Any

from checkpointd._console.callers import Caller, Json
from checkpointd._console.outline import find, get, outline, outline_changes, piece, summary
from checkpointd._console.snapshots import Reader, Snapshot, failures, snapshot_at, step_json, tasks, writers
from checkpointd._encoding.forms import Opaque
from checkpointd._views import conversation as chat
from checkpointd._views.diff import Change, changes
from checkpointd._views.history import read_history, tree

_MESSAGES, _MESSAGE_CHARACTERS, _CALLS = 20, 3000, 50


def history(caller: Caller, body: Json) -> Json:
    limit = body.get("limit", 200)
    found = read_history(caller.session, body["thread"], limit + 1)
    steps = [
        step_json(entry.checkpoint) | {"lines": entry.lines, "starts_run": entry.starts_run}
        for entry in tree(found[-limit:], {})
    ]
    return {"steps": steps, "has_earlier": len(found) > limit}


def step(caller: Caller, place: Json) -> Json:
    reader = Reader(caller, place["thread"])
    shown = reader.get(place)
    message = shown.loaded.message
    parent = reader.find(message.namespace, message.parent_id) if message.parent_id else None
    found, diff = changes(parent.values if parent else {}, shown.values), None
    if parent or not message.parent_id:
        diff = outline_changes(found)
        for change in diff["changes"]:
            change["nodes"] = writers(change["path"][0], parent.loaded, message) if parent else list(message.nodes)
    return {
        "step": step_json(message),
        "state": outline(shown.values),
        "rebuilt": shown.rebuilt,
        "opaque": any(map(_is_opaque, shown.values.values())),
        "metadata": outline(shown.metadata),
        "diff": diff,
        "conversation": _conversation(shown, None, found if parent else []),
        "failures": failures(shown.loaded),
        "tasks": tasks(parent.loaded, message) if parent else 0,
    }


def _is_opaque(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, Opaque)


def stop(caller: Caller, place: Json) -> Json:
    """Tells why a run ended at this checkpoint, which a listing without the writes cannot."""
    loaded = Reader(caller, place["thread"]).load(place["namespace"], place["id"])
    asked = loaded is not None and any(write.key == "__interrupt__" for _, write, _ in loaded.writes)
    return {"failures": failures(loaded) if loaded else [], "asked": asked}


def value(caller: Caller, body: Json) -> Json:
    return piece(get(snapshot_at(caller, body).values, body["path"]), body["offset"])


def compare(caller: Caller, body: Json) -> Json:
    sides = {side: snapshot_at(caller, body[side]) for side in "ab"}
    found = changes(sides["a"].values, sides["b"].values)
    found.sort(key=lambda change: change["path"][-1] in ("id", "tool_call_id"))  # These differ between any two runs.
    return {side: body[side] | {"id": one.loaded.message.id} for side, one in sides.items()} | {
        "diff": outline_changes(found, 200),
        "next": [list(one.loaded.message.next) for one in sides.values()],
    }


def conversation(caller: Caller, body: Json) -> Json | None:
    return _conversation(snapshot_at(caller, body), body["before"], [])


def main_conversation(snapshot: Snapshot) -> tuple[str, list[chat.Message]]:
    found = chat.conversations(snapshot.values)
    key = "messages" if "messages" in found else next(iter(found), "")
    return key, found.get(key, [])


def opening(messages: list[chat.Message]) -> int:
    """A digest of how a conversation starts. A summary may come after a system message that stays."""
    first = next((one for one in messages if one.role != "system"), None)
    system = [one.text for one in messages[1:2] if one.role == "system"]
    return zlib.crc32(ascii([first.text[:1000], system]).encode()) if first else 0


def _conversation(snapshot: Snapshot, before: int | None, found: list[Change]) -> Json | None:
    key, messages = main_conversation(snapshot)
    if not messages:
        return None
    new = {one["path"][1] for one in found if one["path"][0] == key and len(one["path"]) > 1 and "new" in one}
    earlier = max(0, (len(messages) if before is None else before) - _MESSAGES)
    shown = [_message(one, snapshot, key, new) for one in messages[earlier:before]]
    return {"opening": opening(messages), "earlier": earlier, "messages": shown}


def _message(message: chat.Message, snapshot: Snapshot, key: str, new: Collection[int]) -> Json:
    def source(shown: Any, *inner: str | int) -> list[str | int] | None:
        """Gives the path from which the page can fetch the rest, if the value is stored as it is shown."""
        path = [key, message.index, *inner]
        return path if find(snapshot.values, path) == shown else None

    return {
        "index": message.index,
        "role": message.role[:100],
        "name": message.name[:100],
        "content": outline(message.text, _MESSAGE_CHARACTERS),
        "content_path": source(message.text, "content") or source(message.text, "content", 0, "text"),
        "attachments": [summary(one) for one in message.attachments[:10]],
        "failed": message.failed,
        "is_new": message.index in new,
        "calls": [
            {
                "name": call.name[:100],
                "arguments": outline(call.args),
                "path": source(call.args, "tool_calls", at, "args"),
                "result": call.result and _message(call.result, snapshot, key, new),
            }
            for at, call in enumerate(message.tool_calls[:_CALLS])
        ],
    }
