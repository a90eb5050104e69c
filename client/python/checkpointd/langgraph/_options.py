"""A saver's options, as they apply to a run."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._errors import InvalidArgumentError
from checkpointd._units import Duration
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _internals as internals

Labels = Sequence[str] | Callable[[RunnableConfig], Mapping[str, Id]]


@dataclass(frozen=True, kw_only=True, slots=True)
class Cleanup:
    """Whether to "keep" or "clear" a thread when a run pauses, and when one finishes.

    Clearing deletes the thread, after the run's last save and only if nothing has been written since.
    A run that fails or is cancelled clears nothing, and neither does a subgraph or `update_state`.
    """

    on_interrupt: Literal["keep", "clear"] = "keep"
    on_finish: Literal["keep", "clear"] = "keep"

    def __post_init__(self) -> None:
        if not {self.on_interrupt, self.on_finish} <= {"keep", "clear"}:
            raise InvalidArgumentError('on_interrupt and on_finish are each "keep" or "clear"')


@dataclass(frozen=True, slots=True)
class Options:
    conflicts: bool
    labels: Labels
    ttl: Duration | None
    keep_last: int | None
    cleanup: Cleanup
    exclude_metadata: Collection[str]
    fixed_labels: Labels

    def changes(self, config: RunnableConfig) -> pb.ThreadChanges | None:
        labels, fixed = _labels(self.labels, config), _labels(self.fixed_labels, config)
        return arguments.changes(labels, self.ttl, self.keep_last, fixed)


def checked_labels(name: str, labels: Labels) -> Labels:
    if isinstance(labels, Mapping):
        raise InvalidArgumentError(f"{name} takes the names of config keys, or a function that returns the labels")
    return labels if callable(labels) else arguments.texts("label name", labels)


def _labels(labels: Labels, config: RunnableConfig) -> Mapping[str, Id]:
    if callable(labels):
        return labels(config)
    return {name: value for name in labels if (value := _label_in(config, name)) is not None}


def _label_in(config: RunnableConfig, name: str) -> Any:
    """Some hosts put an empty text into `configurable`, which must hide no real value and replace no stored one."""
    context = internals.run_context(config["configurable"])
    in_context = context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)
    found = (config["configurable"].get(name), config.get("metadata", {}).get(name), in_context)
    return next((value for value in found if value not in (None, "")), None)
