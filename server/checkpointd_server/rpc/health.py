"""gRPC health, which follows the database."""

import asyncio
import logging

from grpc_health.v1 import health, health_pb2

from checkpointd_server.api.methods import SERVICES
from checkpointd_server.engine.txn.runner import Runner
from checkpointd_server.errors import KeyUnavailableError, NewerFormatError, ServiceError

log = logging.getLogger("checkpointd")

LIVENESS = "liveness"
"""Serves as long as the process does: a restart would not bring the database back."""

_PROBE_EVERY = 1.0
_PROBE_TIMEOUT = 5.0
_PROBLEMS: dict[type, str] = {NewerFormatError: "is too new", KeyUnavailableError: "cannot be opened"}
_Status = health_pb2.HealthCheckResponse


class Health:
    def __init__(self, runner: Runner) -> None:
        self.servicer = health.aio.HealthServicer()
        self._runner = runner
        self.database_answers = True

    async def report(self, serving: bool) -> None:
        await self.servicer.set(LIVENESS, _Status.SERVING)
        for name in ("", *(service.full_name for service in SERVICES)):
            await self.servicer.set(name, _Status.SERVING if serving else _Status.NOT_SERVING)

    async def drain(self) -> None:
        await self.report(False)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_PROBE_EVERY)
            await self.probe()

    async def probe(self) -> None:
        problem = "does not answer"
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT):
                await self._runner.follow_format()
                await self._runner.now()
                problem = "takes no writes"
                await self._runner.store.check_writable()
        except (ServiceError, TimeoutError) as error:
            if self.database_answers:
                problem = _PROBLEMS.get(type(error), problem)
                log.error("the database %s: %s", problem, str(error) or "timed out")
                self.database_answers = False
                await self.report(False)
        else:
            if not self.database_answers:
                log.info("the database answers again")
                self.database_answers = True
                await self.report(True)
