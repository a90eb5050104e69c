"""What people are shown of a thread, held against what its graph holds."""

import random
from typing import Annotated, TypedDict

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph import types
from langgraph.graph import add_messages

from checkpointd._views.conversation import conversation
from checkpointd._views.diff import changes
from checkpointd._views.state import read_state, rebuild
from tests.cli.command import ask, run
from tests.saver.conftest import address, client, config, new_saver, saver  # noqa: F401
from tests.saver.graphs import chain
from tests.support.newer import DeltaChannel, needs_newer

# ruff: noqa: F811


class Scripted(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def assert_shown_as_held(client, graph, config):
    for snapshot in graph.get_state_history(config):
        place = snapshot.config["configurable"]
        shown = read_state(client._session, client.get(place["thread_id"], place["checkpoint_id"])).values
        messages = shown.get("messages", [])
        held = [(one.id, one.content) for one in snapshot.values.get("messages", [])]
        assert [(one["id"], one["content"]) for one in messages] == held
        if snapshot.values.get("files"):
            assert shown["files"] == snapshot.values["files"]


@needs_newer
def test_a_deep_agent_is_shown_as_its_graph_holds_it_also_after_a_summary(address, client, saver, config, thread_id):
    import deepagents
    from langchain.agents.middleware import SummarizationMiddleware

    class Summaries(SummarizationMiddleware):
        """The agent already has a middleware of the base class's name."""

    calls = [{"id": name, "name": "write_file", "args": {"file_path": f"/{name}", "content": name}} for name in "ab"]
    model = Scripted(messages=iter([AIMessage("", tool_calls=calls), "Written\nuser: both", "Welcome"]))
    summaries = Summaries(Scripted(messages=iter(["Two files exist"])), trigger=("messages", 6), keep=("messages", 1))
    agent = deepagents.create_deep_agent(model, middleware=[summaries], checkpointer=saver)
    agent.invoke({"messages": [HumanMessage("Write")]}, config)
    text = run(address, "show", thread_id).stdout
    assert "files, messages (from writes" in text
    lines = text.partition("CONVERSATION (messages)\n")[2].partition("\n\n")[0].splitlines()
    starts = ["user:", "assistant:", "->", "result:", "->", "result:", "assistant:", "|"]
    assert [line.split()[0] for line in lines] == starts
    assert ["/a" in line for line in lines[2:6]] == [True, True, False, False]

    agent.invoke({"messages": [HumanMessage("Thanks")], "files": {"/a": None}}, config)
    assert_shown_as_held(client, agent, config)
    rebuilt = ask(address, "show", thread_id)["rebuilt"]
    assert "Two files exist" in rebuilt["messages"][0]["content"]
    assert (len(rebuilt["messages"]), list(rebuilt["files"])) == (3, ["/b"])
    assert "- files./a" in run(address, "diff", thread_id, "--run").stdout
    assert "files./a" not in run(address, "diff", thread_id).stdout


@needs_newer
def test_random_writes_to_a_delta_channel_are_rebuilt_as_its_reducer_does(client, saver, config):
    def reduce(messages, writes):
        for write in writes:
            messages = add_messages(messages, write)
        return messages

    def edit(state):
        ids, text = [one.id for one in state["messages"]], str(chance.random())
        fresh, other = AIMessage(text, id=text), chance.choice(ids)
        choices = [fresh, [AIMessage(text, id=other)], [RemoveMessage(other), fresh]]
        choices += [[RemoveMessage("__remove_all__"), fresh], types.Overwrite([fresh])]
        return {"messages": chance.choice(choices)}

    chance = random.Random(1)
    state = TypedDict("State", {"messages": Annotated[list, DeltaChannel(reduce, snapshot_frequency=7)]})  # noqa: UP013
    graph = chain(saver, state, first=edit, second=edit)
    for turn in range(10):
        graph.invoke({"messages": [HumanMessage("hi", id=str(turn))]}, config)
    assert_shown_as_held(client, graph, config)


def test_only_messages_are_replaced_by_id_and_an_unknown_reducer_is_not_guessed():
    assert rebuild([{"id": "a"}], [[{"id": "a"}], "x"]) == [{"id": "a"}, {"id": "a"}, "x"]
    assert rebuild(None, [["user", "hi"]], is_chat=True) == [["user", "hi"]]
    assert rebuild({"a": 1}, [{"__overwrite__": None}, {"b": 2}]) == {"b": 2}
    assert rebuild(None, [1, 2]) is rebuild("a", ["b"]) is rebuild({}, [[1]]) is None


def test_a_result_stands_beside_its_call_and_nothing_is_left_out(client, thread_id):
    calls = [{"id": "same", "name": name, "args": {}} for name in ("first", "second", "open")]
    image = {"type": "image", "url": "x"}
    stored = [("human", "hi"), AIMessage([{"type": "text", "text": "look"}, image], tool_calls=calls)]
    stored += [ToolMessage("1", tool_call_id="same"), ToolMessage("2", tool_call_id="same", status="error")]
    client.put(thread_id, {"messages": [*stored, ToolMessage("stray", tool_call_id="other"), 5]})
    user, model, stray, unknown = conversation(client.get(thread_id).values["messages"])
    assert (user.role, model.text, model.attachments) == ("user", "look", [image])
    results = [call.result and (call.result.text, call.result.failed) for call in model.tool_calls]
    assert results == [("1", False), ("2", True), None]
    assert (stray.index, stray.text, unknown.attachments) == (4, "stray", [5])


def test_a_diff_of_a_long_chat_that_repeats_itself_has_only_what_changed():
    chat = [{"role": "user", "content": "again"} for _ in range(5000)]
    assert changes({"m": chat}, {"m": [*chat, chat[0]]}) == [{"path": ["m", 5000], "new": chat[0]}]
