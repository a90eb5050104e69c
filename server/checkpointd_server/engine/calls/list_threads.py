"""ListThreads. It reads the index and headers, and no state."""

import logging

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec, salvage_thread_id
from checkpointd_server.engine.format.records import ThreadState
from checkpointd_server.engine.history import paging, rows, views
from checkpointd_server.engine.history.changes import read_graph
from checkpointd_server.engine.history.interrupts import open_interrupts
from checkpointd_server.engine.settings import PAGE_BYTES
from checkpointd_server.engine.txn.runner import CallContext
from checkpointd_server.engine.txn.transaction import Transaction, is_expired
from checkpointd_server.errors import DataLossError, quote
from checkpointd_server.stores.base import MAX_KEY_BYTES, THREAD_BYTES, Hit

log = logging.getLogger("checkpointd")

_EXAMINED_FOR_A_PAGE = 2000


def validate(request: pb.ListThreadsRequest) -> None:
    validation.page(request)
    validation.text("thread id", request.thread_id)
    validation.text("run id", request.run_id)
    validation.text("node name", request.next)
    validation.status(request.status)
    validation.duration("idle_for", request.idle_for)
    validation.labels(request.labels)


async def list_threads(context: CallContext, request: pb.ListThreadsRequest) -> pb.ListThreadsResponse:
    runner, tenant = context.runner, context.tenant
    idle_for, labels = request.idle_for.ToMicroseconds(), sorted(request.labels.items())
    query = ["ListThreads", tenant, request.thread_id, labels, request.status, idle_for, request.run_id]
    query += [request.next] if request.next else []  # Without it, the tokens are those of release 0.1.0.
    after = paging.cursor(query, request.page_token, bytes)[: MAX_KEY_BYTES // 2] if request.page_token else None
    now = await runner.now()

    is_wanted = rows.matcher(request)

    def matches(state: ThreadState) -> bool:
        return state.tenant == tenant and is_wanted(state) and (not idle_for or state.updated <= now - idle_for)

    async def only(txn: Transaction) -> pb.Thread | None:
        if not (state := txn.state) or not matches(state):
            return None
        if request.run_id and not await txn.get([keys.run(state.current.prefix, tenant, request.run_id)]):
            return None
        return await _detailed(txn, state, request)

    if request.thread_id:
        try:
            row = await runner.read(keys.thread(tenant, request.thread_id), only, context.reserve)
            return pb.ListThreadsResponse(threads=[row] if row else [])
        except DataLossError:
            if not request.skip_damaged:
                raise
            return pb.ListThreadsResponse(damaged_count=1)

    term = _term(tenant, request)
    start, end = keys.under(term)[:2]
    if after is not None:
        start = term + after + b"\x00"
    elif idle_for and not request.run_id:
        start = term + keys.newest_since(max(0, now - idle_for))
    response, size = pb.ListThreadsResponse(), paging.page_size(request.page_size)
    examined = used = 0
    limit = size + 1
    while True:
        hits = await runner.store.find(start, end, limit)
        for hit in hits:
            if len(response.threads) == size or used > PAGE_BYTES or examined >= _EXAMINED_FOR_A_PAGE:
                response.next_page_token = paging.token(query, start[len(term) : -1])
                return response
            start, examined = hit.entry + b"\x00", examined + 1
            try:
                state = _state_of(runner.codec, hit, now, bool(request.run_id))
                if not state or not matches(state):
                    continue
                if request.with_interrupts or request.with_graph:
                    row = await runner.read(hit.entry[-THREAD_BYTES:], only, context.reserve)
                else:
                    row = views.thread(state)
            except DataLossError:
                error = _report_damage(tenant, hit)
                if not request.skip_damaged:
                    raise error from None
                response.damaged_count += 1
                continue
            if row:
                row.cursor = paging.token(query, hit.entry[len(term) :])
                response.threads.append(row)
                used += row.ByteSize()
        if len(hits) < limit:
            return response
        limit = max(limit, 200)


async def _detailed(txn: Transaction, state: ThreadState, request: pb.ListThreadsRequest) -> pb.Thread:
    row = views.thread(state)
    if request.with_interrupts:
        for one in (await open_interrupts(txn, state.current)).values():
            row.interrupts.append(views.interrupt(one.interrupt))
            if one.answer:
                row.interrupts[-1].answer.CopyFrom(views.answer(one.answer))
    if request.with_graph and (graph := await read_graph(txn, state)):
        row.graph.CopyFrom(graph)
    return row


def _term(tenant: str, request: pb.ListThreadsRequest) -> bytes:
    """The index to walk, which is that of the condition likely to be rarest."""
    if request.run_id:
        return keys.run_term(tenant, request.run_id)
    if request.labels:
        return keys.thread_term(tenant, "label", *min(request.labels.items()))
    return keys.thread_term(tenant, "status", str(request.status)) if request.status else keys.thread_term(tenant)


def _state_of(codec: Codec, hit: Hit, now: int, by_run: bool) -> ThreadState | None:
    header = codec.load_header(hit.header)
    if not (state := header.state) or not state.listed or is_expired(header, now):
        return None
    return state if not by_run or hit.entry[:-THREAD_BYTES].endswith(state.current.prefix) else None


def _report_damage(tenant: str, hit: Hit) -> DataLossError:
    """Names the thread if its id can still be told, so that an operator can delete or restore it."""
    thread, thread_id = hit.entry[-THREAD_BYTES:], salvage_thread_id(hit.header)
    if keys.thread(tenant, thread_id) != thread:
        thread_id = ""
    log.error("a thread is damaged", extra={"tenant": tenant, "thread_id": thread_id, "thread_key": thread.hex()})
    which = f"the thread {quote(thread_id)}" if thread_id else f"the thread with the key {thread.hex()}"
    return DataLossError(f"{which} is damaged: restore it from a backup, or delete it")
