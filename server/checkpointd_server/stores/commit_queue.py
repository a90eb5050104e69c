"""Lets the commits that arrive during one round trip or sync share the next."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from checkpointd_server.errors import StoreFullError, UnavailableError
from checkpointd_server.stores.base import Commit

Outcome = bool | Exception

_GROUP_BYTES = 1 << 20
_CHANGE_BYTES = 256  # a record costs the database more than its bytes
_WAIT_SECONDS = 30.0


class _Waiting(NamedTuple):
    commit: Commit
    size: int
    deadline: float
    outcome: asyncio.Future[bool]


class CommitQueue:
    """Runs up to `lanes` groups at once. No thread is in them twice, and a large commit goes alone.

    `apply` gives an outcome for each commit. If it raises `StoreFullError`, it has applied none.
    """

    def __init__(self, apply: Callable[[list[Commit]], Awaitable[list[Outcome]]], lanes: int, most: int = 128) -> None:
        self._apply = apply
        self._lanes = lanes
        self._most = most
        self._waiting: list[_Waiting] = []
        self._busy: set[bytes] = set()
        self._workers: set[asyncio.Task[None]] = set()

    async def commit(self, commit: Commit) -> bool:
        size = len(commit.header or b"") + sum(map(len, commit.puts.values()))
        size += _CHANGE_BYTES * (len(commit.puts) + len(commit.deletes))
        outcome: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(commit, size, time.monotonic() + _WAIT_SECONDS, outcome))
        if len(self._workers) < self._lanes:
            self._workers.add(asyncio.create_task(self._work()))
        return await outcome

    async def drain(self) -> None:
        while self._workers:
            await asyncio.wait(self._workers)

    async def _work(self) -> None:
        try:
            while group := self._take():
                commits = [waiting.commit for waiting in group]
                for waiting, outcome in zip(group, await self._outcomes(commits), strict=True):
                    self._busy.remove(waiting.commit.thread)
                    if waiting.outcome.done():
                        continue
                    if isinstance(outcome, Exception):
                        waiting.outcome.set_exception(outcome)
                    else:
                        waiting.outcome.set_result(outcome)
        finally:
            # Not in a done callback: a commit that came before it ran would find no worker.
            self._workers.discard(asyncio.current_task())

    def _take(self) -> list[_Waiting]:
        group: list[_Waiting] = []
        later: list[_Waiting] = []
        size, now = 0, time.monotonic()
        for waiting in self._waiting:
            if waiting.outcome.done():  # its caller has gone
                continue
            if now > waiting.deadline:
                waiting.outcome.set_exception(UnavailableError("the database is not keeping up with the writes"))
            elif waiting.commit.thread in self._busy or (
                group and (len(group) == self._most or size + waiting.size > _GROUP_BYTES)
            ):
                later.append(waiting)
            else:
                self._busy.add(waiting.commit.thread)
                size += waiting.size
                group.append(waiting)
        self._waiting = later
        return group

    async def _outcomes(self, commits: list[Commit]) -> list[Outcome]:
        try:
            return await self._apply(commits)
        except Exception as error:
            if len(commits) > 1 and isinstance(error, StoreFullError):
                # A delete must not fail for its neighbour's size.
                return [(await self._outcomes([commit]))[0] for commit in commits]
            return [error] * len(commits)
