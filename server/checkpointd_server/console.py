"""The console beside the server. It decodes and compares whole states, so it gets a process of its own."""

import asyncio
import logging
import os
import subprocess
import sys
from collections.abc import Sequence

log = logging.getLogger("checkpointd")


async def run_console(flags: Sequence[str]) -> None:
    """Runs `checkpointd console` until it is cancelled, and starts it again if it ends."""
    command = [sys.executable, "-P", "-m", "checkpointd._console.command", *flags]
    # A client would take the server's key for its own, and the console has no use for the database's password.
    env = {name: value for name, value in os.environ.items() if not name.startswith("CHECKPOINTD_")}
    pipe = subprocess.PIPE
    while True:
        # Its input ends with this process, however that ends. In a session of its own, Ctrl-C does not reach it first.
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, text=True, start_new_session=True) as child:
            assert child.stdout
            try:
                while line := await asyncio.to_thread(child.stdout.readline):
                    log.info("%s", line.strip())
            finally:
                child.kill()
        log.error("the console has ended, and starts again", extra={"status": child.returncode})
        await asyncio.sleep(2)
