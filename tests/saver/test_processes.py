"""One saver among threads, event loops and processes."""

import asyncio
import copy
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from checkpointd import Client, UnavailableError
from checkpointd._transport.connection import Connection
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import PATIENCE, blocking_and_async, call, chain, put, says, thread
from tests.support.newer import needs_newer
from tests.support.servers import free_port

PRE_FORKING = """
import os, sys
from checkpointd import CheckpointdError
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import chain, says, thread

graph = chain(RemoteSaver(sys.argv[1]), node=says("a"))

def serve():
    try:
        print(len(graph.invoke({"log": []}, thread(sys.argv[2]))["log"]), flush=True)
    except CheckpointdError as error:
        print(error, flush=True)

def worker():
    if pid := os.fork():
        return os.waitpid(pid, 0)
    serve()
    os._exit(0)

worker(), worker(), serve(), worker(), serve()
"""


@dataclass
class Allowed:
    n: int


@dataclass
class Forbidden:
    n: int


def test_one_saver_serves_blocking_calls_and_any_loop(saver, config):
    graph = chain(saver, node=says("a"))

    async def blocking_call_inside_a_loop():
        return graph.get_state(config)

    graph.invoke({"log": []}, config)
    for _ in range(2):
        asyncio.run(graph.ainvoke({"log": []}, config))

    assert asyncio.run(blocking_call_inside_a_loop()).values["log"] == ["a"] * 3


def test_a_saver_made_before_a_fork_works_and_one_used_before_it_says_why_not(address, thread_id):
    command = [sys.executable, "-c", PRE_FORKING, address, thread_id]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True, timeout=2 * PATIENCE)

    *before, refusal, after = output.splitlines()

    assert (before, after) == (["1", "2", "3"], "4")
    assert "forked after its parent had used checkpointd" in refusal


def test_a_pickled_saver_keeps_its_options_and_has_its_own_connection(address, thread_id):
    config = thread(thread_id, user="u7")
    with RemoteSaver(address, labels=["user"]) as saver:
        chain(saver, node=says("a")).invoke({"log": []}, thread(thread_id))
        pickled = pickle.dumps(saver)
        assert vars(copy.copy(saver)) == vars(saver)

    with pickle.loads(pickled) as saver, Client(address) as client:
        assert chain(saver, node=says("b")).invoke({"log": []}, config) == {"log": ["a", "b"]}
        assert client.get_thread(thread_id).labels == {"user": "u7"}


@needs_newer
def test_a_pickled_saver_keeps_its_allow_list(address, config):
    serde = JsonPlusSerializer(allowed_msgpack_modules=[Allowed])
    with pickle.loads(pickle.dumps(RemoteSaver(address, serde=serde))) as saver:
        head = put(saver, config, {"x": [Allowed(1), Forbidden(2)]})
        assert saver.get_tuple(head).checkpoint["channel_values"]["x"] == [Allowed(1), {"n": 2}]


async def test_a_half_read_history_holds_nothing_up(saver, config):
    head = config
    for number in range(120):  # more than a page
        head = put(saver, head, {"x": number})
    blocking, awaiting = saver.list(config), saver.alist(config)
    next(blocking), await anext(awaiting)

    put(saver, head, {"x": "later"})

    assert [one.checkpoint["channel_values"]["x"] for one in blocking] == list(range(118, -1, -1))
    await saver.adelete_thread(config["configurable"]["thread_id"])
    assert await saver.aget_tuple(config) is None


def test_a_stalled_save_holds_up_no_other_thread(saver, config, thread_id, monkeypatch):
    stalled, go_on, send = threading.Event(), Future(), Connection.call

    def stall(connection, method, request, *rest, **options):
        if method == "Get" or request.thread_id != thread_id or go_on.done():
            return send(connection, method, request, *rest, **options)
        answer = Future()
        go_on.add_done_callback(
            lambda _: send(connection, method, request).add_done_callback(lambda sent: answer.set_result(sent.result()))
        )
        stalled.set()
        return answer

    monkeypatch.setattr(Connection, "call", stall)
    graph = chain(saver, node=says("a"))

    with ThreadPoolExecutor() as pool:
        slow = pool.submit(graph.invoke, {"log": []}, config)
        try:
            assert stalled.wait(PATIENCE)
            others = asyncio.run(graph.abatch([{"log": []}] * 50, [thread(f"{thread_id}-{n}") for n in range(50)]))
            assert not slow.done()
        finally:
            go_on.set_result(None)

    assert [slow.result(), *others] == [{"log": ["a"]}] * 51


@pytest.mark.parametrize("then", ["nothing", "a blocking read", "a cancellation"])
async def test_writes_that_wait_behind_a_checkpoint_are_sent_whatever_follows(
    saver, new_saver, config, monkeypatch, then
):
    head, go_on, send = put(saver, config, {}), Future(), Connection.call

    def stall(connection, method, request, *rest, **options):
        if method != "Put":
            return send(connection, method, request, *rest, **options)
        answer, sent = Future(), send(connection, method, request)
        go_on.add_done_callback(lambda _: answer.set_result(sent.result()))
        return answer

    monkeypatch.setattr(Connection, "call", stall)
    saving = asyncio.create_task(saver.aput(head, empty_checkpoint(), {}, {}))
    writing = asyncio.create_task(saver.aput_writes(head, [("log", "a")], "task"))
    for _ in range(10):
        await asyncio.sleep(0)
    if then == "a cancellation":
        writing.cancel()
    threading.Timer(0.05, go_on.set_result, [None]).start()
    if then == "a blocking read":
        assert saver.get_tuple(head).pending_writes == [("task", "log", "a")]
    await asyncio.wait([saving, writing])

    reader = new_saver()
    async with asyncio.timeout(PATIENCE):
        while not (found := (await reader.aget_tuple(head)).pending_writes):
            await asyncio.sleep(0.01)
    assert found == [("task", "log", "a")]


@blocking_and_async
def test_an_unreachable_server_is_an_error_and_never_an_empty_thread(config, is_async):
    ran = []
    with RemoteSaver(f"127.0.0.1:{free_port()}", timeout=0.2) as saver, pytest.raises(UnavailableError):
        call(chain(saver, node=ran.append), "invoke", is_async, {"log": []}, config)

    assert ran == []
