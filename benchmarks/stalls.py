"""How long other calls wait while a long thread is forked, exported, pruned and deleted."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from benchmarks import workloads
from benchmarks.tables import STORES, print_header, print_row, timed
from checkpointd import Client
from checkpointd._transport.streams import export_thread
from checkpointd._v1 import checkpointd_pb2 as pb
from tests.support.databases import KINDS
from tests.support.servers import ServerProcess

PAUSE_SECONDS = 0.02
_IN_A_REQUEST = 100


def _requests(thread_id: str, count: int) -> Iterator[pb.PutRequest]:
    """Each checkpoint has the sizes of LangGraph's, a value of its own and its task's writes. A run has five."""
    for first in range(0, count, _IN_A_REQUEST):
        request = pb.PutRequest(thread_id=thread_id)
        for number in range(first, min(count, first + _IN_A_REQUEST)):
            value, run = pb.Value(id=(1 + number - first).to_bytes(1)), f"run {number // 5}"
            request.definitions.add(id=value.id, parts=[pb.Part(chunks=[workloads.text(number, 600).encode()])])
            one = request.earlier.add(id=str(number), parent_id=str(number - 1) if number else "", run_id=run)
            one.values["messages"].CopyFrom(value)
            one.runtime_values["checkpoint"].data = os.urandom(300).hex().encode()
            request.writes.add(checkpoint_id=one.id, task_id="task", run_id=run, writes=[{"key": "k", "value": value}])
        request.checkpoint.CopyFrom(request.earlier.pop())
        yield request


def _slowest(client: Client, thread_id: str, ended: threading.Event) -> float:
    took = []
    while not ended.wait(PAUSE_SECONDS):
        took.append(timed(partial(client.put, thread_id, {"text": uuid.uuid4().hex * 32})))
        if thread_id.startswith("other"):
            took.append(timed(partial(client.get, thread_id)))
    return max(took)


def _row(name: str, replicas: list[Client], writer: Client, thread_id: str, work: Callable[[], object]) -> None:
    """Only one replica writes the thread at a time, so that what its Puts wait for is the work and not each other."""
    ended = threading.Event()
    with ThreadPoolExecutor() as pool:
        places = [(writer, thread_id), *((client, f"other {number}") for number, client in enumerate(replicas))]
        waits = [pool.submit(_slowest, client, one, ended) for client, one in places]
        try:
            seconds = timed(work)
        finally:
            ended.set()
    put, *others = (1000 * one.result() for one in waits)
    print_row(name, f"{seconds:.1f}", f"{max(others):.0f}", f"{put:.0f}")


def measure(kind: str, count: int = 20_000) -> None:
    with ExitStack() as stack:
        url = stack.enter_context(KINDS[kind](durable=True)).new_url()
        servers = [stack.enter_context(ServerProcess(url)) for _ in range(1 if kind == "sqlite" else 2)]
        _measure(STORES[kind], [stack.enter_context(Client(one.address, timeout=300)) for one in servers], count)


def _measure(store: str, replicas: list[Client], count: int) -> None:
    same = replicas[0]
    connection = same._session.connection
    for request in _requests("long", count):
        connection.call("Put", request).result()

    def fork(target: str) -> None:
        assert same.fork("long", target, scope="thread").checkpoint_count >= count

    def export() -> None:
        assert (
            export_thread(connection, "long", lambda parts: sum(one.HasField("checkpoint") for one in parts)) >= count
        )

    def prune(thread_id: str) -> None:
        assert same.prune(thread_id, keep_last=1) >= count

    def delete(thread_id: str) -> None:
        assert same.delete(thread_id)
        time.sleep(count / 1000)  # The sweeper frees it meanwhile.

    print_header(store, "Its time, s", "A call on another thread, ms", "A Put on that thread, ms")
    _row("Nothing", replicas, same, "long", partial(time.sleep, 10))
    for writer, name in zip(replicas, ("the same", "another"), strict=False):
        _row(f"Fork, Puts on {name} replica", replicas, writer, "long", partial(fork, name))
        _row(f"Export, Puts on {name} replica", replicas, writer, "long", export)
        _row(f"Prune, Puts on {name} replica", replicas, writer, name, partial(prune, name))
        fork("doomed")
        _row(f"Delete, Puts on {name} replica", replicas, writer, "doomed", partial(delete, "doomed"))
        same.delete("doomed")
