"""Writes one thread into a stock saver, whole or not at all, and never over what only that saver has."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Literal, NamedTuple, cast

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from checkpointd._errors import ConflictError, DataLossError
from checkpointd._transport import streams
from checkpointd._transport.connection import Connection
from checkpointd.langgraph import _convert as convert
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._migration.back.history import History, Step, standing
from checkpointd.langgraph._migration.back.losses import Loss
from checkpointd.langgraph._migration.back.tasks import interrupts_in, rename_tasks
from checkpointd.langgraph._migration.back.values import Boxed, TargetSerde

Outcome = Literal["copied", "updated", "present", "ahead", "empty"]
_Mark = tuple[str, str, str, int, bytes]
"""A namespace and a checkpoint id. A write adds its channel and a count, and an answer its position and digest."""
_SEAL = "checkpointd_export"
"""This key of the head has a digest of the copy. LangGraph does not hand it on to the next checkpoint."""


class Target(ABC):
    """A stock saver, and how it differs from the others."""

    saver: BaseCheckpointSaver[Any]
    counts_versions = False
    """Its channel versions are integers."""
    ignores_task_paths = False
    splits_checkpoints = False
    """It keeps plain values as JSON, and each other value once for its channel's version."""

    @abstractmethod
    def checkpoints(self, thread_id: str) -> Iterable[CheckpointTuple]: ...

    @abstractmethod
    def atomically(self, thread_id: str) -> AbstractContextManager[object]:
        """Nobody can take the thread for a whole one until the block has ended without an error."""

    @abstractmethod
    def is_fatal(self, error: Exception) -> bool:
        """Tells whether every other thread would fail in the same way."""

    def is_unfinished(self, thread_id: str) -> bool:
        """Tells whether an earlier `atomically` has left a part of its work."""
        return False

    def clear(self, thread_id: str) -> None:
        self.saver.delete_thread(thread_id)


class Written(NamedTuple):
    outcome: Outcome
    checkpoints: int
    losses: set[Loss]


def write_thread(connection: Connection, thread_id: str, target: Target) -> Written:
    serde = cast(TargetSerde, target.saver.serde)
    history = streams.export_thread(connection, thread_id, partial(History, serde=serde))
    if not history.steps:
        return Written("empty", 0, history.losses)
    history.separate_branches()
    history.sort_ids()
    copy = _Copy(history, target, serde, rename_tasks(history))
    if target.ignores_task_paths:
        history.order_deltas_by_task_id()
    offered, (held, seal) = copy.offered(), copy.held()
    if not (target.is_unfinished(thread_id) or (held != offered and seal == copy.seal(held))):
        if held >= offered:
            return Written("present" if held == offered else "ahead", 0, history.losses)
        if not held <= offered:
            raise ConflictError(
                "the target's thread of this id has checkpoints or answers that the server lacks, and was left as"
                " it is. To replace it, delete it there and export again"
            )
    with target.atomically(thread_id):
        if is_unchanged := copy.held()[0] == held:
            target.clear(thread_id)
            copy.write(copy.seal(offered))
    if not is_unchanged:
        raise ConflictError("the target's thread was written to during the export, and was left as it is")
    return Written("updated" if held else "copied", len(history.steps), history.losses)


class _Copy:
    def __init__(self, history: History, target: Target, serde: TargetSerde, interrupt_ids: dict[str, str]) -> None:
        self._history, self._target, self._serde, self._interrupt_ids = history, target, serde, interrupt_ids
        self._thread_id = history.row.thread_id
        self._versions: dict[tuple[str, str, str], bytes | None] = {}
        """The digest of the value that each version of a channel stands for."""

    def offered(self) -> set[_Mark]:
        decode, marks = self._history.values.decode, set[_Mark]()
        for step in self._history.steps:
            writes = standing(step.writes)
            answered = ((one.task_id, one.key, one.key == internals.RESUME and decode(one.blob)) for one in writes)
            marks.update(self._marks(step.namespace, step.id, answered))
        return marks

    def held(self) -> tuple[set[_Mark], object]:
        """Gives the marks of the target's thread, and the seal of its head."""
        marks, seals = set[_Mark](), {"": None}
        for saved in self._target.checkpoints(self._thread_id):
            namespace, checkpoint_id = _place(saved)
            marks.update(self._marks(namespace, checkpoint_id, saved.pending_writes or ()))
            if not namespace:
                seals[checkpoint_id] = cast(Any, saved.checkpoint).get(_SEAL)
        return marks, seals[max(seals)]

    def _marks(self, namespace: str, checkpoint_id: str, writes: Iterable[tuple[str, str, Any]]) -> Iterator[_Mark]:
        """An answer replaces a write and adds none, so only its value shows that the thread has gone on."""
        yield namespace, checkpoint_id, "", 0, b""
        counts = Counter[str]()
        for task_id, channel, value in writes:
            counts[channel] += 1
            yield namespace, checkpoint_id, channel, counts[channel], b""
            if channel == internals.RESUME and task_id != internals.NULL_TASK and isinstance(value, list):
                for position, answer in enumerate(value):
                    yield namespace, checkpoint_id, channel, position, self._serde.digest(answer)

    def seal(self, marks: set[_Mark]) -> str:
        """The time tells the thread from another with its id, such as another tenant's."""
        return hashlib.sha256(
            repr((self._history.row.create_time.ToMicroseconds(), sorted(marks))).encode()
        ).hexdigest()

    def write(self, seal: str) -> None:
        history = self._history
        head = next((step for step in reversed(history.steps) if not step.namespace), None)
        # A later export knows an earlier copy by its ids, unless the server drops them or they were changed.
        needs_seal = history.row.retention.keep_last or any(
            step.id != step.loaded.message.id or step.loaded.message.pruned or (step.parent_id and not step.parent)
            for step in history.steps
        )
        sent = {
            (step.namespace, step.id): self._put(step, seal if needs_seal and step is head else "")
            for step in history.steps
        }
        feeds = {(step.namespace, step.id): step.feeds for step in history.steps}
        stored = {
            _place(saved): self._summary(saved, feeds.get(_place(saved), set()))
            for saved in self._target.checkpoints(self._thread_id)
        }
        if differing := [place for place in (*sent, *stored) if sent.get(place) != stored.get(place)]:
            raise DataLossError(
                f"the saver gave the checkpoint {differing[0][1]} back changed, so the copy was given up"
            )

    def _put(self, step: Step, seal: str) -> object:
        """Writes a checkpoint with its writes, and gives its summary."""
        saved, saver = self._history.read(step), self._target.saver
        checkpoint: Any = saved.checkpoint
        checkpoint["id"] = step.id
        checkpoint.pop(_SEAL, None)
        if seal:
            checkpoint[_SEAL] = seal
        if self._target.splits_checkpoints and "writes" in saved.metadata:
            self._history.losses.add(Loss.METADATA)
            del cast(Any, saved.metadata)["writes"]
        values, new_versions = checkpoint["channel_values"], self._fit_versions(step.namespace, checkpoint)
        if self._target.splits_checkpoints:  # JSON would change some floats, and PostgreSQL's has no NUL.
            odd = (key for key, one in values.items() if isinstance(one, float) or (type(one) is str and "\0" in one))
            values = values | {key: Boxed(values[key]) for key in odd}
        config, parent = (convert.config_of(self._thread_id, step.namespace, one) for one in (step.id, step.parent_id))
        parent["configurable"]["checkpoint_id"] = step.parent_id or None
        saver.put(parent, checkpoint | {"channel_values": values}, saved.metadata, new_versions)

        writes = [(write, self._history.values.decode(write.blob)) for write in standing(step.writes)]
        tasks: dict[tuple[str, str], list[tuple[str, Any]]] = {}
        for write, value in sorted(writes, key=lambda pair: pair[0].slot < 0):  # Ordinary writes count from 0.
            for one in interrupts_in(value) if write.key == internals.INTERRUPT else ():
                one.id = self._interrupt_ids.get(one.id, one.id)
            tasks.setdefault((write.task_id, write.task_path), []).append((write.key, value))
        for (task_id, path), written in tasks.items():
            saver.put_writes(config, written, task_id, path)
        pending = [(write.task_id, write.key, value) for write, value in writes]
        return self._summary(CheckpointTuple(config, checkpoint, saved.metadata, parent, pending), step.feeds)

    def _fit_versions(self, namespace: str, checkpoint: Any) -> dict[str, Any]:
        """Gives the versions the form that the saver can count on from, and returns those that are new to it."""
        versions = checkpoint["channel_versions"]
        everywhere = (versions, *checkpoint["versions_seen"].values())
        if self._target.counts_versions:
            for some in everywhere:
                some.update({channel: int(str(one).partition(".")[0]) for channel, one in some.items()})
        else:
            convert.versions_as_text(checkpoint)
        new = {}
        for channel, version in list(versions.items()) if self._target.splits_checkpoints else ():
            values = checkpoint["channel_values"]
            digest = self._serde.digest(values[channel]) if channel in values else None
            # A version can stand for two values, as in a plain client's checkpoints, or for a delta snapshot and none.
            if self._versions.get((namespace, channel, version), digest) != digest:
                for some in (some for some in everywhere if some.get(channel) == version):
                    some[channel] = f"{version}{int.from_bytes((digest or b'')[:8])}"
            if (key := (namespace, channel, versions[channel])) not in self._versions:
                self._versions[key], new[channel] = digest, versions[channel]
        return new

    def _summary(self, saved: CheckpointTuple, delta_keys: set[str]) -> object:
        """Has all that a run reads. Savers order writes in their own ways, which matters only to delta keys."""
        digest = self._serde.digest
        writes = [(task_id, channel, digest(value)) for task_id, channel, value in saved.pending_writes or ()]
        values = {channel: digest(value) for channel, value in saved.checkpoint["channel_values"].items()}
        parent_id = saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else None
        deltas = [write for write in writes if write[1] in delta_keys]
        return parent_id, {**saved.checkpoint, "channel_values": values}, saved.metadata, sorted(writes), deltas


def _place(saved: CheckpointTuple) -> tuple[str, str]:
    return saved.config["configurable"]["checkpoint_ns"], saved.config["configurable"]["checkpoint_id"]
