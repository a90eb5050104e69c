"""Keeps one tenant's flood of calls from queueing up in front of another's.

Only a few of a tenant's calls run at once, and its others wait here, which costs next to nothing. To refuse them
would not do: their retries would fill gRPC's one queue of new calls, where no tenant is known yet.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from checkpointd_server.errors import OverloadedError

_ALONE, _BESIDE_OTHERS = 128, 8
"""How many turns a tenant has at once."""
_OTHERS_COUNT_SECONDS = 10.0
_TURN_SECONDS = 0.05
"""A slower call goes on without its turn, so that it does not hold up its tenant's other threads."""
_WAIT_SECONDS = 10.0
_MAX_WAITING = 10_000


@dataclass(slots=True)
class _Queue:
    running: int = 0
    waiting: deque[asyncio.Future[None]] = field(default_factory=deque)


class Turns:
    def __init__(self) -> None:
        self._queues: dict[str, _Queue] = {}
        self._last = ""
        self._contended_until = 0.0

    @asynccontextmanager
    async def take(self, tenant: str) -> AsyncIterator[None]:
        if self._last not in ("", tenant):
            self._contended_until = time.monotonic() + _OTHERS_COUNT_SECONDS
        self._last, queue = tenant, self._queues.setdefault(tenant, _Queue())
        if len(queue.waiting) >= _MAX_WAITING:
            raise _overloaded()
        loop, has_ended = asyncio.get_running_loop(), False
        queue.waiting.append(turn := loop.create_future())
        self._hand_out(queue)

        def end() -> None:
            nonlocal has_ended
            if not has_ended and turn.done() and not turn.cancelled():
                has_ended, queue.running = True, queue.running - 1
                self._hand_out(queue)

        timer = None
        try:
            if not turn.done():
                await asyncio.wait([turn], timeout=_WAIT_SECONDS)
                if not turn.done():
                    raise _overloaded()
            timer = loop.call_later(_TURN_SECONDS, end)
            yield
        finally:
            if timer:
                timer.cancel()
            turn.cancel()
            end()

    def _hand_out(self, queue: _Queue) -> None:
        most = _BESIDE_OTHERS if time.monotonic() < self._contended_until else _ALONE
        while queue.waiting and queue.running < most:
            if not (turn := queue.waiting.popleft()).done():
                turn.set_result(None)
                queue.running += 1


def _overloaded() -> OverloadedError:
    return OverloadedError("too many of the tenant's calls are waiting for their turn: back off and retry")
