"""The streaming calls, Export and Import."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any, TypeVar

import grpc

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import archives
from checkpointd_server.errors import InvalidArgumentError, ServiceError
from checkpointd_server.transport.access import Credentials
from checkpointd_server.transport.parsing import parse
from checkpointd_server.transport.service import Call, Service
from checkpointd_server.transport.statuses import Context, set_status
from checkpointd_server.transport.validation import validate

Request = TypeVar("Request", pb.ExportRequest, pb.ImportRequest)


def handlers(service: Service) -> dict[str, Any]:
    return {
        "Export": grpc.stream_stream_rpc_method_handler(partial(_export, service)),
        "Import": grpc.stream_unary_rpc_method_handler(partial(_import, service)),
    }


class _Stream:
    """One message is in flight at a time, so the call counts for its largest."""

    def __init__(self, call: Call, context: Context) -> None:
        self._call, self._context = call, context
        self._largest = 0

    async def receive(self, kind: type[Request]) -> Request | None:
        if not isinstance(data := await self._context.read(), bytes):
            return None
        self._call.received += len(data)
        self._admit(data)
        request = parse(kind, data)
        validate(request)
        return request

    async def send(self, response: pb.ExportResponse) -> None:
        self._admit(data := response.SerializeToString())
        await self._context.write(data)

    def _admit(self, data: bytes) -> None:
        self._call.check()
        if len(data) > self._largest:
            self._call.hold(len(data) - self._largest)
            self._largest = len(data)


async def _export(service: Service, _: object, context: Context) -> None:
    try:
        with Call(service, "Export", Credentials(context)) as call:
            stream = _Stream(call, context)
            if (request := await stream.receive(pb.ExportRequest)) is None:
                raise InvalidArgumentError("the call ended without an ExportRequest")
            call.request = request
            await archives.export_thread(service.runner, call.tenant, request, stream.send)
    except ServiceError as error:
        set_status(context, error)


async def _import(service: Service, _: object, context: Context) -> bytes:
    try:
        with Call(service, "Import", Credentials(context)) as call:
            requests = _in_order(_Stream(call, context))
            first = await anext(requests)
            call.request = first.parts[0].thread
            call.response = response = await archives.import_thread(service.runner, call.tenant, first, requests)
            return response.SerializeToString()
    except ServiceError as error:
        set_status(context, error)
        return b""


async def _in_order(stream: _Stream) -> AsyncIterator[pb.ImportRequest]:
    """Raises unless the stream is one `thread`, other parts, and one `end`."""
    begun = ended = False
    while (request := await stream.receive(pb.ImportRequest)) is not None:
        for part in request.parts:
            if ended or begun == part.HasField("thread"):
                raise InvalidArgumentError("an import is one `thread` part, then the others, and then one `end`")
            begun, ended = True, part.end
        if not begun:
            raise InvalidArgumentError("the first message of an import must start with the `thread` part")
        yield request
    if not ended:
        raise InvalidArgumentError("the stream ended before its `end` part, so nothing was imported")
