"""The key file: for each key a line with its id and the key. The last is the newest."""

import hashlib
import re
import secrets
from datetime import UTC, datetime

from checkpointd_server.api.secret_files import read_lines

_PREFIX = "ckpt_key_"
_KEY = re.compile(_PREFIX + "([0-9a-f]{64})", re.IGNORECASE)


def _id_of(key: bytes) -> bytes:
    """It follows from the key, so two keys never share an id, and a mistyped key is noticed."""
    return hashlib.sha256(b"checkpointd key id" + key).digest()[:8]


def new_line() -> str:
    key = secrets.token_bytes(32)
    return f"{_id_of(key).hex()} {_PREFIX}{key.hex()}  # made on {datetime.now(UTC):%Y-%m-%d}"


def parse_keys(data: bytes) -> dict[bytes, bytes]:
    """Gives the keys by their ids, in the file's order. Raises `ValueError`."""
    keys: dict[bytes, bytes] = {}

    def take(_: int, fields: list[str]) -> None:
        if len(fields) != 2 or not (match := _KEY.fullmatch(fields[1])):
            raise ValueError(f"write the id, a space, and {_PREFIX} with 64 hex digits, as `checkpointd key` does")
        if _id_of(key := bytes.fromhex(match[1])).hex() != fields[0].lower():
            raise ValueError("the key does not go with its id, so one of them was changed: copy the line again")
        keys[_id_of(key)] = key

    read_lines(data, take)
    if not keys:
        raise ValueError("it holds no key: add one with `checkpointd key`")
    return keys
