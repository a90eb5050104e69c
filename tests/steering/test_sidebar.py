"""What a list of conversations needs: previews, cursors and an owner that stays."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.types import Command

from checkpointd import InvalidArgumentError
from checkpointd._encoding.previews import preview_of
from tests.saver.graphs import asks, chain, every_store, thread
from tests.steering.chats import chat, say


@every_store
def test_pages_go_on_from_a_rows_cursor_with_nothing_skipped_or_repeated(client, thread_id):
    mine = {"user": thread_id}
    for number in range(7):
        client.put(f"{thread_id}-{number}", {"messages": [{"role": "user", "content": f"text {number}"}]}, labels=mine)
    first = list(client.list_threads(labels=mine, limit=3))
    client.delete(first[-1].id)
    client.put(f"{thread_id}-new", {}, labels=mine)
    second = list(client.list_threads(labels=mine, limit=3, after=first[-1].cursor))
    rest = list(client.list_threads(labels=mine, after=second[-1].cursor))
    assert [row.preview for row in first + second + rest] == [f"text {number}" for number in range(6, -1, -1)]
    for other in ({"labels": {"user": "other"}}, {"labels": mine, "next": "node"}, {}):
        with pytest.raises(InvalidArgumentError, match="cursor is not one that this query was given"):
            list(client.list_threads(after=first[0].cursor, **other))


@pytest.mark.parametrize(
    ("values", "preview"),
    [
        ({"messages": [HumanMessage("hi"), AIMessage("", tool_calls=[{"id": "1", "name": "f", "args": {}}])]}, "hi"),
        ({"messages": [AIMessage([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "so"}])]}, "so"),
        ({"log": [1], "chat": [("user", "a tuple")]}, "a tuple"),
        ({"messages": [HumanMessage("\ud800" + "😀" * 5000)]}, "?" + "😀" * 119),
        ({"messages": []}, ""),
        ({"messages": 3, "log": ["text"]}, None),
    ],
)
def test_a_preview_is_the_last_text_of_a_message(values, preview):
    assert preview_of(values) == preview


def test_a_thread_keeps_its_owner_whoever_resumes_it(new_saver, client, thread_id):
    owning = new_saver(fixed_labels=["user"], labels=["last"])
    chain(owning, ask=asks).invoke({"log": []}, thread(thread_id, user="ada", last="ada"))
    assert [row.id for row in client.list_threads(labels={"user": "ada"}, next="ask")] == [thread_id]
    chain(owning, ask=asks).invoke(Command(resume="yes"), thread(thread_id, user="staff", last="staff"))
    say(chat(new_saver(labels=["user"])), thread(thread_id, user="staff"), "hello")
    assert client.get_thread(thread_id).labels == {"last": "staff", "user": "ada"}
    assert not list(client.list_threads(labels={"user": "ada"}, next="ask"))
    client.update_thread(thread_id, labels={"user": "bea"})
    say(chat(owning), thread(thread_id, user="ada"), "hello")
    assert client.get_thread(thread_id).labels["user"] == "bea"
