"""One refund, whenever the process dies and however many people approve."""

import json
import select
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from checkpointd.langgraph import RemoteSaver
from tests.leases import approver


class RefundService(BaseHTTPRequestHandler):
    """It pays for each POST, even with a key that it has seen. A GET tells what a key was paid."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.paid.append(self.path)
        self.server.may_answer.wait(120)
        self.do_GET()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"refunded" if self.path in self.server.paid else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), RefundService) as service:
        service.paid, service.may_answer = [], threading.Event()
        service.may_answer.set()
        service.url = f"http://127.0.0.1:{service.server_port}"
        threading.Thread(target=service.serve_forever, args=[0.02], daemon=True).start()
        yield service
        service.may_answer.set()
        service.shutdown()


@pytest.fixture(scope="session")
def approvers():
    command, pipes = [sys.executable, approver.__file__], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        pair = [stack.enter_context(subprocess.Popen(command, text=True, bufsize=1, **pipes)) for _ in range(2)]
        assert [answer_of(one) for one in pair] == ["ready", "ready"]
        yield pair


def answer_of(process):
    return process.stdout.readline().strip()


@pytest.fixture
def approve(server, service, thread_id):
    """Of a thread that waits for approval, and which must end with its one refund."""
    config = {"configurable": {"thread_id": thread_id}}

    def approve(process, **options):
        print(
            json.dumps({"address": server.address, "service": service.url, "thread": thread_id, **options}),
            file=process.stdin,
        )

    with RemoteSaver(server.address) as saver:
        graph = approver.build(saver, service.url)
        graph.invoke({"order": "A-17"}, config)
        yield approve
        assert graph.get_state(config).values == {"order": "A-17", "refund": "refunded"}


@pytest.mark.parametrize(("point", "paid"), [("before the call", 0), ("after the call", 1), ("after the receipt", 1)])
def test_a_process_killed_around_the_call_refunds_once(approvers, approve, service, point, paid):
    approve(approvers[0], die=point)
    assert answer_of(approvers[0]) == "exit -9"
    assert len(service.paid) == paid
    approve(approvers[1], wait=120)  # for the dead holder's lease to run out
    assert answer_of(approvers[1]) == "refunded"
    assert len(service.paid) == 1


def test_of_two_approvers_at_once_one_is_refused(approvers, approve, service):
    service.may_answer.clear()
    for process in approvers:
        approve(process)
    select.select([process.stdout for process in approvers], [], [], 120)  # the winner is held up in its call
    service.may_answer.set()
    assert sorted(map(answer_of, approvers)) == ["busy", "refunded"]
    assert len(service.paid) == 1


def test_two_approvers_that_wait_their_turn_refund_once(approvers, approve, service):
    for process in approvers:
        approve(process, wait=120)
    assert list(map(answer_of, approvers)) == ["refunded", "refunded"]
    assert len(service.paid) == 1
