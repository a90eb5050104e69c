"""Threads that are large, or that stay in use for long."""

import asyncio
import os
import threading
import time
from unittest import mock

from checkpointd.langgraph import RemoteSaver
from checkpointd.testing import serve
from checkpointd_server.engine.values.write import ValueWriter
from tests.saver.graphs import chain, delta_log, says, thread


def test_a_delta_thread_kept_in_use_for_three_ttls_loses_no_ancestor(sqlite_server, config):
    ttl, turns = 4, 0
    with RemoteSaver(sqlite_server.address, ttl=ttl) as saver, RemoteSaver(sqlite_server.address) as cold:
        graph, until = chain(saver, delta_log(), node=says("a")), time.monotonic() + 3 * ttl
        while time.monotonic() < until:
            graph.invoke({"log": []}, config)
            turns += 1
            time.sleep(0.3)
        assert chain(cold, delta_log(), node=says("a")).get_state(config).values == {"log": ["a"] * turns}


async def test_fifty_threads_finish_while_a_save_of_100_mb_cannot():
    """The server is held at the large save's first commit, so the order does not depend on speed."""
    take, reached, go_on = ValueWriter.next_batch, threading.Event(), threading.Event()

    async def held_take(values, codec):
        while values.log_end > 10**7 and not go_on.is_set():
            reached.set()
            await asyncio.sleep(0.01)
        return await take(values, codec)

    with (
        mock.patch.object(ValueWriter, "next_batch", held_take),
        serve() as address,
        RemoteSaver(address, timeout=200) as saver,
    ):
        value = os.urandom(100_000_000)
        large = asyncio.create_task(chain(saver, node=says(value)).ainvoke({"log": []}, thread("large")))
        try:
            assert await asyncio.to_thread(reached.wait, 120)
            others = await chain(saver, node=says("a")).abatch([{"log": []}] * 50, [thread(n) for n in range(50)])
            assert not large.done()
        finally:
            go_on.set()
        assert others == [{"log": ["a"]}] * 50
        assert (await large)["log"] == [value]
