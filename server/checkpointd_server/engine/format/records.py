"""What headers and records hold.

Each struct is stored as a MessagePack array, so the order of its fields is frozen and their names are not.
A field is only ever added at the end, with a default. An earlier release ignores such a field, and drops it
when it writes the struct again. A field that must not be dropped is set only from the format that brought it.

Times are microseconds since 1970 by the database's clock, and 0 means never.
"""

import msgspec

StoredValue = bytes | tuple[bytes, int]
"""The bytes of a small value, or the id of a larger one's layout and its size."""


class _Struct(msgspec.Struct, array_like=True, gc=False):
    pass


class Generation(_Struct):
    """The summary of a thread's history between two releases."""

    prefix: bytes
    """The keys of all its records start with this."""
    sequence: int = 0
    """The position in commit order of its last checkpoint or writes."""
    log_end: int = 0
    """Chunks lie end to end in a log, and no offset is used twice."""
    head_id: str = ""
    status: int = 0
    next: list[str] = []
    early_status: tuple[str, int] | None = None
    """A root checkpoint that has yet to arrive, and the status that its writes have declared."""
    checkpoints: int = 0
    untrimmed: int = 0
    """How many checkpoints were added since keep-last was applied."""
    last_run: str = ""
    size: int = 0
    pruned: int = 0
    """How many of its checkpoints are marked as pruned. From format 2."""
    preview: str = ""
    answered: int = 0
    """When the latest answer at the head was given. From format 2."""


class Hold(_Struct):
    reason: str
    by: str
    time: int


class ThreadState(_Struct):
    """A thread, from its creation to its deletion. The next thread under the same id has another prefix."""

    prefix: bytes
    tenant: str
    thread_id: str
    current: Generation
    generation_number: int = 1
    first_generation_number: int = 1
    released_size: int = 0
    revision: int = 0
    writer: str = ""
    created: int = 0
    updated: int = 0
    listed: int = 0
    """The time under which the index lists it. With 0 it is hidden, and holds only a large write in progress."""
    expires: int = 0
    ttl: int | None = None
    keep_last: int | None = None
    labels: dict[str, str] = {}
    origin: tuple[str, str] | None = None
    graph_digest: bytes = b""
    """It spares a write that declares the same graph again."""
    tags: dict[str, str] = {}
    """From format 2, as are the next two."""
    fixed_labels: list[str] = []
    hold: Hold | None = None


class NamespaceState(_Struct):
    """A namespace of long-term memory, while it has items. It has a header as a thread does. From format 2."""

    prefix: bytes
    """The keys of all its records start with this."""
    tenant: str
    labels: tuple[str, ...]
    items: int = 0
    expiring: int = 0
    """How many of its items have a time to live."""
    expires: int = 0
    """None of its items expires before this."""
    size: int = 0
    vectors: dict[int, int] = {}
    """How many it has, by their dimensions."""
    vectors_digest: int = 0
    """The sum of `keys.vectors_digest` over its records of vectors. A cache that has the same sum is complete."""


class Lease(_Struct):
    id: str
    holder: str
    expires: int


class GarbageRange(_Struct):
    """Records that no reader sees: those of a deleted thread, or of one that is still being staged."""

    first: bytes
    last: bytes
    """The range has the keys that start with `first`, with `last`, or with anything in between."""
    free_at: int
    staging: bool = False


class Header(_Struct):
    state: ThreadState | None = None
    last_revision: int = 0
    """The last revision of the thread that had this id before, or of any item of the namespace."""
    epoch: int = 0
    """It changes whenever records are removed. Until then, a record that a reader has seen named is still there."""
    lease: Lease | None = None
    garbage: list[GarbageRange] = []
    idempotency_due: int = 0
    """When to remove the idempotency records that have expired."""
    collect_due: int = 0
    """When to apply keep-last, and to look for values that nothing names."""
    due: int = 0
    """The time under which the sweeper's index lists it, which is no later than its next work."""
    changed: int = 0
    """The time under which the index of changes lists it, at most a second before its last commit. From format 2."""
    memory: NamespaceState | None = None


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
    values: dict[str, StoredValue]
    runtime_values: dict[str, StoredValue]
    metadata: StoredValue | None
    runtime: str
    nodes: list[str]
    next: list[str]
    status: int
    delta_keys: list[str]
    owner: Owner | None
    run_id: str
    had_parent: bool = False
    """It has delta keys, and its parent was there when it was stored. Release 0.1.0 did not check that."""
    pruned: bool = False
    """It stays only for the delta keys of its descendants, and cannot be read itself. From format 2."""
    preview: str = ""
    restored: bool = False
    """It is a copy of its parent, whose writes did not go into it. From format 2."""
    edited: bool = False
    next_picked: bool = False
    """Only a restored one has these two, and its copies keep them."""


class Write(_Struct):
    index: int
    key: str
    value: StoredValue
    amends: bool


class Interrupt(_Struct):
    id: str
    node: str
    value: bytes | None
    unchanged: bool = False


class Answer(_Struct):
    interrupt_id: str
    value: bytes
    by: str
    time: int


class WritesRecord(_Struct):
    """The writes of a task that came in one request. Readers merge them, so removing a run restores older ones."""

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
    interrupts: list[Interrupt] = []
    resumed_ids: list[str] = []
    answer: Answer | None = None
    """An answer is a record of writes that holds nothing else, so it has a place in commit order. From format 2."""


class ReceiptRecord(_Struct):
    time: int
    key: str
    idempotency_key: str
    arguments: bytes | None
    result: bytes | None = None


class ItemRecord(_Struct):
    key: str
    value: str
    revision: int
    created: int
    updated: int
    ttl: int
    expires: int
    vectors: int
    dimensions: int


class IdempotencyRecord(_Struct):
    """The response to a write, kept for the retries of its request."""

    time: int
    response: bytes


WITHDRAWN = b"\0"
"""The response of a request that was withdrawn. It is no valid message, so release 0.1.0 fails that request too."""


class ClaimRecord(_Struct):
    """It has the shape of an idempotency record and lies among them, so every release keeps it and then sweeps it."""

    time: int
    """When it was taken or last renewed."""
    writer_id: bytes
