"""A write that got no answer may still land, at any time. So it is withdrawn before the thread's next run loads."""

import threading
from typing import Any

from cachetools import LRUCache

from checkpointd._errors import CheckpointdError, OutcomeUnknownError, UnavailableError
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import Operation
from checkpointd._transport.statuses import needs_newer_server
from checkpointd._v1 import checkpointd_pb2 as pb

_MOST_IN_ALL = 10_000
_MOST_IN_A_THREAD = 100

Request = pb.PutRequest | pb.PutWritesRequest | pb.DeleteRequest | pb.ReleaseRequest


class Unanswered:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._request_ids: LRUCache[str, tuple[str, ...]] = LRUCache(_MOST_IN_ALL, getsizeof=len)

    def call(self, method: str, request: Request, *, span: Any = None) -> Operation[Any]:
        """Makes a write, and remembers it if it gets no answer, or if its caller stops waiting for one."""
        try:
            return (yield self._connection.call(method, request, span=span))
        except BaseException as error:
            if isinstance(error, OutcomeUnknownError) or not isinstance(error, Exception):
                with self._lock:
                    request_ids = (*self._request_ids.get(request.thread_id, ()), request.request_id)
                    self._request_ids[request.thread_id] = request_ids[-_MOST_IN_A_THREAD:]
            raise

    def withdraw(self, thread_id: str) -> Operation[int]:
        """Afterwards each has landed or never will. Gives the thread's revision by then, or 0 if there was none."""
        with self._lock:
            request_ids = self._request_ids.get(thread_id)
        if not request_ids:
            return 0
        request, revision = pb.WithdrawRequest(thread_id=thread_id, request_ids=request_ids), 0
        try:
            revision = (yield self._connection.call("Withdraw", request)).revision
        except UnavailableError as error:
            raise UnavailableError(f"this run has not begun, since an earlier write may still land: {error}") from None
        except CheckpointdError as error:
            if not needs_newer_server(error):
                raise
        with self._lock:
            if self._request_ids.get(thread_id) is request_ids:
                del self._request_ids[thread_id]
        return revision
