"""What becomes of a thread when a run on it ends."""

from dataclasses import dataclass
from typing import Literal

from checkpointd._errors import InvalidArgumentError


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
