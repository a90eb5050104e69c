"""Runs client/typescript/bench: LangGraph.js on checkpointd and on its stock saver."""

import json
import subprocess
from pathlib import Path

STORES: tuple[str, ...] = ("postgres",)

_ROOT = Path(__file__).parents[1]


def measure(address: str, url: str, rounds: int, turns: int = 200) -> dict[str, dict[str, dict[str, list[float]]]]:
    """Seconds for each round, by runtime, figure and saver. Fewer turns shrink the steps and the fleet too."""
    subprocess.run(["make", "--silent", "build-typescript"], cwd=_ROOT, check=True, stdout=subprocess.DEVNULL)
    command = ["node", "--expose-gc", "client/typescript/bench/main.js", address, url, str(rounds), str(turns)]
    printed = subprocess.run(command, cwd=_ROOT, check=True, stdout=subprocess.PIPE).stdout
    return {"LangGraph.js" if turns == 200 else f"LangGraph.js, {turns} turns": json.loads(printed)}
