"""Reads a URL as libpq does, and turns it into asyncpg's arguments.

asyncpg knows only some of libpq's options. It sends the others to the server as settings, where they fail the login.
"""

import configparser
import logging
import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus, urlencode, urlsplit

from checkpointd_server.errors import StartupError
from checkpointd_server.stores.network import ANSWER_SECONDS
from checkpointd_server.stores.urls import StoreUrl

_log = logging.getLogger(__name__)

_MAX_CONNECT_SECONDS = 20
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_VERSIONS = {"ssl_min_protocol_version": "minimum_version", "ssl_max_protocol_version": "maximum_version"}

# The driver cannot meet these demands. Each has the values that demand nothing.
_REFUSED: dict[str, tuple[str, ...]] = {
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "min_protocol_version": ("3.0",),
    "replication": ("0", "false", "off", "no"),
    **dict.fromkeys(("require_auth", "requirepeer", "sslcrldir", "scram_client_key", "scram_server_key"), ()),
    **dict.fromkeys(("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"), ()),
}
# These change nothing that is stored or kept secret. Each has the values that describe what happens anyway.
_IGNORED: dict[str, tuple[str, ...]] = {
    "target_session_attrs": ("any", "primary", "read-write"),
    "client_encoding": ("utf8", "utf-8", "auto"),
    "load_balance_hosts": ("disable",),
    "max_protocol_version": ("3.0", "3.2", "latest"),
    "sslsni": ("1",),
    **dict.fromkeys(("sslcompression", "gssdelegation", "keepalives", "requiressl"), ("0",)),
    **dict.fromkeys(("keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"), ()),
    "sslkeylogfile": (),
    # Hosted services add these for Prisma, SQLAlchemy and node-postgres.
    **dict.fromkeys(("connection_limit", "pool_timeout", "supa", "uselibpqcompat"), ()),
    **dict.fromkeys(("prepared_statement_cache_size", "statement_cache_size"), ()),
}
_FROM_VARIABLES = ("service", "channel_binding", "sslmode", *_FILES, *_VERSIONS, *_REFUSED)
"""The driver reads the variables for the address and the login by itself."""


class Target:
    def __init__(self, url: StoreUrl) -> None:
        options = _options_of(url)
        self._files = {name: options[name] for name in _FILES if options.get(name, "system") != "system"}
        for name, harmless in _REFUSED.items():
            if name in options and options.pop(name).lower() not in harmless:
                raise StartupError(f"checkpointd cannot honour PostgreSQL's {name}: remove it from --store or PG*")
        # A standby would answer with old data.
        wanted = "read-write" if options.get("target_session_attrs") == "read-write" else "primary"
        ignored = [
            name for name, usual in _IGNORED.items() if name in options and options.pop(name).lower() not in usual
        ]
        self._binding = _choice(options, "channel_binding", "prefer", "disable", "require") == "require"
        context = self._settle_tls(options)
        if address := options.pop("hostaddr", ""):
            if options.get("sslmode") == "verify-full" and "host" in options:
                ignored.append("hostaddr")  # The driver checks the certificate against the name that it connects to.
            else:
                options["host"] = address
        if ignored:
            _log.warning("these PostgreSQL options have no effect here: %s", ", ".join(ignored))
        options.setdefault("application_name", options.pop("fallback_application_name", "checkpointd"))
        seconds = options.pop("connect_timeout", str(int(ANSWER_SECONDS)))  # The default leaves time to try again.
        if not re.fullmatch(r"-?[0-9]{1,9}", seconds):
            raise StartupError("the connect_timeout in --store must be a whole number of seconds")
        hosts, ports = _addresses(options.pop("host", ""), options.pop("port", ""))
        self.arguments: dict[str, Any] = {
            "dsn": "postgresql://?" + urlencode(options),
            "host": hosts,
            "port": ports,
            "ssl": context,
            "timeout": int(seconds) if 0 < int(seconds) < _MAX_CONNECT_SECONDS else _MAX_CONNECT_SECONDS,
            "target_session_attrs": wanted,
        }

    def explain(self, error: OSError) -> str | None:
        """The cause of a failed connection, where the driver's error does not name it."""
        if isinstance(error, FileNotFoundError | PermissionError):
            for name, path in self._files.items():
                if not os.access(path, os.R_OK):
                    return f"cannot read {path}: correct the {name} in --store"
        if self._binding and (isinstance(error, ssl.SSLError) or type(error) is ConnectionError):
            return (
                "checkpointd cannot honour channel_binding=require, nor verify PostgreSQL's certificate in its place"
                f" ({error}): give --store the sslrootcert that signed it, or remove channel_binding"
            )
        return None

    def _settle_tls(self, options: dict[str, str]) -> ssl.SSLContext | None:
        """Gives a context if the system's authorities are needed, which the driver cannot be asked for."""
        system = options.get("sslrootcert") == "system"
        if self._binding or system:
            demand = "channel_binding=require" if self._binding else "sslrootcert=system"
            if options.get("sslmode") == "disable":
                raise StartupError(f"{demand} needs TLS: remove it or sslmode=disable from --store")
            options["sslmode"] = "verify-full"
        if self._binding:
            # Channel binding keeps out a man in the middle, and so does a certificate that is verified.
            _log.warning("the driver lacks channel_binding, so PostgreSQL's certificate is verified in its place")
        has_root = "sslrootcert" in options or os.path.exists(os.path.expanduser("~/.postgresql/root.crt"))
        if options.get("sslmode") != "verify-full" or (has_root and not system):
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_default_certs()
        context.set_alpn_protocols(["postgresql"])
        try:
            if "sslcert" in options:
                context.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword", ""))
            if "sslcrl" in options:
                context.load_verify_locations(options["sslcrl"])
                context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
            for name in _VERSIONS.keys() & options.keys():
                setattr(context, _VERSIONS[name], ssl.TLSVersion[options[name].replace(".", "_")])
        except (OSError, KeyError) as error:
            raise StartupError(
                f"cannot use the TLS options in --store ({error}): check their files and values"
            ) from None
        return context


def _options_of(url: StoreUrl) -> dict[str, str]:
    """The query wins over the rest of the URL, that over its service, and that over the PG* variables."""
    parts = urlsplit(url.for_driver("unused"))
    login = {"user": parts.username or "", "password": parts.password or "", "dbname": parts.path[1:]}
    addresses = [_split_port(host) for host in url.hosts]
    for name, column in zip(("host", "port"), zip(*addresses, strict=True), strict=True):
        login[name] = ",".join(column) if any(column) else ""
    given = {name: unquote(value) for name, value in login.items() if value}
    query = [(unquote(name), value) for name, _, value in (one.partition("=") for one in parts.query.split("&"))]
    for name, value in query:
        # libpq keeps a plus. Programs that build a URL write it for a space, which only these two are likely to hold.
        value = (unquote_plus if name in ("options", "application_name") else unquote)(value)
        if name == "ssl" or (name, value) == ("requiressl", "1"):
            name, value = "sslmode", {"true": "require", "1": "require", "false": "disable"}.get(value.lower(), value)
        if value:
            given["dbname" if name == "database" else name] = value
    hosts = [unquote(value) for name, value in query if name == "host"]
    if len(hosts) > 1:  # This is how SQLAlchemy lists them.
        given["host"] = ",".join(hosts)
    variables = {name: os.environ.get("PG" + name.replace("_", "").upper(), "") for name in _FROM_VARIABLES}
    service = given.pop("service", variables.pop("service"))
    defaults = variables | (_read_service(service) if service else {})
    return {name: value for name, value in defaults.items() if value} | given


def _read_service(name: str) -> dict[str, str]:
    paths = [os.environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf")]
    if folder := os.environ.get("PGSYSCONFDIR"):
        paths.append(str(Path(folder, "pg_service.conf")))
    for path in paths:
        services = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            services.read(path, "utf-8-sig")
        except (configparser.Error, UnicodeError):  # Its text quotes the line, which may hold a password.
            raise StartupError(f"cannot read {path}: write [service] lines, and name=value lines below them") from None
        if name in services:
            return dict(services[name])
    raise StartupError(f"there is no PostgreSQL service {name!r} in {' or '.join(paths)}: check --store and PGSERVICE")


def _choice(options: dict[str, str], name: str, default: str, *others: str) -> str:
    if (value := options.pop(name, default)) not in (default, *others):
        raise StartupError(f"the {name} in --store must be one of {', '.join((default, *others))}")
    return value


def _split_port(address: str) -> tuple[str, str]:
    """A socket's folder and a bare IPv6 address hold colons of their own."""
    match = re.fullmatch(r"(\[.+\]|[^:/]*):([0-9]*)", address)
    host, port = match.groups() if match else (address, "")
    return host.strip("[]"), port


def _addresses(hosts: str, ports: str) -> tuple[list[str] | None, list[int] | None]:
    """None leaves it to the driver's defaults."""
    named = [_split_port(host) for host in hosts.split(",")]
    numbers = (ports or os.environ.get("PGPORT", "")).split(",")
    if len(numbers) == 1:
        numbers *= len(named)
    if len(numbers) != len(named) or not all(re.fullmatch("[0-9]{0,5}", number) for number in numbers):
        raise StartupError("--store must give PostgreSQL one port, or one for each host")
    chosen = [int(own or number or 5432) for (_, own), number in zip(named, numbers, strict=True)]
    return [host or "localhost" for host, _ in named] if hosts else None, chosen if hosts or ports else None
