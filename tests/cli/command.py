"""Runs the command line in this process, which spares each test the start of an interpreter."""

import json

from click.testing import CliRunner

from checkpointd._cli import main


def run(address, *arguments, code=0, answer=None):
    environment = {"CHECKPOINTD_ADDRESS": address}
    result = CliRunner().invoke(main, list(map(str, arguments)), answer, environment, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def ask(address, *arguments, code=0):
    return json.loads(run(address, *arguments, "--json", code=code).stdout)
