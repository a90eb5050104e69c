"""Copies a namespace into the server or into a stock store, and checks that it has arrived whole."""

import hashlib
import json
import time
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from checkpointd import _memory as memory
from checkpointd._errors import AccessDeniedError, ConflictError, DataLossError, StoreFullError, UnavailableError
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import iterate, run
from checkpointd._transport.statuses import needs_newer_server
from checkpointd._v1 import memory_pb2 as pb


class Target(ABC):
    @abstractmethod
    def items(self, labels: tuple[str, ...]) -> Iterator[pb.Item]:
        """Gives all of one namespace, with vectors and times."""

    @abstractmethod
    def write(self, writes: Sequence[pb.ItemWrite]) -> None:
        """Puts all or none, and none in the place of an item that has been written since `items` gave it."""

    def fit(self, item: pb.Item) -> None:
        """Changes the item to what the target can hold."""
        return

    def is_fatal(self, error: Exception) -> bool:
        """Tells whether all other items would fail in the same way."""
        return isinstance(error, UnavailableError | AccessDeniedError | StoreFullError) or needs_newer_server(error)


class Server(Target):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def items(self, labels: tuple[str, ...]) -> Iterator[pb.Item]:
        return iterate(memory.list_items(self._connection, labels))

    def write(self, writes: Sequence[pb.ItemWrite]) -> None:
        run(memory.write(self._connection, writes))


class _Summary(NamedTuple):
    revision: int
    updated: int
    expires: int
    digest: bytes

    @classmethod
    def of(cls, item: pb.Item) -> "_Summary":
        """The digest ignores what a database may change: the order of fields and vectors, and a number's spelling."""
        value = json.loads(item.value, parse_int=_number, parse_float=_number)
        facts = [value, item.create_time.ToMicroseconds(), item.ttl.ToMilliseconds()]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
        digest.update(b"".join(sorted(array("f", one.values).tobytes() for one in item.embeddings)))
        return cls(item.revision, item.update_time.ToMicroseconds(), item.expire_time.ToMicroseconds(), digest.digest())


def _number(text: str) -> float:
    return float(text) or 0.0


class Copied(NamedTuple):
    outcomes: dict[str, str]
    """For each key: "copied", "updated", "present", or "ahead" if the target's item was written later."""
    failed: dict[str, Exception]

    @property
    def counts(self) -> Counter[str]:
        return Counter(outcome for key, outcome in self.outcomes.items() if key not in self.failed)


def copy_namespace(labels: tuple[str, ...], items: Iterable[pb.Item], target: Target) -> Copied:
    """Of two versions of an item, the later write stays. An item that is refused does not stop the others."""
    held = {item.key: _Summary.of(item) for item in target.items(labels)}
    result, sent = Copied({}, {}), dict[str, _Summary]()

    def changes() -> Iterator[pb.ItemWrite]:
        for item in items:
            try:
                target.fit(item)
                new, old = _Summary.of(item), held.get(item.key)
            except (ValueError, OverflowError, RecursionError) as error:
                result.failed[item.key] = error
                continue
            if old and old.updated > new.updated:
                result.outcomes[item.key] = "ahead"
            # A read moves the expiry alone.
            elif old and (old.updated, old.digest) == (new.updated, new.digest) and old.expires >= new.expires:
                result.outcomes[item.key] = "present"
            else:
                result.outcomes[item.key], sent[item.key] = "updated" if old else "copied", new
                item.ClearField("revision")
                yield pb.ItemWrite(put=item, expected_revision=old.revision if old else 0)

    def write(some: Sequence[pb.ItemWrite]) -> None:
        try:
            target.write(some)
        except Exception as error:  # Each database driver has errors of its own.
            if target.is_fatal(error):
                raise
            if len(some) > 1:
                write(some[: len(some) // 2])
                write(some[len(some) // 2 :])
                return
            del sent[key := some[0].put.key]
            if isinstance(error, ConflictError):
                result.outcomes[key] = "ahead"
            else:
                result.failed[key] = error

    for batch in memory.batches(changes()):
        write(batch)
    for item in target.items(labels) if sent else ():
        if new := sent.pop(item.key, None):
            stored = _Summary.of(item)
            if stored.updated <= new.updated and (stored.updated, stored.digest) != (new.updated, new.digest):
                result.failed[item.key] = DataLossError("the copy differs from what was sent: check the target's log")
    for key, new in sent.items():
        if not 0 < new.expires <= time.time() * 1e6:
            result.failed[key] = DataLossError("the copy is gone: unless someone has deleted it, run this again")
    return result
