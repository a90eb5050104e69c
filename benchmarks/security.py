"""What keys cost, and what a tenant feels of another's flood. docs/benchmarks.md has the method.

python -m benchmarks.security [--store sqlite] [--parts keys flood]
"""

import argparse
import asyncio
import multiprocessing
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from benchmarks import savers, served, workloads
from benchmarks.tables import print_header, print_row
from checkpointd import AsyncClient, Client, UnavailableError
from checkpointd.langgraph import RemoteSaver
from checkpointd_server.api.key_file import new_line
from checkpointd_server.stores import open_store
from checkpointd_server.stores.base import THREAD_BYTES, Span
from tests.support.access import add_token
from tests.support.databases import KINDS, Database
from tests.support.servers import ServerProcess

FLOODERS, ROUNDS, SECONDS = 2000, 3, 5


async def _stored_bytes(server: ServerProcess) -> int:
    async with RemoteSaver(server.address) as saver:
        await workloads.chat(saver, "chat", 200)
    store = await open_store(server.store)
    (hit, *_) = await store.find(b"t", b"u", 1)
    snapshot = await store.read(hit.entry[-THREAD_BYTES:], spans=[Span(b"\x00", b"\xff" * 48)])
    await store.close()
    return len(snapshot.header) + sum(THREAD_BYTES + len(key) + len(value) for key, value in snapshot.spans[0])


async def keys(database: Database, folder: Path) -> None:
    (folder / "keys").write_text(new_line())
    with (
        ServerProcess(database.new_url()) as plain,
        ServerProcess(database.new_url(), "--keys", folder / "keys") as safe,
    ):
        print_header("", "Without keys", "With keys", "")
        small, large = await _stored_bytes(plain), await _stored_bytes(safe)
        print_row("The chat's rows, bytes", f"{small:,}", f"{large:,}", f"{large / small - 1:+.0%}")
        openers = {"floor": savers.floor(), "plain": savers.ours(plain.address), "safe": savers.ours(safe.address)}
        for figure, (past, cold) in served.FIGURES.items():
            took = await served.turns(openers, past, cold, 40)
            without, added = (served.added(took, name)[0] for name in ("plain", "safe"))
            print_row(f"Added to the {figure}, ms", f"{without:.1f}", f"{added:.1f}", f"{added / without - 1:+.0%}")


def _flood(address: str, token: str, done: Any) -> None:
    async def work(client: AsyncClient, thread_id: str, until: float) -> None:
        while time.monotonic() < until:
            with suppress(UnavailableError):
                await client.put(thread_id, {"text": uuid.uuid4().hex * 32})
                done.value += 1

    async def run() -> None:
        async with AsyncClient(address, token=token) as client:
            until = time.monotonic() + 4 * SECONDS
            await asyncio.gather(*(work(client, f"T{number}", until) for number in range(FLOODERS)))

    asyncio.run(run())


def _calls(client: Client) -> list[float]:
    """Any call that fails ends the benchmark."""
    took, until = [], time.monotonic() + SECONDS
    while (started := time.monotonic()) < until:
        saved = client.put("T", {"text": uuid.uuid4().hex * 32})
        between = time.monotonic()
        assert client.get("T") == saved
        took += between - started, time.monotonic() - between
        time.sleep(0.01)
    return took


def flood(database: Database, folder: Path) -> None:
    loud, quiet = (add_token(folder / "tokens", "app", tenant) for tenant in ("loud", "quiet"))
    context, alone, beside, rates = multiprocessing.get_context("spawn"), list[float](), list[float](), list[float]()
    with (
        ServerProcess(database.new_url(), "--tokens", folder / "tokens") as server,
        Client(server.address, token=quiet) as client,
    ):
        for _ in range(ROUNDS):
            alone += _calls(client)
            process = context.Process(target=_flood, args=(server.address, loud, done := context.RawValue("q")))
            process.start()
            try:
                while done.value < FLOODERS and process.is_alive():
                    time.sleep(0.05)
                before = done.value
                beside += _calls(client)
                rates.append((done.value - before) / SECONDS)
                assert process.is_alive(), "the flood has ended early"
            finally:
                process.kill()
                process.join()
            time.sleep(1)
    print_header("A quiet tenant's calls, ms", "Median", "p99")
    for name, took in (("Alone", alone), (f"Beside {median(rates):,.0f} saves a second", beside)):
        print_row(name, f"{1000 * median(took):.1f}", f"{1000 * quantiles(took, n=100)[-1]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", choices=list(KINDS), default="sqlite")
    parser.add_argument("--parts", nargs="+", choices=["keys", "flood"], default=["keys", "flood"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, KINDS[given.store](durable=True) as database:
        if "keys" in given.parts:
            asyncio.run(keys(database, Path(folder)))
        if "flood" in given.parts:
            flood(database, Path(folder))


if __name__ == "__main__":
    main()
