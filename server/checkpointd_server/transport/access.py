"""Who is calling, and what they may do."""

from checkpointd_server.errors import PermissionDeniedError, UnauthenticatedError
from checkpointd_server.transport.reloading import Reloading
from checkpointd_server.transport.statuses import Context
from checkpointd_server.transport.tokens import DEFAULT_TENANT, Grant, Tokens, digest

READS = frozenset({"Get", "List", "ListDeltas", "ListThreads", "Export"})
"""Every other call needs write access, so a new one is closed until it is named here."""

_ANYONE = Grant("anonymous", DEFAULT_TENANT, writes=True)


class Credentials:
    """What came with an RPC. It is checked anew for each call, so a stream does not outlive its token."""

    __slots__ = ("origin", "token_digest", "traceparent")

    def __init__(self, context: Context) -> None:
        # Read now: a pipelined call can outlive its stream, and gRPC crashes if it is asked about one that has ended.
        self.origin = {"peer": context.peer()}
        """The peer's address and the name in its certificate."""
        for identity in context.peer_identities() or ():
            self.origin.setdefault("certificate", identity.decode(errors="replace"))
        self.token_digest = b""
        self.traceparent = ""
        for name, value in context.invocation_metadata() or ():
            if name == "authorization":
                scheme, _, token = str(value).partition(" ")
                self.token_digest = digest(token.strip()) if scheme.lower() == "bearer" else b""
            elif name == "traceparent":
                self.traceparent = str(value)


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

    def authorize(self, method: str, credentials: Credentials) -> Grant:
        grant = self.authenticate(credentials)
        if not grant.writes and method not in READS:
            raise PermissionDeniedError(f"{method} needs write access, and the token {grant.name!r} can only read")
        return grant
