"""A database's process on a loopback port, which a test can kill, freeze and bring back."""

import atexit
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.servers import free_port

# Popen's own `user=` forks, which runs gRPC's fork handlers in the child. With calls in flight that is not safe.
_AS_USER = (
    "import os, sys; os.setgroups([]); os.setgid({0.pw_gid}); os.setuid({0.pw_uid});"
    " os.execvp(sys.argv[1], sys.argv[1:])"
)


def wait_for(condition, what, seconds=90, errors=()):
    """Gives the first true result of `condition`. One of `errors` counts as "not yet"."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except errors as error:
            last = error
        time.sleep(0.05)
    raise TimeoutError(f"waited {seconds} s for {what}") from last


class Daemon:
    """Set `command`, then `start`. The port and the folder last until `close`."""

    def __init__(self, unprivileged=False, parent=None):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="checkpointd-db-", dir=parent))
        self.command, self.process, self._user = [], None, []
        if unprivileged and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._user = [sys.executable, "-IS", "-c", _AS_USER.format(nobody)]
        atexit.register(self.close)

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def run(self, *command):
        """Runs a tool to its end, as the daemon's user."""
        done = subprocess.run([*self._user, *map(str, command)], cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")

    def start(self, wait=True):
        if not self.running:
            with open(self.folder / "log", "ab") as log:
                command = [*self._user, *map(str, self.command)]
                self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        if wait:
            wait_for(self._listens, f"{self.command[0]} to listen", errors=OSError)

    def kill(self):
        self.pause()  # so that no child outlives the others and tidies up
        family = self._signal(signal.SIGKILL)
        if family:
            self.process.wait()
            wait_for(lambda: not any(map(_alive, family)), "the killed processes to end")

    def pause(self):
        self._signal(signal.SIGSTOP)

    def resume(self):
        self._signal(signal.SIGCONT)

    def close(self):
        if self.running and Path(self.command[0]).name == "postgres":  # a kill would leak its shared memory
            self.resume()
            self.process.send_signal(signal.SIGQUIT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
        atexit.unregister(self.close)

    def _listens(self):
        if not self.running:
            raise RuntimeError(f"{self.command[0]} ended:\n{self.log[-4000:]}")
        socket.create_connection(("127.0.0.1", self.port), 5).close()
        return True

    def _signal(self, number):
        if not self.running:
            return []
        parent = psutil.Process(self.process.pid)
        family = [*parent.children(recursive=True), parent]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
