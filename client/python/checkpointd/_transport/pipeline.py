"""Calls on an open stream, which cost Python under half of what a unary call does."""

import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import grpc

from checkpointd._errors import CheckpointdError, OutcomeUnknownError, UnavailableError
from checkpointd._transport.statuses import error_of, error_of_status
from checkpointd._v1 import checkpointd_pb2 as pb

MAX_REQUEST_BYTES = 256 << 10
"""A larger request would hold up the calls behind it."""

_MESSAGE_BYTES = 1 << 20
_CALLS_IN_A_MESSAGE = 500
_IDLE_SECONDS = 10.0
_LIFE_SECONDS = 30.0
"""A stream stays with one replica, so it is replaced now and then."""
_TICK_SECONDS = 0.2


class Pipeline:
    """One stream. It ends by itself when it is idle or old, so a client that is dropped leaves no thread.

    Only its own threads enter gRPC. On the main thread, a signal handler that raises could leave the channel locked.
    """

    def __init__(self, channel: grpc.Channel) -> None:
        self._channel: Any = channel
        """The channel must stay alive: its finalizer waits for our threads, which a program's exit cuts off."""
        self._stream: Any = None
        self._lock = threading.Lock()
        self._pending: dict[int, tuple[Future[bytes], float]] = {}
        # The class is looked up now, because gevent may have replaced it since this module was imported.
        self._unsent: queue.SimpleQueue[tuple[int, str, bytes, str] | None] = queue.SimpleQueue()
        self._count = 0
        self._opened = self._used = time.monotonic()
        self._takes_calls = True
        self._ended = threading.Event()

    def start(self, path: str, metadata: tuple[tuple[str, str], ...]) -> None:
        """Hold no lock here. Under gevent this lets other greenlets run, and a lock may date from before its patch."""
        try:
            for job in (lambda: self._read(path, metadata), self._keep_deadlines):
                threading.Thread(target=job, name="checkpointd-pipeline", daemon=True).start()
        except BaseException as failure:  # Other callers may have the stream already, and must not wait for ever.
            self._abort(OutcomeUnknownError, repr(failure))
            raise

    def send(self, method: str, data: bytes, traceparent: str, timeout: float) -> Future[bytes] | None:
        """Gives None if the stream takes no more calls."""
        answer: Future[bytes] = Future()
        with self._lock:
            if not self._takes_calls:
                return None
            self._count += 1
            self._used = time.monotonic()
            self._pending[self._count] = answer, self._used + timeout
            self._unsent.put((self._count, method, data, traceparent))
        return answer

    def _requests(self) -> Iterator[bytes]:
        """Calls that wait together travel together."""
        message, size = pb.PipelineRequest(), 0
        while call := self._unsent.get():
            number, method, data, traceparent = call
            message.calls.add(id=number, method=method, request=data, traceparent=traceparent)
            size += len(data)
            if self._unsent.empty() or size >= _MESSAGE_BYTES or len(message.calls) == _CALLS_IN_A_MESSAGE:
                yield message.SerializeToString()
                message, size = pb.PipelineRequest(), 0

    def _read(self, path: str, metadata: tuple[tuple[str, str], ...]) -> None:
        """Whatever ends the stream, each call without an answer is tried again alone, and so gets its own status."""
        kind: type[CheckpointdError] = OutcomeUnknownError
        reason, has_answered = "the server ended the stream", False
        try:
            self._stream = self._channel.stream_stream(path)(self._requests(), metadata=metadata)
            for data in self._stream:
                has_answered = True
                for answer in pb.PipelineResponse.FromString(data).answers:
                    if not (pending := self._pending.pop(answer.id, None)):
                        continue
                    if answer.HasField("status"):
                        error = error_of_status(answer.status) or OutcomeUnknownError("an unknown status")
                        pending[0].set_exception(error)
                    else:
                        pending[0].set_result(answer.response)
        except grpc.RpcError as failure:
            reason = str(cause := error_of(failure))
            if not has_answered and type(cause) is UnavailableError:
                kind = UnavailableError
        except Exception as failure:  # The channel has been closed, or an answer is malformed.
            reason = repr(failure)
        finally:
            self._abort(kind, reason)

    def _abort(self, kind: type[CheckpointdError], reason: str) -> None:
        self._retire()
        self._end()
        self._fail(list(self._pending), kind, reason)

    def _keep_deadlines(self) -> None:
        while not self._ended.wait(_TICK_SECONDS):
            now = time.monotonic()
            late = [number for number, (_, deadline) in self._pending.copy().items() if deadline <= now]
            if late or now - self._used > _IDLE_SECONDS or now - self._opened > _LIFE_SECONDS:
                self._retire()
            self._fail(late, OutcomeUnknownError, "deadline exceeded")
            if not self._takes_calls and not self._pending:
                self._end()

    def _retire(self) -> None:
        with self._lock:
            self._takes_calls = False

    def _end(self) -> None:
        self._ended.set()
        self._unsent.put(None)
        if isinstance(self._stream, grpc.Call):  # An interceptor may give a bare iterator, which the server then ends.
            self._stream.cancel()

    def _fail(self, numbers: list[int], kind: type[CheckpointdError], reason: str) -> None:
        for number in numbers:
            if pending := self._pending.pop(number, None):
                pending[0].set_exception(kind(reason))
