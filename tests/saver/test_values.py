"""Values come back at least as exactly as from LangGraph's own serializer."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import ipaddress
import pathlib
import random
import re
import sys
import uuid
import zoneinfo
from typing import Any, NamedTuple

import numpy as np
import pydantic
import pytest
from langchain_core import messages as m
from langchain_core.documents import Document
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, Interrupt, Send

from checkpointd import LimitExceededError
from checkpointd.langgraph._values import ValueMemo, Values
from tests.saver.graphs import every_store, put, values_at
from tests.support.newer import IS_OLD, needs_newer, newer_values

STOCK = JsonPlusSerializer()


class Colour(enum.StrEnum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Corner(enum.Enum):
    ORIGIN = (0, 0)


class Point(NamedTuple):
    x: int
    y: Any


@dataclasses.dataclass(frozen=True)
class Box:
    content: Any


class Line(pydantic.BaseModel):
    product: str


class Order(pydantic.BaseModel):
    lines: list[Line]
    note: Any = None


class Aliased(pydantic.BaseModel):
    kind: str = pydantic.Field(alias="type")


class Tags(pydantic.RootModel[list[str]]):
    pass


class Page(pydantic.BaseModel):
    items: list[int]


class Greeting(m.AIMessage):
    mood: str = "calm"


class Plain:
    """Only pickle can store it."""

    def __init__(self, content):
        self.content = content


def exactly(value):
    """Equal only for values of the same types, in the same order."""
    if isinstance(value, dict):
        inside = [(exactly(key), exactly(item)) for key, item in value.items()]
    elif isinstance(value, list | tuple | collections.deque):
        inside = [exactly(item) for item in value]
    elif isinstance(value, set | frozenset):
        inside = sorted(repr(exactly(item)) for item in value)
    elif isinstance(value, pydantic.BaseModel):
        inside = exactly(dict(sorted(dict(value).items())))
    elif dataclasses.is_dataclass(value):
        inside = [exactly(getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, Send):
        inside = value.node, exactly(value.arg), getattr(value, "timeout", None)
    elif isinstance(value, Plain):
        inside = exactly(value.content)
    elif isinstance(value, pydantic.SecretStr):
        inside = value.get_secret_value()
    else:
        inside = repr(value)
    return type(value).__name__, inside


def through(serde, value):
    return serde.loads_typed(serde.dumps_typed(value))


CALL = {"id": "c1", "name": "search", "args": {"query": "tides", "exact": True, "limit": 1}}
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
SAMPLES = [
    *(None, True, 1, 1.0, -0.0, float("nan"), float("inf"), 2**64 - 1, -(2**63)),
    *("", "nul \0", "lone \ud800", "é🙂" * 40_000, b"", b"\0\xff" * 40_000, bytearray(b"ab"), [], {}, (), set()),
    {1: "a", None: "b", (1, 2): "c", 1.5: "d", b"k": "e", False: "f"},
    *({uuid.UUID(int=1): 1}, {dt.date(2026, 3, 1): 1}, {Colour.RED: 1}, {Level.LOW: 1}, {"lone \ud800": 1}),
    *({dt.datetime(2026, 3, 1): 1, dt.time(9): 2}, {(Colour.RED, uuid.UUID(int=1)): "x" * 300}),
    *({1, "a"}, frozenset({1}), {frozenset({1})}, {Point(1, 2)}, {Box(1)}, collections.deque([1, [2]])),
    *(collections.OrderedDict(b=1, a=2), collections.defaultdict(list, a=[1]), collections.Counter("aab")),
    *(dt.datetime(2026, 3, 1, 9, 30), dt.datetime(2026, 3, 1, tzinfo=dt.UTC), dt.date(2026, 3, 1), dt.time(9, 30)),
    *(dt.datetime(2026, 3, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")), dt.timedelta(1, 2, 3), dt.UTC),
    *(uuid.UUID(int=7), decimal.Decimal("12.50"), decimal.Decimal("NaN"), pathlib.Path("/a/b"), re.compile("a", re.I)),
    *(ipaddress.ip_network("10.0.0.0/8"), pydantic.SecretStr("hush"), ValueError("no"), np.arange(6).reshape(2, 3)),
    *(Colour.RED, Level.LOW, Access.READ | Access.WRITE, Corner.ORIGIN, Point(1, [Colour.RED]), Box({"a": Box(1)})),
    *(Order(lines=[Line(product="tea")], note=dt.date(2026, 3, 1)), Aliased(type="a"), Tags(["a"])),
    *(Page(items=list(range(3000))), Document("text", metadata={"page": 1}), Box(["x" * 200] * 30)),
    *(Send("node", {"a": [1]}), Interrupt({"a": 1}, "i1"), *newer_values([1])),
    Command(update={"a": 1}, goto=[Send("node", 1)], resume="yes"),
    *(m.HumanMessage("hi"), m.HumanMessage("hi", id=None), m.ToolMessage("", tool_call_id="c", artifact=np.ones(1))),
    m.HumanMessage([{"type": "text", "text": "hi"}, "there"], id="h", name="ada", unheard_of=1),
    m.HumanMessage("lone \ud800", additional_kwargs={"pair": (1, 2), "when": dt.date(2026, 3, 1)}),
    m.HumanMessage("hi", id="own", additional_kwargs={"checkpointd": {"role": "boss", "note": 1}}),
    m.SystemMessage([], id=""),
    m.AIMessage("", id="a", tool_calls=[CALL], usage_metadata=USAGE, response_metadata={"logprob": -0.0}),
    m.AIMessage("", invalid_tool_calls=[{"name": "search", "args": "{", "id": "c2", "error": None}]),
    m.AIMessage("", tool_calls=[CALL | {"id": None}]),
    m.AIMessageChunk("hi", tool_call_chunks=[{"name": "search", "args": '{"a": 1}', "id": "c3", "index": 0}]),
    m.ToolMessage("", tool_call_id="", status="error", artifact={"raw": b"\0"}),
    m.ToolMessage("ok", tool_call_id="c1", artifact=Line(product="tea")),
    *(m.ChatMessage("hi", role="critic"), m.ChatMessage("hi", role="user"), m.ChatMessage("hi", role="")),
    *(m.ChatMessageChunk("hi", role="critic"), m.FunctionMessage("hi", name="f"), m.RemoveMessage("gone")),
    *(m.ToolMessageChunk("hi", tool_call_id="c1"), m.BaseMessage("hi", type="odd"), Greeting("hi", mood="glad")),
]


@pytest.mark.parametrize("own_serde", [False, True], ids=["portable", "encrypted"])
def test_each_kind_of_value_comes_back_as_from_the_stock_serializer(new_saver, config, own_serde):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16) if own_serde else None
    writer, wrong = new_saver(serde=serde), []
    storable = [sample for sample in SAMPLES if is_storable(sample)]
    assert len(storable) >= len(SAMPLES) - (3 if IS_OLD else 2)
    saved = put(writer, config, {str(n): sample for n, sample in enumerate(storable)} | {"all": storable})
    writer.put_writes(saved, [("key", sample) for sample in storable], "task")

    for reader in (writer, writer, new_saver(serde=serde)):
        found = reader.get_tuple(config)
        values = found.checkpoint["channel_values"]
        for n, sample in enumerate(storable):
            stock = through(STOCK, [sample])[0]
            for one in (values[str(n)], values["all"][n], found.pending_writes[n][2]):
                if exactly(one) not in (exactly(stock), exactly(sample)):
                    wrong.append(f"{one!r:.200} for {stock!r:.200}")
    assert sorted(set(wrong)) == []


def is_storable(value):
    try:
        through(STOCK, value)
    except (TypeError, ValueError):
        return False
    return True


def random_value(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice([rng.choice(REPEATABLE), rng.randbytes(rng.choice([3, 130, 5000])).hex(), rng.random()])
    items = [random_value(rng, depth - 1) for _ in range(rng.choice([0, 1, 2, 5, 17 if depth == 1 else 3]))]
    entries = {f"key {n}": item for n, item in enumerate(items)}
    return rng.choice([items, items, entries, entries, Box(items), Send("node", entries), collections.deque(items)])


REPEATABLE = [
    one
    for one in SAMPLES
    if len(repr(one)) < 1000 and is_storable(one) and exactly(through(STOCK, [one])[0]) == exactly(one)
]


@every_store
def test_random_edits_of_random_values_are_each_read_back(new_saver, config, database):
    rng, writers, items, expected = random.Random(database.kind), [new_saver(), new_saver()], [], []
    head = config
    for _ in range(24):
        at = rng.randint(0, len(items))
        items[at : at + rng.choice([0, 0, 1, 3])] = [
            random_value(rng, rng.randint(1, 3)) for _ in range(rng.randint(0, 2))
        ]
        values = {"list": list(items), "map": dict(enumerate(reversed(items))), "one": random_value(rng, 2)}
        writer = rng.choice(writers)
        head = put(writer, head, values)
        expected.append(exactly(values))
        assert exactly(dict(sorted(values_at(rng.choice(writers), config).items()))) == expected[-1]

    history = [dict(sorted(one.checkpoint["channel_values"].items())) for one in new_saver().list(config)]
    assert [exactly(values) for values in reversed(history)] == expected


EDITS = {
    "text": lambda one: setattr(one, "content", "changed"),
    "name": lambda one: setattr(one, "name", "ada"),
    "a new attribute": lambda one: setattr(one, "seen", True),
    "an argument": lambda one: one.tool_calls[0]["args"].update(query="winds"),
    "True to 1": lambda one: one.tool_calls[0]["args"].update(exact=1),
    "1 to True": lambda one: one.tool_calls[0]["args"].update(limit=True),
    "1 to 1.0": lambda one: one.tool_calls[0]["args"].update(limit=1.0),
    "text to its enum": lambda one: one.additional_kwargs.update(colour=Colour.RED),
    "the order of keys": lambda one: one.tool_calls[0]["args"].update(query=one.tool_calls[0]["args"].pop("query")),
    "an empty field": lambda one: one.response_metadata.update(a=1),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("own_serde", [False, True], ids=["portable", "encrypted"])
def test_an_old_message_that_is_changed_in_place_is_stored_as_changed(new_saver, config, edit, own_serde):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16) if own_serde else None
    saver = new_saver(serde=serde)
    message = m.AIMessage("so " * 60, id="a", tool_calls=[CALL], additional_kwargs={"colour": "red"})
    original = exactly([message, m.HumanMessage("hi", id="h")])
    first = put(saver, config, {"messages": [message.model_copy(deep=True), m.HumanMessage("hi", id="h")]})
    values_at(saver, first)
    read = values_at(saver, first)["messages"]

    edit(read[0])
    second = put(saver, first, {"messages": read})

    for reader in (saver, new_saver(serde=serde)):
        assert exactly(values_at(reader, first)["messages"]) == original
        assert exactly(values_at(reader, second)["messages"]) == exactly(read) != original


@needs_newer
def test_only_the_classes_on_the_serializers_allow_list_are_built(new_saver, config):
    values = {"box": Box(1), "line": Line(product="tea"), "colour": Colour.RED, "message": Greeting("hi", mood="glad")}
    put(new_saver(), config, values | {"safe": [m.HumanMessage("hi"), Document("text"), dt.timedelta(1)]})
    strict = new_saver(serde=JsonPlusSerializer(allowed_msgpack_modules=[(__name__, "Box")]))

    found = values_at(strict, config)

    assert [key for key in values if type(found[key]) is type(values[key])] == ["box"]
    assert (found["line"], found["colour"], found["message"].content) == ({"product": "tea"}, "red", "hi")
    assert found["safe"] == [m.HumanMessage("hi"), Document("text"), dt.timedelta(1)]
    wider = strict.with_allowlist([(__name__, "Line"), (__name__, "Greeting")])
    assert exactly(values_at(wider, config)["message"]) == exactly(values["message"])
    assert values_at(wider, config)["line"] == values["line"]
    assert type(values_at(strict, config)["message"]) is not Greeting


def test_a_record_whose_class_was_renamed_reads_as_its_fields_and_stays_intact(new_saver, config, monkeypatch):
    values = {"order": Order(lines=[Line(product="tea")]), "box": [Box(1)], "message": Greeting("hi", mood="glad")}
    first = put(new_saver(), config, values)

    with monkeypatch.context() as patch:
        for name in ("Order", "Box", "Greeting"):
            patch.delattr(sys.modules[__name__], name)
        found = values_at(saver := new_saver(), config)
        assert (found["order"], found["box"]) == ({"lines": [{"product": "tea"}], "note": None}, [{"content": 1}])
        assert found["message"].content == "hi"
        second = put(saver, first, found)

    assert values_at(new_saver(), first) == values_at(new_saver(), second) == values


def test_pickle_is_used_only_by_a_serializer_that_asks_for_it(new_saver, config):
    values = {"plain": [Plain(1), m.HumanMessage("hi")], "keys": {Plain(2): 1}, "inside": Box(Plain(3))}
    for key, value in values.items():
        with pytest.raises(TypeError):
            put(new_saver(), config, {key: value})
    assert new_saver().get_tuple(config) is None

    put(new_saver(serde=JsonPlusSerializer(pickle_fallback=True)), config, values)

    found = values_at(new_saver(serde=JsonPlusSerializer(pickle_fallback=True)), config)
    assert {key: exactly(found[key]) for key in values} == {key: exactly(values[key]) for key in values}
    with pytest.raises(NotImplementedError, match="pickle"):
        new_saver().get_tuple(config)


@every_store
@needs_newer
def test_nul_and_lone_surrogates_in_state_and_metadata_do_no_harm(saver, config):
    odd = {"nul": "a\0b", "lone": "a\ud800b"}
    saved = put(saver, {"configurable": config["configurable"] | {"user": "a\ud800\0b"}}, odd, metadata=dict(odd))
    saver.put_writes(saved, list(odd.items()), "task")

    found, replaced = saver.get_tuple(config), through(STOCK, odd)

    assert found.checkpoint["channel_values"] == replaced
    assert {key: value for _, key, value in found.pending_writes} == replaced
    assert (found.metadata["nul"], found.metadata["lone"]) == ("ab", replaced["lone"])
    assert len(list(saver.list(config, filter={"lone": odd["lone"]}))) == 1


@every_store
def test_large_values_and_long_lists_of_them_come_back_exactly(new_saver, config):
    rng, saver = random.Random(1), new_saver()
    value, written = rng.randbytes(20_000_000), rng.randbytes(20_000_000)
    head = put(saver, config, {"value": value})
    saver.put_writes(head, [("value", written)], "task")
    smaller = [rng.randbytes(100_000) for _ in range(100)]
    for one in smaller:
        head = put(saver, head, {"value": one})

    *rest, first = new_saver().list(config)

    exact = [one.checkpoint["channel_values"]["value"] for one in (first, *reversed(rest))] == [value, *smaller]
    assert exact and first.pending_writes == [("task", "value", written)]


@pytest.mark.parametrize("seed", range(4))
def test_a_long_chat_that_is_edited_at_random_encodes_as_with_no_memory_and_decodes_afresh(seed):
    rng, warm = random.Random(seed), Values(STOCK, ValueMemo())

    def new():
        text = "x" * rng.choice([1, 60, 60, 60, 300, 70_000 if rng.random() < 0.1 else 2])
        call = CALL | {"args": dict(CALL["args"])}
        odd = [m.AIMessageChunk(text), m.HumanMessage([{"at": dt.date(2020, 1, 2)}]), {"role": "user"}]
        usual = m.AIMessage(text, id=rng.choice([None, "same", rng.randbytes(4).hex()]), tool_calls=[call])
        return rng.choice(odd[: 2 + seed % 2]) if rng.random() < 0.03 else usual

    chat = [new() for _ in range(70)]
    for _ in range(40):
        blob, expected = warm.encode("chat", chat), exactly(chat)
        assert blob.data() == Values(STOCK, ValueMemo()).encode("chat", chat).data()
        for spoilt in warm.decode(blob):
            if type(spoilt) is m.AIMessage:
                rng.choice(list(EDITS.values()))(spoilt)
        read = warm.decode(blob)
        assert exactly(read) == expected
        chat = rng.choice([chat, read])
        at = rng.randrange(len(chat))
        if rng.random() < 0.5 and type(chat[at]) is m.AIMessage:
            rng.choice(list(EDITS.values()))(chat[at])
        else:
            chat[at : at + rng.choice([0, 1, 2])] = [new() for _ in range(rng.choice([0, 1, 3]))]


def test_messages_in_a_send_are_cut_as_in_their_list_and_nesting_is_still_limited():
    values, messages = Values(STOCK, ValueMemo()), [m.HumanMessage("hi", id="h"), m.AIMessage("so", id="a")]
    state = {"before": 1, "messages": messages, "after": [2]}
    sends = [Send("tools", {"call": CALL, "state": state})]

    blob = values.encode("key", sends)

    assert exactly(values.decode(blob)) == exactly(sends)
    assert set(values.encode("key", messages).chunks) <= set(blob.chunks)
    state["itself"] = state
    with pytest.raises(LimitExceededError, match="nesting"):
        values.encode("key", sends)
