"""`expect`: refusing a run, before any node, if the thread has moved on from what a person saw."""

import weakref
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from checkpointd import _arguments as arguments
from checkpointd._errors import CheckpointdError, ConflictError, InvalidArgumentError
from checkpointd._session.claims import Claim
from checkpointd._session.session import Session
from checkpointd._transport.drivers import Operation
from checkpointd._transport.statuses import needs_newer_server
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._convert import SnapshotConfig
from checkpointd.langgraph._runs import Run

_KEY = "__checkpointd_expect"
_COORDINATES = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")


def revision_of(config: RunnableConfig) -> int:
    if not isinstance(snapshot := cast(object, config), SnapshotConfig):
        raise InvalidArgumentError("only the very config of a root graph's snapshot knows its revision")
    return snapshot.revision


def expecting(config: RunnableConfig, thread_id: str, revision: int | None) -> RunnableConfig:
    configurable = config["configurable"]
    is_nested = configurable.get("checkpoint_ns")
    head_id = configurable.get("checkpoint_map", {}).get("") if is_nested else configurable.get("checkpoint_id")
    if revision is None and isinstance(cast(object, config), SnapshotConfig):
        revision = revision_of(config)
    if is_nested and not head_id and revision is None:
        raise InvalidArgumentError("expect needs the config of a snapshot, or a revision")
    expected = {"thread_id": thread_id, "head_id": head_id, "revision": arguments.revision(revision)}
    rest = {key: value for key, value in configurable.items() if key not in _COORDINATES}
    return {**config, "configurable": {**rest, _KEY: expected}}


def find(configurable: dict[str, Any], thread_id: str) -> dict[str, Any] | None:
    """Gives what the config expects of this thread.

    A node passes the key on to graphs on other threads, where it must not apply. Outside a node, another
    thread id is the work of a wrapper, such as one that adds a tenant's prefix.
    """
    expectation: dict[str, Any] | None = configurable.get(_KEY)
    if expectation and expectation["thread_id"] != thread_id and internals.is_in_task(configurable):
        return None
    return expectation


def check(expectation: dict[str, Any], found: pb.GetResponse) -> None:
    head_id, revision = expectation["head_id"], expectation["revision"]
    head_holds = (head_id or "") == found.head_id or (not head_id and revision is not None)
    if not head_holds or revision not in (None, found.revision):
        raise changed(found.revision, found.head_id or None)


def changed(revision: int, head_id: str | None) -> ConflictError:
    message = f"the thread has changed since it was shown, and is now at revision {revision}. No node has run."
    return ConflictError(message, revision, head_id)


def claim(session: Session, run: Run, revision: int) -> Operation[None]:
    """Lets one through, of all the callers who have found the thread as they expected it."""
    reference = weakref.ref(run)  # A run that is dropped without an end must not keep its claim alive.

    def is_needed() -> bool:
        return (alive := reference()) is not None and (alive.is_saving() or not alive.is_over())

    run.claim = Claim(session, run.thread_id, run.writer.id)
    try:
        yield from run.claim.acquire(revision, is_needed)
    except CheckpointdError as error:
        run.claim = None
        if isinstance(error, ConflictError):
            message = f"another caller is acting on this state, or has done so: {error}. No node has run."
            raise ConflictError(message, error.revision, error.head_id) from None
        if not needs_newer_server(error):
            raise
        run.runs.warn_once(
            "expect cannot claim a thread on this server, so two callers who resume one state at the same moment may"
            " both run its node. Claims need a server of release 0.2 or later, and a store that has been upgraded."
        )


def refuse_for_hidden_run(configurable: dict[str, Any], thread_id: str) -> None:
    if find(configurable, thread_id):
        raise InvalidArgumentError(
            "expect cannot hold, because this call does not come straight from a graph. If a wrapper calls the saver on"
            " another thread or task, have it call or await the saver directly. Nothing was saved."
        )
