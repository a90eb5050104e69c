"""One implementation for blocking and async callers.

An operation is a generator. It yields a future to wait for and gets its result, or yields seconds to
pause. The futures are thread-safe and belong to no event loop, so one client serves any number of both.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

Steps = Generator[Future[Any] | float, Any, T]


class Page(NamedTuple, Generic[T]):
    items: Iterable[T]
    following: "Callable[[], Steps[Page[T]]] | None"


def run(steps: Steps[T]) -> T:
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


async def run_async(steps: Steps[T]) -> T:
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
                await _done(step)
                outcome = step.result()
            else:
                await asyncio.sleep(step)
        except BaseException as error:
            resume, outcome = steps.throw, error


async def _done(future: Future[Any]) -> None:
    if future.done():
        return
    loop = asyncio.get_running_loop()
    waiter = loop.create_future()

    def wake() -> None:
        if not waiter.done():
            waiter.set_result(None)

    def notify(_: Future[Any]) -> None:
        with suppress(RuntimeError):  # the loop has closed, and nobody waits
            loop.call_soon_threadsafe(wake)

    future.add_done_callback(notify)
    await waiter


def iterate(first: Steps[Page[T]]) -> Iterator[T]:
    """Nothing is held between pages, so the iterator can be left half read."""
    page = run(first)
    yield from page.items
    while page.following:
        page = run(page.following())
        yield from page.items


async def iterate_async(first: Steps[Page[T]]) -> AsyncIterator[T]:
    steps: Steps[Page[T]] | None = first
    while steps:
        page = await run_async(steps)
        for item in page.items:
            yield item
        steps = page.following() if page.following else None
