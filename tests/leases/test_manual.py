import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/leases-and-receipts.md"


def test_the_first_example_prints_what_the_page_says(sqlite_server, thread_id, monkeypatch, capsys):
    monkeypatch.setenv("CHECKPOINTD_ADDRESS", sqlite_server.address)
    program, output = re.findall(r"```\w+\n(.*?)```", PAGE.read_text(), re.DOTALL)[:2]
    exec(program.replace('"T1"', repr(thread_id)), names := {})
    names["saver"].close()
    assert capsys.readouterr().out == output
