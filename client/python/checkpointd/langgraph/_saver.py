"""`RemoteSaver`: LangGraph's saver interface, and what checkpointd adds to it."""

import asyncio
import os
import random
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, Unpack

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.pregel import Pregel

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._errors import InvalidArgumentError
from checkpointd._session.blob import Blob
from checkpointd._session.leases import Lease
from checkpointd._session.receipts import Codec, Once
from checkpointd._session.session import ForkScope, Session
from checkpointd._transport.drivers import Operation, iterate, iterate_async, run, run_async
from checkpointd._transport.endpoint import ConnectionOptions
from checkpointd._transport.process import check_not_forked
from checkpointd._units import Duration
from checkpointd.langgraph import _load as load
from checkpointd.langgraph import _save as save
from checkpointd.langgraph import _threads as threads
from checkpointd.langgraph import _transcripts as transcripts
from checkpointd.langgraph._context import Context, place_of
from checkpointd.langgraph._expect import expecting, revision_of
from checkpointd.langgraph._graph.describe import Descriptions
from checkpointd.langgraph._handoff.namespaces import Namespaces
from checkpointd.langgraph._internals import picklable
from checkpointd.langgraph._migration.fallback import FallbackSession
from checkpointd.langgraph._options import Cleanup, Labels, Options, checked_labels
from checkpointd.langgraph._runs import Runs

_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class RemoteSaver(BaseCheckpointSaver[str]):
    """Keeps a graph's checkpoints in checkpointd. One saver serves `invoke` and `ainvoke`, on any thread or loop.

    Args:
        address: As for `checkpointd.Client`, which also has the other options.
        serde: Your own serializer. Every state value and write then goes through it.
        on_conflict: What becomes of the second of two runs that overlap on a thread: `ConflictError`, or a "branch".
        labels: The keys of a run's `configurable`, `metadata` or context that label its thread, or a function.
        fixed_labels: As `labels`, but the first value stays, whatever a later run has. Use it for a thread's owner.
        ttl: How long a thread lives after its last write. Zero exempts it; None leaves it as it is.
        keep_last: How many checkpoints a thread keeps. Zero keeps all; None leaves it as it is.
        cleanup: Whether to clear a thread when a run pauses or finishes.
        exclude_metadata: Keys to keep out of stored metadata, into which LangGraph copies `configurable`.
        fallback: The saver that this one replaces. A thread comes over when it is used, and a delete reaches both.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        serde: SerializerProtocol | None = None,
        on_conflict: Literal["error", "branch"] = "error",
        labels: Labels = (),
        fixed_labels: Labels = (),
        ttl: Duration | None = None,
        keep_last: int | None = None,
        cleanup: Cleanup | None = None,
        exclude_metadata: Collection[str] = (),
        fallback: BaseCheckpointSaver[Any] | None = None,
        **options: Unpack[ConnectionOptions],
    ) -> None:
        super().__init__(serde=serde)
        if on_conflict not in ("error", "branch"):
            raise InvalidArgumentError(f'on_conflict must be "error" or "branch", not {on_conflict!r}')
        arguments.changes(None, ttl, keep_last)
        names, fixed = checked_labels("labels", labels), checked_labels("fixed_labels", fixed_labels)
        excluded = frozenset(arguments.texts("metadata key", exclude_metadata))
        self._options = Options(on_conflict == "error", names, ttl, keep_last, cleanup or Cleanup(), excluded, fixed)
        self._session = Session(address, options) if fallback is None else FallbackSession(address, options, fallback)
        self._runs = Runs()
        self._namespaces = Namespaces(self._session)
        self._descriptions = Descriptions()

    @property
    def _context(self) -> Context:
        check_not_forked()
        # It is made anew each time, because LangGraph makes shallow copies of a saver, each with its own `serde`.
        return Context(self._session, self._runs, self._options, self.serde, self._namespaces, self._descriptions)

    def fork(
        self,
        config: RunnableConfig,
        thread_id: Id,
        *,
        scope: ForkScope = "ancestors",
        labels: Mapping[str, Id] | None = None,
    ) -> RunnableConfig:
        """Makes an independent thread from the config's checkpoint, or from the latest, and gives its config.

        It gets the checkpoint's "ancestors", or only the "minimal" ones that it needs.
        """
        return run(threads.fork(self._context, config, thread_id, scope, labels, blocking=True))

    async def afork(
        self,
        config: RunnableConfig,
        thread_id: Id,
        *,
        scope: ForkScope = "ancestors",
        labels: Mapping[str, Id] | None = None,
    ) -> RunnableConfig:
        return await run_async(threads.fork(self._context, config, thread_id, scope, labels, blocking=False))

    def undo(self, config: RunnableConfig) -> RunnableConfig:
        """Takes the thread back to its state before the last run, and gives the config of its new head.

        It runs no node and removes nothing, and a second call goes further back. It takes a config from `expect` too.
        """
        return run(threads.undo(self._context, config, blocking=True))

    async def aundo(self, config: RunnableConfig) -> RunnableConfig:
        return await run_async(threads.undo(self._context, config, blocking=False))

    def restore(self, config: RunnableConfig, *, expected_revision: int | None = None) -> RunnableConfig:
        """Makes a copy of the config's checkpoint the thread's head, and gives the config of that copy."""
        return run(threads.restore(self._context, config, expected_revision, blocking=True))

    async def arestore(self, config: RunnableConfig, *, expected_revision: int | None = None) -> RunnableConfig:
        return await run_async(threads.restore(self._context, config, expected_revision, blocking=False))

    def describe(self, graph: Pregel[Any, Any, Any, Any]) -> None:
        """Has the nodes and edges of this compiled graph stored with each thread that it runs, for people to see."""
        self._descriptions.add(graph)

    def expect(self, config: RunnableConfig, *, revision: int | None = None) -> RunnableConfig:
        """Gives a config that runs or updates the thread only if it is still as this snapshot's config shows it.

        Of several callers who act on one state, one gets through. The others get `ConflictError` before any node
        runs. A snapshot's own config knows its revision.
        One that was rebuilt from ids compares only the head, unless you give the revision too.
        """
        return expecting(config, place_of(config)[0], revision)

    def revision(self, config: RunnableConfig) -> int:
        """Gives the revision at which this snapshot's config was read, for a page to send back to `expect`."""
        return revision_of(config)

    def lease(
        self, config: RunnableConfig, *, ttl: Duration = 30, wait: Duration = 0, holder: str | None = None
    ) -> Lease:
        """Holds the config's thread for a `with` or `async with` block, as `Client.lease` does.

        Any other run on the thread gets `LeaseHeldError` before a node runs.
        """
        return Lease(self._session.leases, place_of(config)[0], ttl, wait, holder)

    def once(self, config: RunnableConfig, key: str, *, on_unknown: Callable[..., Any] | None = None) -> Once:
        """Decorates a side effect in a node, as `Client.once` does. Arguments and result go through `serde`."""
        thread_id = place_of(config)[0]
        values = self._context.values(thread_id)
        codec = Codec(
            lambda value: values.encode("arguments", value, exact=False).data(),
            lambda value: values.encode("result", value).data(),
            lambda data: values.decode(Blob([data])),
        )

        def admit(blocking: bool) -> Operation[str | None]:
            yield from self._context.flush_thread(thread_id, blocking)  # A run that has lost a race learns it here.
            if not (active := self._runs.of_save(thread_id, config)):
                return None
            yield from self._session.outbox.check_writer(thread_id, active.writer)
            return active.writer.lease_id

        return Once(self._session, thread_id, key, on_unknown, codec, admit)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return run(load.get_tuple(self._context, config, blocking=True))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await run_async(load.get_tuple(self._context, config, blocking=False))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        return iterate(load.list_tuples(self._context, config, filter, before, limit, blocking=True))

    def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        return iterate_async(load.list_tuples(self._context, config, filter, before, limit, blocking=False))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return run(save.put(self._context, config, checkpoint, metadata, new_versions))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await run_async(save.put(self._context, config, checkpoint, metadata, new_versions))

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        run(save.put_writes(self._context, config, writes, task_id, task_path))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await run_async(save.put_writes(self._context, config, writes, task_id, task_path))

    def delete_thread(self, thread_id: Id) -> None:
        run(self._session.delete(thread_id))

    async def adelete_thread(self, thread_id: Id) -> None:
        await run_async(self._session.delete(thread_id))

    def delete_for_runs(self, run_ids: Sequence[Id]) -> None:
        run(threads.delete_for_runs(self._session, run_ids))

    async def adelete_for_runs(self, run_ids: Sequence[Id]) -> None:
        await run_async(threads.delete_for_runs(self._session, run_ids))

    def copy_thread(self, source_thread_id: Id, target_thread_id: Id) -> None:
        run(threads.copy(self._context, source_thread_id, target_thread_id))

    async def acopy_thread(self, source_thread_id: Id, target_thread_id: Id) -> None:
        await run_async(threads.copy(self._context, source_thread_id, target_thread_id))

    def prune(self, thread_ids: Sequence[Id], *, strategy: str = "keep_latest") -> None:
        run(threads.prune(self._context, thread_ids, strategy))

    async def aprune(self, thread_ids: Sequence[Id], *, strategy: str = "keep_latest") -> None:
        await run_async(threads.prune(self._context, thread_ids, strategy))

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, Any]:
        return run(load.delta_history(self._context, config, channels))

    async def aget_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, Any]:
        return await run_async(load.delta_history(self._context, config, channels))

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        return run(transcripts.read(self._context, config, ref))

    async def aget_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        return await run_async(transcripts.read(self._context, config, ref))

    def get_next_version(self, current: str | int | float | None, channel: None = None) -> str:
        """The random part keeps two branches from giving one version to different values."""
        counter = int(str(current).partition(".")[0]) if current else 0
        return f"{counter + 1:032}.{_random.getrandbits(40):013}"

    def close(self) -> None:
        """Waits for the writes in flight, and then disconnects."""
        run(self._runs.await_all_saves(blocking=True))
        self._session.close()

    def __repr__(self) -> str:
        return f"RemoteSaver({self._session.connection.endpoint.address!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "serde": picklable(self.serde)}

    def __copy__(self) -> Self:
        """LangGraph's copies of a saver share its connection and its runs."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __deepcopy__(self, _: object) -> Self:
        return self  # It is a connection, and it lives in the config that nodes get.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await run_async(self._runs.await_all_saves(blocking=False))
        finally:
            await asyncio.shield(asyncio.to_thread(self.close))
