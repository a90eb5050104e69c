"""Every rule of the contract, written once over any store.

`CALLS` is the way in. Each takes a request that the transport has validated.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from checkpointd_server.engine import appends, deltas, directory, fork, leases, prune, reads, receipts, threads
from checkpointd_server.engine.runner import Runner

CALLS: dict[str, Callable[[Runner, str, Any], Awaitable[Any]]] = {
    "Put": appends.put,
    "PutWrites": appends.put_writes,
    "Get": reads.get,
    "List": reads.list_checkpoints,
    "ListDeltas": deltas.list_deltas,
    "Delete": threads.delete,
    "Fork": fork.fork,
    "ListThreads": directory.list_threads,
    "UpdateThread": threads.update_thread,
    "Prune": prune.prune,
    "Release": threads.release,
    "AcquireLease": leases.acquire,
    "ReleaseLease": leases.release,
    "RecordIntent": receipts.record_intent,
    "RecordResult": receipts.record_result,
}
