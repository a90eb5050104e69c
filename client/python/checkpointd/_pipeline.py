"""Calls on an open stream, which cost Python about half of what a unary call does."""

import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any, Protocol

import grpc

from checkpointd._errors import CheckpointdError, OutcomeUnknownError
from checkpointd._statuses import error_of, error_of_status
from checkpointd._v1 import checkpointd_pb2 as pb

MAX_REQUEST_BYTES = 256 << 10
"""A larger request would hold up the calls behind it."""

_MESSAGE_BYTES = 1 << 20
_CALLS_IN_A_MESSAGE = 500
_IDLE_SECONDS = 10.0
_LIFE_SECONDS = 30.0
"""A stream stays with one replica, so it is replaced now and then."""
_TICK_SECONDS = 0.2


class Call(Protocol):
    traceparent: str

    def answered(self, data: bytes) -> None: ...

    def failed(self, error: CheckpointdError) -> None: ...


class Pipeline:
    """One stream. It ends by itself when it is idle or old, so a client that is dropped leaves no thread."""

    def __init__(self, channel: grpc.Channel, path: str, metadata: tuple[tuple[str, str], ...]) -> None:
        self._lock = threading.Lock()
        self._pending: dict[int, tuple[Call, float]] = {}
        self._outgoing: SimpleQueue[pb.PipelinedCall | None] = SimpleQueue()
        self._count = 0
        self._opened = self._used = time.monotonic()
        self._takes_calls = True
        self._ended = threading.Event()
        method: Any = channel.stream_stream(path)
        self._rpc = method(self._messages(), metadata=metadata)
        for job in (self._read, self._keep_deadlines):
            threading.Thread(target=job, name="checkpointd-pipeline", daemon=True).start()

    def send(self, method: str, data: bytes, timeout: float, call: Call) -> bool:
        """False if the stream takes no more calls."""
        with self._lock:
            if not self._takes_calls:
                return False
            self._count += 1
            self._used = time.monotonic()
            self._pending[self._count] = call, self._used + timeout
            self._outgoing.put(
                pb.PipelinedCall(id=self._count, method=method, request=data, traceparent=call.traceparent)
            )
            return True

    def _retire(self) -> None:
        with self._lock:
            if self._takes_calls:
                self._takes_calls = False
                self._outgoing.put(None)

    def _messages(self) -> Iterator[bytes]:
        """gRPC draws from it in a thread of its own. Calls that wait together travel together."""
        calls: list[pb.PipelinedCall] = []
        size = 0
        while call := self._outgoing.get():
            calls.append(call)
            size += call.ByteSize()
            if self._outgoing.empty() or size >= _MESSAGE_BYTES or len(calls) >= _CALLS_IN_A_MESSAGE:
                yield pb.PipelineRequest(calls=calls).SerializeToString()
                calls, size = [], 0
        if calls:
            yield pb.PipelineRequest(calls=calls).SerializeToString()

    def _read(self) -> None:
        error: CheckpointdError = OutcomeUnknownError("the server ended the stream")
        try:
            for data in self._rpc:
                for answer in pb.PipelineResponse.FromString(data).answers:
                    if not (pending := self._pending.pop(answer.id, None)):
                        continue
                    if answer.HasField("status"):
                        pending[0].failed(error_of_status(answer.status) or OutcomeUnknownError("an unknown status"))
                    else:
                        pending[0].answered(answer.response)
        except grpc.RpcError:
            # Each call is tried again by itself, and so gets an answer of its own.
            error = OutcomeUnknownError(str(error_of(self._rpc)))
        finally:
            self._retire()
            self._rpc.cancel()
            self._ended.set()
            self._fail(list(self._pending), error)

    def _keep_deadlines(self) -> None:
        while not self._ended.wait(_TICK_SECONDS):
            now = time.monotonic()
            late = [number for number, (_, deadline) in self._pending.copy().items() if deadline <= now]
            if late or now - self._used > _IDLE_SECONDS or now - self._opened > _LIFE_SECONDS:
                self._retire()
            self._fail(late, OutcomeUnknownError("deadline exceeded"))
            if not self._takes_calls and not self._pending:
                self._rpc.cancel()

    def _fail(self, numbers: list[int], error: CheckpointdError) -> None:
        for number in numbers:
            if pending := self._pending.pop(number, None):
                pending[0].failed(error)
