"""Watch: the rows that match now, and then those that `engine/watchers.py` hands over."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import validation
from checkpointd_server.engine.calls.list_threads import list_threads
from checkpointd_server.engine.txn.runner import CallContext
from checkpointd_server.engine.txn.transaction import CHANGES_FORMAT
from checkpointd_server.engine.watchers import Watcher, Watchers
from checkpointd_server.errors import InvalidArgumentError

Send = Callable[[pb.WatchResponse], Awaitable[None]]

_HEARTBEAT_SECONDS = 20.0
"""Proxies end a stream that stays silent."""
_MESSAGE_BYTES = 256 << 10


def validate(request: pb.WatchRequest) -> None:
    validation.text("thread id", request.thread_id)
    validation.text("node name", request.next)
    validation.status(request.status)
    validation.labels(request.labels)
    if request.thread_id and len(request.ListFields()) > 1:
        raise InvalidArgumentError("a watch of one thread takes no other field")


async def watch(
    context: CallContext, request: pb.WatchRequest, send: Send, watchers: Watchers, check_access: Callable[[], None]
) -> None:
    context.runner.codec.require(CHANGES_FORMAT, "a watch")
    watcher = Watcher(context.tenant, request, check_access)
    with watchers.registered(watcher, await context.runner.now()):
        if not request.thread_id:
            await _send_existing(context, request, watcher, send)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT_SECONDS):
                    await watcher.woken.wait()
            await _send_changes(watcher, send)


async def _send_existing(context: CallContext, request: pb.WatchRequest, watcher: Watcher, send: Send) -> None:
    """A damaged thread is left out, as it would otherwise end every watch that it might match."""
    query = pb.ListThreadsRequest(labels=request.labels, status=request.status, next=request.next, skip_damaged=True)
    while True:
        page = await list_threads(context, query)
        # A row that waits may be older than the page's. If it is, the newer one follows it.
        rows = [row for row in page.threads if row.thread_id not in watcher.waiting]
        for row in rows:
            row.cursor = ""
        await send(pb.WatchResponse(threads=rows))
        if not page.next_page_token:
            return
        query.page_token = page.next_page_token
        if watcher.woken.is_set():
            await _send_changes(watcher, send)


async def _send_changes(watcher: Watcher, send: Send) -> None:
    response = pb.WatchResponse()
    for row in watcher.take(_MESSAGE_BYTES):
        if row:
            response.threads.add().MergeFromString(row)
        else:
            response.gone = True
    await send(response)
