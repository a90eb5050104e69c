"""The rules on LangGraph's `_TranscriptWrite`: seeded puts, good and bad, against `InMemorySaver`."""

import random

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.types import _TranscriptEntry, _TranscriptRef, _TranscriptWrite

from tests.saver.graphs import thread


def outcome(action, *arguments, **options):
    try:
        return action(*arguments, **options)
    except Exception as error:
        return type(error).__name__


def random_write(rng, step, pointer, known):
    """Mostly one that LangGraph could send after that pointer, and otherwise one with a field gone wrong."""
    kind = rng.choice(["append", "append", "append", "fork", "create"]) if pointer else "create"
    name = pointer.transcript_id if kind == "append" else f"transcript-{step}"
    base = {"append": lambda: pointer.head, "fork": lambda: rng.randint(0, pointer.head), "create": int}[kind]()
    seqs = range(base + 1, base + 1 + rng.choice([0, 1, 1, 2]))
    entries = [_TranscriptEntry(n, f"{step}-{n}", HumanMessage(f"{step} " * 40, id=f"{step}-{n}")) for n in seqs]
    fork = (pointer.transcript_id, base) if kind == "fork" else ()
    write = _TranscriptWrite(name, base, base + len(entries), entries, *fork)
    if rng.random() < 0.65:
        return write
    other = rng.choice([*known, "unknown"])
    return rng.choice([
        write._replace(transcript_id=other),
        write._replace(base=base + 1),
        write._replace(head=write.head + 1),
        write._replace(entries=entries[::-1]),
        write._replace(entries=[entry._replace(message_id="") for entry in entries]),
        write._replace(entries=[entry._replace(message_id="its own") for entry in entries]),
        write._replace(fork_seq=None if fork else base),
        write._replace(parent_transcript_id=other, fork_seq=base),
        _TranscriptRef(other, rng.randint(0, 3)),
    ])  # fmt: skip


@pytest.mark.parametrize("seed", range(4))
def test_puts_are_taken_or_refused_and_read_back_as_by_the_stock_saver(new_saver, thread_id, seed):
    rng, stock, savers = random.Random(seed), InMemorySaver(), [new_saver(), new_saver()]
    stored, known, outcomes = [], [], set()

    def assert_reads_alike(config, ref):
        reader = rng.choice(savers)
        assert outcome(reader.get_transcript, config=config, ref=ref) == outcome(
            stock.get_transcript, config=config, ref=ref
        ), (config, ref)

    for step in range(50):
        parent = rng.choice([stored[-1], stored[-1], rng.choice(stored)]) if stored else None
        config = parent["config"] if parent else thread(thread_id, checkpoint_ns="")
        versions = {"messages": f"{step:032}.0"}
        if parent and rng.random() < 0.2:  # a pointer that is carried forward
            write, changed = rng.choice([parent["ref"], random_write(rng, step, parent["ref"], known)]), {}
            versions = parent["versions"]
            if write[0] != parent["ref"][0] or write.head != parent["ref"].head:
                continue  # the stock saver would file it under the parent's version, and read the parent's value
        else:
            write, changed = random_write(rng, step, parent and parent["ref"], known), versions
        checkpoint = empty_checkpoint() | {"channel_values": {"messages": write}, "channel_versions": versions}
        checkpoint["id"] = f"{step:04}"

        expected = outcome(stock.put, config, checkpoint, {}, changed)
        assert outcome(rng.choice(savers).put, config, checkpoint, {}, changed) == expected, (step, write, parent)

        outcomes.add(expected if isinstance(expected, str) else "stored")
        if not isinstance(expected, str):
            ref = _TranscriptRef(write.transcript_id, write.head)
            stored.append({"config": expected, "ref": ref, "versions": versions})
            known.append(write.transcript_id)
            if isinstance(write, _TranscriptWrite) and write.entries and rng.random() < 0.4:
                renamed = write._replace(entries=[one._replace(message_id="other") for one in write.entries])
                replay = checkpoint | {
                    "channel_values": {"messages": rng.choice([write, renamed, ref._replace(head=0)])}
                }
                arguments = (config, replay, {}, changed)
                assert outcome(rng.choice(savers).put, *arguments) == outcome(stock.put, *arguments), (step, replay)
        if stored:
            one = rng.choice(stored)
            assert_reads_alike(one["config"], one["ref"]._replace(head=one["ref"].head + rng.choice([0, 0, 1, 9])))

    assert outcomes >= {"stored", "ValueError"}
    assert [(one.config, one.checkpoint["channel_values"]) for one in new_saver().list(thread(thread_id))] == [
        (one["config"], {"messages": one["ref"]}) for one in reversed(stored)
    ]
    for one in stored:
        assert_reads_alike(one["config"], one["ref"])


def test_one_put_may_not_write_a_transcript_twice(saver, thread_id):
    write = _TranscriptWrite("one", 0, 1, [_TranscriptEntry(1, "m", HumanMessage("hi", id="m"))])
    versions = {"a": 1, "b": 1}
    checkpoint = empty_checkpoint() | {"channel_values": {"a": write, "b": write}, "channel_versions": versions}

    with pytest.raises(ValueError, match="twice"):
        saver.put(thread(thread_id), checkpoint, {}, versions)

    assert saver.get_tuple(thread(thread_id)) is None
