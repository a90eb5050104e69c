"""All that a stock saver cannot hold as checkpointd does. docs/migration.md has a row for each name."""

from enum import Enum

from checkpointd._v1 import checkpointd_pb2 as pb


class Loss(Enum):
    """The value is what the user is told."""

    LABELS = "labels were left out"
    RETENTION = "the time to live and keep-last were left out, so nothing expires there"
    ORIGIN = "the record of where a fork came from was left out"
    TAGS = "tags were left out"
    ANSWERS = "answers were left out, so an interrupt that had one has to be answered again"
    RECEIPTS = "receipts were left out, so a side effect that they guarded can happen again"
    GENERATIONS = "released generations were left out"
    RUNTIME = "another runtime's checkpoints were rewritten for LangGraph for Python, the only one that can read them"
    OPAQUE = "values that only another language's serializer can read became maps with their bytes"
    TYPES = "what LangGraph's serializer does not keep was left out, such as a subclass or a private attribute"
    METADATA = "metadata that the saver cannot store became text or was left out"
    TRANSCRIPTS = "transcripts became plain lists. These go on, but a stock saver cannot start a new transcript"
    PRUNED = "pruned checkpoints that delta channels need show in the history, with only a part of their state"
    BRANCHES = "a checkpoint shows twice in the history, so that its branches do not mix their delta writes"
    IDS = "checkpoints and their interrupts got new ids, because a stock saver takes the highest id for the latest"
    TASKS = "tasks that Python cannot match, such as another runtime's @task, will run again"
    ORDER = "past parallel tasks show their results without their delta writes, which were moved to keep their order"


def losses_of(part: pb.ThreadPart) -> set[Loss]:
    """Gives what one part of Export's stream shows. The conversion adds the others as it meets them."""
    row = part.thread
    shown = {
        Loss.LABELS: row.labels,
        Loss.RETENTION: row.HasField("expire_time") or row.retention.keep_last or row.retention.ttl.ToMicroseconds(),
        Loss.ORIGIN: row.HasField("forked_from"),
        Loss.TAGS: row.tags,
        Loss.ANSWERS: row.HasField("answer_time"),
        Loss.RECEIPTS: part.HasField("receipt"),
        Loss.GENERATIONS: part.release,
    }
    return {loss for loss, is_shown in shown.items() if is_shown}
