"""The server's certificate, and the authority that its clients' must come from."""

import ssl
from pathlib import Path

import grpc

from checkpointd_server.api.reloading import Reloading


class Tls:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._cert, self._key, self._client_ca = cert, key, client_ca
        self.files = Reloading("TLS files", [cert, key, *([client_ca] if client_ca else [])], self._configure)

    def credentials(self) -> grpc.ServerCredentials:
        served = self.files.value

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            """gRPC asks before each handshake, on a thread of its own."""
            nonlocal served
            if (latest := self.files.value) is served:
                return None
            return (served := latest)

        return grpc.dynamic_ssl_server_credentials(served, renewed, bool(self._client_ca))  # type: ignore[arg-type]

    def _configure(
        self, cert: bytes, key: bytes, client_ca: bytes | None = None
    ) -> grpc.ServerCertificateConfiguration:
        """Tries the files first: gRPC would take bad ones, and then fail each handshake."""
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            trial.load_cert_chain(self._cert, self._key, password="")
        except OSError:
            raise ValueError(
                f"{self._cert} must be a PEM certificate, and {self._key} its PEM key, without a passphrase"
            ) from None
        if self._client_ca:
            try:
                trial.load_verify_locations(self._client_ca)
            except OSError:
                raise ValueError(f"{self._client_ca} must hold PEM certificates") from None
        return grpc.ssl_server_certificate_configuration([(key, cert)], client_ca)
