"""`checkpointd upgrade`, and what running replicas make of it."""

import asyncio
import itertools
import signal
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

from checkpointd import Client
from checkpointd_server.stores.base import FORMAT
from tests.compatibility.generate import call
from tests.compatibility.release import CURRENT, output_of
from tests.compatibility.stored import check_answers, restore
from tests.support.daemons import wait_for
from tests.support.servers import CHECKPOINTD, ServerProcess
from tests.support.stores import Remote, opened, upgrade_as_a_later_release


def start_upgrade(url):
    command = [CHECKPOINTD, "upgrade", "--store", url]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def format_of(url):
    async def read():
        async with opened(url) as store:
            return store.opened_format

    return asyncio.run(read())


def test_an_upgrade_that_is_killed_at_any_line_and_then_run_four_times_at_once_loses_nothing(database):
    url = restore(database, "0.1.0")
    command = [sys.executable, Path(__file__).with_name("killed_upgrade.py"), url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as killer:

        def kill_at(line):
            print(line, file=killer.stdin, flush=True)
            assert int(killer.stdout.readline()) == -signal.SIGKILL
            return format_of(url)

        committed = next(line for line in itertools.count(1) if kill_at(line) == FORMAT)
        assert committed > 3
        with ServerProcess(url) as server:
            check_answers(server.address, database, "0.1.0")
        # A kill just after a command is sent races with it, so one line can go either way.
        for line in reversed(range(1, committed)):
            restore(database, "0.1.0")
            if kill_at(line) == 1:
                break

    outputs = [output_of(process) for process in [start_upgrade(url) for _ in range(4)]]
    assert "upgraded from format 1 to 2\n" in outputs
    assert output_of(start_upgrade(url)) == "already at format 2\n"
    with ServerProcess(url) as server:
        assert "checkpointd upgrade" not in server.log
        check_answers(server.address, database, "0.1.0")


def test_a_replica_of_the_first_release_that_is_left_running_damages_nothing(old, store_url):
    # It would trim and expire whatever it could read.
    harsh = ("--keep-last", "1", "--ttl", "1s", "--sweep-interval", "0.1s")
    with (
        old.serve(store_url, *harsh) as left,
        CURRENT.serve(store_url, "--sweep-interval", "1h") as new,
        Client(new.address) as client,
    ):
        kept = {"retention": {"ttl": "0s", "keep_last": 0}}
        call(
            left.address, "Put", {"thread_id": "t", "checkpoint": {}, "changes": kept}
        )  # It now has the header cached.
        output_of(start_upgrade(store_url))
        wait_for(lambda: "upgraded to format 2" in new.log, "the new replica to notice")
        for number in range(3):
            client.put("t", {"number": number})
        client.tag("t", "kept")
        client.hold("t", "case 77")
        call(new.address, "AcquireLease", {"thread_id": "t", "lease_id": "its end makes a sweep due", "ttl": "0.1s"})
        wait_for(lambda: "upgrade checkpointd" in left.log, "the old sweeper to meet the thread")
        before = [call(new.address, method, {"thread_id": "t"}) for method in ("List", "ListThreads")]

        for method, fields in [
            ("Put", {"checkpoint": {}}),
            ("PutWrites", {"writes": [{"checkpoint_id": "c", "writes": [{"key": "k", "value": {"json": "1"}}]}]}),
            ("UpdateThread", {"reset_retention": True}),
            ("Prune", {"keep_last": 1}),
            ("Release", {}),
            ("Fork", {"target_thread_id": "copy"}),
            ("AcquireLease", {"lease_id": "lease", "ttl": "60s"}),
            ("RecordIntent", {"key": "charge"}),
            ("Delete", {}),
            ("Get", {}),
        ]:
            with pytest.raises(grpc.RpcError, match="upgrade checkpointd"):
                call(left.address, method, {"thread_id": "t", **fields})
        assert [call(new.address, method, {"thread_id": "t"}) for method in ("List", "ListThreads")] == before
        assert len(before[0]["checkpoints"]) == 4
        assert client.get_thread("t").hold and client.get_thread("t").tags

    with pytest.raises(RuntimeError, match="has format 2, and this release reads up to 1"):
        old.serve(store_url)


async def test_a_running_replica_stops_serving_a_store_of_a_later_format(store_url):
    with ServerProcess(store_url) as server:
        async with Remote(server) as remote:
            await remote.put("t", b"kept")
            await upgrade_as_a_later_release(store_url)
            await remote.wait_for_health("NOT_SERVING")
            for attempt in (remote.put, remote.get, remote.delete):
                with pytest.raises(grpc.aio.AioRpcError, match="upgrade checkpointd on this replica"):
                    await attempt("t")


def test_serve_can_upgrade_the_store_as_it_starts(database_of):
    url = restore(database_of("sqlite"), "0.1.0")
    with ServerProcess(url, "--upgrade") as server:
        check_answers(server.address, database_of("sqlite"), "0.1.0")
    assert format_of(url) == FORMAT


def test_a_mistyped_store_is_not_created_and_called_upgraded(store_url):
    for _ in range(2):
        _, errors = start_upgrade(store_url).communicate()
        assert "there is no store in" in errors
