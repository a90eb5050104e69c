"""Page tokens. Each is bound to its query, so that a changed query is an error and not a wrong page."""

import base64
import hashlib
from typing import Annotated, Any

import msgspec

from checkpointd_server.errors import InvalidArgumentError

Position = Annotated[int, msgspec.Meta(ge=0, lt=1 << 40)]
GenerationNumber = Annotated[int, msgspec.Meta(ge=1, lt=1 << 31)]
"""Anyone can make a token, so the numbers in a cursor are held to what a key has room for."""

_DIGEST_BYTES = 8


def page_size(asked: int) -> int:
    return min(asked or 100, 1000)


def _digest(query: object, cursor: bytes) -> bytes:
    return hashlib.blake2b(msgspec.msgpack.encode([query, cursor]), digest_size=_DIGEST_BYTES).digest()


def token(query: object, cursor: object) -> str:
    data = msgspec.msgpack.encode(cursor)
    return base64.urlsafe_b64encode(_digest(query, data) + data).decode()


def cursor(query: object, text: str, kind: Any) -> Any:
    """Gives the cursor in a token, as an instance of the type `kind`."""
    try:
        data = base64.urlsafe_b64decode(text)
        if data[:_DIGEST_BYTES] == _digest(query, data[_DIGEST_BYTES:]):
            return msgspec.msgpack.decode(data[_DIGEST_BYTES:], type=kind)
    except (ValueError, msgspec.DecodeError):
        pass
    raise InvalidArgumentError("the page_token or cursor is not one that this query was given: start again without it")
