"""The contract's service: each call is parsed, validated and handed to the engine."""

import logging
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import CALLS
from checkpointd_server.engine.runner import Runner
from checkpointd_server.errors import InvalidArgumentError, ServiceError
from checkpointd_server.transport.statuses import code_of, status_of
from checkpointd_server.transport.validation import validate

log = logging.getLogger("checkpointd")

SERVICE = pb.DESCRIPTOR.services_by_name["CheckpointService"]
DEFAULT_TENANT = "default"

Context = grpc.aio.ServicerContext[Any, Any]


class Service:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def handler(self) -> grpc.GenericRpcHandler:
        handlers: dict[str, Any] = {name: grpc.unary_unary_rpc_method_handler(self._unary(name)) for name in CALLS}
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    async def call(self, name: str, data: bytes) -> bytes:
        """Raises nothing but `ServiceError`."""
        try:
            request = _parse(name, data)
            validate(request)
            response: Message = await CALLS[name](self._runner, DEFAULT_TENANT, request)
            return response.SerializeToString()
        except ServiceError:
            raise
        except Exception as error:
            log.exception("%s failed", name)
            raise ServiceError(f"{name} failed inside the server: its log has the cause") from error

    def _unary(self, name: str) -> Any:
        async def handle(data: bytes, context: Context) -> bytes:
            try:
                return await self.call(name, data)
            except ServiceError as error:
                status = status_of(error)
                context.set_code(code_of(error))
                context.set_details(status.message)
                context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
                return b""

        return handle


def _parse(name: str, data: bytes) -> Any:
    try:
        return getattr(pb, f"{name}Request").FromString(data)
    except DecodeError:
        raise InvalidArgumentError(f"the request is not a valid {name}Request") from None
