"""One implementation for blocking and async callers.

An operation is a generator. It yields a future to wait for and gets its result, or yields seconds to
pause. The futures are thread-safe and belong to no event loop, so one client serves any number of both.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

Operation = Generator[Future[Any] | float, Any, T]


class Page(NamedTuple, Generic[T]):
    items: Iterable[T]
    following: "Callable[[], Operation[Page[T]]] | None"


def run(steps: Operation[T]) -> T:
    resume, outcome = steps.send, None
    while True:
        try:
            step = resume(outcome)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            resume, outcome = steps.send, None
            if isinstance(step, Future):
                outcome = step.result()
            elif step:
                time.sleep(step)
        except BaseException as error:
            resume, outcome = steps.throw, error


async def run_async(steps: Operation[T]) -> T:
    """Cancelling stops the wait, not the call: a write that is on its way still lands or fails."""
    resume, outcome = steps.send, None
    while True:
        try:
            step = resume(outcome)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            resume, outcome = steps.send, None
            if isinstance(step, Future):
                if not step.done():
                    await _done(step)
                outcome = step.result()
            else:
                await asyncio.sleep(step)
        except BaseException as error:
            resume, outcome = steps.throw, error


def _done(future: Future[Any]) -> asyncio.Future[None]:
    loop = asyncio.get_running_loop()
    waiter = loop.create_future()

    def notify(_: Future[Any]) -> None:
        if (together := _thread.together) is None:
            _wake(loop, [waiter])
        else:
            together.setdefault(loop, []).append(waiter)

    future.add_done_callback(notify)
    return waiter


_Waiters = dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]]


class _Thread(threading.local):
    together: _Waiters | None = None


_thread = _Thread()


class WakingTogether:
    """For the futures that its block completes, each event loop is woken once, at the end.

    A loop that is woken earlier takes the interpreter from the block, and then sleeps and is woken again.
    """

    def __enter__(self) -> None:
        self._waiters: _Waiters = {}
        _thread.together = self._waiters

    def __exit__(self, *_: object) -> None:
        _thread.together = None
        for loop, waiters in self._waiters.items():
            _wake(loop, waiters)


def _wake(loop: asyncio.AbstractEventLoop, waiters: list[asyncio.Future[None]]) -> None:
    def wake() -> None:
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    with suppress(RuntimeError):  # the loop has closed, and nobody waits
        loop.call_soon_threadsafe(wake)


def iterate(first: Operation[Page[T]]) -> Iterator[T]:
    """Nothing is held between pages, so the iterator can be left half read."""
    page = run(first)
    yield from page.items
    while page.following:
        page = run(page.following())
        yield from page.items


async def iterate_async(first: Operation[Page[T]]) -> AsyncIterator[T]:
    steps: Operation[Page[T]] | None = first
    while steps:
        page = await run_async(steps)
        for item in page.items:
            yield item
        steps = page.following() if page.following else None
