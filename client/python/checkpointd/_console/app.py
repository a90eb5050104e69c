"""The routes, and errors as answers. Each route takes a JSON map, and runs in a thread."""

import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from checkpointd import _errors as errors
from checkpointd._console import checkpoints, lineage, memories, questions, steering, threads
from checkpointd._console.callers import Caller, Callers, Json, SignedOutError
from checkpointd._console.editing import forks
from checkpointd._console.guard import Guard

log = logging.getLogger("checkpointd")


def _session(caller: Caller, _: Json) -> Json:
    return {
        "address": caller.session.connection.endpoint.address,
        "caller": caller.info.caller,
        "tenant": caller.info.tenant,
        "can_write": caller.can_write,
        "can_hold": caller.can_write and caller.info.access == "admin",
        "needs_upgrade": caller.info.format < 2,
    }


_READS: dict[str, Callable[[Caller, Json], Any]] = {
    "session": _session,
    "threads": threads.search,
    "inbox": threads.inbox,
    "thread": threads.one,
    "export": threads.export,
    "history": checkpoints.history,
    "step": checkpoints.step,
    "stop": checkpoints.stop,
    "value": checkpoints.value,
    "conversation": checkpoints.conversation,
    "compare": checkpoints.compare,
    "key": lineage.key_history,
    "replaced": lineage.replaced,
    "editable": forks.editable,
    "namespaces": memories.namespaces,
    "memories": memories.search,
    "memory": memories.one,
}
_WRITES: dict[str, Callable[[Caller, Json], Any]] = {
    "answer": questions.answer,
    "fork": forks.fork,
    "undo": steering.undo,
    "restore": steering.restore,
    "tag": steering.tag,
    "untag": steering.untag,
    "settings": steering.settings,
    "hold": steering.hold,
    "lift-hold": steering.lift_hold,
    "delete": steering.delete,
    "edit-memory": memories.edit,
    "delete-memory": memories.delete,
}
_ROUTES = _READS | _WRITES
_REASONS: list[tuple[type[Exception], int, str]] = [
    (SignedOutError, 401, "signed_out"),
    (errors.AccessDeniedError, 403, "other"),
    (errors.NotFoundError, 404, "not_found"),
    (errors.ConflictError, 409, "conflict"),
    (errors.DataLossError, 500, "damaged"),
    (errors.UnavailableError, 503, "unavailable"),
    (errors.CheckpointdError, 400, "other"),
]
_MAX_REQUEST_BYTES = 16 << 20


def application(callers: Callers, page: Path, hosts: Iterable[str]) -> ASGIApp:
    async def endpoint(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_REQUEST_BYTES:
                return _problem(413, "other", "the request is over 16 MiB: write such a value with a client")
        token = unquote(request.headers.get("authorization", "").removeprefix("Bearer").strip())
        return await run_in_threadpool(_answer, callers, token, request.path_params["name"], body)

    routes = [Route("/api/{name}", endpoint, methods=["POST"]), Mount("/", StaticFiles(directory=page, html=True))]
    return Guard(Starlette(routes=routes), hosts)


def _answer(callers: Callers, token: str, name: str, body: bytearray) -> Response:
    if name not in _ROUTES:
        return _problem(404, "other", "the console has been upgraded: reload this page")
    try:
        caller = callers.identify(token)
        if name in _WRITES and not caller.can_write:
            raise errors.AccessDeniedError("you can only read here, so nothing was changed")
        result = _ROUTES[name](caller, json.loads(body))
        return result if isinstance(result, Response) else _json(200, result)
    except errors.CheckpointdError as error:
        return next(_problem(code, reason, str(error)) for kind, code, reason in _REASONS if isinstance(error, kind))
    except Exception as error:
        log.exception("the console's route %s has failed", name)
        return _problem(500, "other", f"the console has failed with a {type(error).__name__}: its log has the details")


def _problem(status: int, reason: str, message: str) -> Response:
    return _json(status, {"reason": reason, "message": message})


def _json(status: int, value: Any) -> Response:
    # Unlike Starlette's own response, this escapes the lone surrogates that a stored JSON value can hold.
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")
