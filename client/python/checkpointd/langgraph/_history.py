"""Reads a thread's past: its list of checkpoints, and what a delta channel is rebuilt from."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from checkpointd import _arguments as arguments
from checkpointd._session.session import Loaded
from checkpointd._transport.drivers import Operation, Page
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph._handoff import adapt as handoff
from checkpointd.langgraph._operations import Operations, place_of


def list_tuples(
    do: Operations,
    config: RunnableConfig | None,
    wanted: Mapping[str, Any] | None,
    before: RunnableConfig | None,
    limit: int | None,
    blocking: bool,
) -> Operation[Page[CheckpointTuple]]:
    configurable = (config or {}).get("configurable") or {}
    checkpoint_id = arguments.optional_id("checkpoint id", configurable.get("checkpoint_id"))
    request = pb.ListRequest(
        namespace=configurable.get("checkpoint_ns"),
        before_id=arguments.optional_id("checkpoint id", (before or {}).get("configurable", {}).get("checkpoint_id")),
    )
    if config and "thread_id" in configurable:
        thread_ids = [place_of(config)[0]]
        yield from do.settle(thread_ids[0], blocking)
        if request.namespace:
            request.namespace = yield from do.namespaces.resolve(thread_ids[0], request.namespace)
    else:
        thread_ids = [row.id for row in (yield from do.session.all_threads(pb.ListThreadsRequest()))]
    if wanted and thread_ids:
        request.filter.data = do.values(thread_ids[0]).bookkeeping(dict(wanted))
    if checkpoint_id and len(thread_ids) == 1 and request.HasField("namespace") and not (wanted or before):
        found = pb.GetRequest(thread_id=thread_ids[0], namespace=request.namespace, checkpoint_id=checkpoint_id)
        _, loaded = yield from do.session.get(found)
        return Page([_tuple(do, loaded)] if loaded and (limit is None or limit > 0) else [], None)
    return (yield from _pages(do, request, thread_ids[::-1], checkpoint_id, limit, None))


def _pages(
    do: Operations,
    request: pb.ListRequest,
    thread_ids: Sequence[str],
    only_id: str,
    limit: int | None,
    following: Callable[[], Operation[Page[Loaded]]] | None,
) -> Operation[Page[CheckpointTuple]]:
    """Goes through the threads from the last."""
    if (limit is not None and limit <= 0) or not (following or thread_ids):
        return Page((), None)
    if not following:
        request.thread_id, request.page_token, thread_ids = thread_ids[-1], "", thread_ids[:-1]
        following = partial(do.session.list_checkpoints, request, None if only_id else limit, lambda one: one)
    page = yield from following()
    found = [one for one in page.items if only_id in ("", one.message.id)][:limit]
    left = None if limit is None else limit - len(found)
    return Page(
        map(partial(_tuple, do), found), partial(_pages, do, request, thread_ids, only_id, left, page.following)
    )


def _tuple(do: Operations, loaded: Loaded) -> CheckpointTuple:
    return handoff.adapt(convert.read(loaded, do.values(loaded.thread_id))[0], loaded, do.namespaces).saved


def delta_history(do: Operations, config: RunnableConfig, channels: Sequence[str]) -> Operation[dict[str, Any]]:
    if not channels:
        return {}
    thread_id, namespace, checkpoint_id = do.stored_place(config)
    request = pb.ListDeltasRequest(thread_id=thread_id, namespace=namespace, checkpoint_id=checkpoint_id, keys=channels)
    ancestors, values = (yield from do.session.deltas(request)), do.values(thread_id)
    histories: dict[str, Any] = {channel: {"writes": []} for channel in channels}
    for ancestor in reversed(ancestors):
        for channel, blob in ancestor.values.items():
            histories[channel]["seed"] = values.decode(blob)
        for task, write, blob in ancestor.writes:
            histories[write.key]["writes"].append((task.task_id, write.key, values.decode(blob)))
    return histories
