import subprocess
import time

import pytest

from checkpointd_server.errors import DataLossError, StartupError
from checkpointd_server.stores import open_store
from tests.support.clusters import RedisCluster, RedisSentinel
from tests.support.databases import Redis, ask_redis
from tests.support.programs import program
from tests.support.servers import ServerProcess, free_port
from tests.support.stores import Remote, new_thread, only, opened, records_of, write

pytestmark = only("redis")


async def test_a_policy_that_evicts_is_refused():
    with Redis("--maxmemory-policy", "allkeys-lru") as database, pytest.raises(StartupError, match="noeviction"):
        await open_store(database.url)


async def test_a_replica_is_refused():
    with Redis() as primary, Redis("--replicaof", "127.0.0.1", primary.daemons[0].port) as replica:  # noqa: SIM117
        with pytest.raises(StartupError, match="name its primary"):
            await open_store(replica.url)


@pytest.mark.parametrize("appendonly", ["yes", "no"])
async def test_start_up_warns_if_a_crash_would_lose_writes(caplog, appendonly):
    with Redis("--appendonly", appendonly) as database:
        async with opened(database.url):
            assert ("CONFIG SET appendonly yes" in caplog.text) == (appendonly == "no")


async def test_a_lost_key_is_an_error_and_not_an_empty_value():
    with Redis() as database:
        async with opened(database.url) as store:
            thread = (await write(store, new_thread(), puts={b"a": b"1"})).thread
            ask_redis(database.daemons[0], "DEL", *ask_redis(database.daemons[0], "KEYS", "*:records"))
            with pytest.raises(DataLossError):
                await records_of(store, thread)


async def test_tls_works_and_checks_the_certificate(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    command = [program("redis-server").with_name("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    with Redis("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"):
        async with opened(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}") as store:
            thread = (await write(store, new_thread(), puts={b"a": b"1"})).thread
            assert await records_of(store, thread) == {b"a": b"1"}
        for url in (f"rediss://127.0.0.1:{port}/0", f"redis://127.0.0.1:{port}/0?ssl=true"):
            with pytest.raises(StartupError, match="certificate verify failed"):
                await open_store(url)


@pytest.mark.parametrize("protocol", [2, 3])
async def test_a_user_who_may_run_neither_info_nor_time_can_store_and_is_told_what_to_check(caplog, protocol):
    with Redis("--user", "app", "on", ">[p#w]", "~*", "+@all", "-@dangerous", "-time") as database:
        async with opened(database.url.replace("redis://", "valkey://app:[p#w]@") + f"?protocol={protocol}") as store:
            thread = (await write(store, new_thread(), puts={b"a": b"1"})).thread
            assert await records_of(store, thread) == {b"a": b"1"}
            assert (await store.read(thread)).now / 1e6 == pytest.approx(time.time(), abs=60)
            await store.check_writable()
        assert caplog.text.count("may not run TIME") == caplog.text.count("maxmemory-policy") == 1

        ask_redis(database.daemons[0], "REPLICAOF", "127.0.0.1", free_port())
        with pytest.raises(StartupError, match="name its primary"):
            await open_store(database.url.replace("//", "//app:[p#w]@") + f"?protocol={protocol}")


async def test_a_user_who_may_not_run_scripts_is_refused_at_the_start():
    with Redis("--user", "app", "on", ">pw", "~*", "+@all", "-@scripting") as database:  # noqa: SIM117
        with pytest.raises(StartupError, match=r"no permissions to run the 'evalsha'"):
            await open_store(database.url.replace("//", "//app:pw@"))


async def test_sigterm_ends_a_server_whose_redis_gives_errors():
    with Redis() as database, ServerProcess(database.url, "--sweep-interval", "1ms") as server:
        ask_redis(database.daemons[0], "ACL", "SETUSER", "default", "-@scripting")
        async with Remote(server) as client:
            await client.wait_for_health("NOT_SERVING")
        assert server.stop() == 0


@pytest.mark.full
@pytest.mark.parametrize("deployment", [RedisCluster, RedisSentinel])
async def test_such_a_user_can_store_in_a_cluster_and_behind_sentinels(deployment):
    with deployment() as database:
        for node in getattr(database, "nodes", database.daemons):
            ask_redis(node, "ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "-@dangerous", "-time")
        async with opened(database.url.replace("//", "//app:pw@")) as store:
            await store.check_writable()
            for _ in range(10):
                thread = (await write(store, new_thread(), puts={b"a": b"1"})).thread
                assert await records_of(store, thread) == {b"a": b"1"}
