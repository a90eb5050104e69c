"""Who is behind a request. The console has no credential of its own, so each token gets its own client."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache
from google.protobuf.message import Message

from checkpointd._client import Client
from checkpointd._errors import AccessDeniedError, CheckpointdError, InvalidArgumentError, UnavailableError
from checkpointd._session.session import Session
from checkpointd._v1 import checkpointd_pb2 as pb

Json = dict[str, Any]

_CLIENTS = 64
_CLIENT_CACHE_BYTES = 16 << 20
_PATIENCE_SECONDS = 2


class SignedOutError(CheckpointdError):
    """The request has no token that the server takes."""


class ExposedError(CheckpointdError):
    """The console is open to a network, and the server lets anyone in."""


@dataclass(frozen=True, slots=True)
class Caller:
    client: Client
    info: pb.GetServerInfoResponse
    can_write: bool

    @property
    def session(self) -> Session:
        return self.client._session

    def call(self, method: str, request: Message) -> Any:
        return self.session.connection.call(method, request).result()


class Callers:
    def __init__(self, address: str, *, read_only: bool, needs_tokens: bool) -> None:
        self._address, self._read_only, self._needs_tokens = address, read_only, needs_tokens
        # A client that is pushed out may still be in use, so it is left to the garbage collector.
        self._clients = LRUCache[str, Client](_CLIENTS)
        self._lock = threading.Lock()
        self._clients[""] = self._connect("")

    def _connect(self, token: str) -> Client:
        return Client(self._address, token=token, cache_bytes=_CLIENT_CACHE_BYTES)

    def check_exposure(self) -> None:
        """A server that does not answer yet is no error, since each request is checked again."""
        if self._needs_tokens:
            with suppress(SignedOutError, UnavailableError):
                self.identify("")

    def identify(self, token: str) -> Caller:
        """Asks the server each time, so that a revoked token cannot read what the console has cached."""
        with self._lock:
            known = self._clients.get(token)
        try:
            client = known or self._connect(token)
            request = pb.GetServerInfoRequest()
            info = client._session.connection.call("GetServerInfo", request, _PATIENCE_SECONDS).result()
        except (AccessDeniedError, InvalidArgumentError):
            raise SignedOutError("the server does not know this token: it is mistyped, expired or revoked") from None
        if self._needs_tokens and info.caller == "anonymous":
            raise ExposedError(
                "anyone who can reach the console could read every thread, since the server needs no token:"
                " give the server --tokens, or else the console --allow-anonymous"
            )
        with self._lock:
            self._clients[token] = client
        return Caller(client, info, can_write=info.access != "read" and not self._read_only)
