"""The Java client on a server of release 0.1.0."""

import subprocess

import pytest

from tests.compatibility.release import first_release
from tests.java.projects import jvm


@pytest.mark.full
def test_a_described_graph_runs_and_each_new_call_says_that_it_needs_a_newer_server(tmp_path):
    with first_release().serve(f"sqlite:///{tmp_path}/store.db") as server:
        probe = [*jvm("langgraph4j", "testing.OldServerProbe"), "io.github.checkpointd.langgraph4j.LangGraph4jGraphs"]
        ran, *refusals = subprocess.check_output([*probe, server.address], text=True, timeout=120).splitlines()
    assert ran == "[prepare, review, write]"
    assert refusals and [line for line in refusals if "newer server" not in line] == []
