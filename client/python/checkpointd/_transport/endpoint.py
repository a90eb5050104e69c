"""Where the server is and how to reach it: the address, TLS and the token."""

import os
import re
import ssl
from ipaddress import ip_address
from pathlib import Path
from typing import Any, TypedDict

import grpc

from checkpointd._errors import InvalidArgumentError
from checkpointd._transport.process import open_channel
from checkpointd._units import Duration

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    ("grpc.enable_retries", 0),  # gRPC's own retries skip large requests in silence.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.lb_policy_name", "round_robin"),
]

_PEM_FILES = ("tls_ca", "tls_key", "tls_cert")


class ConnectionOptions(TypedDict, total=False):
    """What every client and saver takes beside the address."""

    timeout: Duration
    """The time for one call with all its retries. The default is 30 seconds, and the most is 10 minutes."""
    token: str | None
    """A bearer token. The default is CHECKPOINTD_TOKEN."""
    tls_ca: str | Path | None
    """A PEM file to verify the server with. The default is CHECKPOINTD_TLS_CA."""
    tls_cert: str | Path | None
    """With `tls_key`, PEM files for mutual TLS. The defaults are CHECKPOINTD_TLS_CERT and CHECKPOINTD_TLS_KEY."""
    tls_key: str | Path | None
    cache_bytes: int
    """The memory for values that need not be sent or fetched again. The default is 128 MiB."""


class Endpoint:
    def __init__(self, address: str | None, options: ConnectionOptions) -> None:
        if address is None:
            address = os.environ.get("CHECKPOINTD_ADDRESS") or "127.0.0.1:7733"
        if not isinstance(address, str) or not re.fullmatch(r"(tls://)?(\[[^\]\s]+\]|[^\s:/@]+):\d{1,5}", address):
            raise InvalidArgumentError("the address must be HOST:PORT or tls://HOST:PORT, such as 127.0.0.1:7733")
        self.address = address.removeprefix("tls://")
        paths = {name: options.get(name) or os.environ.get(f"CHECKPOINTD_{name.upper()}") for name in _PEM_FILES}
        ca, key, cert = (_read(name, path) for name, path in paths.items())
        if bool(key) != bool(cert):
            raise InvalidArgumentError("tls_cert and tls_key go together")
        if any(paths.values()):
            _check_pem(*(path and str(path) for path in paths.values()))
        self._tls = (ca, key, cert) if ca or cert or address != self.address else None
        token = (options.get("token") or os.environ.get("CHECKPOINTD_TOKEN", "")).strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise InvalidArgumentError("the token must be printable ASCII without spaces")
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def open(self) -> grpc.Channel:
        return open_channel(self._create_channel)

    def _create_channel(self) -> grpc.Channel:
        options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not is_local(self.address)))]
        if self._tls:
            return grpc.secure_channel(self.address, grpc.ssl_channel_credentials(*self._tls), options)
        return grpc.insecure_channel(self.address, options)


def is_local(address: str) -> bool:
    """Tells whether the address is on this machine. A proxy would take such an address for its own."""
    host = address.rpartition(":")[0].strip("[]")
    try:
        ip = ip_address(host)
    except ValueError:
        return host.lower().removesuffix(".").rpartition(".")[2] == "localhost"
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_loopback or ip.is_unspecified


def _read(name: str, path: object) -> bytes | None:
    if not path:
        return None
    try:
        return Path(str(path)).read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"{name} must name a PEM file: {error.strerror}") from None


def _check_pem(ca: Any, key: Any, cert: Any) -> None:
    """Given a bad file, gRPC would fail each handshake until the deadline, and not say why."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            context.load_verify_locations(ca)
    except ssl.SSLError:
        raise InvalidArgumentError("tls_ca must name a PEM file with a certificate") from None
    try:
        if cert:
            context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise InvalidArgumentError("tls_cert and tls_key must be a PEM certificate and its key, unencrypted") from None
