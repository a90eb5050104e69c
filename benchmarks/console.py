"""How soon the console shows large things, and what browsing costs the agents. docs/benchmarks.md has the method.

python -m benchmarks.console
"""

import asyncio
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

from playwright.sync_api import Browser, Page

from benchmarks import workloads
from benchmarks.fill import fill
from benchmarks.tables import print_header, print_row
from checkpointd import Client
from checkpointd.langgraph import RemoteSaver
from tests.console.browser import DESKTOP, chromium, console_of, link
from tests.support.servers import ServerProcess

THREADS, CHECKPOINTS, TURNS, LARGE_BYTES = 100_000, 20_000, 200, 50_000_000
ROUNDS, SECONDS = 5, 4

WATCH_TASKS = """window.longest = 0;
new PerformanceObserver((tasks) => tasks.getEntries().forEach((task) => (longest = Math.max(longest, task.duration))))
  .observe({ type: "longtask", buffered: true });"""
UNTIL_SHOWN = """async (selectors) => {
  do await new Promise(requestAnimationFrame); while (!selectors.every((one) => document.querySelector(one)));
  return performance.now();
}"""
STEP_BACK = """async () => {
  const shown = () => document.querySelector(".inspector").dataset.id;
  const [before, started] = [shown(), performance.now()];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft", bubbles: true }));
  do await new Promise(requestAnimationFrame); while (shown() === before);
  return performance.now() - started;
}"""
THREAD = [".step", ".inspector[data-id]"]


async def _store_threads(address: str) -> None:
    async with RemoteSaver(address) as saver:
        await workloads.chat(saver, "chat", TURNS)
        await workloads.count(saver, "long", CHECKPOINTS)
    with Client(address) as client:
        client.put("large", {"text": random.randbytes(LARGE_BYTES // 2).hex()})


def _row(name: str, milliseconds: list[float]) -> None:
    print_row(name, f"{median(milliseconds):,.0f}", f"{max(milliseconds):,.0f}")


def _open(browser: Browser, address: str, selectors: list[str]) -> tuple[Page, float]:
    page = browser.new_page(viewport=DESKTOP)
    page.add_init_script(WATCH_TASKS)
    page.goto(address, wait_until="commit")
    return page, page.evaluate(UNTIL_SHOWN, selectors)


def openings(browser: Browser, url: str) -> None:
    views = {
        f"A list of {THREADS:,} threads": (link(url, "threads"), [".row-link"]),
        f"A thread of {CHECKPOINTS:,} checkpoints": (link(url, "thread", id="long"), [*THREAD, ".node"]),
        f"A value of {LARGE_BYTES // 1_000_000} MB": (link(url, "thread", id="large"), [".more button"]),
    }
    for name, view in views.items():
        took, blocked = [], []
        for _ in range(ROUNDS):
            page, milliseconds = _open(browser, *view)
            took.append(milliseconds)
            blocked.append(page.evaluate("longest"))
            page.close()
        _row(name, took)
    _row("The tab's longest task, while it opens that value", blocked)


def stepping(page: Page) -> None:
    for name, pause in ((f"A step at turn {TURNS}", 400), ("The same, with no pause between steps", 0)):
        took = []
        for _ in range(20):
            page.wait_for_timeout(pause)
            took.append(page.evaluate(STEP_BACK))
        _row(name, took)


def _saves(address: str) -> list[float]:
    took, until = [], time.monotonic() + SECONDS
    with Client(address) as client:
        while (started := time.monotonic()) < until:
            client.put("busy", {"text": random.randbytes(500).hex()})
            took.append(time.monotonic() - started)
            time.sleep(0.01)
    return took[1:]


def cost_to_agents(browser: Browser, url: str, address: str) -> None:
    alone, beside = list[float](), list[float]()
    with ProcessPoolExecutor(1, get_context("spawn")) as agent:
        for _ in range(ROUNDS):
            alone += agent.submit(_saves, address).result()
            listing, _ = _open(browser, link(url, "threads"), [".row-link"])
            page, _ = _open(browser, link(url, "thread", id="chat"), THREAD)
            saves = agent.submit(_saves, address)
            while not saves.done():
                page.evaluate(STEP_BACK)
                page.wait_for_timeout(1000)
            beside += saves.result()
            page.close()
            listing.close()
    without, browsed = 1000 * median(alone), 1000 * median(beside)
    print(f"\nA save takes {without:.2f} ms alone, and {browsed:.2f} ms beside browsing: {browsed / without - 1:+.0%}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(store := f"sqlite:///{folder}/store.db", THREADS)
        with ServerProcess(store, "--console", "127.0.0.1:0") as server:
            asyncio.run(_store_threads(server.address))
            with chromium() as browser:
                print_header("Until it is shown, ms", "Median", "Slowest")
                openings(browser, url := console_of(server))
                page, _ = _open(browser, link(url, "thread", id="chat"), THREAD)
                stepping(page)
                page.close()
                cost_to_agents(browser, url, server.address)


if __name__ == "__main__":
    main()
