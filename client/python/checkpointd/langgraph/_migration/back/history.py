"""A thread's checkpoints, rearranged so that a stock saver reads the same states from them."""

import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.base import CheckpointTuple

from checkpointd._archive.verify import resolved
from checkpointd._session.blob import Blob, whole_bytes
from checkpointd._session.session import Loaded
from checkpointd._transport.streams import Parts
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._migration.back.losses import Loss, losses_of
from checkpointd.langgraph._migration.back.values import TargetSerde, json_metadata

_LAST_TASK = str(uuid.UUID(int=(1 << 128) - 1))
_UUID_EPOCH = 0x01B21DD213814000
"""A UUID counts tenths of a microsecond from 1582, and this many had passed by 1970."""
_CLOCK_SKEW_MICROSECONDS = 5_000_000


class Write(NamedTuple):
    task_path: str
    task_id: str
    slot: int
    key: str
    blob: Blob
    position: int
    """Its place in commit order."""
    run_id: str
    runtime: str


@dataclass(eq=False, slots=True)
class Step:
    """A checkpoint. `loaded` is as it is stored, and the other fields are as it will be written."""

    loaded: Loaded
    position: int
    namespace: str
    id: str
    metadata: dict[str, Any]
    writes: list[Write] = field(default_factory=list)
    """They are in commit order, and include those that another has overruled."""
    parent: "Step | None" = None
    needs: set[str] = field(default_factory=set)
    """The delta keys that it, or a descendant, rebuilds from its ancestors."""
    feeds: set[str] = field(default_factory=set)
    """The delta keys that its children rebuild from its writes."""
    is_duplicate: bool = False

    @property
    def parent_id(self) -> str:
        return self.parent.id if self.parent else self.loaded.message.parent_id


def standing(writes: Iterable[Write]) -> list[Write]:
    """Gives the writes that count, in the contract's order."""
    slots: dict[tuple[str, int], Write] = {}
    for write in writes:
        if write.slot < 0 or (write.task_id, write.slot) not in slots:
            slots[write.task_id, write.slot] = write
    return sorted(slots.values(), key=lambda write: write[:3])


class History:
    """The current generation of a thread. Values stay encoded, and share their chunks, until each is written."""

    def __init__(self, parts: Parts, serde: TargetSerde) -> None:
        self.steps: list[Step] = []
        self.losses: set[Loss] = set()
        self.values = serde.reader(self.losses)
        writes: dict[tuple[str, str], list[Write]] = {}
        for position, (part, blobs) in enumerate(resolved(parts)):
            self.losses |= losses_of(part)
            if part.HasField("thread"):
                self.row = part.thread
            elif part.release:
                self.steps, writes = [], {}
            elif part.HasField("checkpoint"):
                self.steps.append(self._step(part.checkpoint, iter(blobs), position))
            elif part.HasField("writes"):
                task = part.writes
                writes.setdefault((task.namespace, task.checkpoint_id), []).extend(
                    Write(task.task_path, task.task_id, one.index, one.key, blob, position, task.run_id, task.runtime)
                    for one, blob in zip(task.writes, blobs, strict=True)
                )
        self.by_stored_id = {(step.namespace, step.id): step for step in self.steps}
        for step in self.steps:
            step.writes = writes.get((step.namespace, step.id), [])
            step.parent = self.by_stored_id.get((step.namespace, step.loaded.message.parent_id))
            if step.loaded.message.pruned:
                self.losses.add(Loss.PRUNED)
            elif step.loaded.message.runtime != convert.RUNTIME and not step.loaded.message.restored:
                self.losses.add(Loss.RUNTIME)
        for step in self.steps:
            _pass_needs_up(step)

    def _step(self, message: pb.Checkpoint, blobs: Iterator[Blob], position: int) -> Step:
        values, runtime_values = (
            {key: next(blobs) for key in sorted(some)} for some in (message.values, message.runtime_values)
        )
        metadata = json_metadata(whole_bytes(message.metadata), self.losses)
        loaded = Loaded(self.row.thread_id, 0, message, values, runtime_values, [])
        return Step(loaded, position, message.namespace, message.id, metadata)

    def read(self, step: Step) -> CheckpointTuple:
        """Decodes the checkpoint as `RemoteSaver` would, under its stored names and without its writes."""
        step.loaded.message.metadata.data = ormsgpack.packb(step.metadata)
        saved, head = convert.read(step.loaded, self.values)
        for channel in head.transcripts.keys() & step.loaded.values.keys():
            self.losses.add(Loss.TRANSCRIPTS)  # A TranscriptChannel takes a plain list too, and then stays one.
            saved.checkpoint["channel_values"][channel] = self.values.decode(step.loaded.values[channel])
        return saved

    def separate_branches(self) -> None:
        """A stock saver rebuilds a delta key from all of a parent's writes, also from those of a later branch.

        A child that would get such writes gets a duplicate of its parent instead, with only the writes that it had.
        """
        steps = []
        for step in self.steps:
            if parent := step.parent:
                deltas = [write for write in parent.writes if write.key in step.needs]
                run_id = step.loaded.message.run_id
                own = [write for write in deltas if write.position < step.position or write.run_id == run_id]
                own = [] if step.loaded.message.restored else own
                if standing(own) != standing(deltas):
                    self.losses.add(Loss.BRANCHES)
                    parent = step.parent = Step(
                        *(parent.loaded, parent.position, parent.namespace, "", parent.metadata, own, parent.parent),
                        is_duplicate=True,
                    )
                    steps.append(parent)
                parent.feeds |= step.needs
            steps.append(step)
        self.steps = steps

    def sort_ids(self) -> None:
        """A stock saver knows only the order of ids. It needs each above its parent's, and the head's above all.

        The head's must also be below those that LangGraph will draw from its clock. It keeps its id if it can,
        since the ids of its open interrupts depend on it.
        """
        now = _id_at(time.time_ns() // 1000 + _CLOCK_SKEW_MICROSECONDS)
        heads: dict[str, str] = {}
        lowest_child: dict[Step | None, str] = {}
        taken = {step.id for step in self.steps}
        for step in reversed(self.steps):
            ceiling = heads.get(step.namespace, now)
            ceiling = min(ceiling, lowest_child.get(step, ceiling))
            if not (_is_uuid(step.id) and step.id < ceiling):
                step.id = min(_id_at(step.loaded.message.create_time.ToMicroseconds()), ceiling)
                while step.id == ceiling or step.id in taken:
                    step.id = str(uuid.UUID(int=uuid.UUID(step.id).int - 1))
                taken.add(step.id)
                if not step.is_duplicate:
                    self.losses.add(Loss.IDS)
            heads.setdefault(step.namespace, step.id)
            lowest_child[step.parent] = min(step.id, lowest_child.get(step.parent, step.id))

    def order_deltas_by_task_id(self) -> None:
        """This is for a saver that ignores tasks' paths. Delta writes that it would reorder go to one made-up task."""
        for step in self.steps:
            writes = standing(step.writes)
            deltas = [write for write in writes if write.key in step.feeds and write.task_id != internals.NULL_TASK]
            if deltas != sorted(deltas, key=lambda write: (write.task_id, write.slot)):
                self.losses.add(Loss.ORDER)
                step.writes = [write for write in writes if write not in deltas]
                step.writes += (
                    write._replace(task_path="~", task_id=_LAST_TASK, slot=slot) for slot, write in enumerate(deltas)
                )


def _pass_needs_up(step: Step) -> None:
    keys = set(step.loaded.message.delta_keys)
    ancestor: Step | None = step
    while ancestor and (keys := keys - ancestor.needs - ancestor.loaded.values.keys()):
        ancestor.needs |= keys
        ancestor = ancestor.parent


def _is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False


def _id_at(microseconds: int) -> str:
    """Gives the UUID of version 6 for a moment, with zeros for its random parts."""
    ticks = microseconds * 10 + _UUID_EPOCH
    return str(uuid.UUID(int=(ticks >> 12) << 80 | 6 << 76 | (ticks & 0xFFF) << 64 | 1 << 63))
