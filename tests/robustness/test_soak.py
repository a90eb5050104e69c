"""Ten minutes of a steady, throttled load: `make soak`. This process is the client."""

import itertools
import statistics
import time

import psutil
import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from checkpointd import Client, ConflictError
from checkpointd.langgraph import RemoteSaver
from tests.support.servers import ServerProcess

MINUTES = 10
TURNS_A_SECOND = 8
TURNS_A_THREAD = 12
CACHE_BYTES = 1 << 20
"""Small, so that the clients' caches are full before the second minute ends."""


def chat(saver):
    def reply(state, config):
        note = saver.once(config, f"note-{len(state['messages'])}")(lambda key: key)()
        return {"messages": [AIMessage(note * 20)]}

    return StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(checkpointer=saver)


@pytest.mark.soak
@pytest.mark.timeout(60 * MINUTES + 300)
def test_memory_grows_by_under_a_tenth_after_the_second_minute(tmp_path):
    with (
        ServerProcess(f"sqlite:///{tmp_path}/soak.db", "--ttl", "30s", "--sweep-interval", "1s") as server,
        RemoteSaver(server.address, cache_bytes=CACHE_BYTES) as saver,
        Client(server.address, cache_bytes=CACHE_BYTES) as client,
    ):
        processes = {"server": psutil.Process(server.process.pid), "client": psutil.Process()}
        graph, samples, started = chat(saver), [], time.monotonic()
        for turn in itertools.count():
            if (now := time.monotonic() - started) > 60 * MINUTES:
                break
            thread = f"chat-{turn // TURNS_A_THREAD}"
            config = {"configurable": {"thread_id": thread}}
            with saver.lease(config):
                graph.invoke({"messages": [("user", f"question {turn} " * 50)]}, config)
            if turn % TURNS_A_THREAD == TURNS_A_THREAD - 1:
                client.fork(thread, f"{thread}-fork")
                assert len(list(client.list(f"{thread}-fork"))) == 3 * TURNS_A_THREAD
                with pytest.raises(ConflictError):
                    client.put(thread, {}, expected_revision=0)
                client.prune(thread, keep_last=1)
                client.delete(f"{thread}-fork")
            samples.append((now, {name: process.memory_info().rss for name, process in processes.items()}))
            time.sleep(max(0, now + 1 / TURNS_A_SECOND - (time.monotonic() - started)))

    def around(end, name):
        return statistics.median(sizes[name] for at, sizes in samples if end - 20 < at <= end)

    growth = {}
    for name in processes:
        sizes = [around(60 * minute, name) for minute in range(2, MINUTES + 1)]
        growth[name] = max(sizes) / sizes[0] - 1
        print(f"\n{name}, {turn} turns: {growth[name]:+.1%}; MB by minute: {[round(size / 1e6, 1) for size in sizes]}")
    assert max(growth.values()) < 0.1
