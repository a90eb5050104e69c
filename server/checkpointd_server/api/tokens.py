"""The token file: for each token a line of name, tenant, access and hash."""

import hashlib
import hmac
import re
import secrets
from typing import NamedTuple

DEFAULT_TENANT = "default"

_PREFIX = "ckpt_"
"""Lets a secret scanner, and a person, know a token when they see one."""
_WORD = re.compile(r"\w[\w.@:/+-]{0,127}")
_HASH = re.compile(r"sha256:([0-9a-f]{64})", re.IGNORECASE)
_INDEX_BYTES = 16


class Grant(NamedTuple):
    name: str
    tenant: str
    writes: bool


def digest(token: str) -> bytes:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def issue(name: str, tenant: str, access: str) -> tuple[str, str]:
    """A new token, and its line."""
    _grant(name, tenant, access)
    token = _PREFIX + secrets.token_urlsafe(32)
    return token, f"{name} {tenant} {access} sha256:{digest(token).hex()}"


class Tokens:
    def __init__(self, data: bytes) -> None:
        """Raises `ValueError`. Its text never quotes the file, where someone may have pasted a token."""
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8 text: save it as UTF-8") from None
        self._grants: dict[bytes, tuple[bytes, Grant]] = {}
        for number, line in enumerate(text.splitlines(), 1):
            if fields := line.partition("#")[0].split():
                try:
                    self._add(fields)
                except ValueError as error:
                    raise ValueError(f"line {number}: {error}") from None

    def __len__(self) -> int:
        return len(self._grants)

    def find(self, presented: bytes) -> Grant | None:
        """Half of the hash picks the candidate, and the whole is compared in constant time."""
        known, grant = self._grants.get(presented[:_INDEX_BYTES], (b"", None))
        return grant if hmac.compare_digest(known, presented) else None

    def _add(self, fields: list[str]) -> None:
        if len(fields) != 4:
            raise ValueError("write NAME TENANT ACCESS sha256:HASH with spaces between, as `checkpointd token` does")
        if not (match := _HASH.fullmatch(fields[3])):
            raise ValueError("the last field must be sha256: and 64 hex digits, never the token itself")
        known, grant = bytes.fromhex(match[1]), _grant(*fields[:3])
        if known == digest(""):
            raise ValueError("this is the hash of an empty token: make one with `checkpointd token`")
        if known[:_INDEX_BYTES] in self._grants:
            raise ValueError("an earlier line has the same hash: keep one of them")
        self._grants[known[:_INDEX_BYTES]] = (known, grant)


def _grant(name: str, tenant: str, access: str) -> Grant:
    for what, word in (("name", name), ("tenant", tenant)):
        if not _WORD.fullmatch(word):
            raise ValueError(f"the {what} must be one word of up to 128 letters, digits and _.@:/+-")
    if access.lower() not in ("read", "write"):
        raise ValueError("the access must be read or write")
    return Grant(name, tenant, access.lower() == "write")
