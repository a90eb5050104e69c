"""Runs client/typescript/bench: LangGraph.js on checkpointd and on its stock saver."""

import json
import math
import subprocess
from pathlib import Path

STORES: tuple[str, ...] = ("postgres",)

_ROOT = Path(__file__).parents[1]
_MOST_TURNS = 100
"""The stock saver's time grows with the square of the turns, and three rounds should take minutes."""


def measure(address: str, url: str, rounds: int, turns: int = 200) -> dict[str, dict[str, dict[str, list[float]]]]:
    """Seconds for each round, by runtime, figure and saver. Fewer turns shrink the steps and the fleet too."""
    turns = min(turns, _MOST_TURNS)
    conversations, steps = math.ceil(64 * turns / 200), math.ceil(500 * turns / 200)
    samples = _run("main.js", address, url, rounds, turns, steps, conversations)
    return {f"LangGraph.js, {turns} turns, fleet of {conversations}": samples}


def served(
    addresses: dict[str, str], url: str, count: int, past: int = 200
) -> dict[str, dict[str, dict[str, list[float]]]]:
    """Seconds for each turn of an agent whose model takes time, by runtime, figure and saver."""
    return {"LangGraph.js": _run("served.js", json.dumps(addresses), url, count, past)}


def _run(script: str, *arguments: object) -> dict[str, dict[str, list[float]]]:
    subprocess.run(["make", "--silent", "build-typescript"], cwd=_ROOT, check=True, stdout=subprocess.DEVNULL)
    command = ["node", "--expose-gc", f"client/typescript/bench/{script}", *map(str, arguments)]
    samples: dict[str, dict[str, list[float]]] = json.loads(subprocess.check_output(command, cwd=_ROOT))
    return samples
