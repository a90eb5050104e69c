"""A paused run outlives its process and its server."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from langgraph.errors import EmptyInputError
from langgraph.types import Command

from checkpointd.langgraph import RemoteSaver
from tests.saver import programs
from tests.saver.graphs import every_store, thread
from tests.support.servers import ServerProcess

RESULT = "draft for ticket-42: approved"


@pytest.fixture
def notes(tmp_path):
    return tmp_path / "calls.txt"


@pytest.fixture
def after_the_kill(store_url, thread_id, notes):
    """Runs a program until it pauses, kills it and the server, and gives its graph on a new server."""

    def pause_and_kill(name):
        command = [sys.executable, "-m", programs.__name__, name, server.address, thread_id, notes]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes) as process:
            said = process.stdout.readline()
            process.kill()
            server.kill()
        assert (said, process.returncode, server.process.returncode) == ("paused\n", -signal.SIGKILL, -signal.SIGKILL)
        server.start()
        return programs.PROGRAMS[name][0](saver, programs.noting(notes))

    with ServerProcess(store_url) as server, RemoteSaver(server.address) as saver:
        yield pause_and_kill


def test_an_approval_is_resumed_after_client_and_server_were_killed(after_the_kill, config, notes):
    graph = after_the_kill("approval")

    assert graph.invoke(None, config)["result"] == RESULT
    assert notes.read_text().splitlines() == ["prepare, after None", "review", "write"]


def test_an_agents_tool_runs_once_after_both_kills_and_a_fork_decides_otherwise(after_the_kill, thread_id, notes):
    agent, config = after_the_kill("agent"), thread(thread_id)
    paused, before = agent.get_state(config), list(agent.get_state_history(config))
    assert paused.interrupts[0].value["action_requests"][0]["args"] == {"order": 42}
    assert not notes.exists()

    approved = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)

    assert [one.content for one in approved["messages"]] == ["Refund order 42.", "", "paid back", "Done."]
    history = list(agent.get_state_history(config))
    assert [one.parent_config for one in history] == [*(one.config for one in history[1:]), None]
    assert [(one.config, one.values) for one in history[-len(before) :]] == [(b.config, b.values) for b in before]

    branch = agent.checkpointer.fork(paused.config, f"{thread_id}-rejected")
    assert agent.invoke(None, branch)["__interrupt__"][0].value == paused.interrupts[0].value
    rejected = agent.invoke(Command(resume={"decisions": [{"type": "reject"}]}), branch)

    assert rejected["messages"][-1].content == "I was not allowed to."
    assert notes.read_text() == "refund 42\n"
    assert list(agent.get_state_history(config)) == history


@every_store
class TestTheSecondCallOfAnApproval:
    @pytest.fixture(autouse=True)
    def pause(self, new_saver, config):
        programs.approval(new_saver(), lambda _: None).invoke({"ticket": "ticket-42"}, config)
        self.calls = []
        self.graph = programs.approval(new_saver(), self.calls.append)

    def test_a_resume_runs_the_rest_once(self, config):
        assert self.graph.invoke(None, config)["result"] == RESULT
        assert self.calls == ["review", "write"]

    def test_a_plain_call_starts_again_from_the_old_state(self, config):
        self.graph.invoke({"ticket": "ticket-43"}, config)

        assert self.calls == ["prepare, after draft for ticket-42"]
        assert self.graph.get_state(config).next == ("review",)

    def test_the_checkpoint_id_resumes_nothing_on_another_thread(self, client, config, thread_id):
        checkpoint_id = self.graph.get_state(config).config["configurable"]["checkpoint_id"]

        with pytest.raises(EmptyInputError):
            self.graph.invoke(None, thread(f"{thread_id}-unused", checkpoint_id=checkpoint_id))

        assert self.calls == []
        assert client.get_thread(f"{thread_id}-unused") is None
