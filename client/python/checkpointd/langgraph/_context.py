"""What the saver's operations share: its session, its runs, its options and what it remembers of a thread."""

import threading
from dataclasses import dataclass

from cachetools import LRUCache
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._errors import InvalidArgumentError
from checkpointd._session.session import Loaded, Session
from checkpointd._session.writer import Writer
from checkpointd._transport.drivers import Operation
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph._convert import Head
from checkpointd.langgraph._graph.describe import Descriptions
from checkpointd.langgraph._handoff.namespaces import Namespaces
from checkpointd.langgraph._migration.copy import Rules
from checkpointd.langgraph._migration.fallback import FallbackSession
from checkpointd.langgraph._options import Options
from checkpointd.langgraph._runs import Runs
from checkpointd.langgraph._values import ValueMemo, Values

_NAMESPACES = 64
_HEADS_IN_A_NAMESPACE = 3
"""One is not enough, because a node can read an older checkpoint while its run saves."""


def place_of(config: RunnableConfig) -> tuple[str, str, str]:
    """Gives the thread id, the namespace and the checkpoint id."""
    configurable = config.get("configurable") or {}
    if "thread_id" not in configurable:
        raise InvalidArgumentError('the config needs a thread id: {"configurable": {"thread_id": ...}}')
    return (
        arguments.thread(configurable["thread_id"]),
        arguments.text("namespace", configurable.get("checkpoint_ns") or ""),
        arguments.optional_id("checkpoint id", configurable.get("checkpoint_id")),
    )


class SaverCache:
    """The checkpoints of a thread that were last read or written, and the memo of its values."""

    def __init__(self) -> None:
        self.memo = ValueMemo()
        self._lock = threading.Lock()
        self._heads: LRUCache[str, list[Head]] = LRUCache(_NAMESPACES)

    def head(self, namespace: str, checkpoint_id: str) -> Head | None:
        with self._lock:
            for head in self._heads.get(namespace, ()):
                if head.id == checkpoint_id:
                    return head
        return None

    def remember(self, namespace: str, head: Head) -> None:
        with self._lock:
            self._heads[namespace] = [head, *self._heads.get(namespace, ())][:_HEADS_IN_A_NAMESPACE]

    def weight(self) -> int:
        return 3000 * _HEADS_IN_A_NAMESPACE * len(self._heads) + self.memo.weight()

    def shrink(self, max_bytes: int) -> None:
        if self.memo.weight() > max_bytes:
            self.memo = ValueMemo()


@dataclass(slots=True)
class Context:
    session: Session
    runs: Runs
    options: Options
    serde: SerializerProtocol
    namespaces: Namespaces
    descriptions: Descriptions

    def cache(self, thread_id: str) -> SaverCache:
        thread = self.session.cache.of(thread_id)
        if not isinstance(cache := thread.attachment, SaverCache):
            cache = thread.attachment = SaverCache()
        return cache

    def values(self, thread_id: str) -> Values:
        return Values(self.serde, self.cache(thread_id).memo)

    def new_writer(self, thread_id: str, config: RunnableConfig) -> Writer:
        changes = self.options.changes(config)
        if graph := self.descriptions.of_caller():
            changes = changes or pb.ThreadChanges()
            changes.graph.CopyFrom(graph)
        return Writer(lease_id=self.session.lease_id(thread_id), changes=changes)

    def stored_place(self, config: RunnableConfig) -> tuple[str, str, str]:
        """Gives what `place_of` does, but with the name under which the namespace is stored."""
        thread_id, namespace, checkpoint_id = place_of(config)
        return thread_id, namespace and self.namespaces.stored(thread_id, namespace), checkpoint_id

    def flush_thread(self, thread_id: str, blocking: bool) -> Operation[None]:
        """Makes sure that the server has all that this saver knows of the thread."""
        yield from self.runs.await_run_saves(thread_id, blocking)
        yield from self.session.outbox.flush(thread_id)
        yield from self.migrate_from_fallback(thread_id)

    def migrate_from_fallback(self, thread: Id) -> Operation[None]:
        if isinstance(self.session, FallbackSession):
            options = self.options
            changes = arguments.changes(None, options.ttl, options.keep_last)
            label_keys = [key for keys in (options.labels, options.fixed_labels) if not callable(keys) for key in keys]
            rules = Rules(label_keys, options.exclude_metadata, changes.retention if changes else None)
            yield from self.session.migrate(arguments.thread(thread), self.serde, rules)

    def read(self, loaded: Loaded, *, is_latest: bool) -> tuple[CheckpointTuple, Head]:
        """Decodes a checkpoint, and remembers it for the save of its child."""
        cache = self.cache(loaded.thread_id)
        saved, head = convert.read(loaded, Values(self.serde, cache.memo))
        head.is_latest = is_latest
        cache.remember(loaded.message.namespace, head)
        return saved, head

    def fetch_head(self, thread_id: str, namespace: str, checkpoint_id: str) -> Operation[Head | None]:
        request = pb.GetRequest(thread_id=thread_id, namespace=namespace, checkpoint_id=checkpoint_id)
        response, loaded = yield from self.session.get(request)
        return self.read(loaded, is_latest=is_latest(request, response))[1] if loaded else None


def is_latest(request: pb.GetRequest, response: pb.GetResponse) -> bool:
    return not request.checkpoint_id or (not request.namespace and request.checkpoint_id == response.head_id)
