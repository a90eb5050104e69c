"""ListThreads. It reads the index and headers, and no state."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import keys, paging, views
from checkpointd_server.engine.records import Life
from checkpointd_server.engine.runner import Runner
from checkpointd_server.engine.settings import PAGE_BYTES
from checkpointd_server.engine.transaction import Transaction, is_expired, parse_header
from checkpointd_server.stores.base import MAX_KEY_BYTES, THREAD_BYTES, Hit

_EXAMINED_FOR_A_PAGE = 2000


async def list_threads(runner: Runner, tenant: str, request: pb.ListThreadsRequest) -> pb.ListThreadsResponse:
    idle_for, labels = request.idle_for.ToMicroseconds(), sorted(request.labels.items())
    query = ["ListThreads", tenant, request.thread_id, labels, request.status, idle_for, request.run_id]
    after = paging.cursor(query, request.page_token, bytes)[: MAX_KEY_BYTES // 2] if request.page_token else None
    now = await runner.now()

    def matches(life: Life) -> bool:
        return (
            life.tenant == tenant
            and request.thread_id in ("", life.thread_id)
            and request.status in (0, life.history.status)
            and (not idle_for or life.updated <= now - idle_for)
            and all(life.labels.get(name) == value for name, value in labels)
        )

    async def only(txn: Transaction) -> pb.ListThreadsResponse:
        life = txn.life
        if life and request.run_id and not await txn.get([keys.run(life.history.space, tenant, request.run_id)]):
            life = None
        return pb.ListThreadsResponse(threads=[views.thread(life)] if life and matches(life) else [])

    if request.thread_id:
        return await runner.read(keys.thread(tenant, request.thread_id), only)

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
            if (life := _life_of(hit, now, bool(request.run_id))) and matches(life):
                response.threads.append(row := views.thread(life))
                used += row.ByteSize()
        if len(hits) < limit:
            return response
        limit = max(limit, 200)


def _term(tenant: str, request: pb.ListThreadsRequest) -> bytes:
    """The index to walk: that of the condition likely to be rarest."""
    if request.run_id:
        return keys.run_term(tenant, request.run_id)
    if request.labels:
        return keys.thread_term(tenant, "label", *min(request.labels.items()))
    return keys.thread_term(tenant, "status", str(request.status)) if request.status else keys.thread_term(tenant)


def _life_of(hit: Hit, now: int, by_run: bool) -> Life | None:
    header = parse_header(hit.header)
    if not (life := header.life) or not life.listed or is_expired(header, now):
        return None
    return life if not by_run or hit.entry[:-THREAD_BYTES].endswith(life.history.space) else None
