"""A run that changes between Python and JavaScript at every pause does what it does in one language."""

import dataclasses
import datetime
import decimal
import enum
import itertools
import re
import uuid
from collections import deque

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage

from checkpointd import Client
from tests.handoff.twins import GRAPHS, JavaScript, Python
from tests.support.newer import needs_newer

CONTINUED = [name for name in GRAPHS if name not in ("functional", "timed", "carry")]


@pytest.fixture(scope="module")
def runtimes(sqlite_server):
    address = sqlite_server.address
    js = JavaScript(address)
    with js.process:
        yield {"py": Python(address), "async py": Python(address, asynchronous=True), "js": js}


def seen(reply):
    assert "error" not in reply
    return reply["log"], sorted(reply["questions"])


def play(name, turns, **options):
    """Each turn answers the open questions by the ids that its own runtime shows. Returns what ran and was seen."""
    thread, turns = str(uuid.uuid4()), itertools.cycle(turns)
    reply = next(turns)(name, thread, input={"log": ["start"]}, **options)
    story = [(sorted(reply["ran"]), seen(reply))]
    while reply["next"] or reply["questions"]:
        assert len(story) < 10
        runtime = next(turns)
        shown = runtime(name, thread)
        assert (seen(shown), shown["history"]) == (seen(reply), reply["history"])
        answers = {id: f"{question}!" for question, id in shown["questions"].items()}
        reply = runtime(name, thread, **options, **({"resume": answers} if answers else {"input": None}))
        story.append((sorted(reply["ran"]), seen(reply)))
    return story


@pytest.mark.parametrize("name", CONTINUED)
@needs_newer
def test_the_same_nodes_run_and_the_same_state_results_as_in_one_language(runtimes, name):
    py, js = runtimes["py"], runtimes["js"]
    alone = play(name, [py])
    assert len(alone) > 2
    assert play(name, [py, js]) == alone
    assert play(name, [js, runtimes["async py"]]) == alone


@pytest.mark.parametrize("name", ["sends", "nested subgraphs", "delta"])
@needs_newer
def test_runs_that_save_only_on_exit_are_handed_off_too(runtimes, name):
    py, js = runtimes["py"], runtimes["js"]
    alone = play(name, [py], durability="exit")
    assert play(name, [py, js], durability="exit") == play(name, [js, py], durability="exit") == alone


@pytest.mark.parametrize(("first", "second"), [("py", "js"), ("js", "py")])
def test_an_answer_without_an_id_reaches_its_question_and_a_finished_task_does_not_run_again(runtimes, first, second):
    thread = str(uuid.uuid4())
    assert sorted(runtimes[first]("parallel", thread, input={"log": []})["ran"]) == ["ask", "done"]
    assert runtimes[second]("parallel", thread, resume="one")["ran"] == ["ask"]
    reply = runtimes[first]("parallel", thread, resume="two")
    assert (reply["ran"], reply["log"]) == (["ask", "z"], ["ask", "one", "two", "done", "z"])


@pytest.mark.parametrize(("first", "second"), [("py", "js"), ("js", "py")])
def test_a_finished_functional_task_is_readable_but_only_its_own_language_continues(runtimes, first, second):
    thread = str(uuid.uuid4())
    runtimes[first]("functional", thread, input={"log": ["start"]})
    refused = runtimes[second]("functional", thread, resume="yes")
    assert re.match("HandoffError: .*@task", refused.pop("error"))
    assert (refused["ran"], seen(refused)) == ([], (["start"], ["ask?0"]))
    finished = runtimes[first]("functional", thread, resume="yes")
    assert (finished["ran"], finished["log"]) == (["ask"], ["start", "ask", "yes"])


@pytest.mark.parametrize(("first", "second"), [pytest.param("async py", "js", marks=needs_newer), ("js", "async py")])
def test_a_send_with_a_timeout_is_continued(runtimes, first, second):
    thread = str(uuid.uuid4())
    runtimes[first]("timed", thread, input={"log": []})
    assert seen(runtimes[second]("timed", thread, resume="yes")) == (["work", "yes"], [])


@pytest.mark.parametrize("name", ["sends", "a subgraph with memory"])
@pytest.mark.parametrize(("first", "second"), [("py", "js"), ("js", "py")])
@needs_newer
def test_an_approval_that_one_language_took_is_asked_again_by_the_other_after_an_undo(runtimes, name, first, second):
    thread = str(uuid.uuid4())
    asked = runtimes[first](name, thread, input={"log": ["start"]})
    runtimes[first](name, thread, resume=dict.fromkeys(asked["questions"].values(), "yes"))
    with Client(runtimes["py"].address) as client:
        assert client.undo(thread).status == "unfinished"
        again = runtimes[second](name, thread, input=None)
        assert seen(again) == seen(asked)
        assert {one.value: one.id for one in client.interrupts(thread)} == again["questions"]


@pytest.mark.parametrize("name", ["deferred", "delta"])
@pytest.mark.parametrize(("first", "second"), [("py", "js"), ("js", "py")])
@needs_newer
def test_one_language_follows_a_restore_that_edits_what_the_other_wrote(runtimes, name, first, second):
    thread = str(uuid.uuid4())
    runtimes[first](name, thread, input={"log": ["start"]})
    with Client(runtimes["py"].address) as client:
        client.restore(thread, client.get_thread(thread).head_id, {"log": ["edited"], "item": "!"}, ["z"])
    assert runtimes[second](name, thread, input=None)["ran"] == ["z!"]
    assert seen(runtimes[second](name, thread, resume="yes")) == (["edited", "z!", "yes"], [])


def test_python_refuses_a_next_node_that_its_graph_lacks_but_takes_new_input(runtimes):
    thread = str(uuid.uuid4())
    runtimes["js"]("questions", thread, input={"log": []})
    refused = runtimes["py"]("carry", thread, input=None)
    assert re.match("GraphChangedError: .*ask, which is not a node", refused["error"])
    assert (refused["log"], refused["values"]["kept"]) == (["a"], [])
    assert runtimes["py"]("carry", thread, input={"log": []})["values"]["kept"] == ["py"]


class Size(enum.Enum):
    LARGE = "large"


@dataclasses.dataclass
class Order:
    size: Size
    weight: float


def test_pythons_values_come_back_unchanged_from_a_list_that_javascript_appended_to(runtimes):
    zone = datetime.timezone(datetime.timedelta(hours=2))
    kept = [
        *(1.0, 2**63, b"\x00", Size.LARGE, Order(Size.LARGE, 2.0), {1: "one"}, {Size.LARGE}),
        *(decimal.Decimal("12.50"), uuid.UUID(int=1), deque([1]), datetime.timedelta(1), datetime.date(2026, 3, 1)),
        *(datetime.datetime(2026, 3, 1, 9, 30, 0, 123456, zone), datetime.datetime(2026, 3, 1)),
    ]
    messages = [
        HumanMessage([{"type": "text", "text": "hi"}], id="1", name="ann", mood="calm"),
        AIMessage("", tool_calls=[{"id": "c", "name": "f", "args": {"x": 1.0}}], response_metadata={"p": 0.0}),
        ToolMessage("failed", tool_call_id="c", status="error", artifact=Order(Size.LARGE, 1.0)),
        AIMessageChunk("part"),
    ]
    thread = str(uuid.uuid4())
    runtimes["py"]("carry", thread, input={"kept": kept, "messages": messages})
    classes = runtimes["js"]("carry", thread, input={"log": []})["classes"]
    assert classes == ["HumanMessage", "AIMessage", "ToolMessage", "AIMessage", "AIMessage", "AIMessage"]
    values = runtimes["py"]("carry", thread)["values"]
    assert repr(values["kept"]) == repr([*kept, "py", "js"])
    assert repr(values["messages"][:4]) == repr(messages)
    assert values["messages"][-1] == AIMessage("from js \ufffd", response_metadata={"a": 1})


def test_javascripts_values_come_back_unchanged_from_a_list_that_python_appended_to(runtimes):
    thread = str(uuid.uuid4())
    assert runtimes["js"]("carry", thread, input={}, own=True)["intact"]
    assert runtimes["py"]("carry", thread, input={"log": []})["values"]["kept"][-2:] == ["js", "py"]
    assert runtimes["js"]("carry", thread)["intact"]
