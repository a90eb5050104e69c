"""Going back in a thread, naming its checkpoints, holding it, and answering its interrupts."""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.encoder import encode
from checkpointd._encoding.previews import preview_of
from checkpointd._errors import InvalidArgumentError
from checkpointd._model import Answer, Interrupt, Thread, thread_of
from checkpointd._session.blob import whole_bytes
from checkpointd._session.session import Session
from checkpointd._session.writer import random_id
from checkpointd._transport.drivers import Operation
from checkpointd._v1 import checkpointd_pb2 as pb

_DIALECT = Dialect()


def undo(session: Session, thread: Id, expected_revision: int | None) -> Operation[Thread]:
    thread_id = arguments.thread(thread)
    request = pb.UndoRequest(thread_id=thread_id, condition=session.condition(thread_id, expected_revision))
    return (yield from _change(session, "Undo", request))


def restore(
    session: Session,
    thread: Id,
    checkpoint_id: Id,
    values: Mapping[str, Any] | None,
    next_nodes: Sequence[str] | None,
    expected_revision: int | None,
) -> Operation[Thread]:
    thread_id, values = arguments.thread(thread), arguments.values({} if values is None else values)
    request = pb.RestoreRequest(
        thread_id=thread_id,
        condition=session.condition(thread_id, expected_revision),
        checkpoint_id=arguments.identifier("checkpoint id", checkpoint_id),
        values={arguments.text("key", key): _whole(value, key) for key, value in values.items()},
        next=None if next_nodes is None else pb.NextNodes(nodes=arguments.texts("node name", next_nodes)),
        preview=preview_of(values),
    )
    return (yield from _change(session, "Restore", request))


def tag(session: Session, thread: Id, name: str, checkpoint_id: Id | None) -> Operation[Thread]:
    request = pb.TagRequest(
        thread_id=arguments.thread(thread),
        name=arguments.text("tag", name),
        checkpoint_id=arguments.optional_id("checkpoint id", checkpoint_id),
    )
    return (yield from _change(session, "Tag", request))


def untag(session: Session, thread: Id, name: str) -> Operation[Thread]:
    request = pb.UntagRequest(thread_id=arguments.thread(thread), name=arguments.text("tag", name))
    return (yield from _change(session, "Untag", request))


def hold(session: Session, thread: Id, reason: str) -> Operation[Thread]:
    request = pb.PlaceHoldRequest(thread_id=arguments.thread(thread), reason=arguments.text("reason", reason))
    return (yield from _change(session, "PlaceHold", request))


def lift_hold(session: Session, thread: Id) -> Operation[Thread]:
    return (yield from _change(session, "LiftHold", pb.LiftHoldRequest(thread_id=arguments.thread(thread))))


def _change(session: Session, method: str, request: Any) -> Operation[Thread]:
    request.request_id = random_id()
    yield from session.outbox.flush(request.thread_id)
    return thread_of((yield session.connection.call(method, request)).thread)


def interrupts(session: Session, thread: Id) -> Operation[list[Interrupt]]:
    request = pb.ListThreadsRequest(thread_id=arguments.thread(thread), with_interrupts=True)
    response: pb.ListThreadsResponse = yield session.connection.call("ListThreads", request)
    return [interrupt_of(one) for row in response.threads for one in row.interrupts]


def interrupt_of(message: pb.Interrupt) -> Interrupt:
    decode, given, answer = Decoder(_DIALECT).decode, message.answer, None
    if message.HasField("answer"):
        time = given.create_time.ToDatetime(UTC)
        answer = Answer(value=decode(whole_bytes(given.value)), by=given.by, created_at=time)
    value = decode(whole_bytes(message.value)) if message.HasField("value") else None
    return Interrupt(id=message.id, node=message.node, value=value, answer=answer)


def answer(
    session: Session, thread: Id, interrupt_id: str, value: Any, expected_revision: int | None, by: str | None
) -> Operation[None]:
    request = pb.AnswerRequest(
        thread_id=arguments.thread(thread),
        request_id=random_id(),
        interrupt_id=arguments.text("interrupt id", interrupt_id),
        value=_whole(value, "answer"),
        expected_revision=arguments.revision(expected_revision),
        by=arguments.optional_id("name of who answers", by),
    )
    yield session.connection.call("Answer", request)


def _whole(value: Any, place: str) -> pb.Value:
    try:
        return pb.Value(data=b"".join(encode(value, place, _DIALECT)))
    except TypeError as error:
        raise InvalidArgumentError(str(error)) from None
