"""`expect`: refusing a run, before any node, if the thread has moved on from what a person saw."""

from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from checkpointd import _arguments as arguments
from checkpointd._errors import ConflictError, InvalidArgumentError
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph._convert import SnapshotConfig

_KEY = "__checkpointd_expect"
_COORDINATES = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")


def revision_of(config: RunnableConfig) -> int:
    if not isinstance(shown := cast(object, config), SnapshotConfig):
        raise InvalidArgumentError("only the very config of a root graph's snapshot knows its revision")
    return shown.revision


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


def check(config: RunnableConfig, thread_id: str, found: pb.GetResponse) -> bool:
    """Whether the config expects something of this thread. Raises if that does not hold."""
    expected: dict[str, Any] | None = config["configurable"].get(_KEY)
    if not expected or expected["thread_id"] != thread_id:
        return False
    head_id, revision = expected["head_id"], expected["revision"]
    head_holds = (head_id or "") == found.head_id or (not head_id and revision is not None)
    if not head_holds or revision not in (None, found.revision):
        message = (
            f"the thread has changed since it was shown, and is now at revision {found.revision}. No node has run."
        )
        raise ConflictError(message, found.revision, found.head_id or None)
    return True
