"""Bounds the work in flight. There is no queue: waiting here would only use up the callers' deadlines."""

from checkpointd_server.api.methods import Method
from checkpointd_server.errors import OverloadedError


class Admission:
    def __init__(self, max_calls: int, max_bytes: int) -> None:
        self.max_calls, self.max_bytes = max_calls, max_bytes
        self.calls = self.bytes = 0

    def enter(self, method: Method) -> None:
        if method.waits:
            return
        if self.calls >= self.max_calls:
            raise OverloadedError(
                f"the server is at its limit of {self.max_calls:,} calls in flight: back off and retry"
            )
        self.calls += 1

    def hold(self, held: int, more: int) -> None:
        """A call that is alone may go over the limit, or it could never be served."""
        if more > 0 and self.bytes + more > self.max_bytes and self.bytes > held:
            raise OverloadedError(
                f"the server is at its limit of {self.max_bytes:,} bytes in flight: back off and retry"
            )
        self.bytes += more

    def leave(self, method: Method, held: int) -> None:
        self.calls -= not method.waits
        self.bytes -= held
