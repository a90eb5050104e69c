"""Checks of the fields that several requests share. Each call's own checks are beside its handler."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import settings
from checkpointd_server.engine.settings import MAX_NAME_BYTES, MAX_NAMESPACE_BYTES, MAX_VALUE_ID_BYTES
from checkpointd_server.engine.values import metadata
from checkpointd_server.errors import InvalidArgumentError, LimitExceededError

_STATUSES = frozenset(pb.Status.values())
_YEAR_3000 = 32_503_680_000


def text(name: str, *texts: str, limit: int = MAX_NAME_BYTES, required: bool = False) -> None:
    for one in texts:
        if required and not one:
            raise InvalidArgumentError(f"the {name} is empty")
        if len(one) > limit // 4 and (size := len(one.encode())) > limit:
            raise LimitExceededError(name, size, limit)


def count(name: str, items: int, limit: int) -> None:
    if items > limit:
        raise LimitExceededError(name, items, limit, "items")


def not_negative(name: str, number: int) -> None:
    if number < 0:
        raise InvalidArgumentError(f"{name} is negative")


def duration(name: str, length: Duration) -> None:
    if not (0 <= length.seconds <= settings.MAX_TTL_SECONDS and 0 <= length.nanos < 10**9):
        raise InvalidArgumentError(f"{name} must be between 0 and 100 years")


def status(number: int) -> None:
    if number not in _STATUSES:
        raise InvalidArgumentError(f"{number} is not a status")


def value(one: pb.Value) -> None:
    form = one.WhichOneof("form")
    if form == "id" and 0 < len(one.id) <= MAX_VALUE_ID_BYTES:
        return
    if form == "json":
        try:
            msgspec.json.decode(one.json, type=msgspec.Raw)  # This checks the syntax and builds nothing.
        except RecursionError:
            raise LimitExceededError(
                "nesting", settings.MAX_NESTING + 1, settings.MAX_NESTING, "levels or more"
            ) from None
        except msgspec.DecodeError as error:
            raise InvalidArgumentError(f"a value's `json` is not valid: {error}") from None
    elif form != "data" or one.ByteSize() <= 2:
        raise InvalidArgumentError("a value needs one of `data`, `json` and `id`, and it must not be empty")


def small_value(name: str, one: pb.Value) -> None:
    if one.id:
        raise InvalidArgumentError(f"{name} must be sent whole, as `data` or `json`")
    if (size := len(one.data) or len(one.json.encode())) > settings.MAX_SMALL_VALUE_BYTES:
        raise LimitExceededError(name, size, settings.MAX_SMALL_VALUE_BYTES)
    value(one)


def definitions(some: Iterable[pb.Definition]) -> None:
    local_ids = set()
    for definition in some:
        if not 0 < len(definition.id) <= settings.MAX_LOCAL_ID_BYTES or definition.id in local_ids:
            raise InvalidArgumentError(
                f"each definition needs its own local id of 1 to {settings.MAX_LOCAL_ID_BYTES} bytes as its `id`"
            )
        local_ids.add(definition.id)
        for part in definition.parts:
            if part.offset < 0 or part.length < 0 or (part.length and not part.source_id):
                raise InvalidArgumentError("a part that copies needs a value's id, an offset and a length")
            if len(part.source_id) > MAX_VALUE_ID_BYTES:
                raise InvalidArgumentError("a part's `source_id` is not a value's id")
            if (size := max(map(len, part.chunks), default=0)) > settings.MAX_CHUNK_BYTES:
                raise LimitExceededError("chunk", size, settings.MAX_CHUNK_BYTES)


def checkpoint(one: pb.Checkpoint) -> None:
    text("checkpoint id", one.id, one.parent_id, one.owner.checkpoint_id)
    text("namespace", one.namespace, one.owner.namespace, limit=MAX_NAMESPACE_BYTES)
    text("runtime", one.runtime)
    text("preview", one.preview)
    text("run id", one.run_id)
    text("node name", *one.nodes, *one.next)
    text("key", *one.delta_keys, *one.values, *one.runtime_values, limit=settings.MAX_STATE_KEY_BYTES)
    status(one.status)
    if one.id and one.id == one.parent_id:
        raise InvalidArgumentError("a checkpoint cannot be its own parent")
    if one.HasField("owner") and not (one.namespace and one.owner.checkpoint_id):
        raise InvalidArgumentError("only a subgraph's checkpoint has an owner, and the owner needs a checkpoint id")
    if one.writes:
        raise InvalidArgumentError("`checkpoint.writes` is output only: send writes beside the checkpoint")
    for held in (*one.values.values(), *one.runtime_values.values()):
        value(held)
    if one.HasField("metadata"):
        small_value("metadata", one.metadata)
        metadata.parse(one.metadata)


def task_writes(task: pb.TaskWrites) -> None:
    text("checkpoint id", task.checkpoint_id, required=True)
    text("namespace", task.namespace, limit=MAX_NAMESPACE_BYTES)
    text("task id", task.task_id)
    text("task path", task.task_path, limit=MAX_NAMESPACE_BYTES)
    text("run id", task.run_id)
    text("runtime", task.runtime)
    status(task.status)
    for write in task.writes:
        text("key", write.key, limit=settings.MAX_STATE_KEY_BYTES)
        value(write.value)
    if task.interrupts or task.resumed_ids:
        _interrupts(task)


def _interrupts(task: pb.TaskWrites) -> None:
    text("interrupt id", *task.resumed_ids, *(one.id for one in task.interrupts), required=True)
    if task.interrupts and (task.namespace or not (task.task_id or task.task_path)):
        raise InvalidArgumentError("interrupts need a task, and it must be one of the root graph")
    if (size := sum(one.ByteSize() for one in task.interrupts)) > settings.MAX_SMALL_VALUE_BYTES:
        raise LimitExceededError("interrupts of a task", size, settings.MAX_SMALL_VALUE_BYTES)
    for one in task.interrupts:
        text("node name", one.node)
        if one.HasField("answer"):
            raise InvalidArgumentError("`interrupt.answer` is output only: call Answer")
        if one.HasField("value"):
            small_value("an interrupt's value", one.value)


def answer(one: pb.Answer | pb.AnswerRequest) -> None:
    text("interrupt id", one.interrupt_id, required=True)
    text("name of who answers", one.by)
    small_value("answer", one.value)


def graph(one: pb.Graph) -> None:
    if (size := one.ByteSize()) > settings.MAX_SMALL_VALUE_BYTES:
        raise LimitExceededError("graph", size, settings.MAX_SMALL_VALUE_BYTES)


def labels(some: Mapping[str, str]) -> None:
    if len(some) > settings.MAX_LABELS:
        raise LimitExceededError("labels of a thread", len(some), settings.MAX_LABELS, "labels")
    text("label name", *some, required=True)
    text("label value", *some.values())


def retention(one: pb.Retention) -> None:
    duration("ttl", one.ttl)
    not_negative("keep_last", one.keep_last)


def condition(one: pb.Condition) -> None:
    text("writer id", one.writer_id)
    text("lease id", one.lease_id)
    not_negative("expected_revision", one.expected_revision)
    not_negative("min_revision", one.min_revision)


def thread(request: Any) -> None:
    text("thread id", request.thread_id, required=True)


def write(request: Any, *, takes_graph: bool = False) -> None:
    """The thread id and the request id, and the condition and the changes of a request that has them."""
    text("thread id", request.thread_id, required=True)
    text("request id", request.request_id)
    fields = request.DESCRIPTOR.fields_by_name
    if "condition" in fields:
        condition(request.condition)
    if "changes" in fields and request.HasField("changes"):
        labels(request.changes.labels)
        labels(request.changes.fixed_labels)
        retention(request.changes.retention)
        graph(request.changes.graph)
        if request.changes.HasField("graph") and not takes_graph:
            raise InvalidArgumentError("only Put and PutWrites take `changes.graph`")


def read(request: pb.GetRequest | pb.ListRequest | pb.ListDeltasRequest) -> None:
    thread(request)
    text("namespace", request.namespace, limit=MAX_NAMESPACE_BYTES)
    count("held ids", len(request.sharing.held_ids), settings.MAX_HELD_IDS)
    if not all(0 < len(value_id) <= MAX_VALUE_ID_BYTES for value_id in request.sharing.held_ids):
        raise InvalidArgumentError("`held_ids` holds something that is not a value's id")


def page(request: Any) -> None:
    not_negative("page_size", request.page_size)
    text("page token", request.page_token, limit=MAX_NAMESPACE_BYTES)


def time(name: str, moment: Timestamp) -> None:
    if not (0 <= moment.seconds < _YEAR_3000 and 0 <= moment.nanos < 10**9):
        raise InvalidArgumentError(f"{name} must be between the years 1970 and 3000")


def namespace(some: Sequence[str], *, required: bool = True) -> None:
    """Checks the labels of a namespace of long-term memory, or of a prefix."""
    if required and not some:
        raise InvalidArgumentError("the namespace is empty: give it at least one label")
    count("labels of a namespace", len(some), settings.MAX_NAMESPACE_LABELS)
    text("label of the namespace", *some, required=True)


def embedding(values: Sequence[float]) -> None:
    if not 0 < len(values) <= settings.MAX_DIMENSIONS:
        raise InvalidArgumentError(f"a vector needs 1 to {settings.MAX_DIMENSIONS:,} dimensions, not {len(values):,}")
    if not math.isfinite(sum(values)):
        raise InvalidArgumentError("a vector holds NaN or infinity: check what the embedding function gives")
