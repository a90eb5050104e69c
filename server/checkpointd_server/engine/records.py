"""The stored format: what headers and records hold, and how they are sealed.

Each struct is stored as a MessagePack array. Fields are only ever added at the end, with a default.
Times are microseconds since 1970 by the database's clock, and 0 is "never".
"""

import threading
import zlib
from typing import TypeVar

import msgspec
import zstandard

from checkpointd_server.errors import DataLossError

T = TypeVar("T")

SECOND = 1_000_000

Stored = bytes | tuple[bytes, int]
"""A value: its bytes if it is small, or else the id of its layout and its size."""


class _Struct(msgspec.Struct, array_like=True, gc=False):
    pass


class History(_Struct):
    """One generation of a thread."""

    space: bytes
    """The prefix of its records' keys."""
    sequence: int = 0
    """The place in commit order of its last checkpoint or writes."""
    log_end: int = 0
    """Chunks lie end to end in a log, and no offset is used twice."""
    head_id: str = ""
    status: int = 0
    next: list[str] = []
    early_status: tuple[str, int] | None = None
    """What writes declared for a root checkpoint that has yet to arrive."""
    checkpoints: int = 0
    untrimmed: int = 0
    """Checkpoints added since keep-last was applied."""
    last_run: str = ""
    size: int = 0


class Life(_Struct):
    """A thread, from its creation to its erasure. The next one under the same id has another prefix."""

    prefix: bytes
    tenant: str
    thread_id: str
    history: History
    generation: int = 1
    first_generation: int = 1
    released_size: int = 0
    revision: int = 0
    writer: str = ""
    created: int = 0
    updated: int = 0
    listed: int = 0
    """The time under which the index has it. 0 hides it: it holds only a large write in progress."""
    expires: int = 0
    ttl: int | None = None
    keep_last: int | None = None
    labels: dict[str, str] = {}
    origin: tuple[str, str] | None = None


class Lease(_Struct):
    id: str
    holder: str
    expires: int


class Scrap(_Struct):
    """Records that no reader sees: those of an erased thread, or of one that is being built."""

    first: bytes
    last: bytes
    """The keys that start with `first`, with `last`, or with anything in between."""
    free_at: int
    building: bool = False


class Header(_Struct):
    life: Life | None = None
    last_revision: int = 0
    """Of the life before."""
    epoch: int = 0
    """Changes whenever records go. Until then, what a reader has seen named is still there."""
    lease: Lease | None = None
    scraps: list[Scrap] = []
    answers_due: int = 0
    tidy_due: int = 0
    """When to apply keep-last and to look for values that nothing names."""
    due: int = 0
    """The time under which the sweeper's index has it: no later than its next chore."""


class Owner(_Struct):
    namespace: str
    checkpoint_id: str
    persistent: bool


class CheckpointRecord(_Struct):
    sequence: int
    time: int
    namespace: str
    id: str
    parent_id: str
    values: dict[str, Stored]
    runtime_values: dict[str, Stored]
    metadata: Stored | None
    runtime: str
    nodes: list[str]
    next: list[str]
    status: int
    delta_keys: list[str]
    owner: Owner | None
    run_id: str


class Write(_Struct):
    index: int
    key: str
    value: Stored
    amends: bool


class WritesRecord(_Struct):
    """One delivery of a task's writes. Readers merge them, so undoing a run restores what it replaced."""

    sequence: int
    time: int
    namespace: str
    checkpoint_id: str
    task_id: str
    task_path: str
    writes: list[Write]
    status: int
    run_id: str
    runtime: str = ""


class ReceiptRecord(_Struct):
    time: int
    key: str
    idempotency_key: str
    arguments: bytes | None
    result: bytes | None = None


class Answer(_Struct):
    time: int
    response: bytes


_RAW, _ZSTD = b"\x00", b"\x01"
_COMPRESS_FROM = 512


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def seal(key: bytes, data: bytes, compress_from: int = _COMPRESS_FROM) -> bytes:
    """A CRC-32, a codec tag and the body.

    The CRC covers the key too, so a record in the wrong place is damage. It leaves out the key's
    first eight bytes, the space, so that a fork can copy records as they are.
    """
    body = _RAW + data
    if len(data) >= compress_from and len(packed := _codecs.compress(data)) < 0.9 * len(data):
        body = _ZSTD + packed
    return zlib.crc32(body, zlib.crc32(key[8:])).to_bytes(4) + body


def verify(key: bytes, sealed: bytes) -> bytes:
    if len(sealed) < 5 or zlib.crc32(sealed[4:], zlib.crc32(key[8:])) != int.from_bytes(sealed[:4]):
        raise DataLossError("a stored record fails its checksum: restore the thread from a backup, or delete it")
    return sealed


def unseal(key: bytes, sealed: bytes) -> bytes:
    codec = verify(key, sealed)[4]
    if codec == _RAW[0]:
        return sealed[5:]
    if codec == _ZSTD[0]:
        return _codecs.decompress(sealed[5:])
    raise DataLossError(f"a stored record uses codec {codec}, which this release lacks: upgrade checkpointd")


def dump(key: bytes, record: object) -> bytes:
    return seal(key, msgspec.msgpack.encode(record))


def dump_header(header: Header) -> bytes:
    """Each call reads it, so only an unusually large one is compressed."""
    return seal(b"", msgspec.msgpack.encode(header), 4 * _COMPRESS_FROM)


def load(key: bytes, sealed: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(unseal(key, sealed), type=kind)
    except msgspec.DecodeError as error:
        raise DataLossError(f"a stored record cannot be read: {error}") from None


def missing(what: str) -> DataLossError:
    return DataLossError(f"{what} is missing from the database: restore the thread from a backup, or delete it")
