"""Times a blocking call, and prints figures as Markdown tables."""

import time
from collections.abc import Callable

STORES = {"sqlite": "SQLite", "postgres": "PostgreSQL", "mongo": "MongoDB", "mysql": "MySQL", "redis": "Redis"}


def timed(work: Callable[[], object]) -> float:
    """Gives the seconds that it took."""
    started = time.monotonic()
    work()
    return time.monotonic() - started


def print_header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
