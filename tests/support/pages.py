"""The examples on a page of the docs. A comment at the end of a `print` line is what it prints."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def blocks(page, language, heading=None):
    text = (ROOT / page).read_text()
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)
    assert found
    return found


def promised_output(block):
    return re.findall(r"print\(.*\)  # (.*)", block)


def run_python_blocks(page, python, address, cwd):
    for block in blocks(page, "python"):
        code = block.replace("127.0.0.1:7733", address)
        ran = subprocess.run([python, "-c", code], capture_output=True, text=True, cwd=cwd, timeout=200)
        assert ran.returncode == 0, ran.stderr
        assert ran.stdout.splitlines() == promised_output(block)


def recipe(heading, language):
    """The blocks under one heading of the page of recipes."""
    return blocks("docs/recipes.md", language, heading)
