"""A saver's options, as they apply to a run."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._units import Duration
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph._cleanup import Cleanup

Labels = Sequence[str] | Callable[[RunnableConfig], Mapping[str, Id]]


@dataclass(frozen=True, slots=True)
class Policy:
    conflicts: bool
    labels: Labels
    ttl: Duration | None
    keep_last: int | None
    cleanup: Cleanup
    exclude_metadata: Collection[str]

    def changes(self, config: RunnableConfig) -> pb.ThreadChanges | None:
        if callable(self.labels):
            labels = self.labels(config)
        else:
            known = {**config.get("metadata", {}), **config["configurable"]}
            labels = {name: known[name] for name in self.labels if known.get(name) is not None}
        return arguments.changes(labels, self.ttl, self.keep_last)
