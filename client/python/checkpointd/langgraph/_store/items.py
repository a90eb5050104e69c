"""LangGraph's items, with their revisions.

A state can hold one. LangGraph's serializer then stores its class's name and its `dict()`, and later calls the class
with that. So these classes and this module must keep their names.
"""

import builtins
import json
from datetime import UTC
from typing import Any

from langgraph.store import base

from checkpointd._v1 import memory_pb2 as pb


class Item(base.Item):
    __slots__ = ("revision",)
    revision: int
    """Pass it as `expected_revision`."""

    def __init__(self, *, revision: int, **fields: Any) -> None:
        super().__init__(**fields)
        self.revision = revision

    def dict(self) -> builtins.dict[str, Any]:
        return super().dict() | {"revision": self.revision}


class SearchItem(base.SearchItem):
    __slots__ = ("revision",)

    def __init__(self, *, revision: int, **fields: Any) -> None:
        super().__init__(**fields)
        self.revision = revision

    def dict(self) -> builtins.dict[str, Any]:
        return super().dict() | {"revision": self.revision}


def item_of(message: pb.Item) -> Item:
    return Item(**_fields(message))


def search_item_of(message: pb.Item) -> SearchItem:
    return SearchItem(**_fields(message), score=message.score if message.HasField("score") else None)


def _fields(message: pb.Item) -> dict[str, Any]:
    return {
        "namespace": tuple(message.namespace),
        "key": message.key,
        "value": json.loads(message.value),
        "created_at": message.create_time.ToDatetime(UTC),
        "updated_at": message.update_time.ToDatetime(UTC),
        "revision": message.revision,
    }
