"""The calls that the clients and the savers share, below any meaning that they give to values."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple, NoReturn, TypeVar

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._errors import CheckpointdError, DataLossError, InvalidArgumentError
from checkpointd._model import Status, Thread, thread_of
from checkpointd._session.blob import Blob
from checkpointd._session.leases import Leases
from checkpointd._session.outbox import Outbox
from checkpointd._session.sharing import Incoming
from checkpointd._session.unanswered import Unanswered
from checkpointd._session.value_cache import ValueCache
from checkpointd._session.writer import random_id
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import Operation, Page, run
from checkpointd._transport.endpoint import ConnectionOptions
from checkpointd._transport.process import is_forked
from checkpointd._transport.statuses import needs_newer_server, unimplemented
from checkpointd._units import Duration, parse_duration
from checkpointd._v1 import checkpointd_pb2 as pb

T = TypeVar("T")

ForkScope = Literal["ancestors", "minimal", "thread"]
_SCOPES = {"ancestors": pb.FORK_SCOPE_UNSPECIFIED, "minimal": pb.FORK_SCOPE_MINIMAL, "thread": pb.FORK_SCOPE_THREAD}
_PAGE_SIZE = 100
_NO_CURSOR = "-"
"""Release 0.1.0 gives no cursors. If its rows had None, a caller who pages would get the first page for ever."""


class Loaded(NamedTuple):
    """A checkpoint with its values, still encoded."""

    thread_id: str
    revision: int
    message: pb.Checkpoint
    values: dict[str, Blob]
    runtime_values: dict[str, Blob]
    writes: list[tuple[pb.TaskWrites, pb.Write, Blob]]

    def blobs(self) -> list[Blob]:
        return [*self.values.values(), *self.runtime_values.values(), *(blob for _, _, blob in self.writes)]


def _load(thread_id: str, revision: int, message: pb.Checkpoint, incoming: Incoming) -> Loaded:
    values, runtime_values = (
        {key: incoming.of(some[key]) for key in sorted(some)} for some in (message.values, message.runtime_values)
    )
    writes = [(task, write, incoming.of(write.value)) for task in message.writes for write in task.writes]
    return Loaded(thread_id, revision, message, values, runtime_values, writes)


class Session:
    def __init__(self, address: str | None, options: ConnectionOptions) -> None:
        if unknown := options.keys() - ConnectionOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.connection = Connection(address, options)
        self.cache = ValueCache(arguments.number("cache_bytes", options.get("cache_bytes", 128 << 20), 0, 2**53))
        self.unanswered = Unanswered(self.connection)
        self.outbox = Outbox(self.connection, self.cache, self.unanswered)
        self.leases = Leases(self.connection, self.outbox)
        self._arguments = address, options

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds what the caller gave, and so nothing of the environment, such as CHECKPOINTD_TOKEN."""
        return Session, self._arguments

    def close(self) -> None:
        """Blocks until the writes in flight have landed or failed."""
        if not is_forked():
            run(self.outbox.flush_all())
        self.connection.close()

    def lease_id(self, thread_id: str) -> str:
        """Gives the id of the lease that the caller holds on the thread, if it holds one."""
        return holding.id if (holding := self.leases.find(thread_id)) else ""

    def condition(self, thread_id: str, expected_revision: int | None = None) -> pb.Condition:
        return pb.Condition(expected_revision=arguments.revision(expected_revision), lease_id=self.lease_id(thread_id))

    def get(self, request: pb.GetRequest) -> Operation[tuple[pb.GetResponse, Loaded | None]]:
        cache = self.cache.of(request.thread_id)
        offered = cache.offer()
        request.sharing.held_ids.extend(offered)
        request.sharing.SetInParent()
        response: pb.GetResponse = yield self.connection.call("Get", request)
        if not response.HasField("checkpoint"):
            if not response.revision:
                self.cache.forget(request.thread_id)
            return response, None
        incoming = Incoming(response.definitions, offered)
        loaded = _load(request.thread_id, response.revision, response.checkpoint, incoming)
        if not request.generation:
            cache.add(loaded.blobs(), incoming.new_bytes, is_checkpoint=True)
            self.cache.of(request.thread_id)
        return response, loaded

    def list_checkpoints(
        self,
        request: pb.ListRequest,
        limit: int | None,
        convert: Callable[[Loaded], T],
        offered: Mapping[bytes, Blob] | None = None,
    ) -> Operation[Page[T]]:
        if limit is not None and limit <= 0:
            return Page((), None)
        offered = self.cache.of(request.thread_id).offer() if offered is None else offered
        request.page_size = min(limit or _PAGE_SIZE, _PAGE_SIZE)
        request.sharing.CopyFrom(pb.Sharing(held_ids=list(offered)))
        response: pb.ListResponse = yield self.connection.call("List", request)
        incoming = Incoming(response.definitions, offered)
        page = [_load(request.thread_id, response.revision, one, incoming) for one in response.checkpoints]
        if not response.next_page_token:
            return Page(map(convert, page), None)
        request.page_token = response.next_page_token
        left = None if limit is None else limit - len(page)
        nearest = sorted((blob for one in page[-2:] for blob in one.blobs() if blob.id), key=lambda blob: -blob.size)
        held = {blob.id: blob for blob in nearest[:128]} or offered
        return Page(map(convert, page), lambda: self.list_checkpoints(request, left, convert, held))

    def deltas(self, request: pb.ListDeltasRequest) -> Operation[list[Loaded]]:
        """The nearest ancestor comes first."""
        offered, ancestors = self.cache.of(request.thread_id).offer(), list[Loaded]()
        request.sharing.CopyFrom(pb.Sharing(held_ids=list(offered)))
        while True:
            response: pb.ListDeltasResponse = yield self.connection.call("ListDeltas", request)
            incoming = Incoming(response.definitions, offered)
            ancestors += [_load(request.thread_id, 0, one, incoming) for one in response.ancestors]
            if not response.next_page_token:
                return ancestors
            request.page_token = response.next_page_token

    def delete(self, thread: Id, expected_revision: int | None = None) -> Operation[bool]:
        thread_id = arguments.thread(thread)
        condition = self.condition(thread_id, expected_revision)
        yield from self.outbox.flush(thread_id)
        request = pb.DeleteRequest(thread_id=thread_id, request_id=random_id(), condition=condition)
        response: pb.DeleteResponse = yield from self.unanswered.call("Delete", request)
        self.cache.forget(thread_id)
        return response.deleted

    def release(self, thread: Id, expected_revision: int | None) -> Operation[int]:
        thread_id = arguments.thread(thread)
        condition = self.condition(thread_id, expected_revision)
        yield from self.outbox.flush(thread_id)
        request = pb.ReleaseRequest(thread_id=thread_id, request_id=random_id(), condition=condition)
        response: pb.ReleaseResponse = yield from self.unanswered.call("Release", request)
        self.cache.forget(thread_id)
        return response.generation

    def fork(
        self,
        thread: Id,
        target: Id,
        checkpoint_id: Id | None,
        scope: ForkScope,
        changes: pb.ThreadChanges | None,
        generation: int = 0,
    ) -> Operation[Thread]:
        if scope not in _SCOPES:
            raise InvalidArgumentError(f"scope must be one of {', '.join(_SCOPES)}, not {scope!r}")
        request = pb.ForkRequest(
            thread_id=arguments.thread(thread),
            request_id=random_id(),
            target_thread_id=arguments.thread(target),
            checkpoint_id=arguments.optional_id("checkpoint id", checkpoint_id),
            generation=arguments.generation(generation),
            scope=_SCOPES[scope],
            changes=changes,
        )
        yield from self.outbox.flush(request.thread_id)
        response: pb.ForkResponse = yield self.connection.call("Fork", request)
        self.cache.forget(request.target_thread_id)
        return thread_of(response.thread)

    def prune(
        self,
        thread: Id,
        *,
        keep_last: int | None = None,
        run_ids: Sequence[Id] = (),
        released: bool = False,
        dry_run: bool = False,
    ) -> Operation[int]:
        thread_id = arguments.thread(thread)
        request = pb.PruneRequest(
            thread_id=thread_id,
            request_id=random_id(),
            condition=self.condition(thread_id),
            keep_last=0 if keep_last is None else arguments.number("keep_last", keep_last, 1),
            run_ids=arguments.texts("run id", run_ids),
            released=released,
            validate_only=dry_run,
        )
        yield from self.outbox.flush(thread_id)
        response: pb.PruneResponse = yield self.connection.call("Prune", request)
        return response.removed_checkpoints

    def threads(
        self, request: pb.ListThreadsRequest, limit: int | None = None, damaged: int = 0
    ) -> Operation[Page[Thread]]:
        """Damaged threads hide no others: the listing gives the rest, and then raises `DataLossError`."""
        if limit is not None and limit <= 0:
            return Page((), None)
        request.page_size = min(limit or 5 * _PAGE_SIZE, 5 * _PAGE_SIZE)
        response = yield from self._page_of_threads(request)
        request.page_token, left = response.next_page_token, None if limit is None else limit - len(response.threads)
        for row in response.threads:
            row.cursor = row.cursor or _NO_CURSOR
        rows, damaged = map(thread_of, response.threads), damaged + response.damaged_count
        if response.next_page_token and left != 0:
            return Page(rows, partial(self.threads, request, left, damaged))
        return Page(rows, partial(report_damage, damaged) if damaged else None)

    def _page_of_threads(self, request: pb.ListThreadsRequest) -> Operation[pb.ListThreadsResponse]:
        try:
            response: pb.ListThreadsResponse = yield self.connection.call("ListThreads", request)
        except DataLossError as damage:
            if request.thread_id or request.skip_damaged:
                raise
            request.skip_damaged = True  # It is not set from the start, because release 0.1.0 refuses it.
            try:
                response = yield self.connection.call("ListThreads", request)
            except CheckpointdError as error:
                raise (damage if needs_newer_server(error) else error) from None
        return response

    def readable_threads(self, request: pb.ListThreadsRequest) -> Operation[tuple[list[Thread], int]]:
        """Gives all the threads that match, and the count of the damaged ones that it has left out."""
        rows, damaged = list[Thread](), 0
        request.page_size = 5 * _PAGE_SIZE
        while True:
            response = yield from self._page_of_threads(request)
            rows += map(thread_of, response.threads)
            request.page_token, damaged = response.next_page_token, damaged + response.damaged_count
            if not request.page_token:
                return rows, damaged

    def all_threads(self, request: pb.ListThreadsRequest) -> Operation[list[Thread]]:
        rows, damaged = yield from self.readable_threads(request)
        if damaged:
            report_damage(damaged)
        return rows


def report_damage(count: int, outcome: str = "All the others were listed") -> NoReturn:
    raise DataLossError(
        f"{count} damaged {'thread was' if count == 1 else 'threads were'} left out. {outcome}."
        " The server's log tells which: delete them by id, or restore them from a backup."
    )


def thread_query(
    labels: Mapping[str, Id] | None,
    status: Status | None,
    idle_for: Duration | None,
    next_node: str | None = None,
    after: str | None = None,
) -> pb.ListThreadsRequest:
    if after == _NO_CURSOR:
        raise unimplemented("this row came from a server that gives no cursors: upgrade it")
    request = pb.ListThreadsRequest(
        labels=arguments.labels(labels),
        status=arguments.status(status),
        next=arguments.optional_id("node name", next_node),
        page_token=arguments.text("cursor", after or ""),
    )
    if idle_for is not None:
        request.idle_for.FromTimedelta(parse_duration(idle_for))
    return request


def watch_query(labels: Mapping[str, Id] | None, status: Status | None, next_node: str | None) -> pb.WatchRequest:
    query = thread_query(labels, status, None, next_node)
    return pb.WatchRequest(labels=query.labels, status=query.status, next=query.next)
