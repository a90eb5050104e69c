"""Bounds the work in flight, and shares it among tenants. What is over a limit is refused, so that callers back off."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from checkpointd_server.api.turns import Turns
from checkpointd_server.errors import OverloadedError

_SHARE = 3
"""A tenant gets at most so many times what it leaves free. One alone can take three quarters."""


@dataclass(slots=True)
class Usage:
    """What one tenant has in flight, and what it has been served since the start."""

    calls: int = 0
    bytes: int = 0
    served: int = 0
    received: int = 0
    sent: int = 0


class Admission:
    def __init__(self, max_calls: int, max_bytes: int, is_shared: Callable[[], bool]) -> None:
        """`is_shared` tells whether the server has several tenants."""
        self.max_calls, self.max_bytes, self.is_shared = max_calls, max_bytes, is_shared
        self.calls = self.bytes = 0
        self.tenants: defaultdict[str, Usage] = defaultdict(Usage)
        self.turns = Turns()

    def enter(self, usage: Usage) -> None:
        if self.calls >= self.max_calls:
            raise _overloaded("server", f"limit of {self.max_calls:,} calls")
        if usage.calls >= _SHARE * (self.max_calls - self.calls) and self.is_shared():
            raise _overloaded("tenant", f"share of the server's {self.max_calls:,} calls")
        self.calls += 1
        usage.calls += 1

    def hold(self, usage: Usage, held: int, more: int) -> None:
        """A call that is alone may go over the limit, or it could never be served."""
        if more > 0 and self.bytes > held:
            if (free := self.max_bytes - self.bytes - more) < 0:
                raise _overloaded("server", f"limit of {self.max_bytes:,} bytes")
            if held < usage.bytes > _SHARE * free - more and self.is_shared():
                raise _overloaded("tenant", f"share of the server's {self.max_bytes:,} bytes")
        self.bytes += more
        usage.bytes += more

    def leave(self, usage: Usage) -> None:
        self.calls -= 1
        usage.calls -= 1


def _overloaded(who: str, limit: str) -> OverloadedError:
    return OverloadedError(f"the {who} is at its {limit} in flight: back off and retry")
