"""Calls with a deadline and retries."""

import random
import threading
import time
from concurrent.futures import Future
from typing import Any

import grpc
from google.protobuf.message import Message

from checkpointd._errors import CheckpointdError, InvalidArgumentError, OutcomeUnknownError, UnavailableError
from checkpointd._transport.endpoint import ConnectionOptions, Endpoint, check_not_forked
from checkpointd._transport.pipeline import MAX_REQUEST_BYTES, Pipeline
from checkpointd._transport.raw_stream import NoStreamError
from checkpointd._transport.statuses import error_of
from checkpointd._transport.tracing import trace_call
from checkpointd._units import parse_duration
from checkpointd._v1 import checkpointd_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["CheckpointService"].full_name

_MAX_TIMEOUT = 600.0
"""The server remembers answers for longer, so a retry is never applied twice."""
_READS = {"Get", "List", "ListDeltas", "ListThreads"}


class Connection:
    """It connects on first use, so that it can be made at import, before a server forks its workers."""

    def __init__(self, address: str | None, options: ConnectionOptions) -> None:
        self.endpoint = Endpoint(address, options)
        self.timeout = parse_duration(options.get("timeout", 30)).total_seconds()
        if not 0 < self.timeout <= _MAX_TIMEOUT:
            raise InvalidArgumentError("timeout must be above zero and at most 10 minutes")
        self._lock = threading.Lock()
        self._channel: grpc.Channel | None = None
        self._methods: dict[str, Any] = {}
        self._pipeline: Pipeline | None = None
        self._closed = False

    def call(self, method: str, request: Message, timeout: float | None = None, *, span: Any = None) -> Future[Any]:
        """The same bytes are sent again on each retry, so a write must carry its request id."""
        check_not_forked()
        call = _Call(self, method, request.SerializeToString(), timeout or self.timeout)
        call.traceparent = trace_call(f"{SERVICE}/{method}", request, call.future, span)
        call.attempt(pipelined=_is_brief(request))
        return call.future

    def channel(self) -> grpc.Channel:
        with self._lock:
            if self._closed:
                raise CheckpointdError("the client is closed")
            self._channel = self._channel or self.endpoint.open()
            return self._channel

    def pipe(self, method: str, data: bytes, timeout: float, call: "_Call") -> None:
        """As `send`, on the open stream."""
        while not ((pipeline := self._pipeline) and pipeline.send(method, data, timeout, call)):
            channel = self.channel()
            with self._lock:
                if self._pipeline is not pipeline:
                    continue
                try:
                    self._pipeline = Pipeline(channel, f"/{SERVICE}/Pipeline", self.endpoint.metadata)
                except NoStreamError:
                    self._pipeline = None
                fresh = self._pipeline
            if not (fresh and fresh.send(method, data, timeout, call)):  # there is none, or it has failed already
                self.send(method, data, timeout, call)
            return

    def send(self, method: str, data: bytes, timeout: float, call: "_Call") -> None:
        """One attempt. It ends in `call.answered` or `call.failed`, on any thread."""
        channel = self.channel()
        if method not in self._methods:
            self._methods[method] = channel.unary_unary(f"/{SERVICE}/{method}")

        def done(rpc: Any) -> None:
            if rpc.code() == grpc.StatusCode.OK:
                call.answered(rpc.result())
            else:
                call.failed(error_of(rpc))

        traced = (("traceparent", call.traceparent),) if call.traceparent else ()
        self._methods[method].future(data, timeout, self.endpoint.metadata + traced).add_done_callback(done)

    def close(self) -> None:
        with self._lock:
            self._closed, channel, self._channel, self._pipeline = True, self._channel, None, None
        if channel:
            channel.close()


def _is_brief(request: Message) -> bool:
    """Whether the answer is likely to be small. A caller that holds nothing may be about to read a lot."""
    if isinstance(request, pb.GetRequest):
        return bool(request.sharing.held_ids)
    return isinstance(request, pb.PutRequest | pb.PutWritesRequest)


class _Call:
    def __init__(self, connection: Connection, method: str, data: bytes, timeout: float) -> None:
        self.future: Future[Any] = Future()
        self._connection, self._method, self._data, self._timeout = connection, method, data, timeout
        self._deadline = time.monotonic() + timeout
        self.traceparent = ""
        self._backoff = 0.02
        self._may_have_landed = False

    def attempt(self, pipelined: bool = False) -> None:
        """A retry is never pipelined, so that it can reach another replica."""
        send = self._connection.pipe if pipelined and len(self._data) <= MAX_REQUEST_BYTES else self._connection.send
        try:
            send(self._method, self._data, max(0.001, self._deadline - time.monotonic()), self)
        except (CheckpointdError, ValueError) as error:  # gRPC raises the latter for a closed channel
            self._give_up(error) if self._may_have_landed else self.future.set_exception(CheckpointdError(str(error)))

    def answered(self, data: bytes) -> None:
        try:
            response = getattr(pb, f"{self._method}Response").FromString(data)
        except Exception as error:
            self._may_have_landed = True
            self._give_up(error)
        else:
            self.future.set_result(response)

    def failed(self, error: CheckpointdError) -> None:
        if not isinstance(error, UnavailableError):
            self.future.set_exception(error)
            return
        self._may_have_landed |= isinstance(error, OutcomeUnknownError)
        pause = random.uniform(self._backoff / 2, self._backoff)
        self._backoff = min(1.0, 2 * self._backoff)
        if time.monotonic() + pause >= self._deadline:
            self._give_up(error)
        else:
            timer = threading.Timer(pause, self.attempt)
            timer.daemon = True
            timer.start()

    def _give_up(self, cause: Exception) -> None:
        text = f"checkpointd at {self._connection.endpoint.address} did not answer {self._method}"
        text += f" within {self._timeout:g} s ({cause})"
        if self._may_have_landed and self._method not in _READS:
            self.future.set_exception(OutcomeUnknownError(f"{text}. Its outcome is unknown: it may have been stored"))
        else:
            self.future.set_exception(UnavailableError(text))
