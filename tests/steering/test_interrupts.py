"""Open interrupts, and their answers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from checkpointd import ConflictError, NotFoundError, Opaque
from checkpointd._transport import streams
from tests.saver.graphs import Log, asks, chain, every_durability, every_store, says, side_by_side
from tests.steering.chats import chat, say


def asking(question):
    return lambda _: {"log": [interrupt(question)]}


def open_ones(client, thread_id):
    return sorted((one.node, one.value, one.answer and one.answer.value) for one in client.interrupts(thread_id))


def ids(client, thread_id):
    return {one.value: one.id for one in client.interrupts(thread_id)}


@every_store
@every_durability
def test_parallel_questions_close_one_by_one_and_keep_their_answers(saver, client, config, thread_id, durability):
    app = side_by_side(saver, a=asking("A?"), b=chain(None, inner=chain(None, ask=asking("B?"))), c=says("c"))
    app.invoke({"log": []}, config, durability=durability)
    asked, revision = ids(client, thread_id), client.get_thread(thread_id).revision
    client.answer(thread_id, asked["B?"], {"amount": 80}, revision)
    assert open_ones(client, thread_id) == [("a", "A?", None), ("b", "B?", {"amount": 80})]
    row = client.get_thread(thread_id)
    assert (row.revision, row.status) == (revision, "interrupted") and row.answered_at

    app.invoke(Command(resume={asked["A?"]: "yes"}), config, durability=durability)
    assert open_ones(client, thread_id) == [("b", "B?", {"amount": 80})]
    with pytest.raises(NotFoundError, match="is not open"):
        client.answer(thread_id, asked["A?"], "late")
    assert app.invoke(Command(resume={asked["B?"]: "no"}), config, durability=durability)["log"] == ["yes", "no", "c"]
    assert client.interrupts(thread_id) == [] and not client.get_thread(thread_id).answered_at


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_a_question_that_is_asked_again_has_no_answer(saver, client, config, thread_id, by_id, nested):
    def twice(_):
        return {"log": [interrupt("sure?"), interrupt("sure?")]}

    app = chain(saver, ask=chain(None, ask=twice) if nested else twice)
    app.invoke({"log": []}, config)
    first, shown = ids(client, thread_id)["sure?"], client.get_thread(thread_id).revision
    client.answer(thread_id, first, "yes")
    app.invoke(Command(resume={first: "yes"} if by_id else "yes"), config)
    assert open_ones(client, thread_id) == [("ask", "sure?", None)]
    with pytest.raises(ConflictError, match=f"not at {shown}"):
        client.answer(thread_id, ids(client, thread_id)["sure?"], "yes", shown)


def test_an_answer_does_not_pass_to_another_value_a_fork_or_a_run_that_is_removed(saver, client, config, thread_id):
    amounts = iter([10, 1000, 1000])
    app = chain(saver, ask=lambda _: {"log": [interrupt(next(amounts))]})
    app.invoke({"log": []}, config)
    client.answer(thread_id, ids(client, thread_id)[10], "yes")
    app.invoke(None, config)
    assert open_ones(client, thread_id) == [("ask", 1000, None)]
    client.answer(thread_id, ids(client, thread_id)[1000], "yes")
    assert not client.fork(thread_id, f"{thread_id}-fork").answered_at
    assert open_ones(client, f"{thread_id}-fork") == [("ask", 1000, None)]
    app.invoke(Command(resume="yes"), config)
    client.prune(thread_id, run_ids=[client.get(thread_id).run_id])
    assert open_ones(client, thread_id) == [("ask", 1000, None)]


@every_store
def test_of_people_who_answer_at_once_one_is_first_and_the_others_are_told(saver, client, config, thread_id):
    chain(saver, ask=asks).invoke({"log": []}, config)
    (question,) = client.interrupts(thread_id)

    def answer(name):
        try:
            client.answer(thread_id, question.id, f"{name} says yes", by=name)
        except ConflictError as error:
            return str(error)

    with saver.lease(config), ThreadPoolExecutor(4) as pool:
        refusals = [text for text in pool.map(answer, "abcd") if text]
    first = client.interrupts(thread_id)[0].answer
    assert first.value == f"{first.by} says yes"
    assert len(refusals) == 3 and all(f"'{first.by}' was first" in text for text in refusals)


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_a_static_breakpoint_is_one_interrupt_without_a_value(saver, client, config, thread_id, nested, by_id):
    paying = {"interrupt_before": ["pay"], "look": says("looked"), "pay": asks}
    app = chain(saver, pay=chain(None, **paying)) if nested else chain(saver, **paying)
    app.invoke({"log": []}, config)
    client.answer(thread_id, ids(client, thread_id)[None], True)
    assert open_ones(client, thread_id) == [("pay", None, True)]
    app.invoke(Command(resume={ids(client, thread_id)[None]: True}) if by_id else None, config)
    assert open_ones(client, thread_id) == [("pay", "well?", None)]


def test_the_answer_to_the_pause_after_an_update_answers_no_question(saver, client, config, thread_id):
    app = chain(saver, look=says("looked"), pay=asks)
    app.invoke({"log": []}, config)
    app.update_state(config, {"log": ["edited"]})
    assert app.invoke(Command(resume={ids(client, thread_id)[None]: False}), config)["log"] == ["looked", "edited"]
    assert open_ones(client, thread_id) == [("pay", "well?", None)]


def test_the_questions_of_sends_and_tasks_come_once_under_the_ids_that_resume_them(saver, client, config, thread_id):
    builder = StateGraph(Log).add_node("worker", lambda name: {"log": [interrupt(name)]})
    app = builder.add_conditional_edges(START, lambda _: [Send("worker", "x"), Send("worker", "y")]).compile(saver)
    app.invoke({"log": []}, config)
    assert open_ones(client, thread_id) == [("worker", "x", None), ("worker", "y", None)]
    answers = {one: name.upper() for name, one in ids(client, thread_id).items()}
    assert app.invoke(Command(resume=answers), config) == {"log": ["X", "Y"]}

    @task
    def review():
        return interrupt("good?")

    @entrypoint(checkpointer=saver)
    def workflow(_):
        return review().result()

    client.delete(thread_id)
    workflow.invoke(1, config)
    (question,) = client.interrupts(thread_id)
    assert workflow.invoke(Command(resume={question.id: "good"}), config) == "good"


def test_a_question_too_large_to_declare_is_still_found(saver, client, config, thread_id):
    chain(saver, ask=asking("long " * 300_000)).invoke({"log": []}, config)
    assert open_ones(client, thread_id) == [("ask", "long " * 300_000, None)]


def test_with_the_users_own_serializer_no_state_shows(new_saver, client, config, thread_id):
    saver = new_saver(serde=EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16))
    say(chat(saver), config, "secret")
    assert client.get_thread(thread_id).preview == ""
    app = chain(saver, ask=asking("secret?"))
    app.invoke({"log": []}, config)
    (question,) = client.interrupts(thread_id)
    assert isinstance(question.value, Opaque)
    assert "secret" not in str(streams.export_thread(client._session.connection, thread_id, list))
    assert app.invoke(Command(resume={question.id: "yes"}), config) == {"log": ["yes"]}
