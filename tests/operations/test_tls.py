import shutil
import signal
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from checkpointd import Client, InvalidArgumentError, UnavailableError
from checkpointd_server.errors import StartupError
from checkpointd_server.rpc.tls import Tls
from tests.operations.scraping import scrape, value
from tests.operations.waiting import until
from tests.support.access import Authority
from tests.support.servers import ServerProcess, free_port


def refused(address, **options):
    with Client(address, timeout=0.3, **options) as client, pytest.raises(UnavailableError):
        client.get("T")


def test_tls_serves_those_who_trust_it_and_renews_without_a_restart(tmp_path):
    live, renewed = Authority(tmp_path / "live"), Authority(tmp_path / "renewed")
    with ServerProcess("memory://", *live.server_flags) as server:
        with Client(server.address, tls_ca=live.ca) as client:
            client.put("T", {"a": 1})
        refused(server.address)
        refused(server.address, tls_ca=renewed.ca)

        shutil.copy(renewed.folder / "server.pem", live.folder)
        until(lambda: "kept the old TLS files" in server.log)
        with Client(server.address, tls_ca=live.ca) as client:
            assert client.get("T").values == {"a": 1}

        shutil.copy(renewed.folder / "server.key", live.folder)
        until(lambda: "reloaded the TLS files" in server.log)
        with Client(server.address, tls_ca=renewed.ca) as client:
            assert client.get("T").values == {"a": 1}


def test_a_certificate_outside_its_dates_does_not_replace_a_good_one(tmp_path):
    live, now = Authority(tmp_path), datetime.now(UTC)
    with ServerProcess("memory://", *live.server_flags, "--metrics", "127.0.0.1:0") as server:
        for dates, cause in (
            ({"not_before": now + timedelta(days=1)}, "is not valid before"),
            ({"not_after": now - timedelta(days=1)}, "expired at"),
        ):
            live.renew(**dates)
            server.process.send_signal(signal.SIGHUP)
            until(lambda cause=cause: f"kept the old TLS files: {tmp_path}/server.pem {cause}" in server.log)
            assert value(scrape(server), "checkpointd_stale_files") == 1
            with Client(server.address, tls_ca=live.ca) as client:
                client.put("T", {"a": 1})
        with pytest.raises(StartupError, match="expired at"):
            Tls(tmp_path / "server.pem", tmp_path / "server.key", None)

        live.renew(not_before=datetime.now(UTC) + timedelta(seconds=2))
        until(lambda: "reloaded the TLS files" in server.log)
        assert value(scrape(server), "checkpointd_stale_files") == 0
        with Client(server.address, tls_ca=live.ca) as client:
            assert client.get("T").values == {"a": 1}


def test_files_that_cannot_make_a_handshake_are_refused_at_once(tmp_path):
    one, other = Authority(tmp_path / "one").folder, Authority(tmp_path / "other").folder
    with pytest.raises(InvalidArgumentError, match="tls_ca"):
        Client(tls_ca=__file__)
    with pytest.raises(InvalidArgumentError, match="tls_key"):
        Client(tls_cert=one / "server.pem", tls_key=other / "server.key")


def test_mutual_tls_admits_only_its_own_authority_and_leaves_probes_a_plain_port(tmp_path):
    ours, theirs, probes = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs"), f"127.0.0.1:{free_port()}"
    with ServerProcess("memory://", *ours.server_flags, "--tls-client-ca", ours.ca, "--health", probes) as server:
        with Client(server.address, tls_ca=ours.ca, **ours.client_options) as client:
            client.put("T", {"a": 1})
            client.delete("T")
        assert 'certificate="worker.test"' in server.log
        refused(server.address, tls_ca=ours.ca)
        refused(server.address, tls_ca=ours.ca, **theirs.client_options)

        with grpc.insecure_channel(probes) as channel:
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            assert answer.status == answer.SERVING
            with pytest.raises(grpc.RpcError) as caught:
                channel.unary_unary("/checkpointd.v1.CheckpointService/ListThreads")(b"")
            assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED
