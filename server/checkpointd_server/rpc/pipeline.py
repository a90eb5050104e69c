"""Pipeline: many calls on one stream, each treated exactly as if it had come by itself."""

import asyncio
from typing import Any

import grpc

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.api.methods import UNARY_METHODS
from checkpointd_server.api.parsing import parse
from checkpointd_server.api.service import Call, Service
from checkpointd_server.errors import LimitExceededError, ServiceError, UnimplementedError, quote
from checkpointd_server.rpc.credentials import credentials_of
from checkpointd_server.rpc.statuses import Context, set_status, status_of

_MESSAGE_BYTES = 4 << 20
_CALLS_IN_A_MESSAGE = 1000


class Pipelines:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._open: set[_Stream] = set()
        self._draining = False

    def handlers(self) -> dict[str, Any]:
        return {"Pipeline": grpc.stream_stream_rpc_method_handler(self._handle)}

    def drain(self) -> None:
        """Streams answer the calls that they have taken, and end."""
        self._draining = True
        for stream in self._open:
            stream.stop_reading()

    async def _handle(self, _: object, context: Context) -> None:
        stream = _Stream(self._service, context)
        self._open.add(stream)
        try:
            if not self._draining:
                await stream.serve()
        except ServiceError as error:
            set_status(context, error)
        finally:
            self._open.remove(stream)


class _Stream:
    def __init__(self, service: Service, context: Context) -> None:
        self._service, self._context, self._credentials = service, context, credentials_of(context)
        self._calls: set[asyncio.Task[None]] = set()
        self._answers = pb.PipelineResponse()
        self._unanswered = 0
        self._progress = asyncio.Event()
        self._not_writing = asyncio.Event()
        self._reader: asyncio.Task[None] | None = None

    def stop_reading(self) -> None:
        if self._reader:
            self._reader.cancel()

    async def serve(self) -> None:
        try:
            self._service.access.authenticate(self._credentials)
        except ServiceError as error:
            self._service.audit.refusal("Pipeline", error.reason, self._service.access.identify(self._credentials))
            raise
        self._not_writing.set()
        reader = self._reader = asyncio.create_task(self._read())
        reader.add_done_callback(lambda _: self._progress.set())
        try:
            while self._unanswered or not reader.done():
                await self._progress.wait()
                self._progress.clear()
                if count := len(self._answers.answers):
                    data, self._answers = self._answers.SerializeToString(), pb.PipelineResponse()
                    self._not_writing.clear()
                    await self._context.write(data)
                    self._not_writing.set()
                    self._unanswered -= count
            if not reader.cancelled():
                reader.result()
        except grpc.aio.BaseError:
            pass  # the caller has left
        finally:
            for task in (reader, *self._calls):
                task.cancel()

    async def _read(self) -> None:
        while isinstance(data := await self._context.read(), bytes):
            for call in _parse(data).calls:
                self._unanswered += 1
                self._calls.add(task := asyncio.create_task(self._answer(call)))
                task.add_done_callback(self._calls.discard)
            await self._not_writing.wait()  # or answers would pile up for a caller who does not read

    async def _answer(self, asked: pb.PipelinedCall) -> None:
        try:
            if not (method := UNARY_METHODS.get(asked.method)):
                raise UnimplementedError(f"{quote(asked.method)} is not a unary method of this release")
            with Call(self._service, method, self._credentials, asked.traceparent) as call:
                response = await call.answer(asked.request)
            self._answers.answers.add(id=asked.id, response=response)
        except ServiceError as error:
            self._answers.answers.add(id=asked.id, status=status_of(error).SerializeToString())
        self._progress.set()


def _parse(data: bytes) -> pb.PipelineRequest:
    if len(data) > _MESSAGE_BYTES:
        raise LimitExceededError("pipeline message", len(data), _MESSAGE_BYTES)
    request = parse(pb.PipelineRequest, data)
    if len(request.calls) > _CALLS_IN_A_MESSAGE:
        raise LimitExceededError("pipeline message", len(request.calls), _CALLS_IN_A_MESSAGE, "calls")
    return request
