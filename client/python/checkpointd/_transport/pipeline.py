"""Calls on an open stream, which cost Python under half of what a unary call does."""

import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

import grpc

from checkpointd._errors import CheckpointdError, OutcomeUnknownError, UnavailableError
from checkpointd._transport.raw_stream import Stream
from checkpointd._transport.statuses import error_of_code, error_of_status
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
    """One stream. It ends by itself when it is idle or old, so a client that is dropped leaves no thread."""

    def __init__(self, channel: grpc.Channel, path: str, metadata: tuple[tuple[str, str], ...]) -> None:
        self._stream = Stream(channel, path, metadata)
        self._lock = threading.Lock()
        self._pending: dict[int, tuple[Future[bytes], float]] = {}
        self._unsent: deque[tuple[int, str, bytes, str]] = deque()
        self._is_sending = False
        self._count = 0
        self._opened = self._used = time.monotonic()
        self._takes_calls = True
        self._has_answered = False
        self._nudges: SimpleQueue[bool] = SimpleQueue()
        """It gets True when there are calls to send, and False once the stream has ended."""
        for job in (self._read, self._send_and_keep_time):
            threading.Thread(target=job, name="checkpointd-pipeline", daemon=True).start()

    def send(self, method: str, data: bytes, traceparent: str, timeout: float) -> Future[bytes] | None:
        """Gives None if the stream takes no more calls."""
        answer: Future[bytes] = Future()
        with self._lock:
            if not self._takes_calls:
                return None
            self._count += 1
            self._used = time.monotonic()
            self._pending[self._count] = answer, self._used + timeout
            self._unsent.append((self._count, method, data, traceparent))
            if self._is_sending:
                return answer
        if threading.current_thread() is threading.main_thread():
            # What a signal handler raises in the midst of gRPC's send would leave the channel locked for ever.
            self._nudges.put(True)
        else:
            self._send_next()
        return answer

    def _sent(self) -> None:
        with self._lock:
            self._is_sending = False
        self._send_next()

    def _send_next(self) -> None:
        """Calls that wait together travel together."""
        with self._lock:
            if self._is_sending or not self._unsent:
                return
            self._is_sending = True
            message, size = pb.PipelineRequest(), 0
            while self._unsent and size < _MESSAGE_BYTES and len(message.calls) < _CALLS_IN_A_MESSAGE:
                number, method, data, traceparent = self._unsent.popleft()
                message.calls.add(id=number, method=method, request=data, traceparent=traceparent)
                size += len(data)
        self._stream.send(message.SerializeToString())

    def _retire(self) -> None:
        with self._lock:
            self._takes_calls = False

    def _read(self) -> None:
        code, reason = "UNKNOWN", "the stream failed"
        try:
            code, reason = self._stream.read(self._sent, self._received)
        finally:
            self._retire()
            self._nudges.put(False)
            # Whatever ended the stream, each call is tried again by itself, and so gets a status of its own.
            was_turned_away = not self._has_answered and type(error_of_code(code, reason)) is UnavailableError
            self._fail(list(self._pending), UnavailableError if was_turned_away else OutcomeUnknownError, reason)

    def _received(self, data: bytes) -> None:
        self._has_answered = True
        for answer in pb.PipelineResponse.FromString(data).answers:
            if not (pending := self._pending.pop(answer.id, None)):
                continue
            if answer.HasField("status"):
                pending[0].set_exception(error_of_status(answer.status) or OutcomeUnknownError("an unknown status"))
            else:
                pending[0].set_result(answer.response)

    def _send_and_keep_time(self) -> None:
        checked = time.monotonic()
        while True:
            with suppress(Empty):
                if not self._nudges.get(timeout=_TICK_SECONDS):
                    return
            self._send_next()
            if (now := time.monotonic()) - checked >= _TICK_SECONDS:
                self._keep_deadlines(checked := now)

    def _keep_deadlines(self, now: float) -> None:
        late = [number for number, (_, deadline) in self._pending.copy().items() if deadline <= now]
        if late or now - self._used > _IDLE_SECONDS or now - self._opened > _LIFE_SECONDS:
            self._retire()
        self._fail(late, OutcomeUnknownError, "deadline exceeded")
        if not self._takes_calls and not self._pending:
            self._stream.cancel()

    def _fail(self, numbers: list[int], kind: type[CheckpointdError], reason: str) -> None:
        for number in numbers:
            if pending := self._pending.pop(number, None):
                pending[0].set_exception(kind(reason))
