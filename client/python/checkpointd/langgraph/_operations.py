"""How the saver loads and saves, once for its blocking and its async methods."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple, get_checkpoint_metadata
from langgraph.checkpoint.serde.base import SerializerProtocol

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._errors import AlreadyExistsError, CheckpointdError, ConflictError, InvalidArgumentError
from checkpointd._session.outbox import Save
from checkpointd._session.session import Loaded, Session
from checkpointd._session.writer import Writer, random_id
from checkpointd._transport.drivers import Operation, Page, run, run_async
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph import _expect as expect
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph import _transcripts as transcripts
from checkpointd.langgraph._convert import Head
from checkpointd.langgraph._handoff import adapt as handoff
from checkpointd.langgraph._handoff.namespaces import Namespaces
from checkpointd.langgraph._internals import Ending, Loop
from checkpointd.langgraph._migration.copy import Rules
from checkpointd.langgraph._migration.fallback import FallbackSession
from checkpointd.langgraph._options import Options
from checkpointd.langgraph._runs import Run, Runs
from checkpointd.langgraph._values import ValueMemo, Values

log = logging.getLogger("checkpointd")

_HEADS_FOR_A_THREAD = 64


def place_of(config: RunnableConfig) -> tuple[str, str, str]:
    """The thread id, the namespace and the checkpoint id."""
    configurable = config.get("configurable") or {}
    if "thread_id" not in configurable:
        raise InvalidArgumentError('the config needs a thread id: {"configurable": {"thread_id": ...}}')
    return (
        arguments.thread(configurable["thread_id"]),
        arguments.text("namespace", configurable.get("checkpoint_ns") or ""),
        arguments.optional_id("checkpoint id", configurable.get("checkpoint_id")),
    )


class SaverCache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.memo = ValueMemo()
        self.heads: OrderedDict[tuple[str, str], Head] = OrderedDict()

    def weight(self) -> int:
        return 3000 * len(self.heads) + self.memo.weight()

    def shrink(self, max_bytes: int) -> None:
        if self.memo.weight() > max_bytes:
            self.memo = ValueMemo()


@dataclass(slots=True)
class Operations:
    session: Session
    runs: Runs
    options: Options
    serde: SerializerProtocol
    namespaces: Namespaces

    def cache(self, thread_id: str) -> "SaverCache":
        thread = self.session.cache.of(thread_id)
        if not isinstance(cache := thread.attachment, SaverCache):
            cache = thread.attachment = SaverCache()
        return cache

    def values(self, thread_id: str) -> Values:
        return Values(self.serde, self.cache(thread_id).memo)

    def settle(self, thread_id: str, blocking: bool) -> Operation[None]:
        yield from self.runs.settle(thread_id, blocking)
        yield from self.session.outbox.landed(thread_id)
        yield from self.bring(thread_id)

    def bring(self, thread: Id) -> Operation[None]:
        """From the fallback, if there is one."""
        if isinstance(self.session, FallbackSession):
            options = self.options
            changes = arguments.changes(None, options.ttl, options.keep_last)
            label_keys = () if callable(options.labels) else options.labels
            rules = Rules(label_keys, options.exclude_metadata, changes.retention if changes else None)
            yield from self.session.bring(arguments.thread(thread), self.serde, rules)

    def copy_thread(self, source: Id, target: Id) -> Operation[None]:
        yield from self.bring(source)
        yield from self.bring(target)
        yield from self.session.fork(source, target, None, "thread", None)

    def get_tuple(
        self, config: RunnableConfig, blocking: bool, saver: object = None
    ) -> Operation[CheckpointTuple | None]:
        """The saves of a run whose checkpointer is `saver` itself may overlap."""
        thread_id, namespace, checkpoint_id = place_of(config)
        caller = internals.caller()
        active, starts = self.runs.begin(
            thread_id, config, caller, partial(self._writer, thread_id, config, random_id())
        )
        request = pb.GetRequest(thread_id=thread_id, namespace=namespace, checkpoint_id=checkpoint_id)
        try:
            if starts or not active:
                yield from self.settle(thread_id, blocking)
            if active and starts:
                request.lease_id = active.writer.lease_id
            request.namespace = yield from self.namespaces.resolve(thread_id, namespace)
            response, loaded = yield from self.session.get(request)
            if active and active.loaded is None:
                conditional = expect.check(config, thread_id, response) or self.options.conflicts
                active.loaded, active.writer.loaded = response.revision, response.revision if conditional else None
            saved = None
            if loaded:
                read = self._read(loaded, is_latest=_is_latest(request, response))[0]
                adapted = handoff.adapt(read, loaded, self.namespaces)
                yield from handoff.descend(adapted, partial(self._subgraph, thread_id))
                if caller.loop and caller.loop.continues:
                    adapted.check(loaded.message.runtime)
                saved = adapted.saved
                if active:
                    convert.spell_versions(saved.checkpoint)
        except BaseException:
            if active and caller.loop:
                self.runs.leave(active, caller.loop)
            raise
        if active and (loop := caller.loop):
            active.hand_over((saved.pending_writes or ()) if saved else ())
            end = partial(self._end, active, loop, starts and not loop.is_nested)
            loop.let_saves_overlap(saver)
            loop.at_exit(lambda ending: run(end(ending)), lambda ending: run_async(end(ending)))
        return saved

    def _subgraph(self, thread_id: str, namespace: str, nodes: Any) -> Operation[handoff.Adapted | None]:
        stored = yield from self.namespaces.resolve(thread_id, namespace)
        _, loaded = yield from self.session.get(pb.GetRequest(thread_id=thread_id, namespace=stored))
        return handoff.adapt(self._read(loaded, is_latest=True)[0], loaded, self.namespaces, nodes) if loaded else None

    def stored_place(self, config: RunnableConfig) -> tuple[str, str, str]:
        """As `place_of`, with the name under which the namespace is stored."""
        thread_id, namespace, checkpoint_id = place_of(config)
        return thread_id, self.namespaces.stored(thread_id, namespace), checkpoint_id

    def _writer(self, thread_id: str, config: RunnableConfig, writer_id: str = "") -> Writer:
        return Writer(writer_id, lease_id=self.session.lease_id(thread_id), changes=self.options.changes(config))

    def _read(self, loaded: Loaded, *, is_latest: bool) -> tuple[CheckpointTuple, Head]:
        saved, head = convert.read(loaded, self.values(loaded.thread_id))
        head.is_latest = is_latest
        self._remember(loaded.thread_id, loaded.message.namespace, head)
        return saved, head

    def _remember(self, thread_id: str, namespace: str, head: Head) -> None:
        memory = self.cache(thread_id)
        with memory.lock:
            memory.heads.pop((namespace, head.id), None)
            memory.heads[namespace, head.id] = head
            # A few of each namespace: a node can read an older or the same checkpoint while its run saves.
            for key in [key for key in memory.heads if key[0] == namespace][:-3]:
                del memory.heads[key]
            if len(memory.heads) > _HEADS_FOR_A_THREAD:
                memory.heads.popitem(last=False)

    def _head(self, thread_id: str, namespace: str, checkpoint_id: str) -> Operation[Head | None]:
        request = pb.GetRequest(thread_id=thread_id, namespace=namespace, checkpoint_id=checkpoint_id)
        response, loaded = yield from self.session.get(request)
        return self._read(loaded, is_latest=_is_latest(request, response))[1] if loaded else None

    def _end(self, active: Run, loop: Loop, is_root: bool, ending: Ending) -> Operation[None]:
        self.runs.leave(active, loop)
        cleanup, writer = self.options.cleanup, active.writer
        if not is_root or ending == "stopped" or writer.revision is None:
            return
        try:
            if (cleanup.on_finish if ending == "finished" else cleanup.on_interrupt) == "clear":
                yield from self.session.delete(active.thread_id, writer.revision)
            elif ending == "interrupted" and active.interrupted_at != loop.checkpoint_id:
                # A static breakpoint writes nothing, and the thread would look like one whose run had died.
                task = pb.TaskWrites(checkpoint_id=loop.checkpoint_id, status=pb.STATUS_INTERRUPTED, run_id=active.id)
                yield from self.session.outbox.save(active.thread_id, Save(writer, task))
        except ConflictError:
            pass  # the thread is another run's by now
        except CheckpointdError as error:  # the run itself is saved, and its result must reach the caller
            log.warning("could not mark or clear a thread at the end of its run: %s", error)

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, changed: Mapping[str, Any]
    ) -> Operation[RunnableConfig]:
        thread_id, namespace, parent_id = self.stored_place(config)
        active, values = self.runs.of_save(thread_id, config), self.values(thread_id)
        writer = active.writer if active else self._writer(thread_id, config)
        merged = cast(dict[str, Any], get_checkpoint_metadata(config, metadata))
        if active:
            merged.setdefault("run_id", active.id)
        stored = cast(CheckpointMetadata, {k: v for k, v in merged.items() if k not in self.options.exclude_metadata})
        parent: Head | None = self.cache(thread_id).heads.get((namespace, parent_id))
        parent_save = None
        if active and (unlanded := active.unlanded.get((namespace, parent_id))):
            parent_save, parent = unlanded
        pointers, lists = transcripts.writes_in(checkpoint["channel_values"]), dict[str, transcripts.Found]()
        try:
            if pointers:
                if parent_save:
                    yield parent_save.done
                # Only a conditional write can rely on what was the latest checkpoint when its run last looked.
                if parent_id and not (parent and writer.loaded is not None):
                    parent = yield from self._head(thread_id, namespace, parent_id)
                if len({write.transcript_id for write in pointers.values()}) < len(pointers):
                    raise ValueError("one checkpoint writes a transcript twice")
                search = partial(self._search, thread_id, namespace)
                for channel, write in pointers.items():
                    lists[channel] = yield from transcripts.extend(
                        channel, write, parent, channel in changed, search, values, from_run=active is not None
                    )
            save, head = convert.checkpoint_save(
                writer, namespace, parent_id, checkpoint, stored, changed, parent, lists, values
            )
            if active:
                save.message.run_id = active.id
            if isinstance(save.message, pb.Checkpoint) and (owner := save.message.owner).namespace:
                owner.namespace = self.namespaces.stored(thread_id, owner.namespace)
            save.parent, head.is_latest = parent_save, True
            sending = self.session.outbox.save(thread_id, save)
            # LangGraph may have to send a transcript again, as a fork, so the next save must wait for one.
            if active and not pointers and internals.release_next_save():
                active.unlanded[namespace, head.id] = save, head
            yield from sending
        except (AlreadyExistsError, internals.TranscriptConflictError, ValueError) as error:
            if isinstance(error, InvalidArgumentError) or not (pointers or isinstance(error, AlreadyExistsError)):
                raise
            # The same checkpoint again is no error, but a stored one never changes.
            twin = yield from self._head(thread_id, namespace, checkpoint["id"])
            if not twin or not _is_replay(twin, checkpoint, pointers, values):
                raise
        else:
            if parent:
                parent.is_latest = False
            self._remember(thread_id, namespace, head)
        if active:
            active.unlanded.pop((namespace, checkpoint["id"]), None)
        return convert.config_of(thread_id, place_of(config)[1], checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Operation[None]:
        thread_id, namespace, checkpoint_id = self.stored_place(config)
        active = self.runs.of_save(thread_id, config)
        if not writes:
            if active:  # LangGraph has left out all that the task wrote, as untracked
                active.hand_over([(task_id, "", None)])
            return
        task = pb.TaskWrites(
            namespace=namespace,
            checkpoint_id=checkpoint_id,
            task_id=arguments.identifier("task id", task_id),
            task_path=arguments.text("task path", task_path),
            run_id=active.id if active else "",
        )
        try:
            writer = active.writer if active else self._writer(thread_id, config)
            save = convert.writes_save(writer, task, writes, self.values(thread_id))
            sending = self.session.outbox.save(thread_id, save)
        finally:
            if active:
                active.hand_over((task_id, channel, value) for channel, value in writes)
        if active and not namespace and any(channel == internals.INTERRUPT for channel, _ in writes):
            active.interrupted_at = checkpoint_id
        yield from sending

    def transcript(self, config: RunnableConfig, ref: Any) -> Operation[Any]:
        thread_id, namespace, checkpoint_id = self.stored_place(config)
        search = partial(self._search, thread_id, namespace)
        head: Head | None = self.cache(thread_id).heads.get((namespace, checkpoint_id))
        only_reads = internals.is_for_snapshot()
        if not (head and (only_reads or self.runs.of_save(thread_id, config))):  # else it has only just been read
            head = yield from self._head(thread_id, namespace, checkpoint_id)
        if not transcripts.find(head, ref.transcript_id, ref.head):
            head = yield from search(lambda one: transcripts.find(one, ref.transcript_id, ref.head) is not None, None)
        if not head or not (found := transcripts.find(head, ref.transcript_id, ref.head)):
            raise ValueError(f"transcript {ref.transcript_id} is not stored up to {ref.head}")
        # Only a writer asks whether it goes on, and finding that out can take the whole history.
        later = only_reads or (yield from transcripts.goes_on(head, ref.transcript_id, ref.head, search))
        return internals.Transcript(
            ref.transcript_id, transcripts.entries_of(found, ref.head, self.values(thread_id)), later
        )

    def _search(
        self, thread_id: str, namespace: str, test: Callable[[Head], bool], after: Head | None
    ) -> Operation[Head | None]:
        request, values = pb.ListRequest(thread_id=thread_id, namespace=namespace), self.values(thread_id)
        following: Callable[[], Operation[Page[Head]]] | None
        following = partial(self.session.list_checkpoints, request, None, lambda one: convert.read(one, values)[1])
        while following:
            page = yield from following()
            for head in page.items:
                if after and head.id == after.id:
                    return None
                if test(head):
                    return head
            following = page.following
        return None

    def delete_for_runs(self, run_ids: Sequence[Id]) -> Operation[None]:
        by_thread: dict[str, set[str]] = {}
        for run_id in filter(None, arguments.texts("run id", run_ids)):
            for row in (yield from self.session.all_threads(pb.ListThreadsRequest(run_id=run_id))):
                by_thread.setdefault(row.id, set()).add(run_id)
        for thread_id, some in by_thread.items():
            yield from self.session.prune(thread_id, run_ids=sorted(some))
            self.session.cache.forget(thread_id)

    def prune(self, thread_ids: Sequence[Id], strategy: str) -> Operation[None]:
        if strategy not in ("keep_latest", "delete"):
            raise InvalidArgumentError(f'strategy must be "keep_latest" or "delete", not {strategy!r}')
        for thread_id in arguments.texts("thread id", thread_ids):
            if strategy != "delete":
                yield from self.bring(thread_id)
            yield from (
                self.session.delete(thread_id) if strategy == "delete" else self.session.prune(thread_id, keep_last=1)
            )


def _is_latest(request: pb.GetRequest, response: pb.GetResponse) -> bool:
    return not request.checkpoint_id or (not request.namespace and request.checkpoint_id == response.head_id)


def _is_replay(stored: Head, checkpoint: Checkpoint, pointers: Mapping[str, Any], values: Values) -> bool:
    transcripts.check_replay(pointers, stored, values)
    return dict(stored.versions) == checkpoint["channel_versions"] and all(
        (blob := stored.blob(channel)) and values.decode(blob) == values.decode(values.encode(channel, value))
        for channel, value in checkpoint["channel_values"].items()
        if channel not in pointers
    )
