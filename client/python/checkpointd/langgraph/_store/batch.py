"""A batch of LangGraph's operations as calls. All are checked and embedded before the first is sent."""

import json
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any, cast

from langgraph.store.base import GetOp, IndexConfig, ListNamespacesOp, Op, PutOp, Result, SearchOp, get_text_at_path

from checkpointd import _arguments as arguments
from checkpointd import _memory as memory
from checkpointd._errors import InvalidArgumentError
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import Operation
from checkpointd._v1 import memory_pb2 as pb
from checkpointd.langgraph._store.items import item_of, search_item_of

_MAX_TTL_MINUTES = 100 * 365 * 24 * 60


class Batch:
    """Embed `documents` and `queries`, give the vectors to `take_vectors`, and then `send` it."""

    def __init__(self, ops: Iterable[Op], index: IndexConfig | None, expected_revision: int | None = None) -> None:
        self._index, self._expected_revision = index, arguments.revision(expected_revision)
        self.documents: dict[str, list[pb.Embedding]] = {}
        """Each text, with the messages that wait for its vector."""
        self.queries: dict[str, list[pb.Embedding]] = {}
        self._steps = [(op, self._message(op)) for op in ops]

    def _message(self, op: Op) -> Any:
        if isinstance(op, GetOp):
            return pb.ItemKey(namespace=_namespace(op.namespace), key=arguments.identifier("key", op.key))
        if isinstance(op, PutOp):
            return self._write(op)
        if isinstance(op, SearchOp):
            return self._search(op)
        if isinstance(op, ListNamespacesOp):
            return _listing(op)
        raise InvalidArgumentError(f"{type(op).__name__} is not an operation of a store")

    def _write(self, op: PutOp) -> pb.ItemWrite:
        write = pb.ItemWrite(expected_revision=self._expected_revision)
        place: pb.Item | pb.ItemKey = write.delete if op.value is None else write.put
        place.namespace[:], place.key = _namespace(op.namespace), arguments.identifier("key", op.key)
        if op.value is None:
            return write
        write.put.value = memory.to_json("value", op.value)
        if op.ttl is not None:
            if not isinstance(op.ttl, int | float) or not 0 < op.ttl <= _MAX_TTL_MINUTES:
                raise InvalidArgumentError(f"ttl is in minutes, above zero and at most 100 years, and not {op.ttl!r}")
            write.put.ttl.FromTimedelta(timedelta(minutes=op.ttl))
        if self._index and op.index is not False:
            if cast(object, op.index) is True:
                raise InvalidArgumentError("index is False or a list of paths: leave it out to embed the usual fields")
            paths = (self._index.get("fields") or ["$"]) if op.index is None else op.index
            for text in texts_to_embed(write.put.value, arguments.texts("path", paths)):
                self.documents.setdefault(text, []).append(write.put.embeddings.add())
        return write

    def _search(self, op: SearchOp) -> pb.SearchItemsRequest:
        arguments.number("limit", op.limit, 0, 2**63)
        request = pb.SearchItemsRequest(
            prefix=memory.labels(op.namespace_prefix),
            filter=memory.to_json("filter", op.filter) if op.filter else "",
            offset=arguments.number("offset", op.offset),
            refresh=op.refresh_ttl,
        )
        if op.query:
            if not self._index:
                raise InvalidArgumentError('a query needs an index: RemoteStore(index={"dims": ..., "embed": ...})')
            self.queries.setdefault(arguments.text("query", op.query), []).append(request.query)
        return request

    def take_vectors(self, documents: Sequence[Sequence[float]], queries: Sequence[Sequence[float]]) -> None:
        try:
            self._take(self.documents, documents)
            self._take(self.queries, queries)
        except TypeError as error:
            raise InvalidArgumentError(
                f"the embedding function must give a list of numbers for each text: {error}"
            ) from None

    def _take(self, waiting: dict[str, list[pb.Embedding]], vectors: Sequence[Sequence[float]]) -> None:
        dimensions = self._index.get("dims") if self._index else None
        if len(vectors) != len(waiting):
            raise InvalidArgumentError(f"the embedding function gave {len(vectors)} vectors for {len(waiting)} texts")
        for messages, vector in zip(waiting.values(), vectors, strict=True):
            if dimensions not in (None, len(vector)):
                raise InvalidArgumentError(
                    f"the embedding function gave {len(vector)} dimensions, and the index has dims={dimensions}"
                )
            for message in messages:
                message.values.extend(vector)

    def send(self, connection: Connection) -> Operation[list[Result]]:
        """Neighbouring gets share a call, and so do neighbouring puts."""
        results: list[Result] = []
        for (kind, refresh), group in groupby(self._steps, _kind):
            ops, messages = zip(*group, strict=True)
            if kind is pb.ItemKey:
                found = yield from memory.get(connection, messages, refresh=refresh)
                results += (item_of(one) if one else None for one in found)
            elif kind is pb.ItemWrite:
                results += [None] * len((yield from memory.write(connection, messages)))
            else:
                for op, request in zip(ops, messages, strict=True):
                    results.append((yield from _found(connection, request, op.limit)))
        return results


def texts_to_embed(value: str, paths: Iterable[str]) -> list[str]:
    """Each text at these paths of a JSON value, once. 2.0 is spelled as 2, since JavaScript cannot tell them apart."""
    parsed = json.loads(value, parse_float=_whole_or_float)
    return list(dict.fromkeys(text for path in paths for text in get_text_at_path(parsed, path)))


def _whole_or_float(text: str) -> int | float:
    number = float(text)
    return int(Decimal(text)) if number.is_integer() and abs(number) < 1e21 else number


def _kind(step: tuple[Op, Any]) -> tuple[type, bool]:
    return type(step[1]), isinstance(step[0], GetOp) and step[0].refresh_ttl


def _found(connection: Connection, request: Any, limit: int) -> Operation[list[Any]]:
    if isinstance(request, pb.SearchItemsRequest):
        items = yield from memory.collected(memory.search(connection, request, limit))
        return [search_item_of(one) for one in items]
    rows = yield from memory.collected(memory.list_namespaces(connection, request, limit))
    return [tuple(row.labels) for row in rows]


def _namespace(namespace: Iterable[object]) -> list[str]:
    if not (labels := memory.labels(namespace)):
        raise InvalidArgumentError("the namespace is empty: give it at least one label")
    return labels


def _listing(op: ListNamespacesOp) -> pb.ListNamespacesRequest:
    arguments.number("limit", op.limit, 0, 2**63)
    paths = {one.match_type: memory.labels(one.path) for one in op.match_conditions or ()}
    if len(paths) < len(op.match_conditions or ()) or not paths.keys() <= {"prefix", "suffix"}:
        raise InvalidArgumentError('a listing takes at most one "prefix" and one "suffix"')
    return pb.ListNamespacesRequest(
        prefix=paths.get("prefix"),
        suffix=paths.get("suffix"),
        max_depth=0 if op.max_depth is None else arguments.number("max_depth", op.max_depth, 1),
        offset=arguments.number("offset", op.offset),
    )
