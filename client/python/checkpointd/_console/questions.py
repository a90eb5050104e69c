"""Open questions as forms, and a filled form as the answer that the runtime which asked can resume with."""

import zlib
from dataclasses import dataclass, replace
from typing import Any, Literal

from checkpointd._console.callers import Caller, Json
from checkpointd._console.editing.values import as_text, from_text, parse_json
from checkpointd._console.outline import outline, summary
from checkpointd._console.snapshots import Reader
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.forms import Opaque
from checkpointd._errors import ConflictError, InvalidArgumentError
from checkpointd._model import Interrupt
from checkpointd._views.plain import compact

_CHARACTERS = 20_000
_INBOX_DECISIONS = {"approve": "accept", "edit": "edit", "reject": "ignore", "respond": "respond"}

_Shape = Literal["batch", "batch_js", "single", "inbox"]
"""LangChain's middleware in Python, whose answer the JVM savers take too, in JS, and per call; and Agent Inbox."""


@dataclass(frozen=True, slots=True)
class _Action:
    shape: _Shape
    name: str
    arguments: Any
    description: Any
    allowed: list[str]


def _actions(value: Any) -> list[_Action]:
    """Gives none for a value that is no approval."""
    try:
        return _read_actions(value)
    except (LookupError, TypeError, AttributeError):
        return []


def _read_actions(value: Any) -> list[_Action]:
    def action(shape: _Shape, call: Any, allowed: Any) -> _Action:
        offered = [one for one in _INBOX_DECISIONS if one in allowed]
        if not offered:
            raise LookupError
        arguments = call["args"] if "args" in call else call["arguments"]
        return _Action(shape, "" + call["name"], arguments, call.get("description"), offered)

    match value:
        case {"action_requests": calls, "review_configs": configs}:
            allowed = {one["action_name"]: one["allowed_decisions"] for one in configs}
            return [action("batch", call, allowed[call["name"]]) for call in calls]
        case {"actionRequests": calls, "reviewConfigs": configs}:
            allowed = {one["actionName"]: one["allowedDecisions"] for one in configs}
            return [action("batch_js", call, allowed[call["name"]]) for call in calls]
        case {"tool_feedbacks": calls}:
            return [action("batch", call, ["approve", "edit", "reject"]) for call in calls]
        case {"type": "tool_approval"}:
            return [action("single", value, ["approve", "reject"])]
        case {"action_request": request, "config": config}:
            call = {"name": request["action"], "args": request["args"], "description": value.get("description")}
            return [
                action("inbox", call, [ours for ours, its in _INBOX_DECISIONS.items() if config.get(f"allow_{its}")])
            ]
        case list() if all("action_request" in one for one in value):
            return [found for one in value for found in _read_actions(one)]
    return []


def _offered(caller: Caller, thread_id: str, question: Interrupt) -> list[_Action]:
    """An approval per call names its decisions only in its schema, which is in the head's writes."""
    actions = _actions(question.value)
    if not actions or actions[0].shape != "single" or not (head := Reader(caller, thread_id).load("", "")):
        return actions
    asked = (Decoder(Dialect()).decode(blob.data()) for _, write, blob in head.writes if write.key == "__interrupt__")
    for one in (one for some in asked for one in (some if isinstance(some, list | tuple) else [some])):
        match one.get("response_schema") if isinstance(one, dict) and one.get("id") == question.id else None:
            case {"discriminator": {"mapping": dict(kinds)}}:
                return [replace(actions[0], allowed=[kind for kind in _INBOX_DECISIONS if kind in kinds])]
            case {"properties": {"type": {"const": str(kind)}}} if kind in _INBOX_DECISIONS:
                return [replace(actions[0], allowed=[kind])]
    return actions


def _fields(action: _Action) -> dict[str, Any]:
    is_map = isinstance(action.arguments, dict) and all(isinstance(name, str) for name in action.arguments)
    return action.arguments if is_map else {"arguments": action.arguments}


def heading_of(question: Interrupt) -> Json:
    actions = _actions(question.value)
    title = ", ".join(action.name for action in actions)[:200] or _title(question)
    return {"title": title, "gist": summary(_fields(actions[0]))[1:-1] if actions else ""}


def _title(question: Interrupt) -> str:
    match question.value:
        case None:
            return f"Paused at {question.node}" if question.node else "Paused"
        case Opaque():
            return "A question that only the application can read"
        case {"question": str(text)} | {"message": str(text)}:
            return text[:200]
    return summary(question.value)


def question_json(caller: Caller, thread_id: str, question: Interrupt) -> Json:
    value, actions, given = question.value, _offered(caller, thread_id, question), question.answer
    kind = "breakpoint" if value is None else "opaque" if isinstance(value, Opaque) else "other"
    return {
        "id": question.id,
        "digest": zlib.crc32(compact(value).encode(errors="replace")),
        "node": question.node,
        **heading_of(question),
        "kind": "approval" if actions else kind,
        "value": outline(None if actions else value, _CHARACTERS),
        "actions": [
            {
                "name": action.name,
                "description": str(action.description or ""),
                "arguments": [{"name": name, **as_text(item)} for name, item in _fields(action).items()],
                "allowed": action.allowed,
                "takes_reason": action.shape != "inbox",
            }
            for action in actions
        ],
        "answer": given
        and {"value": outline(given.value, _CHARACTERS), "by": given.by, "time": given.created_at.timestamp() * 1000},
    }


def answer(caller: Caller, body: Json) -> None:
    """The revision makes sure that the question which is read here is the one that the page showed."""
    question = next((one for one in caller.client.interrupts(body["thread"]) if one.id == body["id"]), None)
    if not question:
        raise ConflictError("the thread no longer asks this, so your answer was not stored")
    value: Any = None
    if actions := _offered(caller, body["thread"], question):
        if len(actions) != len(body["verdicts"]):
            raise ConflictError("the thread now asks something else, so your answer was not stored")
        decisions = list(map(_decision, actions, body["verdicts"]))
        value = {"inbox": decisions, "single": decisions[0]}.get(actions[0].shape, {"decisions": decisions})
    elif question.value is not None:
        value = parse_json(body["text"], "the answer") if body["format"] == "json" else body["text"]
    caller.client.answer(body["thread"], question.id, value, body["revision"], by=body["by"].strip() or None)


def _decision(action: _Action, verdict: Json) -> Json:
    kind, message, arguments = verdict.get("type"), verdict.get("message", ""), action.arguments
    if kind not in action.allowed:
        raise InvalidArgumentError(f"{action.name} takes one of these decisions: {', '.join(action.allowed)}")
    if kind == "edit":
        fields = _fields(action)
        edited = fields | {name: from_text(text, fields[name], name) for name, text in verdict.get("edits", {}).items()}
        arguments = edited if fields is action.arguments else edited["arguments"]
    if action.shape == "inbox":
        if kind in ("approve", "edit"):
            return {"type": _INBOX_DECISIONS[kind], "args": {"action": action.name, "args": arguments}}
        return {"type": "response", "args": message} if kind == "respond" else {"type": "ignore", "args": None}
    if kind == "edit":
        field = "editedAction" if action.shape == "batch_js" else "edited_action"
        return {"type": kind, field: {"name": action.name, "args": arguments}}
    return {"type": kind, "message": message} if message and kind != "approve" else {"type": kind}
