"""Runs client/java/benchmark: Spring AI Alibaba and LangGraph4j on checkpointd and on a stock saver."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

STORES: tuple[str, ...] = ("postgres",)

_ROOT = Path(__file__).parents[1]
_TARGET = _ROOT / "client/java/benchmark/target"


def measure(address: str, url: str, rounds: int, turns: int = 200) -> dict[str, dict[str, dict[str, list[float]]]]:
    """Seconds for each round, by runtime, figure and saver. Fewer turns shrink the steps and the fleet too.

    The stock savers hold a shorter chat. So a runtime has a second title, for the whole length, without "stock".
    """
    return _run("Main", url, address, str(rounds), str(turns))


def served(
    addresses: dict[str, str], url: str, count: int, past: int = 200
) -> dict[str, dict[str, dict[str, list[float]]]]:
    """Seconds for each of `count` turns whose model and tool take time, by runtime, figure and saver.

    The savers are "floor", "stock" and the names of `addresses`. The `past` turns are written as one input, and
    a stock saver gets a new thread for each late or cold turn. That spares it the history that slows it most, so
    those times are lower bounds.
    """
    return _run("Served", url, str(count), str(past), *(f"{name}={address}" for name, address in addresses.items()))


def _run(program: str, *arguments: str) -> dict[str, dict[str, dict[str, list[float]]]]:
    subprocess.run(["make", "--silent", "build-java-benchmark"], cwd=_ROOT, check=True, stdout=subprocess.DEVNULL)
    classpath = f"{_TARGET / 'classes'}{os.pathsep}{(_TARGET / 'classpath.txt').read_text()}"
    with TemporaryDirectory(dir=_TARGET) as directory:
        command = ["java", "-Xms2g", "-Xmx2g", "-cp", classpath, f"io.github.checkpointd.benchmark.{program}"]
        subprocess.run([*command, directory, *arguments], check=True)
        seconds: dict[str, dict[str, dict[str, list[float]]]] = json.loads(Path(directory, "seconds.json").read_text())
    return seconds
