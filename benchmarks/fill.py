"""Fills a store with many small chats, through the engine in this process, which is far cheaper than through a server.

python -m benchmarks.fill sqlite:///many.db [--threads 100000]
"""

import argparse
import asyncio
import time
from collections.abc import Iterator

from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.encoder import Encoder
from checkpointd._encoding.forms import PlainMessage
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.api.tokens import DEFAULT_TENANT
from checkpointd_server.engine.calls.put import put
from checkpointd_server.engine.settings import Settings
from checkpointd_server.engine.txn.runner import CallContext, Runner
from checkpointd_server.stores import open_store

THREADS_OF_A_USER = 50
WAITING_ONE_IN = 10
_AT_ONCE = 500
"""SQLite commits the writes that wait as one group, so its syncs cost next to nothing."""


def fill(url: str, threads: int) -> None:
    """Makes `chat-0` and onwards, each with two messages and a `user_id` from `u0`. Every tenth waits at `review`."""
    asyncio.run(_fill(url, threads))


async def _fill(url: str, threads: int) -> None:
    store, requests = await open_store(url), _requests(threads)
    context = CallContext(Runner(store, Settings()), DEFAULT_TENANT)

    async def write() -> None:
        for request in requests:
            await put(context, request)

    try:
        await asyncio.gather(*(write() for _ in range(_AT_ONCE)))
    finally:
        await store.close()


def _requests(threads: int) -> Iterator[pb.PutRequest]:
    encode, reply = Encoder(Dialect()).whole, "It left our warehouse on Monday, and should reach you within two days."
    messages = [PlainMessage(role="user", content="Where is my parcel?"), PlainMessage(role="assistant", content=reply)]
    values = {"messages": pb.Value(data=encode(messages))}
    finished = pb.Checkpoint(id="first", values=values, preview=reply, nodes=["reply"])
    waiting = pb.Checkpoint(
        id="first", values=values, preview=reply, nodes=["reply"], next=["review"], status=pb.STATUS_INTERRUPTED
    )
    question = pb.Interrupt(id="refund", node="review", value=pb.Value(data=encode({"question": "Refund the order?"})))
    asks = pb.TaskWrites(checkpoint_id="first", task_id="review", status=pb.STATUS_INTERRUPTED, interrupts=[question])
    for number in range(threads):
        waits = number % WAITING_ONE_IN == 0
        yield pb.PutRequest(
            thread_id=f"chat-{number}",
            checkpoint=waiting if waits else finished,
            writes=[asks] if waits else [],
            changes=pb.ThreadChanges(labels={"user_id": f"u{number // THREADS_OF_A_USER}"}),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--threads", type=int, default=100_000)
    given, started = parser.parse_args(), time.monotonic()
    fill(given.store, given.threads)
    print(f"{given.threads:,} threads in {time.monotonic() - started:.1f} s")
