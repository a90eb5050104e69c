"""The addresses that the server listens on."""

import errno
import ipaddress
import socket
from typing import NamedTuple

from checkpointd_server.errors import StartupError


class Address(NamedTuple):
    flag: str
    host: str
    port: int
    loopback: bool

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def resolve(flag: str, text: str) -> Address:
    """`:PORT` stands for every interface, as it does for other servers."""
    host, colon, port = text.strip().rpartition(":")
    host = host or "0.0.0.0"
    if not colon or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise StartupError(f"{flag} must be HOST:PORT, such as 127.0.0.1:7733, not {text!r}")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise StartupError(f"cannot listen on {text} (unknown host): give {flag} another address") from None
    return Address(flag, host, int(port), all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found))


def check_free(address: Address) -> None:
    """Tries the address first, because gRPC's own failure is a page of log that hides the cause."""
    try:
        family, kind, _, _, place = socket.getaddrinfo(address.host.strip("[]"), address.port, type=socket.SOCK_STREAM)[
            0
        ]
        with socket.socket(family, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(place)
    except OSError as error:
        flag = address.flag
        if error.errno == errno.EADDRINUSE:
            raise StartupError(f"{address} is in use: stop what listens there, or give {flag} another port") from None
        raise StartupError(f"cannot listen on {address} ({error.strerror}): give {flag} another address") from None
