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
    subprocess.run(["make", "--silent", "build-java-benchmark"], cwd=_ROOT, check=True, stdout=subprocess.DEVNULL)
    classpath = f"{_TARGET / 'classes'}{os.pathsep}{(_TARGET / 'classpath.txt').read_text()}"
    with TemporaryDirectory(dir=_TARGET) as directory:
        command = ["java", "-Xms2g", "-Xmx2g", "-cp", classpath, "io.github.checkpointd.benchmark.Main"]
        subprocess.run([*command, address, url, directory, str(rounds), str(turns)], check=True)
        seconds: dict[str, dict[str, dict[str, list[float]]]] = json.loads(Path(directory, "seconds.json").read_text())
    return seconds
