"""The server's certificate, and the authority that its clients' must come from."""

import ssl
from datetime import UTC, datetime
from pathlib import Path

import grpc

from checkpointd_server.api.reloading import Reloading


class Tls:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._cert, self._key, self._client_ca = cert, key, client_ca
        self._renewing = False
        self.files = Reloading("TLS files", [cert, key, *([client_ca] if client_ca else [])], self._configure)
        self._renewing = True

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
        # Only the first of a chain counts, since a client may reach its authority without the others.
        self._check_dates(self._cert, _validities(cert)[:1])
        if self._client_ca and client_ca:
            self._check_dates(self._client_ca, _validities(client_ca))
        return grpc.ssl_server_certificate_configuration([(key, cert)], client_ca)

    def _check_dates(self, path: Path, validities: list[tuple[datetime, datetime]]) -> None:
        """One valid certificate is enough. One that is not valid yet is better than none, so the start takes it."""
        now = datetime.now(UTC)
        starts = [start for start, end in validities if now <= end]
        if validities and not starts:
            raise ValueError(f"{path} expired at {max(end for _, end in validities):%Y-%m-%d %H:%M}Z: renew it")
        if self._renewing and starts and now < min(starts):
            raise ValueError(f"{path} is not valid before {min(starts):%Y-%m-%d %H:%M}Z, and is taken up then")


def _validities(pem: bytes) -> list[tuple[datetime, datetime]]:
    from cryptography import x509  # A server without TLS is spared the time that this takes to load.

    try:
        return [(one.not_valid_before_utc, one.not_valid_after_utc) for one in x509.load_pem_x509_certificates(pem)]
    except ValueError:  # This parser is stricter than OpenSSL, which has taken the file.
        return []
