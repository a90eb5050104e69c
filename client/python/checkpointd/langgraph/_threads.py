"""The saver's operations on whole threads: fork, undo, restore, copy, prune, and deleting runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

from langchain_core.runnables import RunnableConfig

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._errors import HeldError, InvalidArgumentError
from checkpointd._model import Thread
from checkpointd._session import plain, steering
from checkpointd._session.session import ForkScope, Session
from checkpointd._transport.drivers import Operation
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _expect as expect
from checkpointd.langgraph._context import Context, place_of
from checkpointd.langgraph._convert import SnapshotConfig, config_of


def fork(
    context: Context,
    config: RunnableConfig,
    target: Id,
    scope: ForkScope,
    labels: Mapping[str, Id] | None,
    blocking: bool,
) -> Operation[RunnableConfig]:
    thread_id, checkpoint_id = _root_place(config, "fork")
    yield from context.flush_thread(thread_id, blocking)
    yield from context.migrate_from_fallback(target)  # Its id may be taken in the old saver.
    changes = arguments.changes(labels, None, None)
    row = yield from context.session.fork(thread_id, target, checkpoint_id, scope, changes)
    return {"configurable": {"thread_id": row.id}}


def undo(context: Context, config: RunnableConfig, blocking: bool) -> Operation[RunnableConfig]:
    thread_id, revision = _root_place(config, "undo")[0], None
    yield from context.flush_thread(thread_id, blocking)
    if expectation := expect.find(config["configurable"], thread_id):
        row = yield from plain.get_thread(context.session, thread_id)
        expect.check(
            expectation, pb.GetResponse(revision=row.revision, head_id=row.head_id) if row else pb.GetResponse()
        )
        revision = row.revision if row else 0
    return _head_config((yield from steering.undo(context.session, thread_id, revision)))


def restore(
    context: Context, config: RunnableConfig, expected_revision: int | None, blocking: bool
) -> Operation[RunnableConfig]:
    thread_id, checkpoint_id = _root_place(config, "restore")
    if not checkpoint_id:
        raise InvalidArgumentError("restore needs a config with a checkpoint id, such as that of a snapshot")
    yield from context.flush_thread(thread_id, blocking)
    row = yield from steering.restore(context.session, thread_id, checkpoint_id, None, None, expected_revision)
    return _head_config(row)


def _root_place(config: RunnableConfig, call: str) -> tuple[str, str]:
    thread_id, namespace, checkpoint_id = place_of(config)
    if namespace:
        raise InvalidArgumentError(f"{call} takes a config of the root graph, and brings its subgraphs along")
    return thread_id, checkpoint_id


def _head_config(row: Thread) -> RunnableConfig:
    config = SnapshotConfig(config_of(row.id, "", row.head_id or ""))
    config.revision = row.revision
    return cast(RunnableConfig, config)


def copy(context: Context, source: Id, target: Id) -> Operation[None]:
    yield from context.migrate_from_fallback(source)
    yield from context.migrate_from_fallback(target)
    yield from context.session.fork(source, target, None, "thread", None)


def prune(context: Context, thread_ids: Sequence[Id], strategy: str) -> Operation[None]:
    if strategy not in ("keep_latest", "delete"):
        raise InvalidArgumentError(f'strategy must be "keep_latest" or "delete", not {strategy!r}')

    def remove(thread_id: str) -> Operation[None]:
        if strategy == "delete":
            yield from context.session.delete(thread_id)
        else:
            yield from context.migrate_from_fallback(thread_id)
            yield from context.session.prune(thread_id, keep_last=1)

    yield from _remove_unless_held(arguments.texts("thread id", thread_ids), remove)


def delete_for_runs(session: Session, run_ids: Sequence[Id]) -> Operation[None]:
    by_thread: dict[str, set[str]] = {}
    for run_id in filter(None, arguments.texts("run id", run_ids)):
        rows = yield from session.all_threads(pb.ListThreadsRequest(run_id=run_id))
        if (yield from _is_shared_by_a_fork(session, run_id, rows)):
            names = ", ".join(sorted(repr(row.id[:200]) for row in rows)[:10])
            raise InvalidArgumentError(
                f"the run {run_id[:200]!r} is in {len(rows)} threads, because a fork has copied it: {names}."
                " Nothing was deleted. Name the thread that should lose it: Client.prune(thread_id, run_ids=[...])."
            )
        for row in rows:
            by_thread.setdefault(row.id, set()).add(run_id)

    def remove(thread_id: str) -> Operation[None]:
        yield from session.prune(thread_id, run_ids=sorted(by_thread[thread_id]))
        session.cache.forget(thread_id)

    yield from _remove_unless_held(by_thread, remove)


def _remove_unless_held(thread_ids: Iterable[str], remove: Callable[[str], Operation[None]]) -> Operation[None]:
    held = set[str]()
    for thread_id in thread_ids:
        try:
            yield from remove(thread_id)
        except HeldError:
            held.add(thread_id)
    if held:
        names = ", ".join(sorted(repr(thread_id[:200]) for thread_id in held)[:10])
        raise HeldError(f"{len(held)} of the threads lost nothing, since they are on hold: {names}. The rest is done")


def _is_shared_by_a_fork(session: Session, run_id: str, rows: list[Thread]) -> Operation[bool]:
    """One run can also write to several threads by itself, as when a node runs a graph on a thread of its own."""
    sources = {row.forked_from[0] for row in rows if row.forked_from}
    if len(rows) < 2 or not sources:
        return False
    if sources & {row.id for row in rows}:
        return True
    # The thread that linked two of them may have been deleted. A fork keeps the ids of its checkpoints.
    seen: set[str] = set()
    for row in rows:
        request, ids = pb.ListRequest(thread_id=row.id, omit_state=True), set[str]()
        while True:
            response: pb.ListResponse = yield session.connection.call("List", request)
            ids.update(one.id for one in response.checkpoints if one.run_id == run_id)
            request.page_token = response.next_page_token
            if not request.page_token:
                break
        if ids & seen:
            return True
        seen |= ids
    return False
