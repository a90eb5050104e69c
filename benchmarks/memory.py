"""Long-term memory beside LangGraph's PostgresStore, on the same database. docs/benchmarks.md has the method.

python -m benchmarks.memory [--parts calls meaning users large] [--users 100000] [--vectors 100000] [--samples 200]
"""

import argparse
import multiprocessing
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing.connection import Connection
from statistics import median
from typing import Any

import numpy
import psutil
from langgraph.store.base import BaseStore, GetOp, PutOp
from langgraph.store.postgres import PostgresStore

from benchmarks.tables import print_header, print_row, timed
from checkpointd.langgraph import RemoteStore
from tests.support.databases import Postgres, ask_postgres
from tests.support.programs import unprivileged_program
from tests.support.servers import ServerProcess

BATCH, DIMENSIONS, FEW_USERS, PAGE, NEAREST = 100, 384, 1000, 20, 10
PARTS = ("calls", "meaning", "users", "large")
HOME = ("users", "u7")


@cache
def _vector(text: str) -> Any:
    return numpy.random.default_rng(list(text.encode())).standard_normal(DIMENSIONS, numpy.float32)


INDEX: Any = {"dims": DIMENSIONS, "fields": ["text"], "embed": lambda texts: [_vector(one).tolist() for one in texts]}


def _by_turns(name: str, stores: Sequence[BaseStore], samples: int, work: Callable[[BaseStore, int], float]) -> None:
    """The first few turns warm both up."""
    turns = [[work(store, number) for store in stores] for number in range(samples + 5)][5:]
    first, second = map(median, zip(*turns, strict=True))
    print_row(name, f"{1000 * first:.2f}", f"{1000 * second:.2f}", f"{second / first:.2f}")


def _checked(work: Callable[[], Any], expected: object) -> float:
    found = []
    seconds = timed(lambda: found.append(work()))
    assert found == [expected]
    return seconds


def _fill(store: BaseStore, puts: Sequence[PutOp]) -> None:
    for first in range(0, len(puts), 500):
        store.batch(puts[first : first + 500])


@contextmanager
def _ours(url: str) -> Iterator[tuple[RemoteStore, ServerProcess]]:
    with ServerProcess(url) as server, RemoteStore(server.address, index=INDEX, timeout=300) as store:
        yield store, server


@contextmanager
def _both(database: Postgres) -> Iterator[Sequence[BaseStore]]:
    exact = INDEX | {"ann_index_config": {"kind": "flat"}}
    with PostgresStore.from_conn_string(database.url, index=exact) as stock, _ours(database.new_url()) as (ours, _):
        stock.setup()
        yield stock, ours


def calls(database: Postgres, samples: int) -> None:
    keys, notes = [str(number) for number in range(BATCH)], [random.randbytes(500).hex() for _ in range(BATCH)]

    def value(key: str, version: int) -> dict[str, Any]:
        return {"note": notes[int(key)], "version": version}

    def put(store: BaseStore, number: int) -> float:
        key = keys[number % BATCH]
        return timed(partial(store.put, HOME, key, value(key, number), index=False))

    def put_all(store: BaseStore, number: int) -> float:
        return timed(partial(store.batch, [PutOp(HOME, key, value(key, number), index=False) for key in keys]))

    def get(store: BaseStore, number: int) -> float:
        key = keys[number % BATCH]
        return _checked(lambda: (item := store.get(HOME, key)) and item.value["note"], notes[int(key)])

    def get_all(store: BaseStore, _: int) -> float:
        gets = [GetOp(HOME, key, refresh_ttl=False) for key in keys]
        return _checked(lambda: [getattr(item, "value", {})["note"] for item in store.batch(gets)], notes)

    print_header("A call, ms", "Stock", "Ours", "Ours / stock")
    with _both(database) as stores:
        for name, work in (("100 puts", put_all), ("100 gets", get_all), ("Put", put), ("Get", get)):
            _by_turns(name, stores, samples, work)


def _fill_vectors(stores: Sequence[BaseStore], count: int) -> Callable[[BaseStore, int], float]:
    """Gives a timed search, which checks its answer against NumPy's."""
    texts = [str(number) for number in range(count)]
    for store in stores:
        _fill(store, [PutOp(("facts",), text, {"text": text}) for text in texts])
    rows = numpy.array([_vector(text) for text in texts])
    rows /= numpy.linalg.norm(rows, axis=1)[:, None]

    def search(store: BaseStore, number: int) -> float:
        query = f"query {number}"
        nearest = {texts[row] for row in numpy.argsort(-numpy.einsum("ij,j->i", rows, _vector(query)))[:NEAREST]}
        return _checked(lambda: {one.key for one in store.search(("facts",), query=query, limit=NEAREST)}, nearest)

    return search


def meaning(database: Postgres, count: int, samples: int) -> None:
    def after_a_put(store: BaseStore, number: int) -> float:
        text = str(number % count)
        store.put(("facts",), text, {"text": text})
        return search(store, number)

    with _both(database) as stores:
        search = _fill_vectors(stores, count)
        ask_postgres(database.url, "VACUUM ANALYZE")
        print_header(f"By meaning over {count:,} vectors, ms", "Stock", "Ours", "Ours / stock")
        _by_turns("A search", stores, samples, search)
        _by_turns("Right after an item was replaced", stores, samples, after_a_put)


def users(database: Postgres, count: int, samples: int) -> None:
    keys = [str(number) for number in range(PAGE)]

    def page(store: BaseStore, _: int) -> float:
        return _checked(lambda: [item.key for item in store.search(HOME, limit=PAGE)], keys[::-1])

    with _ours(database.new_url()) as (few, _), _ours(database.new_url()) as (many, _):
        for store, size in ((few, FEW_USERS), (many, count)):
            _fill(store, [PutOp(HOME, key, {"note": "likes tea"}) for key in keys])
            _fill(store, [PutOp(("users", str(number)), "0", {"note": "likes tea"}) for number in range(size - 1)])
        ask_postgres(database.url, "VACUUM ANALYZE")
        print_header("A user's page, ms", f"Among {FEW_USERS:,}", f"Among {count:,}", "Ratio")
        _by_turns(f"{PAGE} items", (few, many), samples, page)


def _bystander(address: str, server_id: int, pipe: Connection) -> None:
    """Gets an item again and again. Asked, it gives the times since the last ask and the server's largest size."""
    server, times, largest = psutil.Process(server_id), list[float](), 0
    with RemoteStore(address) as store:
        while True:
            times.append(_checked(lambda: getattr(store.get(HOME, "k"), "key", None), "k"))
            largest = max(largest, server.memory_info().rss)
            if pipe.poll():
                if not pipe.recv():
                    return
                pipe.send((times, largest))
                times, largest = [], 0


def large(database: Postgres, count: int, samples: int) -> None:
    with _ours(url := database.new_url()) as (store, _):
        search = _fill_vectors([store], count)
        store.put(HOME, "k", {})
    ask_postgres(database.url, "VACUUM ANALYZE")
    ask_postgres(database.url, "CHECKPOINT")
    with _ours(url) as (store, server):
        pipe, other_end = multiprocessing.Pipe()
        arguments = server.address, server.process.pid, other_end
        bystander = multiprocessing.get_context("spawn").Process(target=_bystander, args=arguments, daemon=True)
        bystander.start()
        other_end.close()
        pipe.send(True)
        _, before = pipe.recv()

        def report(name: str, searches: Sequence[float]) -> None:
            pipe.send(True)
            times, size = pipe.recv()
            took, grown = f"{1000 * median(searches):,.0f}" if searches else "", (size - before) / 1e6
            print_row(name, took, f"{1000 * median(times):.1f}", f"{1000 * max(times):.1f}", f"{grown:.0f}")

        print_header(
            f"Over {count:,} vectors", "A search, ms", "A get beside it, ms", "The slowest, ms", "Memory added, MB"
        )
        time.sleep(3)
        report("No search", [])
        report("The first search", [search(store, 0)])
        report("Later ones", [search(store, number) for number in range(samples)])
        store.put(("facts",), "0", {"text": "0"})
        report("After an item was replaced", [search(store, 0)])
        pipe.send(False)
        bystander.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--vectors", type=int, default=100_000, help="for `large`; `meaning` takes a tenth")
    parser.add_argument("--samples", type=int, default=200)
    given = parser.parse_args()
    if given.users < FEW_USERS or given.vectors < 10 * NEAREST or given.samples < 1:
        parser.error(f"give at least {FEW_USERS} users, {10 * NEAREST} vectors and one sample")
    pgvector = unprivileged_program("pgvector").parents[1]  # It has no program, only the extension's files.
    paths = f"extension_control_path=$system:{pgvector}/share", f"dynamic_library_path=$libdir:{pgvector}/lib"
    with Postgres(*paths, durable=True) as database:
        if "calls" in given.parts:
            calls(database, given.samples)
        if "meaning" in given.parts:
            meaning(database, given.vectors // 10, given.samples)
        if "users" in given.parts:
            users(database, given.users, given.samples)
        if "large" in given.parts:
            large(database, given.vectors, given.samples)


if __name__ == "__main__":
    main()
