"""A store whose operations are timed, and traced under the call that makes them."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from opentelemetry import trace
from opentelemetry.metrics import Histogram

from checkpointd_server.stores.base import Commit, Hit, Snapshot, Span, Store

T = TypeVar("T")

current_call: ContextVar[trace.Span | None] = ContextVar("current_call", default=None)
"""Its span, if that is sampled. Health probes and sweeps have none, and would drown the traces that matter."""


class InstrumentedStore(Store):
    def __init__(self, store: Store, tracer: trace.Tracer | None, duration: Histogram) -> None:
        self.system, self._store, self._tracer, self._duration = store.system, store, tracer, duration
        self.opened_format = store.opened_format
        self.stored_bytes = self.stale_commits = 0

    async def read(self, thread: bytes, keys: Sequence[bytes] = (), spans: Sequence[Span] = ()) -> Snapshot:
        return await self._measure("read", self._store.read(thread, keys, spans))

    async def commit(self, commit: Commit) -> bool:
        if applied := await self._measure("commit", self._store.commit(commit)):
            self.stored_bytes += sum(map(len, commit.puts)) + sum(map(len, commit.puts.values()))
        else:
            self.stale_commits += 1
        return applied

    async def find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        return await self._measure("find", self._store.find(start, end, limit))

    async def read_format(self) -> int:
        return await self._store.read_format()

    async def migrate(self, format: int) -> None:
        await self._store.migrate(format)

    async def check_writable(self) -> None:
        await self._store.check_writable()

    async def compact(self) -> None:
        await self._measure("compact", self._store.compact())

    async def close(self) -> None:
        await self._store.close()

    async def _measure(self, name: str, operation: Coroutine[Any, Any, T]) -> T:
        attributes = {"db.system.name": self.system, "db.operation.name": name}
        span = None
        if self._tracer and (parent := current_call.get()):
            span = self._tracer.start_span(name, trace.set_span_in_context(parent), trace.SpanKind.CLIENT, attributes)
        began = time.perf_counter()
        try:
            return await operation
        except (Exception, asyncio.CancelledError) as error:
            kind = getattr(error, "reason", "INTERNAL") if isinstance(error, Exception) else "CANCELLED"
            attributes["error.type"] = kind
            if span:
                span.set_attribute("error.type", kind)
                span.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            self._duration.record(time.perf_counter() - began, attributes)
            if span:
                span.end()
