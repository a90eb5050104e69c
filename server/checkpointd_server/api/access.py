"""Who is calling, and what they may do."""

import time
from typing import NamedTuple

from checkpointd_server.api.methods import Method
from checkpointd_server.api.reloading import Reloading
from checkpointd_server.api.tokens import ACCESS, DEFAULT_TENANT, Grant, Tokens
from checkpointd_server.errors import PermissionDeniedError, UnauthenticatedError

_ANYONE = Grant("anonymous", DEFAULT_TENANT, "admin")


class Credentials(NamedTuple):
    """What came with an RPC. It is checked anew for each call, so a stream does not outlive its token."""

    origin: dict[str, str]
    """The peer's address and the name in its certificate."""
    token_digest: bytes
    traceparent: str


class Access:
    def __init__(self, tokens: Reloading[Tokens] | None) -> None:
        self._tokens = tokens

    def has_several_tenants(self) -> bool:
        return self._tokens is not None and len(self._tokens.value.tenants) > 1

    def identify(self, credentials: Credentials) -> dict[str, object]:
        """Tells the audit log whose token it is, also if that has expired."""
        grant = self._tokens.value.find(credentials.token_digest) if self._tokens else _ANYONE
        return {**({"tenant": grant.tenant, "token": grant.name} if grant else {}), **credentials.origin}

    def authenticate(self, credentials: Credentials) -> Grant:
        if self._tokens is None:
            return _ANYONE
        if not credentials.token_digest:
            raise UnauthenticatedError(
                "this server needs a token: set CHECKPOINTD_TOKEN, or send authorization: Bearer"
            )
        if not (grant := self._tokens.value.find(credentials.token_digest)):
            raise UnauthenticatedError("this server does not know the token: it is mistyped, or was revoked")
        if grant.has_expired(time.time()):
            raise UnauthenticatedError(f"the token {grant.name!r} has expired: make another with `checkpointd token`")
        return grant

    def authorize(self, method: Method, credentials: Credentials) -> Grant:
        grant = self.authenticate(credentials)
        if ACCESS.index(grant.access) < ACCESS.index(method.access):
            can = "read" if grant.access == "read" else "read and write"
            raise PermissionDeniedError(
                f"{method.name} needs {method.access} access, and the token {grant.name!r} can only {can}"
            )
        return grant
