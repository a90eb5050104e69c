"""An edit changes only what the person changed, or is refused with the cause."""

import enum
import json
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from http.client import HTTPConnection
from typing import Any, TypedDict
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, Field, PrivateAttr, field_serializer, field_validator

from tests.recipes.scripted import calling, scripted
from tests.support.newer import needs_newer

BERLIN = ZoneInfo("Europe/Berlin")
Status = enum.Enum("Status", {"OPEN": 1, "PAID": 2})
Rate = enum.Enum("Rate", {"LOW": 0.5})
Switch = enum.Enum("Switch", {"ON": True})


@dataclass
class Order:
    note: str
    status: Any


class Price(BaseModel):
    note: str = "a"
    cents: int
    code: str = "x"
    cost: int = Field(0, exclude=True)
    _token: str = PrivateAttr("")

    @field_validator("cents")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100

    @field_serializer("code")
    def in_capitals(self, code):
        return code.upper()


class Basket(BaseModel):
    prices: tuple[Price, ...]


class Signed(HumanMessage):
    _token: str = PrivateAttr("")


class State(TypedDict):
    value: Any
    other: Any


def signed(model):
    model._token = "secret"
    return model


def one_node(saver, node=lambda _: {}):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile(checkpointer=saver)


@pytest.fixture
def post(url, thread_id):
    def post(route, **body):
        connection = HTTPConnection(urlsplit(url).netloc)
        headers = {"content-type": "application/json", "origin": f"http://{urlsplit(url).netloc}"}
        connection.request("POST", f"/api/{route}", json.dumps({"thread": thread_id} | body), headers)
        response = connection.getresponse()
        reply = json.load(response)
        connection.close()
        if response.status >= 400:
            raise ValueError(reply["message"])
        return reply

    return post


@pytest.fixture
def fork(post, client, thread_id):
    def fork(path, text, next=None):
        head, edits = client.get_thread(thread_id).head_id, [{"path": path, "text": text}]
        post("fork", namespace="", id=head, target=f"{thread_id}-{text}", edits=edits, next=next)
        return {"configurable": {"thread_id": f"{thread_id}-{text}"}}

    return fork


@pytest.fixture
def edited(saver, config, fork):
    def edited(value, path, text):
        (graph := one_node(saver)).invoke({"value": value}, config)
        return graph.get_state(fork(["value", *path], text)).values["value"]

    return edited


@pytest.fixture
def decide(post, client, thread_id):
    def decide(**verdict):
        shown = post("thread")
        post("answer", id=shown["questions"][0]["id"], revision=shown["revision"], by="", verdicts=[verdict])
        return Command(resume={one.id: one.answer.value for one in client.interrupts(thread_id)})

    return decide


def agent(saver, ran, **options):
    def refund(amount: int) -> str:
        """Refunds."""
        ran.append(amount)
        return "refunded"

    return create_agent(scripted(calling("refund", amount=500), "done"), [refund], checkpointer=saver, **options)


def test_a_tool_call_that_is_about_to_run_is_edited_only_with_a_next_node(saver, config, fork):
    graph = agent(saver, ran := [])
    graph.invoke({"messages": "hi"}, config, interrupt_before=["tools"])
    path = ["messages", 1, "tool_calls", 0, "args", "amount"]
    with pytest.raises(ValueError, match="pick the next node"):
        fork(path, "5")
    graph.invoke(None, fork(path, "5", ["tools"]))
    assert ran == [5]


def test_only_what_a_send_has_copied_is_refused(saver, config, fork):
    builder = StateGraph(State).add_node("node", lambda _: {})
    builder.add_conditional_edges(START, lambda state: [Send("node", {"value": one}) for one in state["value"]])
    graph = builder.compile(checkpointer=saver, interrupt_before=["node"])
    graph.invoke({"value": ["a", "b"], "other": "c"}, config)
    with pytest.raises(ValueError, match="pick the next node"):
        fork(["value"], '["a", "z"]')
    assert graph.invoke(None, fork(["other"], "d"))["other"] == "d"


def test_a_model_keeps_all_but_the_edited_field(edited):
    (price,) = edited(Basket(prices=[signed(Price(cents=5, cost=9))]), ["prices", 0, "note"], "b").prices
    assert (price.note, price.cents, price.code, price.cost, price._token) == ("b", 500, "x", 9, "secret")
    assert price.model_fields_set == {"note", "cents", "cost"}


@pytest.mark.parametrize(
    ("value", "path", "text", "expected"),
    [
        (Order("a", Status.PAID), ["note"], "b", Order("b", Status.PAID)),
        (Order("a", Rate.LOW), ["note"], "b", Order("b", Rate.LOW)),
        (Status.OPEN, [], "2", Status.PAID),
        ([AIMessage("a", id="1")], [0, "content"], "b", [AIMessage("b", id="1")]),
        ([AIMessageChunk("a", id="1")], [0, "content"], "b", [AIMessageChunk("b", id="1")]),
    ],
)
def test_a_value_keeps_its_classes(edited, value, path, text, expected):
    assert edited(value, path, text) == expected


@pytest.mark.parametrize(
    ("value", "path", "cause"),
    [
        (Price(cents=5), ["code"], "keeps more of it"),
        (Order("a", Switch.ON), ["note"], "would strip"),
        (Order("a", datetime(2026, 3, 1, tzinfo=BERLIN)), ["note"], "would strip"),
        ([signed(Signed("a"))], [0, "content"], "would strip"),
        ([Status.OPEN], [], "more than JSON"),
        (Status.OPEN, [], "takes a value such as 1"),
    ],
)
def test_an_edit_that_would_change_more_is_refused(edited, value, path, cause):
    with pytest.raises(ValueError, match=cause):
        edited(value, path, "[2]")


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [("2026-07-01T09:00:00+02:00", True), ("2026-10-25T02:30:00+01:00", True), ("2026-07-01T09:00:00+05:00", False)],
)
def test_a_time_keeps_a_zone_that_agrees_with_its_offset(edited, text, is_kept):
    time = edited(datetime(2026, 3, 1, tzinfo=BERLIN), [], text)
    assert (time.isoformat(), time.tzinfo == BERLIN) == (text, is_kept)


def test_a_client_reads_an_enum_as_its_number(saver, client, config, thread_id):
    one_node(saver).invoke({"value": [Status.PAID, Rate.LOW]}, config)
    value = client.get(thread_id).values["value"]
    assert value == [2, 0.5]
    assert repr(value) == json.dumps(value) == f"[{value[0]}, {value[1]}]" == "[2, 0.5]"


def test_an_approval_keeps_the_classes_of_its_arguments(saver, config, decide):
    request = {"action": "pay", "args": {"lines": [Decimal("1.10"), date(2026, 1, 1)], "status": Status.OPEN}}
    question = {"action_request": request, "config": {"allow_edit": True, "allow_accept": True}}
    (graph := one_node(saver, lambda _: {"value": interrupt(question)})).invoke({"value": 0}, config)
    with pytest.raises(ValueError, match="lines holds more than JSON"):
        decide(type="edit", edits={"lines": '["1.20", "2026-01-01"]'})
    graph.invoke(decide(type="approve"), config)
    assert graph.get_state(config).values["value"] == [{"type": "accept", "args": request}]


@needs_newer
@pytest.mark.parametrize(
    ("allowed", "verdict", "amounts"),
    [
        (["edit", "reject"], {"type": "edit", "edits": {"amount": "5"}}, [5]),
        (["respond"], {"type": "respond", "message": "no"}, []),
    ],
)
def test_an_approval_per_call_offers_what_its_tool_allows(saver, config, post, decide, allowed, verdict, amounts):
    review = HumanInTheLoopMiddleware({"refund": {"allowed_decisions": allowed}}, interrupt_mode="per_call")
    (graph := agent(saver, ran := [], middleware=[review])).invoke({"messages": "hi"}, config)
    assert post("thread")["questions"][0]["actions"][0]["allowed"] == allowed
    with pytest.raises(ValueError, match="takes one of these"):
        decide(type="approve")
    assert graph.invoke(decide(**verdict), config)["messages"][-1].text == "done"
    assert ran == amounts
