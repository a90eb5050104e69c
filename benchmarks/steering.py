"""Lists among many threads, the size of an undo, and what watchers see and cost. docs/benchmarks.md has the method.

python -m benchmarks.steering [--threads 100000] [--watchers 1000] [--samples 200]
"""

import argparse
import random
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from statistics import median

import psutil

from benchmarks.fill import fill
from benchmarks.tables import print_header, print_row, timed
from benchmarks.watchers import watching
from checkpointd import Client
from checkpointd._v1 import checkpointd_pb2 as pb
from tests.support.servers import ServerProcess

FEW, PAGE, ROUNDS = 1000, 20, 3
QUERIES = {
    "All threads": pb.ListThreadsRequest(page_size=PAGE),
    "One user's threads": pb.ListThreadsRequest(page_size=PAGE, labels={"user_id": "u3"}),
    "The inbox": pb.ListThreadsRequest(page_size=PAGE, status=pb.STATUS_INTERRUPTED, with_interrupts=True),
}


def _spread(seconds: Sequence[float]) -> tuple[str, str]:
    return f"{1000 * median(seconds):.1f}", f"{1000 * sorted(seconds)[len(seconds) * 99 // 100]:.1f}"


def _page(client: Client, query: pb.ListThreadsRequest) -> None:
    rows = client._session.connection.call("ListThreads", query).result().threads
    assert len(rows) == PAGE
    assert all(row.preview and len(row.interrupts) == query.with_interrupts for row in rows)


def pages(few: Client, many: Client, threads: int, samples: int) -> None:
    print_header(f"A page of {PAGE}, ms", f"Among {FEW:,}", f"Among {threads:,}", "Ratio")
    for name, query in QUERIES.items():
        turns = [[timed(partial(_page, client, query)) for client in (few, many)] for _ in range(samples)]
        small, large = map(median, zip(*turns, strict=True))
        print_row(name, f"{1000 * small:.2f}", f"{1000 * large:.2f}", f"{large / small:.2f}")


def undos(client: Client) -> None:
    print_header("Undo", "Bytes of the thread", "Bytes added")
    for count in (2, 2000):
        thread_id, chance = f"undo-{count}", random.Random(count)
        messages = [{"role": "user", "content": chance.randbytes(1000).hex()} for _ in range(count)]
        client.put(thread_id, {"messages": messages})
        client.put(thread_id, {"messages": []})
        before, after = client.get_thread(thread_id).size_bytes, client.undo(thread_id).size_bytes
        assert client.get(thread_id).values == {"messages": messages}
        print_row(f"{count:,} messages", f"{before:,}", f"{after - before:,}")


def delays(address: str, same: Client, other: Client, thread_ids: Sequence[str], samples: int) -> None:
    print_header(f"Until a change is seen, with {len(thread_ids):,} watchers, ms", "Median", "p99")
    with watching(address, thread_ids) as seen:
        for name, client in (("The same replica", same), ("Another replica", other)):
            started = {}
            for thread_id in thread_ids[:samples]:  # The writes keep their own pace, so they meet a poll at any phase.
                now = time.monotonic()
                started[thread_id, client.put(thread_id, {"n": 1}).revision] = now
                time.sleep(0.02)
            print_row(name, *_spread(seen(started, len(started))))
    with watching(address, [thread_ids[0]] * len(thread_ids)) as seen:
        seconds = []
        for _ in range(ROUNDS):
            now = time.monotonic()
            seconds += seen({(thread_ids[0], same.put(thread_ids[0], {"n": 1}).revision): now}, len(thread_ids))
        print_row("The same replica, all on one thread", *_spread(seconds))


def idle_cost(address: str, watched: Client, unwatched: Client, thread_ids: Sequence[str], samples: int) -> None:
    def put_and_get(client: Client) -> None:
        values = {"text": random.randbytes(500).hex()}
        client.put("busy", values)
        assert client.get("busy").values == values

    with watching(address, thread_ids):
        turns = [[timed(partial(put_and_get, client)) for client in (unwatched, watched)] for _ in range(10 * samples)]
    without, beside = zip(*turns, strict=True)
    print_header("A put and a get, ms", "Median", "p99")
    print_row("No watchers", *_spread(without))
    print_row(f"{len(thread_ids):,} idle watchers ({median(beside) / median(without) - 1:+.0%})", *_spread(beside))


def stalled(server: ServerProcess, client: Client, thread_ids: Sequence[str]) -> None:
    def write_all(name: str) -> None:
        for thread_id in thread_ids:
            client.put(thread_id, {}, labels={str(label): random.randbytes(500).hex() for label in range(8)})
        print_row(name, f"{psutil.Process(server.process.pid).memory_info().rss / 1e6:.1f}")

    print_header(f"After each {len(thread_ids):,} changed rows of 8 kB", "The server's memory, MB")
    write_all("No watcher")
    with watching(server.address, [""], stops=True):
        for number in range(ROUNDS):
            write_all(f"A watcher that has stopped, round {number + 1}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=100_000)
    parser.add_argument("--watchers", type=int, default=FEW)
    parser.add_argument("--samples", type=int, default=200)
    given = parser.parse_args()
    if not (given.threads >= FEW >= given.watchers > 0 < given.samples):
        parser.error(f"give at least {FEW} threads, 1 to {FEW} watchers, and at least one sample")
    thread_ids = [f"chat-{number}" for number in range(given.watchers)]
    with tempfile.TemporaryDirectory() as folder:
        small, large = f"sqlite:///{folder}/few.db", f"sqlite:///{folder}/many.db"
        fill(small, FEW)
        print(f"Filled {given.threads:,} threads in {timed(partial(fill, large, given.threads)):.1f} s.")
        with ServerProcess(small) as server, Client(server.address) as client:
            with ServerProcess(large) as crowded, Client(crowded.address) as many:
                pages(client, many, given.threads, given.samples)
            undos(client)
            with ServerProcess(small) as replica, Client(replica.address) as other:
                delays(server.address, client, other, thread_ids, given.samples)
            fill(twin := f"sqlite:///{folder}/twin.db", FEW)
            with ServerProcess(twin) as quiet, Client(quiet.address) as unwatched:
                idle_cost(server.address, client, unwatched, thread_ids, given.samples)
            stalled(server, client, thread_ids)


if __name__ == "__main__":
    main()
