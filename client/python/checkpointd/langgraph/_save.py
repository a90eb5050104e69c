"""How the saver writes a checkpoint, and a task's writes."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, get_checkpoint_metadata

from checkpointd import _arguments as arguments
from checkpointd._errors import AlreadyExistsError, CheckpointdError, InvalidArgumentError
from checkpointd._session.size_limit import size_at_a_glance
from checkpointd._transport.drivers import Operation
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph import _declare as declare
from checkpointd.langgraph import _expect as expect
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph import _transcripts as transcripts
from checkpointd.langgraph._context import Context
from checkpointd.langgraph._runs import Run
from checkpointd.langgraph._values import Values

_PAUSE_SECONDS = 0.001


def put(
    context: Context,
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    new_versions: Mapping[str, Any],
) -> Operation[RunnableConfig]:
    thread_id, namespace, parent_id = context.stored_place(config)
    run, is_from_graph = _run_of(context, thread_id, namespace, config), internals.is_graph_saving()
    if not run and (is_from_graph or internals.is_root_graph_config(config)):
        context.runs.warn_of_wrapper()
    writer = run.writer if run else context.new_writer(thread_id, config)
    metadata, given = _stored_metadata(context, run, config, metadata), checkpoint["channel_values"]
    cache, outbox = context.cache(thread_id), context.session.outbox
    values, parent = Values(context.serde, cache.memo), cache.head(namespace, parent_id)
    pointers, lists = transcripts.writes_in(given), dict[str, transcripts.Found]()
    # A graph gives a new version to each value that it changes. Any other caller may have edited one in place.
    changed = new_versions if is_from_graph else checkpoint["channel_versions"]
    try:
        if (size := size_at_a_glance(given.values())) > outbox.size_limit.known and internals.is_stock(context.serde):
            yield from outbox.size_limit.check(size)
        if pointers:
            # Only a conditional write can rely on what was the latest checkpoint when its run last looked.
            if parent_id and not (parent and writer.loaded is not None):
                parent = yield from context.fetch_head(thread_id, namespace, parent_id)
            lists = yield from transcripts.extend_all(
                context, thread_id, namespace, pointers, parent, new_versions, from_run=run is not None
            )
        save, head = convert.checkpoint_save(
            writer, namespace, parent_id, checkpoint, metadata, changed, parent, lists, values
        )
        if run:
            save.message.run_id = run.id
        if isinstance(save.message, pb.Checkpoint) and not namespace and values.is_portable:
            save.message.preview = head.preview = _preview(run, parent_id, parent, given)
        if isinstance(save.message, pb.Checkpoint) and (owner := save.message.owner).namespace:
            owner.namespace = context.namespaces.stored(thread_id, owner.namespace)
        yield outbox.save(thread_id, save)
    except Exception as error:
        refuses_transcript = pointers and isinstance(error, internals.TranscriptConflictError | ValueError)
        if isinstance(error, AlreadyExistsError) or (
            refuses_transcript and not isinstance(error, InvalidArgumentError)
        ):
            yield from _accept_replay(context, thread_id, namespace, checkpoint, metadata, pointers, error)
        else:
            writer.record_failure(str(checkpoint["id"]), error)
            raise
    else:
        if parent:
            parent.is_latest = False
        head.is_latest = True
        cache.remember(namespace, head)
    return convert.config_of(thread_id, config["configurable"].get("checkpoint_ns") or "", checkpoint["id"])


def put_writes(
    context: Context, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
) -> Operation[None]:
    thread_id, namespace, checkpoint_id = context.stored_place(config)
    run, outbox = _run_of(context, thread_id, namespace, config), context.session.outbox
    if not writes:
        if run:  # LangGraph has left out all that the task wrote, as untracked.
            run.hand_over([(task_id, "", None)])
        return
    task = pb.TaskWrites(
        namespace=namespace,
        checkpoint_id=checkpoint_id,
        task_id=arguments.identifier("task id", task_id),
        task_path=arguments.text("task path", task_path),
        run_id=run.id if run else "",
    )
    writer = run.writer if run else context.new_writer(thread_id, config)
    try:
        size = size_at_a_glance(dict(writes).values())
        if size > outbox.size_limit.known and internals.is_stock(context.serde):
            yield from outbox.size_limit.check(size)
        save = convert.writes_save(writer, task, writes, values := context.values(thread_id))
        if not namespace:
            _declare(task, writes, values, run)
        outbox.save(thread_id, save, sends=False)
    except Exception as error:
        writer.record_failure(checkpoint_id, error)
        raise
    finally:
        if run:
            run.hand_over([(task_id, channel, value) for channel, value in writes])
    if run and not namespace and internals.INTERRUPT in dict(writes):
        run.interrupts.add((checkpoint_id, task_id))
    can_pause = run and not task.status and all(loop.can_pause_for(dict(writes)) for loop in run.loops[:])
    yield from outbox.send_soon(thread_id, save, _PAUSE_SECONDS if can_pause else 0)
    yield save.done


def _preview(run: Run | None, parent_id: str, parent: convert.Head | None, given: Mapping[str, Any]) -> str:
    written = run.written_previews.pop(parent_id, None) if run else None
    if (preview := declare.preview_of_state(given)) is not None:
        return preview
    return written[1] if written else parent.preview if parent else ""


def _declare(task: pb.TaskWrites, writes: Sequence[tuple[str, Any]], values: Values, run: Run | None) -> None:
    if task.status == pb.STATUS_INTERRUPTED:
        task.interrupts.extend(
            declare.interrupts(task, dict(writes)[internals.INTERRUPT], values, run.root if run else None)
        )
    elif run and values.is_portable and (preview := declare.preview_of_writes(writes)):
        written = ((task.task_path, task.task_id), preview)
        run.written_previews[task.checkpoint_id] = max(written, run.written_previews.get(task.checkpoint_id, written))


def _run_of(context: Context, thread_id: str, namespace: str, config: RunnableConfig) -> Run | None:
    if not (run := context.runs.of_save(thread_id, config)):
        expect.refuse_for_hidden_run(config["configurable"], thread_id)
    elif run.has_stopped and namespace:
        # Some cancellations reach only the root graph. Its subgraph would go on changing the thread.
        raise CheckpointdError("the run was cancelled or has failed, so its subgraph can save nothing more")
    return run


def _stored_metadata(
    context: Context, run: Run | None, config: RunnableConfig, metadata: CheckpointMetadata
) -> CheckpointMetadata:
    merged = cast(dict[str, Any], get_checkpoint_metadata(config, metadata))
    if run and merged.get("run_id") in (None, run.inherited_id):
        merged["run_id"] = run.id
    for key in context.options.exclude_metadata:
        merged.pop(key, None)
    return cast(CheckpointMetadata, merged)


def _accept_replay(
    context: Context,
    thread_id: str,
    namespace: str,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    pointers: Mapping[str, Any],
    refusal: Exception,
) -> Operation[None]:
    """The same checkpoint again is no error, but a stored one never changes."""
    request = pb.GetRequest(thread_id=thread_id, namespace=namespace, checkpoint_id=checkpoint["id"])
    _, loaded = yield from context.session.get(request)
    if not loaded:
        raise refusal
    values = context.values(thread_id)
    stored, head = convert.read(loaded, values)
    transcripts.check_replay(pointers, head, values)

    def content(one: Checkpoint, its_metadata: CheckpointMetadata) -> object:
        """Both sides go through the encoding, which changes some values, such as a tuple to a list."""
        state = {key: value for key, value in one["channel_values"].items() if key not in pointers}
        parts = [state, one["channel_versions"], one["versions_seen"], dict(its_metadata)]
        return values.decode(values.encode("", parts))

    if content(stored.checkpoint, stored.metadata) != content(checkpoint, metadata):
        raise AlreadyExistsError(
            f"the checkpoint {checkpoint['id']} is stored with other values or metadata, and a stored checkpoint"
            " never changes. Put the edited one under a new id, or call update_state."
        ) from refusal
