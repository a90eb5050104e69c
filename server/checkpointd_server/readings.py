"""The numbers that the server's parts keep, by the names that they are published under."""

from collections.abc import Callable, Sequence
from typing import Any

from checkpointd_server.api.admission import Admission
from checkpointd_server.api.reloading import Reloading
from checkpointd_server.engine.sweeper import Sweeper
from checkpointd_server.engine.txn.runner import Runner
from checkpointd_server.rpc.health import Health
from checkpointd_server.telemetry import Reading


def readings(
    runner: Runner, sweeper: Sweeper, admission: Admission, health: Health, files: Sequence[Reloading[Any]]
) -> list[Reading]:
    def by_tenant(number: str) -> Callable[[], dict[str, float]]:
        return lambda: {tenant: getattr(usage, number) for tenant, usage in admission.tenants.copy().items()}

    return [
        Reading("offered", "By", "The whole size of the values saved", lambda: runner.offered_bytes, grows=True),
        Reading("loads", "{call}", "Reads that start or resume a thread", lambda: runner.loads, True, "result"),
        Reading("freed", "By", "What threads have shrunk by", lambda: runner.freed_bytes, True, "cause"),
        Reading("sweeper.freed_records", "{record}", "Records removed", lambda: sweeper.freed_records, grows=True),
        Reading("sweeper.threads", "{thread}", "Threads visited", lambda: sweeper.visited_threads, grows=True),
        Reading("sweeper.lag", "s", "How overdue the oldest cleanup is", sweeper.lag),
        Reading("in_flight.calls", "{call}", "Calls being served", lambda: admission.calls),
        Reading("in_flight.bytes", "By", "What they hold", lambda: admission.bytes),
        Reading("tenant.calls", "{call}", "Calls with a valid token", by_tenant("served"), True, "tenant"),
        Reading("tenant.received", "By", "The size of their requests", by_tenant("received"), True, "tenant"),
        Reading("tenant.sent", "By", "The size of their answers", by_tenant("sent"), True, "tenant"),
        Reading("database.up", "{state}", "1 while the database is usable", lambda: int(health.database_answers)),
        Reading(
            "stale_files", "{file}", "Token, key or TLS files not taken up", lambda: sum(one.stale for one in files)
        ),
    ]
