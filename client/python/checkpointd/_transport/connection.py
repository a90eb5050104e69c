"""Calls with a deadline and retries."""

import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from checkpointd._errors import CheckpointdError, InvalidArgumentError, OutcomeUnknownError, UnavailableError
from checkpointd._transport.drivers import Operation, spawn
from checkpointd._transport.endpoint import ConnectionOptions, Endpoint
from checkpointd._transport.pipeline import MAX_REQUEST_BYTES, Pipeline
from checkpointd._transport.process import check_not_forked, is_forked
from checkpointd._transport.statuses import error_of, needs_newer_server
from checkpointd._transport.tracing import trace_call
from checkpointd._units import parse_duration
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1 import memory_pb2

T = TypeVar("T")

SERVICE = pb.DESCRIPTOR.services_by_name["CheckpointService"].full_name
_RPCS = {
    rpc.name: rpc
    for module in (pb, memory_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for rpc in service.methods
}
_PATHS = {name: f"{rpc.containing_service.full_name}/{name}" for name, rpc in _RPCS.items()}
_RESPONSES = {name: GetMessageClass(rpc.output_type) for name, rpc in _RPCS.items()}

_MAX_TIMEOUT = 600.0
"""The server remembers answers for longer than this, so a retry is never applied twice."""
_MIN_ATTEMPT_SECONDS = 0.05
"""With less time than this, a last attempt would hide the real cause behind its own deadline."""
_FROZEN_SECONDS = 0.5
"""A call that learns of its deadline this much too late was not running then: its host had frozen the process."""
_READS = {name for name in _RPCS if name.startswith(("Get", "List", "Search", "Export"))}
_PIPELINED = {"Put", "PutWrites", "GetItems", "WriteItems"}
_NOT_AWAITED_AT_CLOSE = {*_READS, "AcquireLease", "AcquireClaim"}
_CLOSED = "the client is closed"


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
        self._writes: set[Future[Any]] = set()
        self._closed = False
        self._format = 0

    def call(self, method: str, request: Message, timeout: float | None = None, *, span: Any = None) -> Future[Any]:
        """The same bytes are sent again on each retry, so a write must carry its request id."""
        check_not_forked()
        response: Future[Any] = Future()
        traceparent = trace_call(_PATHS[method], request, response, span)
        data = request.SerializeToString()
        # A reader that holds no values may be about to get a large answer, which would hold up the stream.
        is_small = bool(request.sharing.held_ids) if isinstance(request, pb.GetRequest) else method in _PIPELINED
        attempt = partial(self._attempt, method, data, traceparent, is_small and len(data) <= MAX_REQUEST_BYTES)
        spawn(self.retry(method, attempt, timeout or self.timeout), response)
        if method not in _NOT_AWAITED_AT_CLOSE:
            self._writes.add(response)
            response.add_done_callback(self._writes.discard)
        return response

    def retry(
        self, method: str, attempt: Callable[[float, bool], Operation[T]], timeout: float, *, is_stream: bool = False
    ) -> Operation[T]:
        """Repeats an attempt, which is told its seconds and whether it is the first, while the server is unavailable.

        A stream takes as long as its thread is large, so its timeout starts at its first failure. A call that was
        frozen past its deadline gets its timeout again, but a write that may have landed only while a retry is safe.
        """
        # This is by the wall clock, because the other one stands still while a machine is suspended.
        safe_until = time.time() + _MAX_TIMEOUT
        deadline, backoff, is_first, may_have_landed = time.monotonic() + timeout, 0.02, True, False
        while True:
            try:
                return (yield from attempt(max(_MIN_ATTEMPT_SECONDS, deadline - time.monotonic()), is_first))
            except CheckpointdError as error:
                if not (isinstance(error, UnavailableError) or (self._closed and may_have_landed)):
                    raise
                may_have_landed |= isinstance(error, OutcomeUnknownError)
                cause = str(error)
            if is_stream and is_first:
                deadline, safe_until = time.monotonic() + timeout, time.time() + _MAX_TIMEOUT
            pause, backoff, is_first = random.uniform(backoff / 2, backoff), min(1.0, 2 * backoff), False
            if self._closed:
                break
            if has_time := time.monotonic() + pause < deadline:
                yield pause
            if not is_stream and time.monotonic() > deadline + _FROZEN_SECONDS:
                deadline, has_time = time.monotonic() + timeout, True
            if may_have_landed and method not in _READS:
                safe_for = safe_until - time.time()
                deadline, has_time = min(deadline, time.monotonic() + safe_for), has_time and safe_for > 0
            if not has_time:
                break
        text = f"checkpointd at {self.endpoint.address} did not answer {method} within {timeout:g} s ({cause})"
        if may_have_landed and method not in _READS:
            raise OutcomeUnknownError(f"{text}. Its outcome is unknown: it may have been stored")
        raise UnavailableError(text)

    def _attempt(
        self, method: str, data: bytes, traceparent: str, is_small: bool, timeout: float, is_first: bool
    ) -> Operation[Any]:
        """A retry is never pipelined, so that it can reach another replica."""
        call = method, data, traceparent, timeout
        try:
            answer = None
            if is_small and is_first:
                pipeline = self._pipeline
                answer = (pipeline and pipeline.send(*call)) or self._replace_pipeline(pipeline).send(*call)
            answer = answer or self._send_unary(*call)
        except ValueError:  # gRPC raises this for a channel that another thread has just closed.
            raise CheckpointdError(_CLOSED) from None
        try:
            return _RESPONSES[method].FromString((yield answer))
        except DecodeError:
            raise OutcomeUnknownError("its answer is malformed") from None

    def _replace_pipeline(self, ended: Pipeline | None) -> Pipeline:
        channel = self.channel()
        with self._lock:
            if self._pipeline and self._pipeline is not ended:
                return self._pipeline
            self._pipeline = pipeline = Pipeline(channel)
        pipeline.start(f"/{SERVICE}/Pipeline", self.endpoint.metadata)
        return pipeline

    def _send_unary(self, method: str, data: bytes, traceparent: str, timeout: float) -> Future[bytes]:
        channel, answer = self.channel(), Future[bytes]()
        if method not in self._methods:
            self._methods[method] = channel.unary_unary(f"/{_PATHS[method]}")

        def done(rpc: Any) -> None:
            if rpc.code() == grpc.StatusCode.OK:
                answer.set_result(rpc.result())
            else:
                answer.set_exception(error_of(rpc))

        traced = (("traceparent", traceparent),) if traceparent else ()
        self._methods[method].future(data, timeout, self.endpoint.metadata + traced).add_done_callback(done)
        return answer

    def stored_format(self) -> Operation[int]:
        """Gives the format of the server's store, or 0 for a server of release 0.1.0. From 2 on, no replica is one."""
        if self._format < 2:
            try:
                self._format = (yield self.call("GetServerInfo", pb.GetServerInfoRequest())).format
            except CheckpointdError as error:
                if not needs_newer_server(error):
                    raise
        return self._format

    @property
    def is_closed(self) -> bool:
        return self._closed

    def channel(self) -> grpc.Channel:
        check_not_forked()
        with self._lock:
            if self._closed:
                raise CheckpointdError(_CLOSED)
            self._channel = self._channel or self.endpoint.open()
            return self._channel

    def close(self) -> None:
        """Blocks until the writes in flight have been answered, or have run out of time."""
        if is_forked():
            return
        wait(self._writes.copy())
        with self._lock:
            self._closed, channel, self._channel, self._pipeline = True, self._channel, None, None
        if channel:
            channel.close()
