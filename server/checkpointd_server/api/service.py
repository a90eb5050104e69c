"""The path of every call: it is authorized, admitted, validated, handed to the engine and recorded."""

import logging
import time
from types import TracebackType
from typing import Any, NamedTuple

from checkpointd_server.api.access import Access, Credentials
from checkpointd_server.api.admission import Admission
from checkpointd_server.api.audit import Audit, Facts
from checkpointd_server.api.methods import PATHS, Method
from checkpointd_server.engine.txn.runner import CallContext, Runner
from checkpointd_server.engine.watchers import Watchers
from checkpointd_server.errors import OverloadedError, ServiceError
from checkpointd_server.telemetry import Telemetry

log = logging.getLogger("checkpointd")


class Service(NamedTuple):
    """What all calls share."""

    runner: Runner
    access: Access
    admission: Admission
    telemetry: Telemetry
    watchers: Watchers
    audit: Audit
    slow_seconds: float = 0.0
    """A call that takes longer is logged. With 0 none is."""


class CallerLeftError(Exception):
    """The caller of a stream has gone away, which is no failure of the server."""


class Call:
    """Access, admission, telemetry and the audit log around one call. A bug leaves it as a `ServiceError`."""

    __slots__ = (
        "_began",
        "_credentials",
        "_grant",
        "_has_entered",
        "_held",
        "_noted",
        "_service",
        "_span",
        "_usage",
        "method",
        "received",
        "request",
        "response",
    )

    def __init__(self, service: Service, method: Method, credentials: Credentials, traceparent: str = "") -> None:
        self.method, self._service, self._credentials = method, service, credentials
        self.request: Any = None
        """Set once it is valid. Of a stream, it is the message that has the `thread_id`."""
        self.response: Any = None
        self.received = self._held = 0
        self._has_entered = False
        self._noted: Facts = {}
        self._began = time.monotonic()
        self._span = service.telemetry.begin(PATHS[method.name], traceparent or credentials.traceparent)

    def __enter__(self) -> "Call":
        service, tenant = self._service, ""
        try:
            self._grant = service.access.authorize(self.method, self._credentials)
            tenant = self._grant.tenant
            self._usage = service.admission.tenants[tenant]
            if not self.method.waits:
                self._enter()
        except ServiceError as error:
            self._span.end(error.reason, tenant, None, None, 0)
            service.audit.refusal(self.method.name, error.reason, service.access.identify(self._credentials))
            raise
        return self

    async def answer(self, data: bytes) -> bytes:
        """Runs a unary method on its serialized request."""
        self.received = len(data)
        self.hold(len(data))
        if not (admission := self._service.admission).is_shared():
            return await self._handle(data)
        self._leave()  # While it waits for its turn, only its bytes count.
        async with admission.turns.take(self._grant.tenant):
            self._enter()
            return await self._handle(data)

    def _enter(self) -> None:
        self._service.admission.enter(self._usage)
        self._has_entered = True

    def _leave(self) -> None:
        if self._has_entered:
            self._service.admission.leave(self._usage)
            self._has_entered = False

    async def _handle(self, data: bytes) -> bytes:
        self.request = self.method.request(data)
        self.response = await self.method.handler(self.context(), self.request)
        return self.serialize(self.response)

    def serialize(self, response: Any) -> bytes:
        data: bytes = response.SerializeToString()
        self._usage.sent += len(data)
        return data

    def context(self) -> CallContext:
        grant, runner = self._grant, self._service.runner
        return CallContext(runner, grant.tenant, self.hold, grant.name, grant.access, self._noted.update, self._usage)

    def check_access(self) -> None:
        """Raises if the token has been revoked since the call began."""
        self._service.access.authorize(self.method, self._credentials)

    def hold(self, size: int) -> None:
        """Counts bytes as in flight until the call ends, or refuses the call. A negative size gives them back."""
        self._service.admission.hold(self._usage, self._held, size)
        self._held += size

    def audit(self, outcome: str, response: Any) -> None:
        if self.method.audit or self._noted or self._service.audit.everything:
            who = {"outcome": outcome, "tenant": self._grant.tenant, "token": self._grant.name}
            facts: Facts = {**who, **self._credentials.origin, **self._traced()}
            self._service.audit.call(self.method, self.request, response, facts, self._noted)

    def _traced(self) -> dict[str, str]:
        return {"trace_id": self._span.trace_id} if self._span.trace_id else {}

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._leave()
        self._service.admission.hold(self._usage, self._held, -self._held)
        self._usage.served += 1
        self._usage.received += self.received
        outcome = "OK" if error is None else _outcome(error)
        self._span.end(outcome, self._grant.tenant, self.request, self.response, self.received)
        # A stream takes as long as its caller likes.
        if 0 < self._service.slow_seconds < (seconds := time.monotonic() - self._began) and not self.method.streams:
            call = {"call": self.method.name, "seconds": round(seconds, 3), "outcome": outcome, "bytes": self._held}
            where = {"tenant": self._grant.tenant, "thread_id": getattr(self.request, "thread_id", "")}
            log.warning("slow call", extra=call | where | self._traced())
        if self.request is not None:
            self.audit(outcome, self.response)
        elif outcome == OverloadedError.reason:
            self._service.audit.refusal(self.method.name, outcome, self._service.access.identify(self._credentials))
        if outcome == "INTERNAL" and not isinstance(error, ServiceError):
            log.error("%s failed", self.method.name, exc_info=error, extra=self._traced())
            raise ServiceError(f"{self.method.name} failed inside the server: its log has the cause") from error


def _outcome(error: BaseException) -> str:
    if isinstance(error, ServiceError):
        return error.reason
    return "CANCELLED" if isinstance(error, CallerLeftError) or not isinstance(error, Exception) else "INTERNAL"
