"""How the saver reads: a checkpoint, which can start a run, the history, and what a delta channel is rebuilt from."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from checkpointd import _arguments as arguments
from checkpointd._errors import CheckpointdError, ConflictError
from checkpointd._session.outbox import Save
from checkpointd._session.session import Loaded, report_damage
from checkpointd._transport.drivers import Operation, Page, spawn
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph import _expect as expect
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._context import Context, is_latest, place_of
from checkpointd.langgraph._graph.changes import check_next_nodes
from checkpointd.langgraph._handoff import adapt as handoff
from checkpointd.langgraph._internals import Caller, Ending, Loop
from checkpointd.langgraph._runs import Run

log = logging.getLogger("checkpointd")


def get_tuple(context: Context, config: RunnableConfig, blocking: bool) -> Operation[CheckpointTuple | None]:
    thread_id, namespace, checkpoint_id = place_of(config)
    request = pb.GetRequest(thread_id=thread_id, namespace=namespace, checkpoint_id=checkpoint_id)
    caller, configurable = internals.caller(), config["configurable"]
    outlives_its_run = context.runs.named_in(configurable, thread_id) and caller.loop and caller.loop.is_nested
    run, starts = context.runs.begin(thread_id, config, caller, partial(context.new_writer, thread_id, config))
    if run and caller.loop:
        caller.loop.at_exit(partial(_end_loop, context, run, caller.loop), even_if_abandoned=starts)
    if starts or not run or caller.starts_update or (caller.loop and not caller.loop.is_nested):
        yield from context.flush_thread(thread_id, blocking)
    request.namespace = yield from context.namespaces.resolve(thread_id, namespace)
    if run and starts:
        response, loaded = yield from _start(context, run, request, configurable, caller, not outlives_its_run)
    else:
        response, loaded = yield from context.session.get(request)
    if run:
        _note_load(context, run, response.revision)
    if not loaded:
        return None
    saved = context.read(loaded, is_latest=is_latest(request, response))[0]
    adapted = handoff.adapt(saved, loaded, context.namespaces)
    yield from handoff.descend(adapted, partial(_subgraph, context, thread_id))
    if run and caller.loop and _is_between_calls(loaded.message, caller.loop, run):
        caller.loop.start_afresh()
    if caller.loop and caller.loop.resumes:
        yield from check_next_nodes(context, loaded, adapted.saved, caller.loop.nodes)
    if caller.loop and caller.loop.continues:
        adapted.check(loaded.message.runtime)
    saved = adapted.saved
    if run:
        convert.versions_as_text(saved.checkpoint)
        run.hand_over(saved.pending_writes or ())
        if run.inherited_id and saved.metadata.get("run_id") == run.inherited_id:
            del saved.metadata["run_id"]  # LangGraph would take an equal id for a retry, and drop the input.
    return saved


def _is_between_calls(message: pb.Checkpoint, loop: Loop, run: Run) -> bool:
    """Tells whether a subgraph that keeps its state has loaded the end of an earlier call.

    If the graph around it resumes, as a fork or an undone thread does, LangGraph would take that for this call's end,
    and skip the subgraph with its approvals. Only after `update_state` can it really be this call's.
    """
    if not (loop.is_nested and message.owner.persistent):
        return False
    is_earlier = message.owner.checkpoint_id not in loop.configurable.get("checkpoint_map", {}).values()
    return message.restored or (is_earlier and not message.next and not (run.root and run.root.follows_update))


def _start(
    context: Context, run: Run, request: pb.GetRequest, configurable: dict[str, Any], caller: Caller, takes_over: bool
) -> Operation[tuple[pb.GetResponse, Loaded | None]]:
    """Loads a run's first checkpoint, once no older run of this saver can write over it.

    A stream that was left looks like one that is still read, so the newer run always wins. An older one that
    is still wanted gets the conflict which it would have got from the server. But a run with `expect` may yet
    be refused, and until it is through it stops no run that goes on.
    """
    yield from context.session.outbox.check_changes(run.writer)
    expectation = expect.find(caller.configurable or configurable, run.thread_id)
    if not (caller.loop or caller.starts_update):
        takes_over = not internals.is_in_task(configurable)  # In a task, it may be a node that only reads.
        if takes_over:
            context.runs.warn_of_wrapper()
            expect.refuse_for_hidden_run(configurable, run.thread_id)
    stops_any = takes_over and context.options.conflicts
    yield from _supersede(context, run, lambda older: older.is_over() or (stops_any and not expectation))
    request.lease_id = run.writer.lease_id
    response, loaded = yield from context.session.get(request)
    if expectation:
        expect.check(expectation, response)
        run.writer.loaded, run.writer.respects_claims = response.revision, True
        if caller.loop:
            yield from expect.claim(context.session, run, response.revision)
        newest = yield from _supersede(context, run, lambda older: stops_any and not older.claim)
        if newest > response.revision or run.writer.is_superseded:
            raise expect.changed(max(newest, response.revision), None)
    return response, loaded


def _supersede(context: Context, run: Run, must_stop: Callable[[Run], bool]) -> Operation[int]:
    """Ends the writing of some older runs, and gives the highest revision that they may have written."""
    stopped = [
        older
        for older in context.runs.on_thread(run.thread_id)
        # A run that holds a lease against this one keeps the thread, and the server refuses this one.
        if older.number < run.number and older.writer.lease_id in ("", run.writer.lease_id) and must_stop(older)
    ]
    if not stopped:
        return (yield from context.session.unanswered.withdraw(run.thread_id))
    claims = [older.claim for older in stopped if older.claim and older.is_over()]
    for older in stopped:
        older.writer.is_superseded = True
    yield from context.session.outbox.flush(run.thread_id)
    settled = yield from context.session.unanswered.withdraw(run.thread_id)
    for claim in claims:
        yield from claim.release()
    for older in stopped:
        if not older.claim or older.claim in claims:
            context.runs.forget(older)
    return max(settled, *(older.writer.revision or 0 for older in stopped))


def _note_load(context: Context, run: Run, revision: int) -> None:
    writer = run.writer
    writer.min_revision = max(writer.min_revision, revision)
    if not run.has_loaded and context.options.conflicts:
        writer.loaded = revision
    run.has_loaded = True


def _end_loop(context: Context, run: Run, loop: Loop, ending: Ending) -> Operation[None]:
    is_root = loop is run.root
    run.leave(loop, ending)
    try:
        if is_root and ending != "stopped" and run.writer.revision is not None and not run.writer.is_superseded:
            yield from _mark_or_clear(context, run, loop, ending)
    finally:
        released = spawn(run.release_claim()) if run.has_ended and run.claim else None
    if released:
        yield released
    if run.has_ended and not (run.has_stopped or run.loops):
        context.runs.forget(run)


def _mark_or_clear(context: Context, run: Run, loop: Loop, ending: Ending) -> Operation[None]:
    cleanup = context.options.cleanup
    try:
        if (cleanup.on_finish if ending == "finished" else cleanup.on_interrupt) == "clear":
            yield from context.session.delete(run.thread_id, run.writer.revision)
        elif ending == "interrupted" and all(place != loop.checkpoint_id for place, _ in run.interrupts):
            # A static breakpoint writes nothing, and the thread would look like one whose run had died.
            task = pb.TaskWrites(checkpoint_id=loop.checkpoint_id, status=pb.STATUS_INTERRUPTED, run_id=run.id)
            yield context.session.outbox.save(run.thread_id, Save(run.writer, task))
    except ConflictError:
        pass  # The thread is another run's by now.
    except CheckpointdError as error:  # The run itself is saved, and its result must reach the caller.
        log.warning("could not mark or clear a thread at the end of its run: %s", error)


def _subgraph(context: Context, thread_id: str, namespace: str, nodes: Any) -> Operation[handoff.Adapted | None]:
    stored = yield from context.namespaces.resolve(thread_id, namespace)
    _, loaded = yield from context.session.get(pb.GetRequest(thread_id=thread_id, namespace=stored))
    return handoff.adapt(context.read(loaded, is_latest=True)[0], loaded, context.namespaces, nodes) if loaded else None


def list_tuples(
    context: Context,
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
    damaged = 0
    if config and "thread_id" in configurable:
        thread_ids = [place_of(config)[0]]
        yield from context.flush_thread(thread_ids[0], blocking)
        if request.namespace:
            request.namespace = yield from context.namespaces.resolve(thread_ids[0], request.namespace)
    else:
        rows, damaged = yield from context.session.readable_threads(pb.ListThreadsRequest())
        thread_ids = [row.id for row in rows]
    if wanted and thread_ids:
        request.filter.data = context.values(thread_ids[0]).bookkeeping(dict(wanted))
    if checkpoint_id and len(thread_ids) == 1 and request.HasField("namespace") and not (wanted or before or damaged):
        found = pb.GetRequest(thread_id=thread_ids[0], namespace=request.namespace, checkpoint_id=checkpoint_id)
        _, loaded = yield from context.session.get(found)
        return Page([_tuple(context, loaded)] if loaded and (limit is None or limit > 0) else [], None)
    return (yield from _pages(context, request, thread_ids[::-1], checkpoint_id, limit, damaged, None))


def _pages(
    context: Context,
    request: pb.ListRequest,
    thread_ids: Sequence[str],
    only_id: str,
    limit: int | None,
    damaged: int,
    following: Callable[[], Operation[Page[Loaded]]] | None,
) -> Operation[Page[CheckpointTuple]]:
    """Goes through the threads from the last. Damaged ones are reported when all the others have been listed."""
    if (limit is not None and limit <= 0) or not (following or thread_ids):
        return Page((), partial(report_damage, damaged) if damaged else None)
    if not following:
        request.thread_id, request.page_token, thread_ids = thread_ids[-1], "", thread_ids[:-1]
        following = partial(context.session.list_checkpoints, request, None if only_id else limit, lambda one: one)
    page = yield from following()
    found = [one for one in page.items if only_id in ("", one.message.id)][:limit]
    left = None if limit is None else limit - len(found)
    return Page(
        map(partial(_tuple, context), found),
        partial(_pages, context, request, thread_ids, only_id, left, damaged, page.following),
    )


def _tuple(context: Context, loaded: Loaded) -> CheckpointTuple:
    return handoff.adapt(convert.read(loaded, context.values(loaded.thread_id))[0], loaded, context.namespaces).saved


def delta_history(context: Context, config: RunnableConfig, channels: Sequence[str]) -> Operation[dict[str, Any]]:
    if not channels:
        return {}
    thread_id, namespace, checkpoint_id = context.stored_place(config)
    request = pb.ListDeltasRequest(thread_id=thread_id, namespace=namespace, checkpoint_id=checkpoint_id, keys=channels)
    ancestors, values = (yield from context.session.deltas(request)), context.values(thread_id)
    histories: dict[str, Any] = {channel: {"writes": []} for channel in channels}
    for ancestor in reversed(ancestors):
        for channel, blob in ancestor.values.items():
            histories[channel]["seed"] = values.decode(blob)
        for task, write, blob in ancestor.writes:
            histories[write.key]["writes"].append((task.task_id, write.key, values.decode(blob)))
    return histories
