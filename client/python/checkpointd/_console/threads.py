"""The routes that find threads. They read no state, except for an export."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import IO, Any

from starlette.responses import Response, StreamingResponse

from checkpointd import _arguments as arguments
from checkpointd._archive.file import ArchiveWriter
from checkpointd._console.callers import Caller, Json
from checkpointd._console.questions import heading_of, question_json
from checkpointd._model import Thread, thread_of
from checkpointd._session.session import thread_query
from checkpointd._session.steering import interrupt_of
from checkpointd._transport import streams
from checkpointd._units import format_duration, parse_duration
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._views.plain import thread_json

_PAGE, _SEARCHED, _LABEL_NAMES = 50, 500, 8
_MAX_NAME_BYTES = 1024


def row_json(row: Thread) -> Json:
    return thread_json(row) | {
        "id": row.id,
        "updated_at": row.updated_at.timestamp() * 1000,
        "expires_at": row.expires_at and row.expires_at.timestamp() * 1000,
        "ttl": None if row.ttl is None else format_duration(row.ttl),
        "forked_from": row.forked_from,
    }


def one(caller: Caller, body: Json) -> Json | None:
    request = pb.ListThreadsRequest(thread_id=arguments.thread(body["thread"]), with_interrupts=True, with_graph=True)
    for row in caller.call("ListThreads", request).threads:
        edges = [{"source": e.source, "target": e.target, "conditional": e.conditional} for e in row.graph.edges]
        return row_json(thread_of(row)) | {
            "questions": [question_json(caller, row.thread_id, interrupt_of(asked)) for asked in row.interrupts],
            "graph": {"nodes": list(row.graph.nodes), "edges": edges},
        }
    return None


def search(caller: Caller, body: Json) -> Json:
    rows, page = _find(caller, body)
    return page | {"rows": [row_json(thread_of(row)) for row in rows]}


def inbox(caller: Caller, body: Json) -> Json:
    def titles(row: pb.Thread) -> list[Json]:
        asked = map(interrupt_of, row.interrupts)
        return [heading_of(question) | {"is_answered": bool(question.answer)} for question in asked]

    rows, page = _find(caller, body | {"status": "interrupted"}, with_interrupts=True)
    return page | {"rows": [row_json(thread_of(row)) | {"questions": titles(row)} for row in rows]}


def _find(caller: Caller, body: Json, *, with_interrupts: bool = False) -> tuple[list[pb.Thread], Json]:
    kind, _, age = (body.get("age") or "").partition(" ")
    words, after = arguments.text("search", body.get("q") or ""), body.get("after")
    idle_for = age if kind == "idle" else None
    query = thread_query(dict(body.get("labels") or ()), body.get("status") or None, idle_for, body.get("next"))
    query.skip_damaged, query.with_interrupts, query.page_size = True, with_interrupts, _PAGE

    def listed(**more: Any) -> pb.ListThreadsResponse:
        request = pb.ListThreadsRequest(**more)
        request.MergeFrom(query)
        request.page_size = more.get("page_size", _PAGE)
        response: pb.ListThreadsResponse = caller.call("ListThreads", request)
        return response

    page = listed(page_token=after, page_size=_SEARCHED if words else _PAGE)
    rows, cursor, damaged = list(page.threads), page.next_page_token, page.damaged_count
    if kind == "within":
        since = datetime.now(UTC) - parse_duration(age)
        cursor = cursor if not rows or rows[-1].update_time.ToDatetime(UTC) >= since else ""
    if words:
        names = Counter(name for row in rows for name in row.labels if name not in query.labels)
        rows = [row for row in rows if _mentions(row, words.casefold())]
        if len(rows) > _PAGE:
            rows, cursor = rows[:_PAGE], rows[_PAGE - 1].cursor
        # An index finds a whole id, and the whole value of a label, at any age. The labels in use tell which to try.
        if not after and len(words.encode()) <= _MAX_NAME_BYTES:
            by_id = listed(thread_id=words)
            by_label = [listed(labels={name: words}) for name, _ in names.most_common(_LABEL_NAMES)]
            exact = [row for found in (by_id, *by_label) for row in found.threads]
            rows, damaged = list({row.thread_id: row for row in exact + rows}.values()), damaged or by_id.damaged_count
    if kind == "within":
        rows = [row for row in rows if row.update_time.ToDatetime(UTC) >= since]
    return rows, {"cursor": cursor, "damaged": damaged}


def _mentions(row: pb.Thread, words: str) -> bool:
    return any(words in text.casefold() for text in (row.thread_id, row.preview, *row.labels.values()))


def export(caller: Caller, body: Json) -> Response:
    """The archive is whole before its first byte is sent, so that a failure is an error and not a short file."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    writer = ArchiveWriter(file)
    streams.export_thread(caller.session.connection, arguments.thread(body["thread"]), writer.add)
    writer.end_section()
    return StreamingResponse(_chunks(file), headers={"content-length": str(file.tell())})


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 20):
            yield chunk
