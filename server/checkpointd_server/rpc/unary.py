"""The unary RPCs. Each is served as a stream of one message, so that it can refuse a caller before receiving that."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from checkpointd_server.api.methods import UNARY_METHODS, Method
from checkpointd_server.api.service import Call, CallerLeftError, Service
from checkpointd_server.errors import InvalidArgumentError, ServiceError
from checkpointd_server.rpc.credentials import credentials_of
from checkpointd_server.rpc.statuses import Context, set_status

Body = Callable[[Call, Context], Awaitable[bytes | None]]


def handlers(service: Service) -> dict[str, Any]:
    return {
        name: grpc.stream_unary_rpc_method_handler(partial(serve, service, method, _answer))
        for name, method in UNARY_METHODS.items()
    }


async def serve(service: Service, method: Method, body: Body, _: object, context: Context) -> bytes | None:
    """Runs `body` as one call, and ends the RPC with the status of its error."""
    try:
        with Call(service, method, credentials_of(context)) as call:
            try:
                return await body(call, context)
            except grpc.aio.BaseError as error:
                raise CallerLeftError from error
    except ServiceError as error:
        set_status(context, error)
    except CallerLeftError:
        pass
    return b""


async def _answer(call: Call, context: Context) -> bytes:
    if not isinstance(data := await context.read(), bytes):
        raise InvalidArgumentError(f"the call ended without a {call.method.name}Request")
    return await call.answer(data)
