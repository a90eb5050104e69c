"""The drivers that let blocking and async callers share one implementation.

An operation is a generator. It yields a future to wait for and gets its result, or yields seconds to
pause. The futures are thread-safe and belong to no event loop, so one client serves any number of both.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

Operation = Generator[Future[Any] | float, Any, T]


class Page(NamedTuple, Generic[T]):
    items: Iterable[T]
    following: "Callable[[], Operation[Page[T]]] | None"


def run(operation: Operation[T]) -> T:
    resume, outcome = operation.send, None
    while True:
        try:
            wait = resume(outcome)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            resume, outcome = operation.send, None
            if isinstance(wait, Future):
                outcome = wait.result()
            elif wait:
                time.sleep(wait)
        except BaseException as error:
            resume, outcome = operation.throw, error


async def run_async(operation: Operation[T]) -> T:
    """Cancelling stops the wait and not the call, so a write that is on its way still lands or fails."""
    resume, outcome, loop = operation.send, None, asyncio.get_running_loop()
    while True:
        try:
            wait = resume(outcome)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            resume, outcome = operation.send, None
            if isinstance(wait, Future):
                if not wait.done():
                    done = loop.create_future()
                    wait.add_done_callback(partial(_wake, loop, done))
                    await done
                outcome = wait.result()
            else:
                await asyncio.sleep(wait)
        except BaseException as error:
            resume, outcome = operation.throw, error


def _wake(loop: asyncio.AbstractEventLoop, done: asyncio.Future[None], _: object) -> None:
    with suppress(RuntimeError):  # The loop has closed, so nobody waits.
        loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(None))


def spawn(operation: Operation[T], result: Future[T] | None = None, awaited: Future[Any] | None = None) -> Future[T]:
    """Runs an operation with no caller to wait for it. It goes on in whichever thread ends each of its waits."""
    result = result or Future()
    try:
        while True:
            if awaited and (error := awaited.exception()):
                wait = operation.throw(error)
            else:
                wait = operation.send(awaited and awaited.result())
            if not isinstance(wait, Future):
                timer = threading.Timer(wait, spawn, (operation, result))
                timer.daemon = True
                timer.start()
                break
            if not wait.done():
                wait.add_done_callback(partial(spawn, operation, result))
                break
            awaited = wait
    except StopIteration as stop:
        result.set_result(stop.value)
    except Exception as error:
        result.set_exception(error)
    return result


def iterate(first: Operation[Page[T]]) -> Iterator[T]:
    """Nothing is held between pages, so the iterator can be left half read."""
    page = run(first)
    yield from page.items
    while page.following:
        page = run(page.following())
        yield from page.items


async def iterate_async(first: Operation[Page[T]]) -> AsyncIterator[T]:
    operation: Operation[Page[T]] | None = first
    while operation:
        page = await run_async(operation)
        for item in page.items:
            yield item
        operation = page.following() if page.following else None
