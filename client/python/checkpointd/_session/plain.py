"""The operations of `Client` and `AsyncClient`: plain state, with no graph runtime."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, timedelta
from typing import Any

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.encoder import Encoder, encode
from checkpointd._encoding.previews import preview_of
from checkpointd._errors import ConflictError, HeldError, InvalidArgumentError
from checkpointd._model import Checkpoint, Status, Thread, Write, thread_of
from checkpointd._session.blob import Blob, whole_bytes
from checkpointd._session.outbox import Save
from checkpointd._session.session import Loaded, Session, report_damage
from checkpointd._session.size_limit import size_at_a_glance
from checkpointd._session.writer import Writer, random_id
from checkpointd._transport.drivers import Operation, Page
from checkpointd._v1 import checkpointd_pb2 as pb

_DIALECT = Dialect()


def put(
    session: Session,
    thread: Id,
    values: Mapping[str, Any],
    expected_revision: int | None,
    metadata: Mapping[str, Any] | None,
    next_nodes: Sequence[str],
    status: Status | None,
    parent_id: Id | None,
    changes: pb.ThreadChanges | None,
) -> Operation[Checkpoint]:
    thread_id = arguments.thread(thread)
    message = pb.Checkpoint(
        id=str(uuid.uuid4()),
        parent_id=arguments.optional_id("parent id", parent_id),
        next=arguments.texts("node name", next_nodes),
        status=arguments.status(status),
        preview=preview_of(arguments.values(values)),
    )
    yield from session.outbox.size_limit.check(size_at_a_glance(values.values()))
    try:
        blobs = {arguments.text("key", key): Blob(encode(value, key, _DIALECT)) for key, value in values.items()}
        if metadata:
            message.metadata.data = Encoder(_DIALECT).whole(dict(metadata))
    except TypeError as error:
        raise InvalidArgumentError(str(error)) from None
    writer = Writer(loaded=arguments.revision(expected_revision), lease_id=session.lease_id(thread_id), changes=changes)
    response: pb.PutResponse = yield session.outbox.save(thread_id, Save(writer, message, blobs, follow_head=True))
    return Checkpoint(
        thread_id=thread_id,
        id=message.id,
        revision=response.revision,
        values=dict(values),
        metadata=dict(metadata or {}),
        next=tuple(message.next),
        parent_id=response.parent_id or None,
        created_at=response.create_time.ToDatetime(UTC),
    )


def get(
    session: Session, thread: Id, checkpoint_id: Id | None, namespace: str, generation: int
) -> Operation[Checkpoint | None]:
    request = pb.GetRequest(
        thread_id=arguments.thread(thread),
        namespace=arguments.text("namespace", namespace),
        checkpoint_id=arguments.optional_id("checkpoint id", checkpoint_id),
        generation=arguments.generation(generation),
    )
    _, loaded = yield from session.get(request)
    return checkpoint_of(loaded) if loaded else None


def history(
    session: Session,
    thread: Id,
    namespace: str | None,
    before: Id | None,
    wanted: Mapping[str, Any] | None,
    limit: int | None,
    state: bool,
    generation: int,
) -> Operation[Page[Checkpoint]]:
    request = pb.ListRequest(
        thread_id=arguments.thread(thread),
        namespace=None if namespace is None else arguments.text("namespace", namespace),
        generation=arguments.generation(generation),
        before_id=arguments.optional_id("checkpoint id", before),
        filter=pb.Value(data=Encoder(_DIALECT).whole(dict(wanted))) if wanted else None,
        omit_state=not state,
    )
    return session.list_checkpoints(request, limit, checkpoint_of)


def get_thread(session: Session, thread: Id) -> Operation[Thread | None]:
    rows = yield from session.all_threads(pb.ListThreadsRequest(thread_id=arguments.thread(thread)))
    return rows[0] if rows else None


def update_thread(
    session: Session, thread: Id, changes: pb.ThreadChanges | None, remove_labels: Sequence[str], reset_retention: bool
) -> Operation[Thread]:
    request = pb.UpdateThreadRequest(
        thread_id=arguments.thread(thread),
        request_id=random_id(),
        changes=changes,
        remove_labels=arguments.texts("label name", remove_labels),
        reset_retention=reset_retention,
    )
    response: pb.UpdateThreadResponse = yield session.connection.call("UpdateThread", request)
    return thread_of(response.thread)


def delete_threads(session: Session, query: pb.ListThreadsRequest) -> Operation[int]:
    if not (query.labels or query.status or query.HasField("idle_for")):
        raise InvalidArgumentError("say which threads to delete: give labels, a status or an idle time")
    # A label stays true of a thread that is written meanwhile. Its status and idle time may not.
    guarded, total, held = bool(query.status) or query.HasField("idle_for"), 0, set[str]()
    while True:  # A thread that is written or forked during one pass is found by the next.
        (rows, damaged), deleted = (yield from session.readable_threads(query)), 0
        for row in rows:
            if query.HasField("idle_for") and row.ttl == timedelta(0):
                continue
            try:
                deleted += yield from session.delete(row.id, row.revision if guarded else None)
            except ConflictError:
                continue
            except HeldError:
                held.add(row.id)
        total += deleted
        if not deleted:
            break
    if damaged:
        report_damage(damaged, f"They may match, and {total} others were erased")
    if held:
        raise HeldError(f"{len(held)} of the threads stay, since they are on hold. {total} others were erased")
    return total


def checkpoint_of(loaded: Loaded) -> Checkpoint:
    message, decode = loaded.message, Decoder(_DIALECT).decode
    return Checkpoint(
        thread_id=loaded.thread_id,
        id=message.id,
        revision=loaded.revision,
        values={key: decode(blob.data()) for key, blob in loaded.values.items()},
        metadata=decode(whole_bytes(message.metadata)) if message.HasField("metadata") else {},
        next=tuple(message.next),
        parent_id=message.parent_id or None,
        created_at=message.create_time.ToDatetime(UTC),
        namespace=message.namespace,
        nodes=tuple(message.nodes),
        runtime=message.runtime,
        run_id=message.run_id or None,
        writes=tuple(
            Write(task_id=task.task_id, key=write.key, value=decode(blob.data())) for task, write, blob in loaded.writes
        ),
        delta_keys=tuple(message.delta_keys),
    )
