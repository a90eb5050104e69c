"""A process that approves what it is told to: `python -m tests.saver.claimant ADDRESS`.

For each line with a thread id, a revision and a kind of pause it resumes that state, and prints what came of it.
"""

import json
import sys

from langgraph.types import Command, interrupt

from checkpointd import ConflictError
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import call, chain, thread

PAUSES = ["breakpoint", "interrupt", "subgraph"]


def payment(saver, pause, pay):
    def node(_):
        if pause != "breakpoint":
            interrupt("pay?")
        pay()
        return {"log": ["paid"]}

    step = chain(None, pay=node) if pause == "subgraph" else node
    return chain(saver, pay=step, interrupt_before=["pay"] * (pause == "breakpoint"))


def approval(pause):
    return None if pause == "breakpoint" else Command(resume=True)


def pay_when_told():
    print("paying", flush=True)
    sys.stdin.readline()


if __name__ == "__main__":
    saver = RemoteSaver(sys.argv[1])
    print("ready", flush=True)
    while line := sys.stdin.readline():
        ids, revision, pause, is_async = json.loads(line)
        shown = saver.expect(thread(**ids), revision=revision)
        try:
            call(payment(saver, pause, pay_when_told), "invoke", is_async, approval(pause), shown)
            print("done", flush=True)
        except ConflictError:
            print("refused", flush=True)
