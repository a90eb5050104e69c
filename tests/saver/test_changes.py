"""A step stores what it changed, whatever kind of value that is part of."""

import hashlib
import json
import random
from pathlib import Path
from typing import Any, TypedDict

import pytest
from langchain_core.messages import AIMessage

from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.encoder import Encoder
from tests.saver.graphs import chain

CUTS = json.loads((Path(__file__).parents[1] / "vectors/cuts.json").read_text())
STEPS = 10
_random = random.Random(1)


def text(size):
    return _random.randbytes(size // 2).hex()


def spliced(value, new):
    at = _random.randrange(len(value))
    return value[:at] + new + value[at:]


CHANGES = {
    "text that grows": (lambda: text(60_000), lambda v: v + text(100)),
    "text that grows past a longer header": (lambda: text(65_000), lambda v: v + text(100)),
    "text that grows at the front": (lambda: text(300_000), lambda v: text(100) + v),
    "text that slides": (lambda: text(300_000), lambda v: v[100:] + text(100)),
    "text that is edited": (lambda: text(300_000), lambda v: spliced(v, text(10))),
    "text in another script": (
        lambda: "".join(chr(_random.randrange(0x905, 0x939)) for _ in range(100_000)),
        lambda v: spliced(v, "अ"),
    ),
    "bytes": (lambda: _random.randbytes(300_000), lambda v: spliced(v, b"x")),
    "text in a map": (lambda: {"doc": [text(100_000)]}, lambda v: {"doc": [v["doc"][0] + text(100)]}),
    "a message that grows": (
        lambda: [AIMessage("hi", id="1"), AIMessage(text(60_000), id="2")],
        lambda v: [v[0], AIMessage(v[1].content + text(100), id="2")],
    ),
    "a window of small items": (lambda: [text(20) for _ in range(20_000)], lambda v: [*v[1:], text(20)]),
    "a window of digits": (lambda: _random.choices(range(10), k=50_000), lambda v: [*v[1:], 7]),
    "a window of entries": (
        lambda: {text(10): n for n in range(20_000)},
        lambda v: dict([*list(v.items())[1:], (text(10), 0)]),
    ),
}


class State(TypedDict):
    value: Any


@pytest.mark.parametrize("is_cold", [False, True], ids=["one saver", "a new saver for each step"])
@pytest.mark.parametrize("kind", CHANGES)
def test_a_small_change_of_a_large_value_takes_little_space(new_saver, client, config, thread_id, kind, is_cold):
    _random.seed(kind)
    make, change = CHANGES[kind]
    graph, value = chain(new_saver(), State, node=lambda _: {}), make()
    graph.update_state(config, {"value": value}, as_node="node")
    before = client.get_thread(thread_id).size_bytes
    for _ in range(STEPS):
        graph.checkpointer = new_saver() if is_cold else graph.checkpointer
        graph.update_state(config, {"value": (value := change(value))}, as_node="node")

    assert (client.get_thread(thread_id).size_bytes - before) / STEPS < 10_000
    assert graph.copy({"checkpointer": new_saver()}).get_state(config).values == {"value": value}


@pytest.mark.parametrize("case", CUTS["cases"], ids=lambda case: case["name"])
def test_cuts_are_those_of_the_other_languages(case):
    items = [hashlib.sha256(str(n).encode()).hexdigest()[: case["length"]] for n in range(case["items"])]
    value = {"text": "".join(items), "list": items, "zeros": bytes(case["items"])}[case["as"]]

    assert [len(chunk) for chunk in Encoder(Dialect()).chunks(value)] == case["chunks"]
