"""The real nginx in front of the server: with the recipe of docs/recipes.md, and with its own defaults."""

import os
import re
import subprocess
from contextlib import closing, contextmanager

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from checkpointd import Client, LimitExceededError
from tests.support.daemons import Daemon, wait_for
from tests.support.pages import ROOT, recipe
from tests.support.programs import program
from tests.support.servers import CHECKPOINTD

MAIN = """
daemon off; master_process off; pid {folder}/pid; error_log stderr;
user root;  # It changes no user without a master process, but the default's group is missing on Debian.
events {{}}
http {{
    {temporary}
    log_format calls "$uri $status";
    access_log {folder}/calls calls;
    {defaults}
    {server}
}}
"""
TYPESCRIPT = """
const client = new (require("checkpointd").Client)(process.argv[1]);
client.put(process.argv[2], { data: new Uint8Array(require("node:crypto").randomBytes(2e6)) }).then(
  async () => console.log((await client.get(process.argv[2])).values.data.length),
  (error) => console.log(String(error)),
);
"""


@contextmanager
def nginx(server, *, is_tuned, defaults=""):
    (block,) = recipe("nginx", "nginx")
    with closing(Daemon()) as daemon:
        block = block.replace("127.0.0.1:7733", server.address).replace("127.0.0.1:7700", daemon.address)
        block = block if is_tuned else re.sub(".*# The default.*", "", block)
        kinds = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
        temporary = " ".join(f"{kind}_temp_path {daemon.folder}/{kind};" for kind in kinds)
        config = daemon.folder / "nginx.conf"
        config.write_text(MAIN.format(folder=daemon.folder, temporary=temporary, defaults=defaults, server=block))
        daemon.command = [program("nginx"), "-e", "stderr", "-c", config]
        daemon.start()
        yield daemon


def statuses(proxy, method):
    return re.findall(rf"/{method} (\d+)", (proxy.folder / "calls").read_text())


def put_in_typescript(address, thread_id):
    command = ["node", "-e", TYPESCRIPT, address, thread_id]
    return subprocess.check_output(command, cwd=ROOT / "client/typescript", text=True, timeout=90)


def test_with_its_defaults_a_large_put_is_refused_once_and_told_why(sqlite_server, thread_id):
    with nginx(sqlite_server, is_tuned=False) as proxy, Client(proxy.address) as client:
        for size in (1_100_000, 2_000_000, 20_000_000):
            with pytest.raises(LimitExceededError, match=r"nothing was stored.*client_max_body_size"):
                client.put(thread_id, {"data": os.urandom(size)})
        assert re.match("LimitExceededError: .*client_max_body_size", put_in_typescript(proxy.address, thread_id))

        assert client.get(thread_id) is None
        wait_for(lambda: len(statuses(proxy, "Put")) >= 4, "nginx to log the calls")
        assert statuses(proxy, "Put") == ["413"] * 4


@pytest.mark.parametrize("is_tuned", [False, True], ids=["defaults", "recipe"])
def test_small_puts_are_each_stored_once_and_with_the_recipe_keep_their_stream(sqlite_server, thread_id, is_tuned):
    with nginx(sqlite_server, is_tuned=is_tuned) as proxy, Client(proxy.address) as client:
        for _ in range(15):
            client.put(thread_id, {"data": os.urandom(200_000)})

        assert client.get_thread(thread_id).checkpoint_count == 15
        assert bool(statuses(proxy, "Put")) != is_tuned


def test_with_the_recipe_large_threads_are_written_exported_and_imported(sqlite_server, thread_id, tmp_path):
    values, archive = {"data": os.urandom(6_000_000)}, tmp_path / "archive"
    with nginx(sqlite_server, is_tuned=True) as proxy, Client(proxy.address) as client:

        def command(*arguments):
            subprocess.run([CHECKPOINTD, *arguments, "--address", proxy.address], check=True, timeout=90)

        client.put(thread_id, values, labels={"test": thread_id})
        command("export", archive, "--label", f"test={thread_id}")
        client.delete(thread_id)
        command("import", archive)

        assert client.get(thread_id).values == values
        assert put_in_typescript(proxy.address, thread_id) == "2000000\n"


def test_with_the_recipe_a_silent_stream_outlasts_the_default_timeout(sqlite_server):
    """That default is cut from a minute to a second here."""

    @contextmanager
    def watching(is_tuned):
        with (
            nginx(sqlite_server, is_tuned=is_tuned, defaults="grpc_read_timeout 1s;") as proxy,
            grpc.insecure_channel(proxy.address, [("grpc.enable_http_proxy", 0)]) as channel,
        ):
            stream = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest(), timeout=90)
            assert next(stream).status == health_pb2.HealthCheckResponse.SERVING
            yield stream

    with watching(is_tuned=True) as kept, watching(is_tuned=False) as cut:
        with pytest.raises(grpc.RpcError):
            next(cut)
        assert kept.is_active()
