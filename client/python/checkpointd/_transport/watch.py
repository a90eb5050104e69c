"""The stream Watch, which goes on by itself when its server restarts."""

import logging
import random
import threading
import time
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import Future
from contextlib import closing
from typing import Any

import grpc
from cachetools import LRUCache

from checkpointd._errors import CheckpointdError, UnavailableError
from checkpointd._model import Thread, thread_of
from checkpointd._transport.connection import SERVICE, Connection
from checkpointd._transport.drivers import Operation, run_async
from checkpointd._transport.statuses import error_of
from checkpointd._v1 import checkpointd_pb2 as pb

log = logging.getLogger("checkpointd")

_REMEMBERED_ROWS = 100_000


class _Watch:
    def __init__(self, connection: Connection, request: pb.WatchRequest) -> None:
        self._connection, self._request = connection, request
        self._call: Any = None
        self._closed = threading.Event()
        self._has_begun = False
        self._given: LRUCache[str, int] = LRUCache(_REMEMBERED_ROWS)
        """A hash of the row that was last given for each thread, since the server can repeat one."""

    def read(self) -> list[Thread | None]:
        """Blocks for the next changes. It gives none once the watch or its client is closed.

        Until the first answer the client's timeout holds, so that a wrong address is an error. Then it never gives up.
        """
        deadline, backoff = time.monotonic() + self._connection.timeout, 0.05
        while not (self._closed.is_set() or (self._has_begun and self._connection.is_closed)):
            try:
                response = self._next_response()
            except CheckpointdError as error:
                if self._closed.is_set() or (self._has_begun and self._connection.is_closed):
                    break
                if not isinstance(error, UnavailableError):
                    raise
                if time.monotonic() > deadline:
                    text = f"checkpointd at {self._connection.endpoint.address} does not answer Watch ({error})"
                    if not self._has_begun:
                        raise UnavailableError(text) from None
                    log.warning("%s. It is tried again until it does.", text)
                    deadline = float("inf")
                self._closed.wait(random.uniform(backoff / 2, backoff))
                backoff = min(1.0, 2 * backoff)
                continue
            self._has_begun, deadline, backoff = True, time.monotonic() + self._connection.timeout, 0.05
            if changes := self._changes(response):
                return changes
        return []

    def _next_response(self) -> pb.WatchResponse:
        try:
            if not self._call:
                method: Any = self._connection.channel().unary_stream(f"/{SERVICE}/Watch")
                self._call = method(self._request.SerializeToString(), metadata=self._connection.endpoint.metadata)
                if self._closed.is_set():
                    self._call.cancel()
            return pb.WatchResponse.FromString(next(self._call))
        except grpc.RpcError as failure:
            self._call = None
            raise error_of(failure) from None
        except (StopIteration, ValueError):  # gRPC raises the second for a channel that has just been closed.
            self._call = None
            raise UnavailableError("the stream has ended") from None

    def _changes(self, response: pb.WatchResponse) -> list[Thread | None]:
        changes: list[Thread | None] = []
        for row in [pb.Thread(thread_id=self._request.thread_id)] if response.gone else response.threads:
            if self._given.get(row.thread_id) != (digest := hash(row.SerializeToString(deterministic=True))):
                self._given[row.thread_id] = digest
                changes.append(None if response.gone else thread_of(row))
        return changes

    def read_on_a_thread(self) -> Operation[list[Thread | None]]:
        """A pool's threads would be waited for when the program exits, and many watches would use them all up."""
        result: Future[list[Thread | None]] = Future()

        def work() -> None:
            try:
                result.set_result(self.read())
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=work, name="checkpointd-watch", daemon=True).start()
        changes: list[Thread | None] = yield result
        return changes

    def close(self) -> None:
        self._closed.set()
        if call := self._call:
            call.cancel()


def watch(connection: Connection, request: pb.WatchRequest) -> Generator[Any, None, None]:
    with closing(_Watch(connection, request)) as stream:
        while changes := stream.read():
            yield from changes


async def watch_async(connection: Connection, request: pb.WatchRequest) -> AsyncGenerator[Any, None]:
    with closing(_Watch(connection, request)) as stream:
        while changes := await run_async(stream.read_on_a_thread()):
            for row in changes:
                yield row
