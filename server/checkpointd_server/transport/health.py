"""gRPC health, which follows the database."""

import asyncio
import logging

from grpc_health.v1 import health, health_pb2

from checkpointd_server.engine.runner import Runner
from checkpointd_server.errors import ServiceError
from checkpointd_server.transport.service import SERVICE

log = logging.getLogger("checkpointd")

LIVENESS = "liveness"
"""Serves as long as the process does: a restart would not bring the database back."""

_PROBE_EVERY = 1.0
_PROBE_TIMEOUT = 5.0
_Status = health_pb2.HealthCheckResponse


class Health:
    def __init__(self, runner: Runner) -> None:
        self.servicer = health.aio.HealthServicer()
        self._runner = runner

    async def report(self, serving: bool) -> None:
        await self.servicer.set(LIVENESS, _Status.SERVING)
        for name in ("", SERVICE.full_name):
            await self.servicer.set(name, _Status.SERVING if serving else _Status.NOT_SERVING)

    async def drain(self) -> None:
        await self.report(False)

    async def watch(self) -> None:
        serving = True
        while True:
            await asyncio.sleep(_PROBE_EVERY)
            try:
                await asyncio.wait_for(self._runner.now(), _PROBE_TIMEOUT)
            except (ServiceError, TimeoutError) as error:
                if serving:
                    log.error("the database does not answer: %s", str(error) or "timed out")
                    await self.report(serving := False)
            else:
                if not serving:
                    log.info("the database answers again")
                    await self.report(serving := True)
