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
    subprocess.run(["make", "--silent", "build-typescript"], cwd=_ROOT, check=True, stdout=subprocess.DEVNULL)
    command = ["node", "--expose-gc", "client/typescript/bench/main.js", address, url]
    command += map(str, (rounds, turns, steps, conversations))
    printed = subprocess.run(command, cwd=_ROOT, check=True, stdout=subprocess.PIPE).stdout
    return {f"LangGraph.js, {turns} turns, fleet of {conversations}": json.loads(printed)}
