"""Leases: taking a thread, keeping it in the background, and giving it back whatever happens."""

import os
import random
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar, Token
from functools import partial
from typing import Any, Self

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._errors import (
    CheckpointdError,
    InvalidArgumentError,
    LeaseHeldError,
    LeaseLostError,
    OutcomeUnknownError,
)
from checkpointd._session.outbox import Outbox
from checkpointd._session.writer import random_id
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import Operation, run, run_async, spawn
from checkpointd._units import Duration, parse_duration
from checkpointd._v1 import checkpointd_pb2 as pb

RELEASE_SECONDS = 5.0

_holdings: ContextVar[tuple["_Holding", ...]] = ContextVar("checkpointd_leases", default=())
"""Leases are held by a context and not by a client, because another request in the same process is another caller."""


class _Holding:
    def __init__(self, owner: "Leases", request: pb.AcquireLeaseRequest, asked_at: float) -> None:
        self.owner = owner
        self.thread_id, self.id = request.thread_id, request.lease_id
        self.ttl = request.ttl.ToTimedelta().total_seconds()
        self.renewal = pb.AcquireLeaseRequest(thread_id=self.thread_id, lease_id=self.id, ttl=request.ttl, renew=True)
        self.renew_at = asked_at + self.ttl / 3
        self.lasts_until = asked_at + self.ttl
        self.ended = False
        self.disowned = False
        """It ended in another context than it began in, which therefore still has it and must not name it."""


class Lease:
    """Holds a thread for a `with` or `async with` block. `Client.lease` and `RemoteSaver.lease` make it."""

    def __init__(self, leases: "Leases", thread: Id, ttl: Duration, wait: Duration, holder: str | None) -> None:
        self._leases = leases
        self._wait = parse_duration(wait).total_seconds()
        self._request = pb.AcquireLeaseRequest(
            thread_id=arguments.thread(thread),
            lease_id=random_id(),
            holder=f"{socket.gethostname()}:{os.getpid()}" if holder is None else arguments.text("holder", holder),
        )
        self._request.ttl.FromTimedelta(parse_duration(ttl))
        self._entered = False
        self._holding: _Holding | None = None
        self._token: Token[tuple[_Holding, ...]] | None = None

    @property
    def lost(self) -> bool:
        """Whether it can no longer be relied on, so that long work can stop early. Writes need no such check."""
        holding = self._holding
        return not holding or holding.ended or time.monotonic() >= holding.lasts_until

    def _enter(self) -> Operation[Self]:
        if self._entered:
            raise InvalidArgumentError("a lease serves one block: call lease() again")
        self._entered = True
        outer = self._leases.find(self._request.thread_id)
        if outer and not outer.ended:
            self._holding = outer
        else:
            self._holding = yield from self._leases.acquire(self._request, self._wait)
            self._token = _holdings.set((*(one for one in _holdings.get() if not one.disowned), self._holding))
        return self

    def _exit(self) -> Operation[None]:
        if not (self._token and (holding := self._holding)):
            return
        others = tuple(one for one in _holdings.get() if one is not holding)
        try:
            _holdings.reset(self._token)
        except ValueError:  # A generator runs in whichever context asks for its next item.
            holding.disowned = True
        _holdings.set(others)  # Blocks in generators need not end in order.
        holding.ended = True
        yield spawn(self._leases.give_back(holding))  # It goes on if the caller is cancelled meanwhile.

    def __enter__(self) -> Self:
        return run(self._enter())

    def __exit__(self, *_: object) -> None:
        run(self._exit())

    async def __aenter__(self) -> Self:
        return await run_async(self._enter())

    async def __aexit__(self, *_: object) -> None:
        await run_async(self._exit())


class Leases:
    """A client's leases. One thread renews them all, so a busy event loop loses none."""

    def __init__(self, connection: Connection, outbox: Outbox) -> None:
        self._connection = connection
        self._outbox = outbox
        self._changed = threading.Condition()
        self._kept: set[_Holding] = set()
        self._is_keeping = False

    def find(self, thread_id: str) -> _Holding | None:
        """Gives the lease that the calling code runs under. Work that outlives its block names it and is refused."""
        for holding in reversed(_holdings.get()):
            if holding.owner is self and holding.thread_id == thread_id and not holding.disowned:
                return holding
        return None

    def acquire(self, request: pb.AcquireLeaseRequest, wait: float) -> Operation[_Holding]:
        deadline, pause = time.monotonic() + wait, 0.02
        while True:
            request.request_id, asked_at = random_id(), time.monotonic()
            call = self._connection.call("AcquireLease", request)
            try:
                yield call
                break
            except LeaseHeldError:
                if (left := deadline - time.monotonic()) <= 0:
                    raise
            except BaseException as error:
                if isinstance(error, OutcomeUnknownError) or not isinstance(error, CheckpointdError):
                    call.add_done_callback(lambda _: self._release(request.thread_id, request.lease_id))
                raise
            yield min(left, pause * random.uniform(0.5, 1.5))
            pause = min(2 * pause, 0.5)
        holding = _Holding(self, request, asked_at)
        with self._changed:
            self._kept.add(holding)
            self._changed.notify()
            was_keeping, self._is_keeping = self._is_keeping, True
        if not was_keeping:  # It starts outside the lock, for the reason that `Pipeline.start` gives.
            try:
                threading.Thread(target=self._keep, name="checkpointd-leases", daemon=True).start()
            except RuntimeError:  # The process has run out of threads, so the next lease must try again.
                self._is_keeping = False
                raise
        return holding

    def give_back(self, holding: _Holding) -> Operation[None]:
        """The lease is kept until its writes have landed."""
        yield from self._outbox.flush(holding.thread_id)
        self._drop(holding)
        # A lease that cannot be given back runs out, so a failure here must not hide the block's own outcome.
        with suppress(CheckpointdError):
            yield self._release(holding.thread_id, holding.id)

    def _release(self, thread_id: str, lease_id: str) -> Future[Any]:
        request = pb.ReleaseLeaseRequest(thread_id=thread_id, lease_id=lease_id)
        return self._connection.call("ReleaseLease", request, min(RELEASE_SECONDS, self._connection.timeout))

    def _drop(self, holding: _Holding) -> None:
        with self._changed:
            self._kept.discard(holding)
            self._changed.notify()

    def _keep(self) -> None:
        while True:
            with self._changed:
                if not self._kept:
                    self._is_keeping = False
                    return
                now = time.monotonic()
                if not (due := [holding for holding in self._kept if holding.renew_at <= now]):
                    self._changed.wait(min(holding.renew_at for holding in self._kept) - now)
            for holding in due:
                holding.renew_at = now + holding.ttl / 3
                call = self._connection.call("AcquireLease", holding.renewal, holding.ttl)
                call.add_done_callback(partial(self._renewed, holding, now))

    def _renewed(self, holding: _Holding, asked_at: float, call: Future[Any]) -> None:
        if isinstance(call.exception(), LeaseLostError):
            holding.lasts_until = float("-inf")
            self._drop(holding)
        elif not call.exception() and holding in self._kept:
            holding.lasts_until = max(holding.lasts_until, asked_at + holding.ttl)
