"""The calls of long-term memory, in the contract's terms. The store for LangGraph and the commands share them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, TypeVar, cast

from google.protobuf.message import Message

from checkpointd import _arguments as arguments
from checkpointd._errors import InvalidArgumentError
from checkpointd._session.writer import random_id
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import Operation, Page
from checkpointd._v1 import memory_pb2 as pb

M = TypeVar("M", bound=Message)

_ITEMS_IN_A_REQUEST = 500
_REQUEST_BYTES = 3 << 20


def labels(namespace: Iterable[object]) -> list[str]:
    if isinstance(namespace, str):
        raise InvalidArgumentError(f"a namespace is a tuple of labels, such as ({namespace[:80]!r},), and not one text")
    if not isinstance(cast(object, namespace), Iterable):
        raise InvalidArgumentError(f"a namespace is a tuple of labels, not {type(namespace).__name__}")
    checked = [arguments.text("label of the namespace", label) for label in namespace]
    if "" in checked:
        raise InvalidArgumentError("a label of the namespace is empty")
    return checked


def to_json(name: str, value: object) -> str:
    """It refuses what would come back as something else, except that a tuple becomes a list."""
    if not isinstance(value, Mapping):
        raise InvalidArgumentError(f"the {name} must be a dict, not {type(value).__name__}")
    try:
        text = json.dumps(dict(value), ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        _check_keys(dict(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"the {name} is not JSON: {error}") from None
    return arguments.text(name, text)


def _check_keys(value: Any) -> None:
    if isinstance(value, dict):
        if wrong := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"a key must be text, not {type(wrong[0]).__name__}")
        value = value.values()
    for child in value:
        if isinstance(child, dict | list | tuple):
            _check_keys(child)


def get(connection: Connection, keys: Sequence[pb.ItemKey], *, refresh: bool) -> Operation[list[pb.Item | None]]:
    found: list[pb.Item | None] = []
    for some in batches(keys):
        response = yield connection.call("GetItems", pb.GetItemsRequest(keys=some, refresh=refresh))
        found += (item if item.revision else None for item in response.items)
    return found


def write(connection: Connection, writes: Iterable[pb.ItemWrite]) -> Operation[list[int]]:
    """Gives the revision of each item that was put or deleted.

    Neighbouring writes to one namespace share a request if they fit in one, so that they are atomic.
    """
    revisions: list[int] = []
    runs = groupby(writes, lambda one: (one.put if one.HasField("put") else one.delete).namespace)
    for some in _joined(part for _, run in runs for part in batches(run)):
        request = pb.WriteItemsRequest(request_id=random_id(), writes=some)
        revisions += (yield connection.call("WriteItems", request)).revisions
    return revisions


def rewrite(connection: Connection, item: pb.Item, value: object, expected_revision: int) -> Operation[int]:
    """Gives an item that was read another value. It keeps its expiry, and the embeddings that it was read with."""
    change = pb.ItemWrite(put=item, expected_revision=expected_revision)
    change.put.value = to_json("value", value)
    change.put.ClearField("update_time")
    change.put.ClearField("revision")
    return (yield from write(connection, [change]))[0]


def batches(messages: Iterable[M]) -> Iterator[list[M]]:
    """Each fits in one request."""
    return _joined([message] for message in messages)


def _joined(parts: Iterable[list[M]]) -> Iterator[list[M]]:
    """Fills each request with whole parts."""
    some, size = list[M](), 0
    for part in parts:
        added = sum(message.ByteSize() for message in part)
        if some and (size + added > _REQUEST_BYTES or len(some) + len(part) > _ITEMS_IN_A_REQUEST):
            yield some
            some, size = [], 0
        some += part
        size += added
    if some:
        yield some


def search(connection: Connection, request: pb.SearchItemsRequest, limit: int | None) -> Operation[Page[pb.Item]]:
    return _page(connection, "SearchItems", "items", request, limit)


def list_items(connection: Connection, namespace: Sequence[str]) -> Operation[Page[pb.Item]]:
    """Gives all of one namespace, with embeddings. Unlike a search, it misses no item that is written meanwhile."""
    return _page(connection, "ListItems", "items", pb.ListItemsRequest(namespace=namespace), None)


def list_namespaces(
    connection: Connection, request: pb.ListNamespacesRequest, limit: int | None
) -> Operation[Page[pb.Namespace]]:
    return _page(connection, "ListNamespaces", "namespaces", request, limit)


def _page(connection: Connection, method: str, field: str, request: Any, limit: int | None) -> Operation[Page[Any]]:
    if limit == 0:
        return Page((), None)
    if hasattr(request, "page_size"):
        request.page_size = min(limit or 10_000, 10_000)
    response = yield connection.call(method, request)
    found, request.page_token = getattr(response, field), response.next_page_token
    left = None if limit is None else limit - len(found)
    return Page(
        found, partial(_page, connection, method, field, request, left) if request.page_token and left != 0 else None
    )


def collected(first: Operation[Page[M]]) -> Operation[list[M]]:
    found = list((page := (yield from first)).items)
    while page.following:
        found += (page := (yield from page.following())).items
    return found


def delete_namespace(connection: Connection, prefix: Sequence[str]) -> Operation[int]:
    total = 0
    while True:
        request = pb.DeleteNamespaceRequest(request_id=random_id(), prefix=prefix)
        response: pb.DeleteNamespaceResponse = yield connection.call("DeleteNamespace", request)
        total += response.deleted_items
        if not response.has_more:
            return total
