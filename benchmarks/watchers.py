"""Many raw Watch streams, in a process of their own so that reading them does not slow the measuring one."""

import asyncio
import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing.queues import Queue
from typing import Any

import grpc
import psutil

from checkpointd._v1 import checkpointd_pb2 as pb

_CONNECTIONS = 10
_PATIENCE = 60

Seen = Callable[[Mapping[tuple[str, int], float], int], list[float]]
"""Takes when each write began, by thread and revision, and waits for so many sightings. It gives their delays."""


@contextmanager
def watching(address: str, thread_ids: Sequence[str], *, stops: bool = False) -> Iterator[Seen]:
    """Starts once each stream has its first response. An empty id watches all threads."""
    context = multiprocessing.get_context("spawn")
    sightings = context.Queue()

    def seen(started: Mapping[tuple[str, int], float], count: int) -> list[float]:
        delays = list[float]()
        while len(delays) < count:
            change, moment = sightings.get(timeout=_PATIENCE)
            if change in started:
                delays.append(moment - started[change])
        return delays

    process = context.Process(target=_run, args=(address, thread_ids, sightings), daemon=True)
    process.start()
    try:
        sightings.get(timeout=_PATIENCE)
        if stops:  # gRPC reads ahead for a caller that merely does not ask, so the whole process stands still.
            psutil.Process(process.pid).suspend()
        yield seen
        assert process.is_alive(), "a watch has ended early"
    finally:
        process.kill()
        process.join()


def _run(address: str, thread_ids: Sequence[str], sightings: "Queue[Any]") -> None:
    asyncio.run(_watch(address, thread_ids, sightings))


async def _watch(address: str, thread_ids: Sequence[str], sightings: "Queue[Any]") -> None:
    async def follow(stream: Any) -> None:
        while response := await stream.read():
            for row in response.threads:
                sightings.put(((row.thread_id, row.revision), time.monotonic()))
        raise EOFError("the server has ended a watch")

    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    channels = [grpc.aio.insecure_channel(address, options) for _ in range(_CONNECTIONS)]
    method = "/checkpointd.v1.CheckpointService/Watch", pb.WatchRequest.SerializeToString, pb.WatchResponse.FromString
    streams = []
    for number, thread_id in enumerate(thread_ids):
        streams.append(channels[number % _CONNECTIONS].unary_stream(*method)(pb.WatchRequest(thread_id=thread_id)))
        await streams[-1].read()
    sightings.put("ready")
    await asyncio.gather(*map(follow, streams))
