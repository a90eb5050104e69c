"""Reads who is calling from a gRPC context."""

from checkpointd_server.api.access import Credentials
from checkpointd_server.api.tokens import digest
from checkpointd_server.rpc.statuses import Context


def credentials_of(context: Context) -> Credentials:
    """Reads all of it at once: a pipelined call can outlive its stream, and gRPC crashes if it is asked then."""
    origin = {"peer": context.peer()}
    for identity in context.peer_identities() or ():
        origin.setdefault("certificate", identity.decode(errors="replace"))
    token_digest, traceparent = b"", ""
    for name, value in context.invocation_metadata() or ():
        if name == "authorization":
            scheme, _, token = str(value).partition(" ")
            token_digest = digest(token.strip()) if scheme.lower() == "bearer" else b""
        elif name == "traceparent":
            traceparent = str(value)
    return Credentials(origin, token_digest, traceparent)
