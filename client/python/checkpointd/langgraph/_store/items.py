"""LangGraph's items, with their revisions.

A state can hold one, and LangGraph's serializer then stores its class's name and its `__slots__`. So these classes add
no slot, and they and this module must keep their names.
"""

import json
from datetime import UTC
from typing import Any

from langgraph.store import base

from checkpointd._v1 import memory_pb2 as pb


class Item(base.Item):
    revision: int = 0
    """Pass it as `expected_revision`."""


class SearchItem(base.SearchItem):
    revision: int = 0


def item_of(message: pb.Item) -> Item:
    item = Item(**_fields(message))
    item.revision = message.revision
    return item


def search_item_of(message: pb.Item) -> SearchItem:
    item = SearchItem(**_fields(message), score=message.score if message.HasField("score") else None)
    item.revision = message.revision
    return item


def _fields(message: pb.Item) -> dict[str, Any]:
    return {
        "namespace": tuple(message.namespace),
        "key": message.key,
        "value": json.loads(message.value),
        "created_at": message.create_time.ToDatetime(UTC),
        "updated_at": message.update_time.ToDatetime(UTC),
    }
