"""Time travel and approvals, beside release 0.1.0."""

import grpc
import pytest
from langgraph.types import Command

from checkpointd import CheckpointdError, Client
from checkpointd.langgraph import RemoteSaver
from tests.compatibility.generate import call
from tests.compatibility.release import CURRENT, output_of
from tests.compatibility.test_upgrade import start_upgrade
from tests.support.daemons import wait_for
from tests.support.newer import needs_newer


def new_calls(client, saver, thread_id):
    from tests.compatibility.application import chat, thread, turn

    head_id = client.get_thread(thread_id).head_id
    return [
        lambda: client.undo(thread_id),
        lambda: client.restore(thread_id, head_id),
        lambda: client.tag(thread_id, "good"),
        lambda: client.answer(thread_id, "question", "yes"),
        lambda: next(client.watch(thread_id)),
        lambda: chat(saver).invoke(turn("one"), thread(thread_id)),
    ]


@needs_newer
def test_it_is_refused_until_the_upgrade_and_then_works_on_what_the_first_release_writes(old, database_of):
    from tests.compatibility.application import chat, thread

    url, chat_id = database_of("sqlite").new_url(), "ada/chat"
    with (
        old.serve(url) as left,
        CURRENT.serve(url) as new,
        Client(new.address) as client,
        RemoteSaver(new.address, fixed_labels=["user"]) as saver,
    ):
        old.run("begin", left.address, "ada")
        before = client.get_thread(chat_id)
        with Client(left.address) as behind, RemoteSaver(left.address, fixed_labels=["user"]) as behind_saver:
            for attempt in [
                *new_calls(behind, behind_saver, chat_id),
                lambda: behind.interrupts(chat_id),
                lambda: list(behind.list_threads(next="inner")),
                lambda: list(behind.list_threads(after=next(behind.list_threads()).cursor)),
            ]:
                with pytest.raises(CheckpointdError, match="upgrade it"):
                    attempt()
        for attempt in new_calls(client, saver, chat_id):
            with pytest.raises(CheckpointdError, match="checkpointd upgrade"):
                attempt()
        assert client.get_thread(chat_id) == before and before.preview == ""

        output_of(start_upgrade(url))
        wait_for(lambda: "upgraded to format 2" in new.log, "the new replica to notice")
        old.run("begin", new.address, "bea")
        for thread_id in (chat_id, "bea/chat"):
            rows = client.watch(thread_id)
            assert next(rows).tags == {}
            (question,) = client.interrupts(thread_id)
            assert (question.node, question.value) == ("inner", "Refund?")
            client.answer(thread_id, question.id, "yes")
            assert next(rows).answered_at
            client.tag(thread_id, "asked")
            for method, fields in [("Put", {"checkpoint": {}}), ("UpdateThread", {}), ("Prune", {"keep_last": 1})]:
                with pytest.raises(grpc.RpcError, match="upgrade checkpointd"):
                    call(left.address, method, {"thread_id": thread_id, **fields})
            answer = client.interrupts(thread_id)[0].answer.value

            graph, config = chat(saver), thread(thread_id)
            graph.invoke(Command(resume={question.id: answer}), config)
            assert client.get_thread(thread_id).preview == "yes"
            client.undo(thread_id)
            tags = client.undo(thread_id).tags
            assert graph.get_state(config).values["log"] == ["one", "two"]
            client.restore(thread_id, tags["asked"])
            assert graph.get_state(config).values["log"] == ["one", "two", "refund"]
