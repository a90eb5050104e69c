"""The routes of long-term memory. Looking at an item does not restart its time to live."""

import json

from checkpointd import _memory as memory
from checkpointd._console.callers import Caller, Json
from checkpointd._console.editing.values import parse_json
from checkpointd._console.outline import summary
from checkpointd._errors import ConflictError
from checkpointd._transport.drivers import iterate, run
from checkpointd._v1 import memory_pb2 as pb

_PAGE, _NAMESPACES = 50, 200


def namespaces(caller: Caller, body: Json) -> Json:
    """Gives the labels that come next under a prefix."""
    prefix = memory.labels(body["prefix"])
    request = pb.ListNamespacesRequest(prefix=prefix, max_depth=len(prefix) + 1, page_size=_NAMESPACES)
    page: pb.ListNamespacesResponse = caller.call("ListNamespaces", request)
    below = (one for one in page.namespaces if one.labels[:-1] == prefix)
    rows = [{"label": one.labels[-1], "count": one.item_count} for one in below]
    return {"rows": rows, "has_more": bool(page.next_page_token)}


def search(caller: Caller, body: Json) -> Json:
    text = (body.get("filter") or "").strip()
    request = pb.SearchItemsRequest(
        prefix=memory.labels(body["prefix"]),
        filter=text and memory.to_json("filter", _filter(text)),
        page_size=_PAGE,
        page_token=body.get("after"),
    )
    page: pb.SearchItemsResponse = caller.call("SearchItems", request)
    rows = [_row(item) | {"summary": summary(json.loads(item.value))} for item in page.items]
    return {"rows": rows, "cursor": page.next_page_token, "damaged": 0}


def _filter(text: str) -> object:
    """`kind=fact` is short for a filter in JSON. It matches that text, and what the text means as JSON."""
    name, equals, wanted = map(str.strip, text.partition("="))
    if text.startswith("{") or not equals:
        return parse_json(text, "a filter that is not field=value")
    try:
        return {name: {"$in": [wanted, parse_json(wanted, name)]}}
    except ValueError:
        return {name: wanted}


def _row(item: pb.Item) -> Json:
    return {
        "namespace": list(item.namespace),
        "key": item.key,
        "revision": item.revision,
        "updated_at": item.update_time.ToMilliseconds(),
        "expires_at": item.expire_time.ToMilliseconds() if item.HasField("expire_time") else None,
    }


def _key(body: Json) -> pb.ItemKey:
    return pb.ItemKey(namespace=memory.labels(body["namespace"]), key=body["key"])


def one(caller: Caller, body: Json) -> Json | None:
    (item,) = run(memory.get(caller.session.connection, [_key(body)], refresh=False))
    if not item:
        return None
    return _row(item) | {"text": json.dumps(json.loads(item.value), ensure_ascii=False, indent=2)}


def edit(caller: Caller, body: Json) -> None:
    """The console has no model to embed with. An item without its vectors would no longer be found, so they stay."""
    key, connection = _key(body), caller.session.connection
    value = parse_json(body["text"], "the value")
    old = next((item for item in iterate(memory.list_items(connection, key.namespace)) if item.key == key.key), None)
    if not old:
        raise ConflictError("the memory has been deleted, or has expired")
    run(memory.rewrite(connection, old, value, int(body["revision"])))


def delete(caller: Caller, body: Json) -> None:
    write = pb.ItemWrite(delete=_key(body), expected_revision=int(body["revision"]))
    run(memory.write(caller.session.connection, [write]))
