"""Who is calling, and what they may do."""

from typing import NamedTuple

from checkpointd_server.api.methods import Method
from checkpointd_server.api.reloading import Reloading
from checkpointd_server.api.tokens import DEFAULT_TENANT, Grant, Tokens
from checkpointd_server.errors import PermissionDeniedError, UnauthenticatedError

_ANYONE = Grant("anonymous", DEFAULT_TENANT, writes=True)


class Credentials(NamedTuple):
    """What came with an RPC. It is checked anew for each call, so a stream does not outlive its token."""

    origin: dict[str, str]
    """The peer's address and the name in its certificate."""
    token_digest: bytes
    traceparent: str


class Access:
    def __init__(self, tokens: Reloading[Tokens] | None) -> None:
        self._tokens = tokens

    def authenticate(self, credentials: Credentials) -> Grant:
        if self._tokens is None:
            return _ANYONE
        if not credentials.token_digest:
            raise UnauthenticatedError(
                "this server needs a token: set CHECKPOINTD_TOKEN, or send authorization: Bearer"
            )
        if not (grant := self._tokens.value.find(credentials.token_digest)):
            raise UnauthenticatedError("this server does not know the token: it is mistyped, or was revoked")
        return grant

    def authorize(self, method: Method, credentials: Credentials) -> Grant:
        grant = self.authenticate(credentials)
        if not (grant.writes or method.reads):
            raise PermissionDeniedError(f"{method.name} needs write access, and the token {grant.name!r} can only read")
        return grant
