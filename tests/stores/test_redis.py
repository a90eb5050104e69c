import subprocess

import pytest

from checkpointd_server.errors import DataLossError, StartupError
from checkpointd_server.stores import open_store
from tests.support.databases import Redis, ask_redis
from tests.support.programs import program
from tests.support.servers import free_port
from tests.support.stores import new_thread, only, opened, records_of, write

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
        with pytest.raises(StartupError, match="certificate verify failed"):
            await open_store(f"rediss://127.0.0.1:{port}/0")
