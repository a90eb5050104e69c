"""`killed_upgrade.py URL`: for each number on its input, runs `checkpointd upgrade` and kills it at that line.

The lines are those that the stores run from the start of the migration. It answers with the exit code.
"""

import itertools
import os
import signal
import sys
import threading

import checkpointd_server.cli
from checkpointd_server.stores import mongo, postgres, redis, sqlite  # noqa: F401 (loaded once, for all the children)


def upgrade_until(url, last_line):
    lines, has_begun = itertools.count(1), False

    def trace(frame, event, _):
        nonlocal has_begun
        if not frame.f_globals["__name__"].startswith("checkpointd_server.stores"):
            return None
        has_begun = has_begun or frame.f_code.co_name == "migrate"
        if has_begun and event == "line" and next(lines) == last_line:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    threading.settrace(trace)
    sys.settrace(trace)
    checkpointd_server.cli.upgrade(["--store", url])


if __name__ == "__main__":
    while line := sys.stdin.readline():
        if not (child := os.fork()):
            os.dup2(2, 1)
            upgrade_until(sys.argv[1], int(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
