import json
import subprocess
import sys
from pathlib import Path


def test_a_damaged_value_is_decoded_or_refused_under_a_memory_cap():
    command = [sys.executable, "-m", "tests.fuzz.decode"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    outcomes = json.loads(done.stdout)
    assert min(outcomes["decoded"], outcomes["refused"]) > 500
