"""What a MySQL URL asks for. Each of MySQL's clients spells the options in its own way, and the driver takes no URL."""

import re
import ssl
from enum import IntEnum
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

from checkpointd_server.errors import StartupError


class Mode(IntEnum):
    """The values of `ssl-mode`, from the least safe."""

    DISABLED = 0
    PREFERRED = 1
    REQUIRED = 2
    VERIFY_CA = 3
    VERIFY_IDENTITY = 4


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


_MODES = {_plain(mode.name): mode for mode in Mode}
_MODES |= {"disable": Mode.DISABLED, "trust": Mode.REQUIRED, "verifyfull": Mode.VERIFY_IDENTITY}  # MariaDB's names
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# An older switch -> the mode that it asks for when it is on, and when it is off.
_SWITCHES = {
    "ssl": (Mode.VERIFY_IDENTITY, Mode.DISABLED),
    "usessl": (Mode.REQUIRED, Mode.DISABLED),
    "requiressl": (Mode.REQUIRED, None),
    "verifyservercertificate": (Mode.VERIFY_CA, None),
    "ssldisabled": (Mode.DISABLED, None),
    "sslverifycert": (Mode.VERIFY_CA, None),
    "sslverifyidentity": (Mode.VERIFY_IDENTITY, None),
    "sslcheckhostname": (Mode.VERIFY_IDENTITY, None),
}
_FILES = {"sslca": Mode.VERIFY_CA, "sslcapath": Mode.VERIFY_CA, "sslcert": Mode.REQUIRED, "sslkey": Mode.REQUIRED}
_LOGIN = {"user", "password", "socket", "unixsocket", "allowpublickeyretrieval"}
# These say how another client converts text and times or sends its statements. The store holds only bytes.
_WITHOUT_BEARING = re.compile(
    "charset|collation|characterencoding|useunicode|(server|connection)timezone|uselegacydatetimecode|parsetime|loc"
    "|zerodatetimebehavior|tinyint1isbit|autoreconnect|allowmultiqueries|rewritebatchedstatements|.*prepstmt.*"
)


class Options(NamedTuple):
    hosts: list[tuple[str, int]]
    mode: Mode
    tls: ssl.SSLContext | None
    login: dict[str, Any]
    """The driver's other arguments."""


def parse(url: str) -> Options:
    parts = urlsplit(url)
    options = {}
    for name, value in parse_qsl(parts.query.replace("+", "%2B"), keep_blank_values=True):
        if (plain := _plain(name)) in {"sslmode", *_SWITCHES, *_FILES, *_LOGIN}:
            options[plain] = value
        elif not _WITHOUT_BEARING.fullmatch(plain):
            # What has no value may be the rest of a password with an & in it.
            raise StartupError(
                f"--store has {f'the option {name[:40]!r}' if value else 'an option'} that checkpointd cannot honour on"
                " MySQL: remove it, and set up TLS with ssl-mode, ssl-ca, ssl-cert and ssl-key"
            )
    if not (database := unquote(parts.path.strip("/"))):
        raise StartupError("--store must name a MySQL database, as in mysql://user:password@host/database")
    addresses = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    try:
        hosts = [(address.hostname or "localhost", address.port or 3306) for address in addresses]
    except ValueError:
        raise StartupError("--store must have a port from 1 to 65535") from None
    login = {
        "database": database,
        "user": options.get("user") or unquote(parts.username or "") or None,
        "password": options.get("password", "").encode() or unquote_to_bytes(parts.password or ""),
        "unix_socket": options.get("socket") or options.get("unixsocket"),
        # Without TLS, the first login after MySQL has started encrypts the password with the server's key.
        "allow_public_key_retrieval": _is_on("allowPublicKeyRetrieval", options.get("allowpublickeyretrieval", "1")),
    }
    mode = _mode(options, Mode.DISABLED if login["unix_socket"] else Mode.PREFERRED)
    return Options(hosts, mode, _context(mode, options) if mode else None, login)


def _is_on(name: str, value: str) -> bool:
    if value.lower() not in _BOOLEANS:
        raise StartupError(f"the option {name} in --store must be true or false")
    return _BOOLEANS[value.lower()]


def _mode(options: dict[str, str], default: Mode) -> Mode:
    """The safest that any option asks for."""
    asked = {mode for name, mode in _FILES.items() if name in options}
    for name, (on, off) in _SWITCHES.items():
        if name in options and (mode := on if _is_on(name, options[name]) else off) is not None:
            asked.add(mode)
    if "sslmode" in options:
        if _plain(options["sslmode"]) not in _MODES:
            raise StartupError(f"the ssl-mode in --store must be one of {', '.join(Mode.__members__)}")
        asked.add(_MODES[_plain(options["sslmode"])])
    if Mode.DISABLED in asked and len(asked) > 1:
        raise StartupError("one option in --store turns TLS off, and another asks for it: remove one of them")
    return max(asked, default=default)


def _context(mode: Mode, options: dict[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode is Mode.VERIFY_IDENTITY
    if "sslkey" in options and "sslcert" not in options:
        raise StartupError("--store has ssl-key without ssl-cert: give both")
    files = "ssl-ca"
    try:
        if mode < Mode.VERIFY_CA:
            context.verify_mode = ssl.CERT_NONE
        elif "sslca" in options or "sslcapath" in options:
            context.load_verify_locations(options.get("sslca"), options.get("sslcapath"))
        else:
            context.load_default_certs()
        files = "ssl-cert and ssl-key"
        if "sslcert" in options:
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(options["sslcert"], options.get("sslkey"), password="")
    except OSError as error:
        raise StartupError(f"cannot read the {files} of --store ({error}): give unencrypted PEM") from None
    return context
