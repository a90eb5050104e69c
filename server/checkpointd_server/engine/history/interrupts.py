"""Which interrupts are open, and their answers. Both follow from the head's writes, in commit order."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import Answer, Generation, Interrupt, WritesRecord
from checkpointd_server.engine.history import checkpoints
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.engine.values import whole
from checkpointd_server.engine.values.read import ValueReader

_UNDECLARED_KEY = "__interrupt__"
_UNDECLARED_PATH = "~__pregel_pull, "
_RECORD = 7


@dataclass(slots=True)
class OpenInterrupt:
    interrupt: Interrupt
    task: str = ""
    """It is empty for a breakpoint, which no task has asked."""
    run_id: str = ""
    answer: Answer | None = None


async def open_interrupts(txn: Transaction, generation: Generation) -> dict[str, OpenInterrupt]:
    """By id, in the order in which they were asked."""
    if not generation.head_id or not (head := await checkpoints.find(txn, generation, "", "")):
        return {}
    next_nodes, found = head.record.next, dict[str, OpenInterrupt]()
    # LangGraph takes a map for answers by id only if the ids look like its own. Any other would answer every question.
    pause = Interrupt(keys.digest(16, head.record.id).hex(), next_nodes[0] if next_nodes else "", None)
    if head.record.status == pb.STATUS_INTERRUPTED:
        found[pause.id] = OpenInterrupt(pause, run_id=head.record.run_id)
    for record in head.writes:
        if record.answer:
            if answered := found.get(record.answer.interrupt_id):
                answered.answer = record.answer
            continue
        before, task = found, record.task_path or record.task_id
        asked = record.interrupts or await _undeclared(txn, generation, record, next_nodes)
        found = {key: one for key, one in found.items() if not _closes(record, one, bool(asked))}
        for interrupt in asked:
            old = before.get(interrupt.id)
            if old and old.task != task and old.run_id == record.run_id and interrupt.id in found:
                continue  # The task that encloses another reports its interrupt again.
            is_same = old and interrupt.unchanged and old.interrupt.value == interrupt.value
            found[interrupt.id] = OpenInterrupt(interrupt, task, record.run_id, old.answer if old and is_same else None)
        if record.status == pb.STATUS_INTERRUPTED and not asked and not any(one.task for one in found.values()):
            found = {pause.id: OpenInterrupt(pause, run_id=record.run_id)}
    return found


def _closes(record: WritesRecord, one: OpenInterrupt, asks: bool) -> bool:
    # A run's writes can overtake each other, so the resume that began it does not close what it has asked since.
    is_later_run = not record.run_id or record.run_id != one.run_id
    resumes = record.status == pb.STATUS_UNFINISHED and (
        not record.resumed_ids or one.interrupt.id in record.resumed_ids
    )
    if resumes and is_later_run:
        return True
    if one.task:
        return one.task == (record.task_path or record.task_id)
    return asks or record.status in (pb.STATUS_FAILED, pb.STATUS_FINISHED) or not all(w.amends for w in record.writes)


async def _undeclared(
    txn: Transaction, generation: Generation, record: WritesRecord, next_nodes: list[str]
) -> list[Interrupt]:
    """The savers of release 0.1.0 declare no interrupts. This is the one place that reads what they wrote instead."""
    stored = next((write.value for write in record.writes if write.key == _UNDECLARED_KEY), None)
    if stored is None:
        return []
    reader, value = ValueReader(txn, generation.prefix), pb.Value()
    await reader.prepare([stored])
    reader.add(value, stored)
    await reader.finish()
    if record.task_path.startswith(_UNDECLARED_PATH):
        node = record.task_path.removeprefix(_UNDECLARED_PATH)
    else:
        node = next_nodes[0] if len(next_nodes) == 1 else ""
    data = whole.to_bytes(value)
    with suppress(msgspec.DecodeError, RecursionError, KeyError, ValueError):
        items = _decoded(data, list[msgspec.Raw]) if data[0] >> 4 == 9 or data[0] in (0xDC, 0xDD) else [data]
        return [
            Interrupt(_decoded(one["id"], str), node, bytes(one["value"])) for one in map(_fields, map(bytes, items))
        ]
    return [Interrupt(record.task_id, node, data)]  # It went through the user's own serializer.


def _fields(data: bytes) -> dict[str, msgspec.Raw]:
    """The fields of a value of the portable encoding's kind "record", which may lie inside another such."""
    while data[0] >> 4 != 8:
        extension = _decoded(data, msgspec.msgpack.Ext)
        if extension.code != _RECORD:
            raise ValueError
        data = bytes(_decoded(extension.data, tuple[str, str, msgspec.Raw])[2])
    fields: dict[str, msgspec.Raw] = {"value": msgspec.Raw(b"\xc0")} | _decoded(data, dict[str, msgspec.Raw])
    return fields


def _decoded(data: Any, kind: Any) -> Any:
    return msgspec.msgpack.decode(data, type=kind)
