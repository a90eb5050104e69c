"""LangGraph's SQLite and PostgreSQL stores, through SQL. Their own calls neither give nor take vectors and times."""

import json
import math
import sqlite3
import struct
import threading
from abc import abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from enum import Enum
from itertools import groupby
from typing import Any

from langgraph.store.base import get_text_at_path

from checkpointd._archive.memories import Target
from checkpointd._cli.transfer import databases, urls
from checkpointd._errors import InvalidArgumentError
from checkpointd._v1 import memory_pb2 as pb

_PAGE = 100
_COLUMNS = {"prefix", "key", "value", "created_at", "updated_at"}
_PUT = """INSERT INTO store (prefix, key, value, created_at, updated_at, expires_at, ttl_minutes)
VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (prefix, key) DO UPDATE SET value = excluded.value,
created_at = excluded.created_at, updated_at = excluded.updated_at, expires_at = excluded.expires_at,
ttl_minutes = excluded.ttl_minutes WHERE store.updated_at <= excluded.updated_at RETURNING key"""


class Loss(Enum):
    """What a stock store cannot hold. docs/migration.md has a row for each name, and the user is told the value."""

    VECTORS = "vectors were left out: the target needs pgvector, and holds vectors of one size only"
    FIELDS = (
        "vectors have no field's name, so a later put will leave them beside its own."
        " Export again with an --index-field for each of the index's fields"
    )
    PRECISION = "vectors were rounded to the target's half precision"
    TTL = "the time to live was rounded up to whole minutes"


def open_store(stack: ExitStack, url: str, *, writes: bool, fields: Sequence[str] = ()) -> "StockStore | None":
    """Gives None for MongoDB, and for a source without a store. A target gets the store's tables."""
    kind, url = urls.checked(url)
    if kind == "mongo":
        return None
    store = (_Sqlite if kind == "sqlite" else _Postgres)(stack, url, writes)
    store.fields = fields
    columns = store.columns("store")
    if writes:
        if columns and not columns >= _COLUMNS:
            raise InvalidArgumentError("its table `store` is not LangGraph's: give --no-memory, or another database")
        store.set_up()
    elif not columns >= _COLUMNS:
        return None
    store.has_ttl, store.has_vectors = "ttl_minutes" in store.columns("store"), bool(store.columns("store_vectors"))
    return store


class StockStore(Target):
    """Callers may share it between threads."""

    connection: Any
    fields: Sequence[str]
    has_ttl = has_vectors = False

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.losses: dict[Loss, int] = {}

    @abstractmethod
    def columns(self, table: str) -> set[str]: ...

    @abstractmethod
    def set_up(self) -> None: ...

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def _execute(self, query: str, *parameters: object) -> list[Any]: ...

    @abstractmethod
    def _vector(self, stored: Any) -> Sequence[float]: ...

    @abstractmethod
    def _stored(self, value: datetime | Sequence[float]) -> object: ...

    def _read(self, query: str, *parameters: object) -> list[Any]:
        with self._lock, self._transaction():
            return self._execute(query, *parameters)

    def namespaces(self) -> list[tuple[str, ...]]:
        return sorted(tuple(prefix.split(".")) for (prefix,) in self._read("SELECT DISTINCT prefix FROM store"))

    def items(self, labels: tuple[str, ...]) -> Iterator[pb.Item]:
        if any("." in label or "\0" in label for label in labels):
            raise InvalidArgumentError("a stock store cannot hold a label with a period or NUL in it")
        after, comparison = "", ">="
        while rows := self._read(self._page_query(comparison), ".".join(labels), after):
            for _, group in groupby(rows, lambda row: row[0]):
                yield self._item(labels, list(group))
            after, comparison = rows[-1][0], ">"

    def _page_query(self, comparison: str) -> str:
        """One statement reads items and their vectors, so that these belong together."""
        return f"""SELECT s.key, CAST(s.value AS text), s.created_at, s.updated_at,
            {"s.expires_at, s.ttl_minutes" if self.has_ttl else "NULL, NULL"},
            {"v.field_name, v.embedding" if self.has_vectors else "NULL, NULL"}
            FROM (SELECT * FROM store WHERE prefix = ? AND key {comparison} ? ORDER BY key LIMIT {_PAGE}) s
            {"LEFT JOIN store_vectors v ON v.prefix = s.prefix AND v.key = s.key" if self.has_vectors else ""}
            ORDER BY 1, 7"""

    def _item(self, labels: tuple[str, ...], rows: list[Any]) -> pb.Item:
        key, value, created, updated, expires, minutes = rows[0][:6]
        item = pb.Item(namespace=labels, key=key, value=value)
        for field, moment in ((item.create_time, created), (item.update_time, updated), (item.expire_time, expires)):
            if moment:  # SQLite's times are text, in UTC.
                field.FromDatetime(datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
        if minutes:
            item.ttl.FromTimedelta(timedelta(minutes=minutes))
        vectors = {name: stored for *_, name, stored in rows if stored is not None}
        # Vectors that an earlier export has put under other names count as missing, so that this one replaces them.
        if not self.fields or vectors.keys() == set(self._names(value, len(vectors))):
            item.embeddings.extend(pb.Embedding(values=self._vector(stored)) for stored in vectors.values())
        return item

    def _names(self, value: str, count: int) -> list[str]:
        """A stock store replaces a vector by its field's name, which checkpointd does not keep."""
        names: list[str] = []
        for path in dict.fromkeys(self.fields or ["$"]):
            texts = len(get_text_at_path(json.loads(value), path))
            names += [path] if texts == 1 else [f"{path}.{number}" for number in range(texts)]
        return (names + [f"#{number}" for number in range(count)])[:count]

    def _lose(self, loss: Loss) -> None:
        with self._lock:
            self.losses[loss] = self.losses.get(loss, 0) + 1

    def fit(self, item: pb.Item) -> None:
        if item.embeddings and not (self.fields and self._names(item.value, len(item.embeddings))[-1][0] != "#"):
            self._lose(Loss.FIELDS)

    def write(self, writes: Sequence[pb.ItemWrite]) -> None:
        with self._lock, self._transaction():
            for item in (write.put for write in writes):
                place = (".".join(item.namespace), item.key)
                times = (item.create_time, item.update_time, item.expire_time)
                moments = [self._stored(one.ToDatetime(UTC)) if one.ToMicroseconds() else None for one in times]
                minutes = item.ttl.ToTimedelta() / timedelta(minutes=1) or None
                if self._execute(_PUT, *place, item.value, *moments, minutes) and self.has_vectors:
                    self._execute("DELETE FROM store_vectors WHERE prefix = ? AND key = ?", *place)
                    names = self._names(item.value, len(item.embeddings)) if item.embeddings else []
                    for name, vector in zip(names, item.embeddings, strict=True):
                        query = "INSERT INTO store_vectors (prefix, key, field_name, embedding) VALUES (?, ?, ?, ?)"
                        self._execute(query, *place, name, self._stored(vector.values))


class _Sqlite(StockStore):
    def __init__(self, stack: ExitStack, url: str, writes: bool) -> None:
        super().__init__()
        self._begin = "BEGIN IMMEDIATE" if writes else "BEGIN"
        self.connection = stack.enter_context(closing(databases.sqlite_connection(url, writes=writes)))

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self._read("SELECT name FROM pragma_table_info(?)", table)}

    def set_up(self) -> None:
        with databases.package("langgraph-checkpoint-sqlite"):
            from langgraph.store.sqlite import SqliteStore
        SqliteStore(self.connection).setup()

    def fit(self, item: pb.Item) -> None:
        with self._lock:
            if item.embeddings and not self.has_vectors:
                from langgraph.store.sqlite import SqliteStore

                # The store's own set-up would load an extension, which only a search needs.
                self._execute(SqliteStore.VECTOR_MIGRATIONS[0])
                self.has_vectors = True
        super().fit(item)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.connection.execute(self._begin)
        with self.connection:
            yield

    def _execute(self, query: str, *parameters: object) -> list[Any]:
        return list(self.connection.execute(query, parameters))

    def _vector(self, stored: bytes) -> Sequence[float]:
        return array("f", stored)

    def _stored(self, value: datetime | Sequence[float]) -> object:
        return value.replace(tzinfo=None).isoformat(" ") if isinstance(value, datetime) else array("f", value).tobytes()

    def is_fatal(self, error: Exception) -> bool:
        return super().is_fatal(error) or isinstance(error, sqlite3.OperationalError)


class _Postgres(StockStore):
    _vector_type: str | None = None
    """Such as "vector(384)". It is empty if the target can hold no vectors, and None until that matters."""

    def __init__(self, stack: ExitStack, url: str, writes: bool) -> None:
        super().__init__()
        self.connection = stack.enter_context(closing(databases.postgres_connection(url, autocommit=True)))
        self.connection.read_only = not writes or None

    def columns(self, table: str) -> set[str]:
        return set(self._types(table))

    def _types(self, table: str) -> dict[str, str]:
        query = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = to_regclass(?)"
        return dict(self._read(query, table))

    def set_up(self, index: Any = None) -> None:
        from langgraph.store.postgres import PostgresStore

        PostgresStore(self.connection, index=index).setup()

    def fit(self, item: pb.Item) -> None:
        if item.ttl.ToTimedelta() % (minute := timedelta(minutes=1)):
            item.ttl.FromTimedelta(math.ceil(item.ttl.ToTimedelta() / minute) * minute)
            self._lose(Loss.TTL)
        if item.embeddings:
            size = len(item.embeddings[0].values)
            if not (kind := self._vector_column(size)).endswith(f"({size})"):
                item.ClearField("embeddings")
                self._lose(Loss.VECTORS)
            elif "halfvec" in kind:
                for one in item.embeddings:
                    one.values[:] = struct.unpack(f"{size}e", struct.pack(f"{size}e", *one.values))
                self._lose(Loss.PRECISION)
        super().fit(item)

    def _vector_column(self, size: int) -> str:
        from psycopg import Error

        with self._lock:
            if self._vector_type is None:
                if not self.has_vectors:
                    # "flat" leaves it to the application's own set-up to build the index that it wants.
                    with suppress(Error):
                        self.set_up({"dims": size, "embed": list, "ann_index_config": {"kind": "flat"}})
                self._vector_type = self._types("store_vectors").get("embedding", "")
                self.has_vectors = bool(self._vector_type)
            return self._vector_type

    def _transaction(self) -> AbstractContextManager[object]:
        transaction: AbstractContextManager[object] = self.connection.transaction()
        return transaction

    def _execute(self, query: str, *parameters: object) -> list[Any]:
        from psycopg.rows import tuple_row

        cursor = self.connection.cursor(row_factory=tuple_row).execute(query.replace("?", "%s"), parameters)
        return list(cursor) if cursor.description else []

    def _vector(self, stored: str) -> Sequence[float]:
        return list(map(float, stored[1:-1].split(",")))

    def _stored(self, value: datetime | Sequence[float]) -> object:
        return value if isinstance(value, datetime) else str(list(value))

    def is_fatal(self, error: Exception) -> bool:
        return super().is_fatal(error) or databases.stops_postgres(self.connection, error)
