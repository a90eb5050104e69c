import pytest
from click.testing import CliRunner

from checkpointd._cli import main


@pytest.fixture
def command():
    """Runs `checkpointd`, and gives all that it printed."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.output

    return run


@pytest.fixture
def key_file(tmp_path, command):
    command("key", "--keys", tmp_path / "keys")
    return tmp_path / "keys"
