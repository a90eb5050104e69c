"""The places where people run the client: forked workers, gevent, hosts that freeze it, and behind a proxy."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from checkpointd import AsyncClient, Client, UnavailableError
from checkpointd._transport.endpoint import is_local
from tests.support.relay import Relay

HEAD = """
import os, signal, subprocess, sys, time
from checkpointd import CheckpointdError, Client

address, thread_id, *flags = sys.argv[1:]
"""
FORKS = """
clients = []
for number in range(12):
    clients.append(client := Client(address))
    client.put(thread_id, {})
    if number % 3 == 0:
        client.close()
    if not (pid := os.fork()):
        signal.alarm(30)
        for one in (client, Client(address)):
            try:
                one.get(thread_id)
                sys.exit("the call was not refused")
            except CheckpointdError as error:
                assert "post_worker_init" in str(error)
        if number % 2:
            client.close()
        clients.clear()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0
print(clients[1].get_thread(thread_id).checkpoint_count)
"""
SHELL_TOOL = """
clients = []
for _ in range(20):
    clients.append(Client(address))
    clients[-1].put(thread_id, {})
    ran = subprocess.run("echo ok $GRPC_ENABLE_FORK_SUPPORT", shell=True, preexec_fn=os.setsid, capture_output=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, b"ok\\n", b""), ran
"""
PATCH = """
import gevent.monkey
gevent.monkey.patch_all()
"""
GREENLETS = """
from checkpointd._transport import pipeline

pipeline._IDLE_SECONDS = pipeline._LIFE_SECONDS = 600  # As on a busy client, no stream gives its thread back.

def work(client, number):
    with client.lease(f"{thread_id}-{number}"):
        for size in (10, 300_000):
            client.put(f"{thread_id}-{number}", {"x": bytes(size)})
    return len(list(client.list(f"{thread_id}-{number}")))

jobs = [gevent.spawn(work, client, number) for number, client in enumerate(clients * 2)]
print({job.get() for job in jobs})
"""
MANY_CLIENTS = "clients = [Client(address) for _ in range(15)]\n"
FROZEN = """
client = Client(address, timeout=1.5)
client.get(thread_id)
print("ready", flush=True)
input()
if "long" in flags:  # By the wall clock, the freeze is 10 minutes longer.
    now, deadline = time.time, time.monotonic() + 1.5
    time.time = lambda: now() + (600 if time.monotonic() > deadline else 0)
try:
    client.put(thread_id, {"x": os.urandom(int(flags[0])), "z": "the reply is lost"}, expected_revision=0)
    print("stored")
except CheckpointdError as error:
    print(type(error).__name__)
"""


@pytest.fixture
def run(sqlite_server, thread_id):
    def ran(source):
        command = [sys.executable, "-c", source, sqlite_server.address, thread_id]
        env = {name: value for name, value in os.environ.items() if not name.startswith("GRPC_")}
        done = subprocess.run(command, capture_output=True, text=True, timeout=90, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return ran


def test_a_worker_forked_after_a_call_is_told_why_it_cannot_call_and_ends_without_harm(run):
    assert run(HEAD + FORKS) == "12\n"


def test_a_child_with_a_preexec_fn_runs_clean(run):
    run(HEAD + SHELL_TOOL)


@pytest.mark.parametrize(
    "start", [PATCH + HEAD + MANY_CLIENTS, HEAD + MANY_CLIENTS + PATCH], ids=["patched first", "patched later"]
)
def test_greenlets_share_clients_also_more_than_gevent_has_threads(run, start):
    assert run(start + GREENLETS) == "{2}\n"


@pytest.mark.parametrize(
    ("flags", "outcome"),
    [
        (["10"], "stored"),
        pytest.param(["500000"], "stored", marks=pytest.mark.full),
        (["10", "long"], "OutcomeUnknownError"),
    ],
    ids=["pipelined", "unary", "for 10 minutes"],
)
async def test_a_write_that_is_frozen_past_its_timeout_is_tried_again_while_that_is_safe(
    sqlite_server, thread_id, flags, outcome
):
    async with Relay(f"grpc://{sqlite_server.address}") as relay, AsyncClient(sqlite_server.address) as direct:
        command = [sys.executable, "-c", HEAD + FROZEN, relay.url.removeprefix("grpc://"), thread_id, *flags]
        writer = await asyncio.create_subprocess_exec(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            assert await writer.stdout.readline() == b"ready\n"
            relay.lose_replies(after=b"the reply is lost")
            writer.stdin.write(b"\n")
            while not await direct.get_thread(thread_id):
                await asyncio.sleep(0.01)
            writer.send_signal(signal.SIGSTOP)
            relay.cut()
            await asyncio.sleep(2.2)
            writer.send_signal(signal.SIGCONT)

            assert await writer.stdout.read() == f"{outcome}\n".encode()
            assert (await direct.get_thread(thread_id)).checkpoint_count == 1
        finally:
            with suppress(ProcessLookupError):
                writer.kill()
            await writer.wait()


def test_a_proxy_gets_the_calls_to_other_hosts_and_none_to_this_one(sqlite_server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("grpc_proxy", "no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for address in (sqlite_server.address, sqlite_server.address.replace("127.0.0.1", "localhost")):
            with Client(address) as client:
                assert client.get("absent") is None

        with Client("checkpointd.test:7733", timeout=0.2) as client:
            with pytest.raises(UnavailableError):
                client.get("absent")
            proxy.settimeout(60)
            with proxy.accept()[0] as asked:
                assert asked.recv(100).startswith(b"CONNECT checkpointd.test:7733 ")


def test_each_spelling_of_this_machine_is_local_and_no_look_alike_is():
    local = ["127.9.0.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0", "LocalHost.", "a.localhost"]
    remote = ["128.0.0.1", "[::2]", "127.0.0.1.test", "localhost.test", "notlocalhost"]
    assert [host for host in local + remote if is_local(f"{host}:1")] == local


async def test_a_client_in_use_can_be_pickled_and_its_copy_has_its_own_connection(sqlite_server, thread_id):
    with Client(sqlite_server.address) as client:
        client.put(thread_id, {"n": 1})
        pickled = pickle.dumps([client, AsyncClient(sqlite_server.address)])
    blocking, awaiting = pickle.loads(pickled)
    with blocking:
        async with awaiting:
            assert blocking.get(thread_id).values == (await awaiting.get(thread_id)).values == {"n": 1}


def test_a_pickle_holds_a_token_only_if_it_was_an_argument(monkeypatch):
    monkeypatch.setenv("CHECKPOINTD_TOKEN", "of-the-sender")
    pickles = [pickle.dumps(Client(**options)) for options in ({}, {"token": "given"})]
    monkeypatch.setenv("CHECKPOINTD_TOKEN", "of-the-receiver")

    assert not any(b"of-the-sender" in one for one in pickles)
    tokens = [pickle.loads(one)._session.connection.endpoint.metadata[0][1] for one in pickles]
    assert tokens == ["Bearer of-the-receiver", "Bearer given"]
