"""The recipes of docs/recipes.md for LangChain's agents, and for their host."""

import os
import shlex
import shutil
import subprocess
import sys

import httpx
import pytest

from checkpointd import Client, ConflictError
from tests.recipes.scripted import calling, scripted
from tests.support.daemons import wait_for
from tests.support.newer import needs_newer
from tests.support.pages import ROOT, promised_output, recipe
from tests.support.servers import free_port

UV = ROOT / ".tools/uv/bin/uv"
OFFLINE = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true", "LANGSMITH_TRACING": "false"}
AGENT = """
from langchain.agents import create_agent
from scripted import scripted

agent = create_agent(scripted("Hello", "Hello again"))
"""


@pytest.fixture
def follow(sqlite_server, capsys):
    """Runs a recipe with a model, checks what it prints, and gives its variables."""

    def followed(heading, model):
        (code,), names = recipe(heading, "python"), {"model": model}
        exec(code.replace("127.0.0.1:7733", sqlite_server.address), names)
        assert capsys.readouterr().out.splitlines() == promised_output(code)
        return names

    return followed


def test_an_agent_waits_for_its_approval_and_takes_only_one(follow):
    names = follow("An agent that asks for approval", scripted(calling("refund", order=7), "Done"))
    with names["saver"] as saver, pytest.raises(ConflictError):
        second = names["Command"](resume={"decisions": [{"type": "reject"}]})
        names["agent"].invoke(second, saver.expect(names["paused"].config))


@needs_newer
def test_a_deep_agent_keeps_its_files_and_messages_while_its_history_is_pruned(follow, sqlite_server):
    write, read = (
        calling("write_file", file_path="/plan.md", content="Ask Ada"),
        calling("read_file", file_path="/plan.md"),
    )
    names = follow("Deep Agents", scripted(write, "Written", read, "Read"))
    with names["agent"].checkpointer, Client(sqlite_server.address) as client:
        client.prune("research-1", keep_last=2)
        messages = names["agent"].get_state(names["config"]).values["messages"]
    assert [message.type for message in messages] == ["human", "ai", "tool", "ai"] * 2
    assert "Ask Ada" in messages[-2].content


@pytest.mark.full
def test_langgraph_dev_keeps_its_checkpoints_here(sqlite_server, tmp_path):
    """The host has an environment of its own, because it pins older releases of gRPC and protobuf."""
    programs, project, port = tmp_path / "venv/bin", tmp_path / "project", free_port()
    subprocess.run([UV, "venv", "--python", sys.executable, programs.parent], check=True)
    packages = ["langgraph-cli[inmem]", "langchain", f"{ROOT}[langgraph]"]
    subprocess.run([UV, "pip", "install", "--python", programs / "python", *packages], check=True)
    (saver,), (settings,), (command,) = (recipe("langgraph.json", language) for language in ("python", "json", "sh"))
    project.mkdir()
    (project / "saver.py").write_text(saver.replace("127.0.0.1:7733", sqlite_server.address))
    (project / "langgraph.json").write_text(settings)
    (project / "agent.py").write_text(AGENT)
    shutil.copy(ROOT / "tests/recipes/scripted.py", project)

    # It inherits no variable, since one with an API key would make it report to its makers.
    env = OFFLINE | {"PATH": f"{programs}{os.pathsep}{os.defpath}", "HOME": str(tmp_path)}
    command = [*shlex.split(command.replace("2024", str(port))), "--no-reload"]
    with (
        subprocess.Popen(command, cwd=project, env=env) as host,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as api,
    ):
        try:
            wait_for(lambda: host.poll() is not None or api.get("/ok").is_success, "the host", errors=httpx.HTTPError)
            thread_id = api.post("/threads", json={}).json()["thread_id"]
            for text in ("Hi", "Hi again"):
                run = {"assistant_id": "agent", "input": {"messages": text}}
                answer = api.post(f"/threads/{thread_id}/runs/wait", json=run).json()
        finally:
            host.kill()
    with Client(sqlite_server.address) as client:
        for messages in (answer["messages"], client.get(thread_id).values["messages"]):
            assert [message["content"] for message in messages] == ["Hi", "Hello", "Hi again", "Hello again"]
