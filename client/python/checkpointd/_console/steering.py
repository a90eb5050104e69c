"""The routes that change a thread. Each is conditional on what the page showed."""

from contextlib import suppress

from checkpointd import _arguments as arguments
from checkpointd._console.callers import Caller, Json
from checkpointd._console.threads import row_json
from checkpointd._errors import ConflictError, DataLossError, InvalidArgumentError
from checkpointd._model import thread_of
from checkpointd._session.writer import random_id
from checkpointd._v1 import checkpointd_pb2 as pb


def undo(caller: Caller, body: Json) -> Json:
    return row_json(caller.client.undo(body["thread"], expected_revision=int(body["revision"])))


def restore(caller: Caller, body: Json) -> Json:
    return row_json(caller.client.restore(body["thread"], body["id"], expected_revision=int(body["revision"])))


def tag(caller: Caller, body: Json) -> Json:
    request = pb.TagRequest(**_tag_fields(body), checkpoint_id=body["id"])
    return row_json(thread_of(caller.call("Tag", request).thread))


def untag(caller: Caller, body: Json) -> Json:
    return row_json(thread_of(caller.call("Untag", pb.UntagRequest(**_tag_fields(body))).thread))


def _tag_fields(body: Json) -> Json:
    return {
        "thread_id": body["thread"],
        "request_id": random_id(),
        "name": arguments.text("tag", body["name"]),
        "expected_checkpoint_id": body["expected"],
    }


def settings(caller: Caller, body: Json) -> Json:
    """`old` and `new` each have all the labels, as pairs, and the retention."""
    old, new = (
        arguments.changes(dict(one["labels"]), one["ttl"] or None, one["keep_last"]) or pb.ThreadChanges()
        for one in (body["old"], body["new"])
    )
    if len(new.labels) < len(body["new"]["labels"]):
        raise InvalidArgumentError("two labels have the same name: remove one")
    # A change of retention restarts the thread's time to live, so one that stays is not sent.
    is_retention_new = old.retention != new.retention
    request = pb.UpdateThreadRequest(
        thread_id=body["thread"],
        request_id=random_id(),
        changes=pb.ThreadChanges(labels=new.labels, retention=new.retention if is_retention_new else None),
        remove_labels=[name for name in old.labels if name not in new.labels],
        reset_retention=is_retention_new,
        expected=pb.ThreadSettings(labels=old.labels, retention=old.retention),
    )
    return row_json(thread_of(caller.call("UpdateThread", request).thread))


def hold(caller: Caller, body: Json) -> Json:
    return row_json(caller.client.hold(body["thread"], body["reason"].strip()))


def lift_hold(caller: Caller, body: Json) -> Json:
    """Another admin may have put the hold to a new use since the page showed it."""
    row = caller.client.get_thread(body["thread"])
    if row and row.hold and row.hold.reason != body["reason"]:
        raise ConflictError("the hold has another reason now")
    return row_json(caller.client.lift_hold(body["thread"]))


def delete(caller: Caller, body: Json) -> None:
    """A page that showed a damaged thread has no revision, so the condition is that it is still damaged."""
    if body["revision"] is None:
        with suppress(DataLossError):
            if caller.client.get_thread(body["thread"]):
                raise ConflictError("the thread is no longer damaged")
    caller.client.delete(body["thread"], expected_revision=body["revision"])
