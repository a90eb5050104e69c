"""The contract's service. Each call is authorized, admitted, validated, handed to the engine and recorded."""

import logging
from types import TracebackType
from typing import Any

import grpc

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine import CALLS, footprint
from checkpointd_server.engine.runner import Runner
from checkpointd_server.errors import InvalidArgumentError, ServiceError
from checkpointd_server.telemetry import Telemetry
from checkpointd_server.transport import audit
from checkpointd_server.transport.access import READS, Access, Credentials
from checkpointd_server.transport.admission import Admission
from checkpointd_server.transport.parsing import parse
from checkpointd_server.transport.statuses import Context, set_status
from checkpointd_server.transport.validation import validate

log = logging.getLogger("checkpointd")

SERVICE = pb.DESCRIPTOR.services_by_name["CheckpointService"]


class Service:
    def __init__(self, runner: Runner, access: Access, admission: Admission, telemetry: Telemetry) -> None:
        self.runner, self.access, self.admission, self.telemetry = runner, access, admission, telemetry

    def handlers(self) -> dict[str, Any]:
        """Those of the unary RPCs. As streams of one message they can refuse a caller before receiving it."""
        return {name: grpc.stream_unary_rpc_method_handler(self._unary(name)) for name in CALLS}

    async def call(self, name: str, data: bytes, credentials: Credentials, traceparent: str = "") -> bytes:
        """One of `CALLS`, whose request has been received. Raises nothing but `ServiceError`."""
        with Call(self, name, credentials, traceparent) as call:
            return await self._answer(call, data)

    def _unary(self, name: str) -> Any:
        async def handle(_: object, context: Context) -> bytes:
            try:
                with Call(self, name, Credentials(context)) as call:
                    if not isinstance(data := await context.read(), bytes):
                        raise InvalidArgumentError(f"the call ended without a {name}Request")
                    return await self._answer(call, data)
            except ServiceError as error:
                set_status(context, error)
                return b""

        return handle

    async def _answer(self, call: "Call", data: bytes) -> bytes:
        call.received = len(data)
        call.hold(len(data))
        footprint.reserve.set(call.hold if call.name in READS else None)
        request = parse(getattr(pb, f"{call.name}Request"), data)
        validate(request)
        call.request = request
        call.response = await CALLS[call.name](self.runner, call.tenant, request)
        answer: bytes = call.response.SerializeToString()
        return answer


class Call:
    """Access, admission, telemetry and audit around one call. Only `ServiceError` gets out of it.

    A streaming RPC uses it in the same way:

        try:
            with Call(service, "Export", Credentials(context)) as call:
                ...  # for call.tenant, with call.check() between messages
        except ServiceError as error:
            set_status(context, error)
    """

    __slots__ = (
        "_credentials",
        "_held",
        "_service",
        "_watch",
        "_who",
        "name",
        "received",
        "request",
        "response",
        "tenant",
    )

    def __init__(self, service: Service, name: str, credentials: Credentials, traceparent: str = "") -> None:
        self.name, self._service, self._credentials = name, service, credentials
        self.tenant = self._who = ""
        self.request: Any = None
        """Set once it is valid. For the audit log and the span it needs only a `thread_id`."""
        self.response: Any = None
        self.received = self._held = 0
        self._watch = service.telemetry.begin(name, traceparent or credentials.traceparent)

    def __enter__(self) -> "Call":
        try:
            self._who, self.tenant, _ = self._service.access.authorize(self.name, self._credentials)
            self._service.admission.enter()
        except ServiceError as error:
            self._watch.end(error.reason, self.tenant, None, None, 0)
            raise
        return self

    def check(self) -> None:
        """Raises if the token has been revoked since the call began."""
        self._service.access.authorize(self.name, self._credentials)

    def hold(self, size: int) -> None:
        """Counts bytes as in flight until the call ends, or refuses it. Nothing must have been changed yet."""
        self._service.admission.hold(self._held, size)
        self._held += size

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._service.admission.leave(self._held)
        outcome = "OK" if error is None else _outcome(error)
        self._watch.end(outcome, self.tenant, self.request, self.response, self.received)
        traced = {"trace_id": self._watch.trace_id} if self._watch.trace_id else {}
        if self.name in audit.AUDITED and self.request is not None:
            who = {"tenant": self.tenant, "token": self._who, **self._credentials.origin, **traced}
            audit.record(self.name, who, self.request, self.response, outcome)
        if outcome == "INTERNAL" and not isinstance(error, ServiceError):
            log.error("%s failed", self.name, exc_info=error, extra=traced)
            raise ServiceError(f"{self.name} failed inside the server: its log has the cause") from error


def _outcome(error: BaseException) -> str:
    if isinstance(error, ServiceError):
        return error.reason
    gone = not isinstance(error, Exception) or isinstance(error, grpc.aio.BaseError)  # a write to a caller who left
    return "CANCELLED" if gone else "INTERNAL"
