"""The token file: for each token a line of name, tenant, access, hash and perhaps an expiry."""

import hashlib
import hmac
import re
import secrets
from datetime import UTC, datetime
from typing import NamedTuple

from checkpointd_server.api.secret_files import read_lines

DEFAULT_TENANT = "default"
ACCESS = ("read", "write", "admin")
"""Each includes those before it."""

_PREFIX = "ckpt_"
"""Lets a secret scanner, and a person, know a token when they see one."""
_WORD = re.compile(r"\w[\w.@:/+-]{0,127}")
_HASH = re.compile(r"sha256:([0-9a-f]{64})", re.IGNORECASE)
_EXPIRES = "expires:"
_INDEX_BYTES = 16


class Grant(NamedTuple):
    name: str
    tenant: str
    access: str
    expires: float | None = None
    """In seconds since 1970."""

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now


class Line(NamedTuple):
    number: int
    digest: bytes
    grant: Grant

    @property
    def id(self) -> str:
        return self.digest[:4].hex()


def digest(token: str) -> bytes:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def issue(name: str, tenant: str, access: str, expires: datetime | None = None) -> tuple[str, str]:
    """A new token, and its line. `expires` is in UTC."""
    _grant(name, tenant, access)
    token, end = _PREFIX + secrets.token_urlsafe(32), f" {_EXPIRES}{expires:%Y-%m-%dT%H:%M:%SZ}" if expires else ""
    return token, f"{name} {tenant} {access} sha256:{digest(token).hex()}{end}"


class Tokens:
    def __init__(self, data: bytes) -> None:
        """Raises `ValueError`."""
        self._lines: dict[bytes, Line] = {}
        read_lines(data, self._add)
        self.lines = list(self._lines.values())
        self.tenants = {one.grant.tenant for one in self.lines}

    def __len__(self) -> int:
        return len(self._lines)

    def find(self, presented: bytes) -> Grant | None:
        """Half of the hash picks the candidate, and the whole is compared in constant time."""
        line = self._lines.get(presented[:_INDEX_BYTES])
        return line.grant if line and hmac.compare_digest(line.digest, presented) else None

    def _add(self, number: int, fields: list[str]) -> None:
        expires = _time(fields.pop()) if len(fields) == 5 and fields[4].lower().startswith(_EXPIRES) else None
        if len(fields) != 4:
            raise ValueError(
                "write NAME TENANT ACCESS sha256:HASH with spaces between, and perhaps expires:TIME,"
                " as `checkpointd token` does"
            )
        if not (match := _HASH.fullmatch(fields[3])):
            raise ValueError("the fourth field must be sha256: and 64 hex digits, never the token itself")
        known, grant = bytes.fromhex(match[1]), _grant(*fields[:3])._replace(expires=expires)
        if known == digest(""):
            raise ValueError("this is the hash of an empty token: make one with `checkpointd token`")
        if known[:_INDEX_BYTES] in self._lines:
            raise ValueError("an earlier line has the same hash: keep one of them")
        self._lines[known[:_INDEX_BYTES]] = Line(number, known, grant)


def _grant(name: str, tenant: str, access: str) -> Grant:
    for what, word in (("name", name), ("tenant", tenant)):
        if not _WORD.fullmatch(word):
            raise ValueError(f"the {what} must be one word of up to 128 letters, digits and _.@:/+-")
    if access.lower() not in ACCESS:
        raise ValueError("the access must be read, write or admin")
    return Grant(name, tenant, access.lower())


def _time(field: str) -> float:
    try:
        end = datetime.fromisoformat(field[len(_EXPIRES) :].upper())
    except ValueError:
        raise ValueError("write the expiry as expires:2030-01-31 or expires:2030-01-31T12:00:00Z") from None
    return end.replace(tzinfo=end.tzinfo or UTC).timestamp()
