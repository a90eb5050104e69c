"""The same refund agent in three runtimes. Each waits for its answer, and then prints what it has refunded."""

import subprocess
import sys
from contextlib import contextmanager

from tests.java.projects import jvm
from tests.support.pages import ROOT

RUNTIMES = ("py", "js", "jvm")


@contextmanager
def refund_agent(runtime, address, thread_id, inbox):
    command = {
        "py": [sys.executable, ROOT / "tests/steering/agent.py"],
        "js": ["node", ROOT / "client/typescript/test/agent.mjs"],
        "jvm": jvm("spring-ai-alibaba", "alibaba.RefundAgent"),
    }[runtime]
    with subprocess.Popen([*command, address, thread_id, inbox], stdout=subprocess.PIPE, text=True) as agent:
        try:
            yield agent
        finally:
            agent.kill()
