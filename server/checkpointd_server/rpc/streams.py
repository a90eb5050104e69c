"""The streaming calls: Export, Import and Watch."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import grpc

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.api.methods import METHODS
from checkpointd_server.api.service import Call, Service
from checkpointd_server.engine.calls.import_ import in_order
from checkpointd_server.engine.watchers import Watchers
from checkpointd_server.errors import InvalidArgumentError
from checkpointd_server.rpc.statuses import Context
from checkpointd_server.rpc.unary import serve


def handlers(service: Service) -> dict[str, Any]:
    watch = partial(_watch, service.watchers)
    return {
        "Export": grpc.stream_stream_rpc_method_handler(partial(serve, service, METHODS["Export"], _export)),
        "Import": grpc.stream_unary_rpc_method_handler(partial(serve, service, METHODS["Import"], _import)),
        "Watch": grpc.stream_stream_rpc_method_handler(partial(serve, service, METHODS["Watch"], watch)),
    }


class _Stream:
    """One message is in flight at a time, so the call counts for its largest."""

    def __init__(self, call: Call, context: Context) -> None:
        self._call, self._context = call, context
        self._largest = 0

    async def requests(self) -> AsyncIterator[Any]:
        while isinstance(data := await self._context.read(), bytes):
            self._call.received += len(data)
            self._admit(data)
            yield self._call.method.request(data)

    async def send(self, response: pb.ExportResponse) -> None:
        self._admit(data := self._call.serialize(response))
        await self._context.write(data)

    def _admit(self, data: bytes) -> None:
        self._call.check_access()
        if len(data) > self._largest:
            self._call.hold(len(data) - self._largest)
            self._largest = len(data)


async def _export(call: Call, context: Context) -> None:
    stream = _Stream(call, context)
    call.request = await anext(stream.requests(), None)
    if call.request is None:
        raise InvalidArgumentError("the call ended without an ExportRequest")
    await call.method.handler(call.context(), call.request, stream.send)


async def _import(call: Call, context: Context) -> bytes:
    requests = in_order(_Stream(call, context).requests())
    first = await anext(requests)
    call.request = first.parts[0].thread
    response: pb.ImportResponse = await call.method.handler(call.context(), first, requests)
    return call.serialize(response)


async def _watch(watchers: Watchers, call: Call, context: Context) -> None:
    async def send(response: pb.WatchResponse) -> None:
        call.check_access()
        if response.threads:  # A watch can last for days, so each message has its own entry.
            call.audit("OK", response)
        await context.write(call.serialize(response))

    if not isinstance(data := await context.read(), bytes):
        raise InvalidArgumentError("the call ended without a WatchRequest")
    call.request = call.method.request(data)
    await call.method.handler(call.context(), call.request, send, watchers, call.check_access)
