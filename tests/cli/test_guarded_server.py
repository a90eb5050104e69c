"""The commands against a server with tokens and mutual TLS."""

from checkpointd import Client
from tests.cli.command import ask, run
from tests.support.access import Authority, add_token
from tests.support.servers import ServerProcess


def test_commands_take_their_token_and_certificates_from_the_environment(tmp_path, monkeypatch):
    tls, tokens = Authority(tmp_path / "tls"), tmp_path / "tokens"
    writer, reader = add_token(tokens, "writer"), add_token(tokens, "reader", access="read")
    stranger = add_token(tokens, "stranger", tenant="other")
    flags = ["--tokens", str(tokens), *tls.server_flags, "--tls-client-ca", str(tls.ca)]
    with ServerProcess("memory://", *flags) as server:
        address, backup = server.address, tmp_path / "backup"
        with Client(address, token=writer, tls_ca=tls.ca, **tls.client_options) as client:
            client.put("T", {})
        assert "tls://" in run(address, "threads", "--timeout", "3s", code=1).stderr
        for name, path in {"tls_ca": tls.ca, **tls.client_options}.items():
            monkeypatch.setenv(f"CHECKPOINTD_{name.upper()}", str(path))
        assert "CHECKPOINTD_TOKEN" in run(address, "threads", code=1).stderr

        monkeypatch.setenv("CHECKPOINTD_TOKEN", stranger)
        assert ask(address, "delete", "--all", "--yes")["deleted"] == []
        monkeypatch.setenv("CHECKPOINTD_TOKEN", reader)
        assert "can only read" in run(address, "delete", "T", code=1).stderr
        assert ask(address, "export", backup)["exported"] == 1
        monkeypatch.setenv("CHECKPOINTD_TOKEN", writer)
        assert ask(address, "delete", "T")["deleted"] == ["T"]
        assert ask(address, "import", backup)["copied"] == 1
