"""Refuses malformed requests, and those over a limit, before any work is done."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import metadata
from checkpointd_server.engine.appends import values_of
from checkpointd_server.engine.revisions import MAX_LABELS
from checkpointd_server.engine.upload import LABEL_BYTES
from checkpointd_server.errors import InvalidArgumentError, LimitExceededError, UnimplementedError

_NAME_BYTES = 1 << 10
_NAMESPACE_BYTES = 16 << 10
_SMALL_VALUE_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 20
_VALUE_ID_BYTES = 13
_HELD_IDS = 256
_EARLIER = 100
_LIST_ITEMS = 10_000
_MAX_TTL_SECONDS = 100 * 366 * 86400
_YEAR_3000 = 32_503_680_000
_STATUSES = frozenset(pb.Status.values())
_STRICT = frozenset(
    {
        pb.DeleteRequest,
        pb.PruneRequest,
        pb.ReleaseRequest,
        pb.ForkRequest,
        pb.ImportRequest,
        pb.UpdateThreadRequest,
        pb.ListThreadsRequest,
    }
)
"""To ignore a later release's dry run or filter in one of these could remove or replace too much."""


def validate(request: Any) -> None:
    if type(request) in _STRICT:
        size = request.ByteSize()
        request.DiscardUnknownFields()
        if request.ByteSize() != size:
            raise UnimplementedError(f"the {type(request).__name__} has a field that this server lacks: upgrade it")
    _CHECKS[type(request)](request)


def _text(name: str, text: str, limit: int = _NAME_BYTES) -> None:
    if len(text) > limit // 4 and (size := len(text.encode())) > limit:
        raise LimitExceededError(name, size, limit)


def _required(name: str, text: str) -> None:
    if not text:
        raise InvalidArgumentError(f"the {name} is empty")
    _text(name, text)


def _texts(name: str, texts: Iterable[str]) -> None:
    for text in texts:
        _text(name, text)


def _count(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise LimitExceededError(name, count, limit, "items")


def _natural(name: str, number: int) -> None:
    if number < 0:
        raise InvalidArgumentError(f"{name} is negative")


def _duration(name: str, duration: Duration) -> None:
    if not (0 <= duration.seconds <= _MAX_TTL_SECONDS and 0 <= duration.nanos < 10**9):
        raise InvalidArgumentError(f"{name} must be between 0 and 100 years")


def _status(status: int) -> None:
    if status not in _STATUSES:
        raise InvalidArgumentError(f"{status} is not a status")


def _value(value: pb.Value) -> None:
    form = value.WhichOneof("form")
    if form == "id" and 0 < len(value.id) <= _VALUE_ID_BYTES:
        return
    if form == "json":
        try:
            msgspec.json.decode(value.json, type=msgspec.Raw)  # checks the syntax and builds nothing
        except RecursionError:
            raise LimitExceededError(
                "nesting", metadata.MAX_NESTING + 1, metadata.MAX_NESTING, "levels or more"
            ) from None
        except msgspec.DecodeError as error:
            raise InvalidArgumentError(f"a value's `json` is not valid: {error}") from None
    elif form != "data" or value.ByteSize() <= 2:
        raise InvalidArgumentError("a value needs one of `data`, `json` and `id`, and it must not be empty")


def _small_value(name: str, value: pb.Value) -> None:
    if value.id:
        raise InvalidArgumentError(f"{name} must be sent whole, as `data` or `json`")
    if (size := len(value.data) or len(value.json.encode())) > _SMALL_VALUE_BYTES:
        raise LimitExceededError(name, size, _SMALL_VALUE_BYTES)
    _value(value)


def check_definitions(definitions: Iterable[pb.Definition]) -> None:
    labels = set()
    for definition in definitions:
        if not 0 < len(definition.id) <= LABEL_BYTES or definition.id in labels:
            raise InvalidArgumentError(f"each definition needs its own label of 1 to {LABEL_BYTES} bytes as its `id`")
        labels.add(definition.id)
        for part in definition.parts:
            if part.offset < 0 or part.length < 0 or (part.length and not 0 < len(part.source_id) <= _VALUE_ID_BYTES):
                raise InvalidArgumentError("a part that copies needs a value's id, an offset and a length")
            if len(part.source_id) > _VALUE_ID_BYTES:
                raise InvalidArgumentError("a part's `source_id` is not a value's id")
            if (size := max(map(len, part.chunks), default=0)) > _CHUNK_BYTES:
                raise LimitExceededError("chunk", size, _CHUNK_BYTES)


def check_checkpoint(checkpoint: pb.Checkpoint) -> None:
    _texts("checkpoint id", (checkpoint.id, checkpoint.parent_id, checkpoint.owner.checkpoint_id))
    _text("namespace", checkpoint.namespace, _NAMESPACE_BYTES)
    _text("namespace", checkpoint.owner.namespace, _NAMESPACE_BYTES)
    _text("runtime", checkpoint.runtime)
    _text("run id", checkpoint.run_id)
    _texts("node name", (*checkpoint.nodes, *checkpoint.next))
    _texts("key", checkpoint.delta_keys)
    _status(checkpoint.status)
    if checkpoint.id and checkpoint.id == checkpoint.parent_id:
        raise InvalidArgumentError("a checkpoint cannot be its own parent")
    if checkpoint.HasField("owner") and not (checkpoint.namespace and checkpoint.owner.checkpoint_id):
        raise InvalidArgumentError("only a subgraph's checkpoint has an owner, and the owner needs a checkpoint id")
    if checkpoint.writes:
        raise InvalidArgumentError("`checkpoint.writes` is output only: send writes beside the checkpoint")
    for values in (checkpoint.values, checkpoint.runtime_values):
        for key, value in values.items():
            _text("key", key)
            _value(value)
    if checkpoint.HasField("metadata"):
        _small_value("metadata", checkpoint.metadata)
        metadata.parse(checkpoint.metadata)


def check_writes(task: pb.TaskWrites) -> None:
    _required("checkpoint id", task.checkpoint_id)
    _text("namespace", task.namespace, _NAMESPACE_BYTES)
    _text("task id", task.task_id)
    _text("task path", task.task_path, _NAMESPACE_BYTES)
    _text("run id", task.run_id)
    _text("runtime", task.runtime)
    _status(task.status)
    for write in task.writes:
        _text("key", write.key)
        _value(write.value)


def check_labels(labels: Mapping[str, str]) -> None:
    if len(labels) > MAX_LABELS:
        raise LimitExceededError("labels of a thread", len(labels), MAX_LABELS, "labels")
    for name, value in labels.items():
        _required("label name", name)
        _text("label value", value)


def check_retention(retention: pb.Retention) -> None:
    _duration("ttl", retention.ttl)
    _natural("keep_last", retention.keep_last)


def _changes(request: pb.PutRequest | pb.PutWritesRequest | pb.ForkRequest | pb.UpdateThreadRequest) -> None:
    if request.HasField("changes"):
        check_labels(request.changes.labels)
        check_retention(request.changes.retention)


def _write(request: Any) -> None:
    _required("thread id", request.thread_id)
    _text("request id", request.request_id)


def _conditional(request: Any) -> None:
    _write(request)
    _text("writer id", request.condition.writer_id)
    _text("lease id", request.condition.lease_id)
    _natural("expected_revision", request.condition.expected_revision)


def _put_writes(request: pb.PutRequest | pb.PutWritesRequest) -> None:
    _conditional(request)
    _changes(request)
    _count("tasks in one write", len(request.writes), 1000)
    check_definitions(request.definitions)
    for task in request.writes:
        check_writes(task)


def _put(request: pb.PutRequest) -> None:
    _put_writes(request)
    if not request.HasField("checkpoint"):
        raise InvalidArgumentError("Put needs a checkpoint")
    check_checkpoint(request.checkpoint)
    if request.earlier:
        _earlier(request)


def _earlier(request: pb.PutRequest) -> None:
    _count("earlier checkpoints", len(request.earlier), _EARLIER)
    if request.follow_head:
        raise InvalidArgumentError("`follow_head` does not go with `earlier`: name each checkpoint's parent")
    places = {(request.checkpoint.namespace, request.checkpoint.id)}
    for checkpoint in request.earlier:
        _required("checkpoint id", checkpoint.id)
        check_checkpoint(checkpoint)
        places.add((checkpoint.namespace, checkpoint.id))
    if len(places) <= len(request.earlier):
        raise InvalidArgumentError("two checkpoints of the request have the same id")


def _read(request: pb.GetRequest | pb.ListRequest | pb.ListDeltasRequest) -> None:
    _required("thread id", request.thread_id)
    _text("namespace", request.namespace, _NAMESPACE_BYTES)
    _count("held ids", len(request.sharing.held_ids), _HELD_IDS)
    if not all(0 < len(value_id) <= _VALUE_ID_BYTES for value_id in request.sharing.held_ids):
        raise InvalidArgumentError("`held_ids` holds something that is not a value's id")


def _get(request: pb.GetRequest) -> None:
    _read(request)
    _text("checkpoint id", request.checkpoint_id)


def _page(request: pb.ListRequest | pb.ListThreadsRequest) -> None:
    _natural("page_size", request.page_size)
    _text("page token", request.page_token, _NAMESPACE_BYTES)


def _list(request: pb.ListRequest) -> None:
    _read(request)
    _page(request)
    _text("checkpoint id", request.before_id)
    if request.HasField("filter"):
        _small_value("filter", request.filter)


def _list_deltas(request: pb.ListDeltasRequest) -> None:
    _read(request)
    _text("checkpoint id", request.checkpoint_id)
    _text("page token", request.page_token, 4 * _NAMESPACE_BYTES)
    _count("keys", len(request.keys), _LIST_ITEMS)
    _texts("key", request.keys)


def _fork(request: pb.ForkRequest) -> None:
    _write(request)
    _changes(request)
    _required("target thread id", request.target_thread_id)
    _text("checkpoint id", request.checkpoint_id)
    if request.scope not in pb.ForkScope.values():
        raise InvalidArgumentError(f"{request.scope} is not a scope")
    if request.scope == pb.FORK_SCOPE_THREAD and request.checkpoint_id:
        raise InvalidArgumentError("a copy of the whole thread takes no checkpoint id")


def _list_threads(request: pb.ListThreadsRequest) -> None:
    _page(request)
    _text("thread id", request.thread_id)
    _text("run id", request.run_id)
    _status(request.status)
    _duration("idle_for", request.idle_for)
    check_labels(request.labels)


def _update_thread(request: pb.UpdateThreadRequest) -> None:
    _write(request)
    _changes(request)


def _prune(request: pb.PruneRequest) -> None:
    _conditional(request)
    _count("run ids", len(request.run_ids), _LIST_ITEMS)
    for run_id in request.run_ids:
        _required("run id", run_id)
    if request.keep_last < 0 or bool(request.keep_last) + bool(request.run_ids) + request.released != 1:
        raise InvalidArgumentError("Prune needs exactly one of `keep_last` (1 or more), `run_ids` and `released`")


def _release_lease(request: pb.AcquireLeaseRequest | pb.ReleaseLeaseRequest) -> None:
    _required("thread id", request.thread_id)
    _required("lease id", request.lease_id)


def _acquire_lease(request: pb.AcquireLeaseRequest) -> None:
    _release_lease(request)
    _write(request)
    _text("holder", request.holder)
    if not 0.1 <= request.ttl.seconds + request.ttl.nanos / 1e9 <= 3600:
        raise InvalidArgumentError("a lease's ttl must be between 100 ms and 1 hour")


def _record_intent(request: pb.RecordIntentRequest) -> None:
    _write(request)
    _required("receipt key", request.key)
    if request.HasField("arguments"):
        _small_value("receipt arguments", request.arguments)


def _record_result(request: pb.RecordResultRequest) -> None:
    _required("thread id", request.thread_id)
    _required("receipt key", request.key)
    _required("idempotency key", request.idempotency_key)
    _small_value("receipt result", request.result)


def _time(name: str, time: Timestamp) -> None:
    if not (0 <= time.seconds < _YEAR_3000 and 0 <= time.nanos < 10**9):
        raise InvalidArgumentError(f"{name} must be between the years 1970 and 3000")


def _export(request: pb.ExportRequest) -> None:
    _required("thread id", request.thread_id)


def _import(request: pb.ImportRequest) -> None:
    _text("request id", request.request_id)
    _text("lease id", request.condition.lease_id)
    _natural("expected_revision", request.condition.expected_revision)
    if request.condition.writer_id:
        raise InvalidArgumentError("an import takes no writer id")
    for part in request.parts:
        check_definitions(part.definitions)
        names = [value.id for value in values_of([part.checkpoint], [part.writes])]
        names += (piece.source_id for definition in part.definitions for piece in definition.parts)
        if any(len(name) > LABEL_BYTES for name in names):
            raise InvalidArgumentError("an import names values only by the labels that it defines")
        if part.definitions and part.WhichOneof("part") not in ("checkpoint", "writes"):
            raise InvalidArgumentError("only a checkpoint or writes can bring definitions")
        _part(part)


def _part(part: pb.ThreadPart) -> None:
    match part.WhichOneof("part"):
        case "thread":
            row = part.thread
            _required("thread id", row.thread_id)
            _texts("origin", (row.forked_from.thread_id, row.forked_from.checkpoint_id))
            check_labels(row.labels)
            check_retention(row.retention)
            if not 0 <= row.generation <= 2**30:
                raise InvalidArgumentError("the generation must be between 0 and 2^30")
            for name in ("create_time", "update_time", "expire_time"):
                _time(name, getattr(row, name))
        case "checkpoint":
            _required("checkpoint id", part.checkpoint.id)
            _time("create_time", part.checkpoint.create_time)
            check_checkpoint(part.checkpoint)
        case "writes":
            check_writes(part.writes)
        case "receipt":
            _required("receipt key", part.receipt.key)
            _required("idempotency key", part.receipt.idempotency_key)
            _time("create_time", part.receipt.create_time)
            for name in ("arguments", "result"):
                if part.receipt.HasField(name):
                    _small_value(f"receipt {name}", getattr(part.receipt, name))
        case _ if not (part.release or part.end):
            raise InvalidArgumentError("a part is empty, or of a kind that this release lacks: upgrade checkpointd")


_CHECKS: dict[type, Callable[[Any], None]] = {
    pb.PutRequest: _put,
    pb.PutWritesRequest: _put_writes,
    pb.GetRequest: _get,
    pb.ListRequest: _list,
    pb.ListDeltasRequest: _list_deltas,
    pb.DeleteRequest: _conditional,
    pb.ForkRequest: _fork,
    pb.ListThreadsRequest: _list_threads,
    pb.UpdateThreadRequest: _update_thread,
    pb.PruneRequest: _prune,
    pb.ReleaseRequest: _conditional,
    pb.AcquireLeaseRequest: _acquire_lease,
    pb.ReleaseLeaseRequest: _release_lease,
    pb.RecordIntentRequest: _record_intent,
    pb.RecordResultRequest: _record_result,
    pb.ExportRequest: _export,
    pb.ImportRequest: _import,
}
