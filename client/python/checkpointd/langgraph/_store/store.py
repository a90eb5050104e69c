"""`RemoteStore`: LangGraph's store interface, and what checkpointd adds to it."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, Unpack, cast

from langgraph.store.base import (
    NOT_PROVIDED,
    BaseStore,
    IndexConfig,
    NotProvided,
    Op,
    PutOp,
    Result,
    TTLConfig,
    ensure_embeddings,
)

from checkpointd import _memory as memory
from checkpointd._errors import InvalidArgumentError
from checkpointd._session.session import Session
from checkpointd._transport.drivers import run, run_async
from checkpointd._transport.endpoint import ConnectionOptions
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._store.batch import Batch
from checkpointd.langgraph._store.items import Item

Namespace = tuple[str, ...]
Paths = Literal[False] | list[str] | None

_NEEDLESS = ("ann_index_config", "omit_expired")
"""Settings of the stock stores that can stay: a search is always exact, and what has expired is never shown."""


class RemoteStore(BaseStore):
    """Keeps long-term memory in checkpointd. One store serves blocking and async callers, on any thread or loop.

    Args:
        address: As for `checkpointd.Client`, which also has the other options.
        index: `dims`, `embed` and `fields`, for a search by meaning. This process embeds, and the server ranks.
        ttl: `default_ttl` in minutes, and `refresh_on_read`. The server sweeps, and never shows what has expired.
    """

    supports_ttl = True

    def __init__(
        self,
        address: str | None = None,
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
        **options: Unpack[ConnectionOptions],
    ) -> None:
        for name, config, known in (("index", index, IndexConfig), ("ttl", ttl, TTLConfig)):
            keys = ", ".join(known.__annotations__)
            if config is not None and not isinstance(cast(object, config), Mapping):
                raise InvalidArgumentError(f"{name} must be a dict, with the keys {keys}")
            for key, value in (config or {}).items():
                if key not in (*known.__annotations__, *_NEEDLESS) and (key, value) != ("distance_type", "cosine"):
                    raise InvalidArgumentError(f"{name} cannot have this {key!r}: its keys are {keys}")
        if index and not index.get("embed"):
            raise InvalidArgumentError('the index needs "embed": a function, a LangChain model or a model\'s name')
        self.index_config, self.ttl_config = index or None, ttl
        self.embeddings = ensure_embeddings(index["embed"]) if index else None
        self._session = Session(address, options)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """The operations run in order, and each sees the writes before it."""
        return self._send(Batch(ops, self.index_config))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._send_async(Batch(ops, self.index_config))

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        return cast(Item | None, super().get(namespace, key, refresh_ttl=refresh_ttl))

    async def aget(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        return cast(Item | None, await super().aget(namespace, key, refresh_ttl=refresh_ttl))

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: Paths = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
        expected_revision: int | None = None,
    ) -> None:
        """Raises `ConflictError` unless the item is at `expected_revision`, where 0 means "no such item"."""
        self._send(self._put(namespace, key, value, index, ttl, expected_revision))

    async def aput(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: Paths = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
        expected_revision: int | None = None,
    ) -> None:
        await self._send_async(self._put(namespace, key, value, index, ttl, expected_revision))

    def delete(self, namespace: Namespace, key: str, *, expected_revision: int | None = None) -> None:
        self._send(Batch([PutOp(namespace, str(key), None)], None, expected_revision))

    async def adelete(self, namespace: Namespace, key: str, *, expected_revision: int | None = None) -> None:
        await self._send_async(Batch([PutOp(namespace, str(key), None)], None, expected_revision))

    def delete_namespace(self, prefix: Namespace) -> int:
        """Erases the namespace and all that are below it, and gives the count of their items."""
        return run(memory.delete_namespace(self._session.connection, memory.labels(prefix)))

    async def adelete_namespace(self, prefix: Namespace) -> int:
        return await run_async(memory.delete_namespace(self._session.connection, memory.labels(prefix)))

    def _put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: Paths,
        ttl: float | NotProvided | None,
        expected_revision: int | None,
    ) -> Batch:
        internals.check_namespace(namespace)
        minutes = (self.ttl_config or {}).get("default_ttl") if isinstance(ttl, NotProvided) else ttl
        return Batch([PutOp(namespace, str(key), value, index, minutes)], self.index_config, expected_revision)

    def _send(self, batch: Batch) -> list[Result]:
        if self.embeddings:
            documents = self.embeddings.embed_documents(list(batch.documents)) if batch.documents else []
            batch.take_vectors(documents, list(map(self.embeddings.embed_query, batch.queries)))
        return run(batch.send(self._session.connection))

    async def _send_async(self, batch: Batch) -> list[Result]:
        if self.embeddings:
            documents = await self.embeddings.aembed_documents(list(batch.documents)) if batch.documents else []
            batch.take_vectors(documents, await asyncio.gather(*map(self.embeddings.aembed_query, batch.queries)))
        return await run_async(batch.send(self._session.connection))

    def close(self) -> None:
        """Waits for the writes in flight, and then disconnects."""
        self._session.close()

    def __repr__(self) -> str:
        return f"RemoteStore({self._session.connection.endpoint.address!r})"

    def __deepcopy__(self, _: object) -> Self:
        return self  # It is a connection, and it lives in the config that nodes get.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(asyncio.to_thread(self.close))
