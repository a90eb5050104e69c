"""Subgraphs that JavaScript started.

A subgraph's namespace holds its task's id, which the two languages derive differently. It is stored under the name
given by the language that first ran it, and the other goes on under that same name.
"""

import re
import threading

from cachetools import LRUCache

from checkpointd._session.session import Session
from checkpointd._transport.drivers import Operation
from checkpointd._v1 import checkpointd_pb2 as pb

_REMEMBERED = 20_000
_COUNTER = re.compile(r"(.*?)((?:\|\d+)*)", re.DOTALL)
"""A node's second and later calls of a subgraph get `|1`, `|2` and so on after the task's namespace."""


class _Names:
    """A name for each of the threads and namespaces that were used last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._names: LRUCache[tuple[str, str], str] = LRUCache(_REMEMBERED)

    def get(self, thread_id: str, namespace: str) -> str | None:
        with self._lock:
            return self._names.get((thread_id, namespace))

    def set(self, thread_id: str, namespace: str, name: str) -> None:
        with self._lock:
            self._names[thread_id, namespace] = name


class Namespaces:
    """Task ids are hashes of their checkpoint's id, so nothing here can go stale."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._javascript, self._stored, self._own = _Names(), _Names(), _Names()

    def __reduce__(self) -> tuple[object, ...]:
        return Namespaces, (self._session,)

    def expect(self, thread_id: str, task_namespace: str, javascript_name: str) -> None:
        """Notes a task that may have been started already, by either language."""
        self._javascript.set(thread_id, task_namespace, javascript_name)

    def javascript_name(self, thread_id: str, namespace: str) -> str:
        match = _COUNTER.fullmatch(namespace)
        return known + match[2] if match and (known := self._javascript.get(thread_id, match[1])) else namespace

    def resolve(self, thread_id: str, namespace: str) -> Operation[str]:
        """Gives the name under which to read it. Only a task of a checkpoint that was read costs a call."""
        if stored := self._stored.get(thread_id, namespace):
            return stored
        theirs = self.javascript_name(thread_id, namespace)
        if theirs == namespace or not (yield from self._exists(thread_id, theirs)):
            return namespace
        self._stored.set(thread_id, namespace, theirs)
        self._own.set(thread_id, theirs, namespace)
        return theirs

    def stored(self, thread_id: str, namespace: str) -> str:
        """Gives the name under which to write it. A run reads a namespace before it writes there."""
        return self._stored.get(thread_id, namespace) or namespace

    def own(self, thread_id: str, stored: str) -> str:
        return self._own.get(thread_id, stored) or stored

    def _exists(self, thread_id: str, namespace: str) -> Operation[bool]:
        request = pb.ListRequest(thread_id=thread_id, namespace=namespace, omit_state=True, page_size=1)
        response: pb.ListResponse = yield self._session.connection.call("List", request)
        return bool(response.checkpoints)
