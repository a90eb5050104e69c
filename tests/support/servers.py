"""Real `checkpointd serve` processes for tests."""

import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKPOINTD = str(Path(sys.executable).with_name("checkpointd"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class ServerProcess:
    """Starts at once. After `kill` or `stop`, `start` brings it back on the same address."""

    launcher = (CHECKPOINTD,)

    def __init__(self, store, *flags, env=None, wait=True):
        self.store, self.flags, self.env = store, flags, env
        self.address = "127.0.0.1:0"
        self.start(wait)

    def start(self, wait=True):
        self._log = tempfile.NamedTemporaryFile(prefix="checkpointd-", suffix=".log")  # noqa: SIM115
        command = [*self.launcher, "serve", "--store", self.store, "--listen", self.address, *self.flags]
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, env=self.env)
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        deadline = time.monotonic() + 90
        while not (match := re.search(r"listening on ([^\s\"]+:\d+)", self.log)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{self.log}")
            time.sleep(0.02)
        self.address = match[1]

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
