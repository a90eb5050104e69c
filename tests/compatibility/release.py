"""Release 0.1.0 itself, built from git history with the versions that it pinned, and installed under .tools."""

import fcntl
import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.pages import ROOT
from tests.support.programs import TOOLS
from tests.support.servers import ServerProcess

COMMIT = "48c4f89"
APPLICATION = Path(__file__).with_name("application.py")


class Release(NamedTuple):
    """An installed checkpointd, whose server and client a test can run."""

    python: Path

    def serve(self, store, *flags):
        class Server(ServerProcess):
            launcher = (self.python.with_name("checkpointd"),)

        return Server(store, *flags)

    def start(self, *arguments):
        command = [self.python, APPLICATION, *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def run(self, *arguments):
        return output_of(self.start(*arguments))


def output_of(process):
    output, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return output


CURRENT = Release(Path(sys.executable))


def first_release():
    home, uv = TOOLS / "release-0.1.0", TOOLS / "uv/bin/uv"
    with open(TOOLS / "release.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / ".installed").exists():
            paths = ["client/python", "server", "pyproject.toml", "requirements-dev.txt", "README.md", "LICENSE"]
            archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT, *paths], capture_output=True)
            assert archive.returncode == 0, f"this test needs the git history: run `git fetch --unshallow`\n{archive}"
            with tempfile.TemporaryDirectory() as source, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
                tar.extractall(source, filter="data")
                install = ["pip", "install", "--python", home / "bin/python", "-c", "requirements-dev.txt", ".[all]"]
                for arguments in (["venv", "--clear", "--python", sys.executable, home], install):
                    subprocess.run([uv, "--quiet", *arguments], cwd=source, check=True)
            (home / ".installed").touch()
    return Release(home / "bin/python")
