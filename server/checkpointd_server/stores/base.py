"""The whole storage seam. A store keeps bytes and knows nothing of checkpoints.

It holds, for each thread, a header with a version and a sorted map of records; and one sorted index
across threads, whose entries are committed with the thread that they belong to. Keys and entries
sort as unsigned bytes.

Every method raises `UnavailableError` when the database cannot be reached or does not answer in
bounded time, and recovers by itself afterwards. No driver error and no password leaves a store.
Methods are called concurrently from one event loop, and may be cancelled.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from checkpointd_server.errors import StartupError

FORMAT = 2
"""The latest stored format. A new store starts with it, and an older one keeps its own until it is upgraded."""

THREAD_BYTES = 16
"""The length of a thread's key, which is a hash and so evenly spread."""

NO_THREAD = bytes(THREAD_BYTES)
"""No thread has this key. Its header, if it has one, says how the store is encrypted."""

MAX_KEY_BYTES = 64
"""The longest record key or index entry."""

MAX_RECORD_BYTES = 6 << 20
"""The largest record or header. Nearly all are under 64 KiB."""

Record = tuple[bytes, bytes]


class Span(NamedTuple):
    """The records with `start <= key < end`. With a limit, the first so many in the order asked for."""

    start: bytes
    end: bytes
    limit: int | None = None
    reverse: bool = False
    keys_only: bool = False
    """Give `b""` for each value."""


class Snapshot(NamedTuple):
    version: int
    """0 if the thread has no header."""
    header: bytes
    """Empty if the thread has none."""
    found: dict[bytes, bytes]
    """Those of the keys asked for that exist."""
    spans: list[list[Record]]
    """One list for each span asked for, in its order."""
    now: int
    """The database's clock, in microseconds since 1970."""


@dataclass(slots=True)
class Commit:
    """One atomic change to one thread: a few megabytes and a few thousand records at most.

    No key is both put and deleted, and no entry both added and removed.
    """

    thread: bytes
    if_version: int
    """Commit only if the header has this version. 0 stands for no header."""
    version: int
    """The new version: random, above 0 and below 2**53. It never recurs, so a store that finds it in
    place knows that this very commit went through."""
    header: bytes | None
    """None removes the header. The same commit then removes the thread's last records and entries."""
    if_absent: Sequence[bytes] = ()
    """Commit only if none of these records exists."""
    puts: Mapping[bytes, bytes] = field(default_factory=dict)
    """Records to add or replace. No value is empty."""
    deletes: Sequence[bytes] = ()
    """Records to remove, if they exist."""
    add_entries: Sequence[bytes] = ()
    """Index entries to add, unless they exist. Each ends with the thread's key."""
    remove_entries: Sequence[bytes] = ()
    frees: bool = False
    """It makes room or leads to that, so it should go through when the database is full."""


class Hit(NamedTuple):
    entry: bytes
    header: bytes
    """The header of the entry's thread, no older than the entry. Empty if it has gone since."""


class Store(ABC):
    """An open database. Each module of this package has `async def connect(url: str, create: bool) -> Store`.

    With `create`, `connect` makes the schema if needed, also when several servers start at once. It raises
    `StartupError` for a bad URL, and for a database that is unreachable, unfit, not ours or newer.
    """

    system: str
    """The database's name in OpenTelemetry's `db.system.name`."""
    opened_format: int
    """The format that the store had when it was opened."""

    @abstractmethod
    async def read(self, thread: bytes, keys: Sequence[bytes] = (), spans: Sequence[Span] = ()) -> Snapshot:
        """Reads the header and up to a few thousand keys and spans, all from one snapshot.

        It sees every commit that was acknowledged before it began, on any replica, and none that can
        still be rolled back. Its cost follows what it returns, not the size of the thread or store.
        """

    @abstractmethod
    async def commit(self, commit: Commit) -> bool:
        """Applies all of the commit, durably, or none of it.

        False means that a condition failed and this commit was certainly not applied. Raises
        `StoreFullError` if there is no room, and `UnavailableError` if the outcome is unknown.
        """

    @abstractmethod
    async def find(self, start: bytes, end: bytes, limit: int) -> list[Hit]:
        """The first `limit` index entries with `start <= entry < end`, ascending.

        It need not be one snapshot, but includes each entry that is there throughout the call.
        """

    @abstractmethod
    async def read_format(self) -> int:
        """The format that the store has now, or 0 if its record of that is gone."""

    @abstractmethod
    async def migrate(self, format: int) -> None:
        """Moves the store to this format from the one before, and does nothing if it has another.

        It is safe to run several times at once, or to kill midway. It makes no pass over the threads.
        """

    async def check_writable(self) -> None:  # noqa: B027 (a file does not turn into a replica)
        """Raises `UnavailableError` if the database takes no writes, as after it was demoted. A full one passes.

        It changes nothing, and is cheap: health calls it every second.
        """

    async def compact(self) -> None:  # noqa: B027 (most databases see to this themselves)
        """Gives the space of deleted records back, and leaves no copy of them. Called after a sweep."""

    @abstractmethod
    async def close(self) -> None: ...


def check_format(store: str, format: int) -> int:
    if format > FORMAT:
        raise StartupError(f"{store} has format {format}, and this release reads up to {FORMAT}: upgrade checkpointd")
    return format


def no_store(place: str) -> StartupError:
    return StartupError(f"there is no store in {place}: give --store the URL that the server has")
