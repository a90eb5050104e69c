"""`TranscriptChannel`, by the rules on LangGraph's `_TranscriptWrite`.

Each checkpoint stores its transcript as a whole list, which costs only the new entries, and a
pointer beside it. So other runtimes read plain messages, and prune and fork need to know nothing.

A pointer is `{id, head, fork, ids, later}`: `ids` has the message ids that the entries' values do
not tell, by seq, and `later` is whether the transcript was known to go on past `head` on another branch.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig

from checkpointd._session.blob import Blob
from checkpointd._transport.drivers import Operation
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._context import Context
from checkpointd.langgraph._convert import Head
from checkpointd.langgraph._values import Values

Pointer = dict[str, Any]
Found = tuple[Blob, Pointer]
Search = Callable[[Callable[[Head], bool], Head | None], Operation[Head | None]]
"""Finds the newest checkpoint of the namespace that passes a test, among those after a given one or among all."""


def writes_in(channel_values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        channel: value
        if type(value) is internals.TranscriptWrite
        else internals.TranscriptWrite(value[0], value[1], value[1])
        for channel, value in channel_values.items()
        if type(value) is internals.TranscriptWrite or type(value) is internals.TranscriptRef
    }


def find(head: Head | None, transcript_id: str | None, through: int = 0) -> Found | None:
    for channel, pointer in head.transcripts.items() if head else ():
        if head and pointer["id"] == transcript_id and pointer["head"] >= through:
            return head.values[channel], pointer
    return None


def goes_on(head: Head, transcript_id: str, past: int, search: Search) -> Operation[bool]:
    """Tells whether the transcript, which this checkpoint points at, has an entry of its own after that seq."""
    found = find(head, transcript_id)
    assert found
    pointer = found[1]
    if pointer["later"] or pointer["head"] > max(past, pointer["fork"][1] if pointer["fork"] else 0):
        return True
    if head.is_latest:
        return False
    return (
        yield from search(lambda other: find(other, transcript_id, pointer["head"] + 1) is not None, head)
    ) is not None


def entries_of(found: Found, through: int, values: Values) -> list[Any]:
    ids = found[1]["ids"]
    items = enumerate(values.decode(found[0])[:through], 1)
    return [internals.TranscriptEntry(seq, ids.get(str(seq)) or value.id, value) for seq, value in items]


def read(context: Context, config: RunnableConfig, ref: Any) -> Operation[Any]:
    thread_id, namespace, checkpoint_id = context.stored_place(config)
    search = partial(_search, context, thread_id, namespace)
    head, only_reads = context.cache(thread_id).head(namespace, checkpoint_id), internals.is_for_snapshot()
    # A snapshot or a run has only just read the checkpoint. For any other caller, the cache may be stale.
    if not (head and (only_reads or context.runs.of_save(thread_id, config))):
        head = yield from context.fetch_head(thread_id, namespace, checkpoint_id)
    if not find(head, ref.transcript_id, ref.head):
        head = yield from search(lambda one: find(one, ref.transcript_id, ref.head) is not None, None)
    if not head or not (found := find(head, ref.transcript_id, ref.head)):
        raise ValueError(f"transcript {ref.transcript_id} is not stored up to {ref.head}")
    # Only a writer asks whether it goes on, and finding that out can take the whole history.
    later = only_reads or (yield from goes_on(head, ref.transcript_id, ref.head, search))
    return internals.Transcript(ref.transcript_id, entries_of(found, ref.head, context.values(thread_id)), later)


def _search(
    context: Context, thread_id: str, namespace: str, test: Callable[[Head], bool], after: Head | None
) -> Operation[Head | None]:
    request, values = pb.ListRequest(thread_id=thread_id, namespace=namespace), context.values(thread_id)
    page = yield from context.session.list_checkpoints(request, None, lambda one: convert.read(one, values)[1])
    while True:
        for head in page.items:
            if after and head.id == after.id:
                return None
            if test(head):
                return head
        if not page.following:
            return None
        page = yield from page.following()


def extend_all(
    context: Context,
    thread_id: str,
    namespace: str,
    writes: Mapping[str, Any],
    parent: Head | None,
    new_versions: Mapping[str, Any],
    *,
    from_run: bool,
) -> Operation[dict[str, Found]]:
    if len({write.transcript_id for write in writes.values()}) < len(writes):
        raise ValueError("one checkpoint writes a transcript twice")
    search, values, lists = partial(_search, context, thread_id, namespace), context.values(thread_id), {}
    for channel, write in writes.items():
        is_versioned = channel in new_versions
        lists[channel] = yield from _extend(channel, write, parent, is_versioned, search, values, from_run=from_run)
    return lists


def _extend(
    channel: str, write: Any, parent: Head | None, is_versioned: bool, search: Search, values: Values, *, from_run: bool
) -> Operation[Found]:
    """Gives the list and the pointer that a write leads to."""
    name = f"transcript {write.transcript_id}"
    fork = None if write.parent_transcript_id is None else [write.parent_transcript_id, write.fork_seq]
    if (write.parent_transcript_id is None) != (write.fork_seq is None):
        raise ValueError(f"{name}: parent_transcript_id and fork_seq must both be set, or neither")
    if [entry.seq for entry in write.entries] != list(range(write.base + 1, write.head + 1)) or write.head < write.base:
        raise ValueError(f"{name}: the entries must have the seqs after {write.base} up to {write.head}, in order")
    if not all(isinstance(entry.message_id, str) and entry.message_id for entry in write.entries):
        raise ValueError(f"{name}: each entry needs a message_id")
    if write.entries and not is_versioned:
        raise ValueError(f"{name}: {channel} has entries, but no new version")

    holder = parent if find(parent, write.transcript_id, 0 if is_versioned else write.head) else None
    # A run gives each transcript that it creates a random id, so no history has to be searched for that.
    if not holder and not (from_run and is_versioned and write.base == (write.fork_seq or 0)):
        wanted = 0 if is_versioned else write.head
        holder = yield from search(lambda other: find(other, write.transcript_id, wanted) is not None, None)
        if holder and is_versioned:
            raise ValueError(f"{name} exists, and the parent checkpoint does not point at it")
        if not holder and (not is_versioned or write.base != (write.fork_seq or 0)):
            raise ValueError(f"{name} is not stored up to {write.base}")
    later = False
    if holder and (base := find(holder, write.transcript_id)):
        if (fork and fork != base[1]["fork"]) or (is_versioned and write.base != base[1]["head"]):
            raise ValueError(f"{name}: the base or the fork point is not the stored one")
        fork, later = base[1]["fork"], (yield from goes_on(holder, write.transcript_id, write.base, search))
        if later and write.entries:
            raise internals.TranscriptConflictError(f"{name} already has entries after {write.base}")
    else:
        base = find(parent, write.parent_transcript_id, write.base) if fork else None
        if fork and (not base or write.base < 0):
            raise ValueError(f"{name}: the parent checkpoint does not point at {fork[0]} up to {fork[1]}")

    ids = {seq: one for seq, one in base[1]["ids"].items() if int(seq) <= write.base} if base else {}
    ids |= {str(e.seq): e.message_id for e in write.entries if e.message_id != getattr(e.value, "id", None)}
    pointer = {"id": write.transcript_id, "head": write.head, "fork": fork, "ids": ids, "later": later}
    if base and not write.entries and base[1]["head"] == write.head:
        return base[0], pointer
    items = values.decode(base[0])[: write.base] if base else []
    return values.encode(channel, [*items, *(entry.value for entry in write.entries)]), pointer


def check_replay(writes: Mapping[str, Any], stored: Head, values: Values) -> None:
    for channel, write in writes.items():
        pointer = stored.transcripts.get(channel)
        if not pointer or (pointer["id"], pointer["head"]) != (write.transcript_id, write.head):
            raise ValueError(f"the checkpoint {stored.id} is stored with another pointer on {channel}")
        ids = {
            entry.seq: entry.message_id for entry in entries_of((stored.values[channel], pointer), write.head, values)
        }
        if any(ids.get(entry.seq) != entry.message_id for entry in write.entries):
            raise internals.TranscriptConflictError(
                f"the checkpoint {stored.id} is stored with other entries on {channel}"
            )
