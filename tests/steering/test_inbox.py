"""Agents in Python, JavaScript and Spring AI Alibaba share one inbox. Each is a process of its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from checkpointd import Client, ConflictError
from tests.steering.agents import RUNTIMES, refund_agent
from tests.support.newer import needs_newer

AMOUNTS = {"ada": 5, "bea": 7}


def questions(client, labels, count):
    seen = {}
    for row in client.watch_threads(labels=labels, status="interrupted"):
        seen[row.id] = (row, *client.interrupts(row.id))
        if len(seen) == count:
            return seen
    return seen


def answer_at_once(client, row, question):
    """Gives whose answer was stored, and what the other was told."""

    def answer(name):
        edited = "editedAction" if "actionRequests" in question.value else "edited_action"
        decision = {"type": "edit", edited: {"name": "refund", "args": {"amount": AMOUNTS[name]}}}
        client.answer(row.id, question.id, {"decisions": [decision]}, by=name)

    with ThreadPoolExecutor(2) as pool:
        errors = {name: future.exception() for name, future in [(one, pool.submit(answer, one)) for one in AMOUNTS]}
    [first] = [name for name, error in errors.items() if error is None]
    [refusal] = filter(None, errors.values())
    return first, refusal


@needs_newer
def test_staff_answer_the_agents_of_three_runtimes_in_one_inbox_and_each_resumes_once(sqlite_server, thread_id):
    inbox = {"inbox": thread_id}
    threads = {f"{thread_id}-{runtime}": runtime for runtime in RUNTIMES}
    with ThreadPoolExecutor(1) as pool, Client(sqlite_server.address) as client, ExitStack() as stack:
        watching = pool.submit(questions, client, inbox, len(threads))
        agents = {
            name: stack.enter_context(refund_agent(runtime, sqlite_server.address, name, thread_id))
            for name, runtime in threads.items()
        }
        asked = watching.result(timeout=180)

        python, js, java = (asked[name][1].value for name in threads)
        assert python["action_requests"][0]["args"] == js["actionRequests"][0]["args"] == {"amount": 20}
        [call] = java["tool_feedbacks"]
        assert (call["id"], call["name"], call["arguments"]) == ("call-1", "refund", {"amount": 20})
        assert "It moves money" in call["description"]
        assert [row.preview for row in client.list_threads(labels=inbox)] == ["refund"] * 3

        for name, agent in agents.items():
            first, refusal = answer_at_once(client, *asked[name])
            assert isinstance(refusal, ConflictError) and first in str(refusal)
            lines = agent.communicate(timeout=120)[0].splitlines()
            assert [line for line in lines if line.startswith("refunded")] == [f"refunded {AMOUNTS[first]}"]
            assert agent.returncode == 0

        rows = client.list_threads(labels=inbox | {"user_id": "u7"})
        assert [(row.id, row.status, row.preview) for row in rows] == [
            (name, "finished", "Done") for name in reversed(threads)
        ]
