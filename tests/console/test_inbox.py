"""Staff answer questions in the browser, and the agents go on."""

import re
import signal
import subprocess
import sys

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from tests.console.browser import expect, link, pane, press
from tests.console.graphs import echo, say
from tests.steering.agents import RUNTIMES, refund_agent
from tests.support.newer import needs_newer
from tests.support.pages import ROOT


@needs_newer
def test_questions_of_three_runtimes_appear_without_a_reload_and_each_agent_gets_the_edit(page, url, site, thread_id):
    page.goto(link(url, "inbox", labels=[["inbox", thread_id]]))
    expect(page.get_by_text("No question matches")).to_be_visible()
    for amount, name in enumerate(RUNTIMES, 5):
        with refund_agent(name, site.address, f"{thread_id}-{name}", thread_id) as agent:
            page.locator(".inbox-row", has_text=f"{thread_id}-{name}").click(timeout=120_000)
            expect(pane(page, "The question").locator("h2")).to_have_text(f"{thread_id}-{name}")
            press(page, "Edit")
            page.get_by_label("amount, as JSON").fill(str(amount))
            press(page, "Approve with edits")
            assert re.findall(r"refunded (\d+)", agent.communicate(timeout=120)[0]) == [str(amount)]
            expect(page.get_by_text("no longer waits for an answer")).to_be_visible()


def test_of_two_people_who_answer_at_once_the_second_is_told_who_was_first(new_page, url, saver, client, config):
    thread_id, pages, held = config["configurable"]["thread_id"], {}, []
    say(echo(saver), config, "Refund?")
    for name in ("ada", "bea"):
        pages[name] = page = new_page()
        page.goto(link(url, "inbox", id=thread_id))
        page.get_by_label("Your answer").fill(f"{name} says yes")
        page.get_by_label("Your name").fill(name)
    pages["bea"].route("**/api/answer", lambda route: held.append(route))
    press(pages["bea"], "Send answer")
    press(pages["ada"], "Send answer")
    expect(pages["bea"].get_by_text("Answered by ada")).to_be_visible()
    held[0].continue_()
    expect(pages["bea"].get_by_role("alert")).to_contain_text("ada")
    assert client.interrupts(thread_id)[0].answer.value == "ada says yes"


REVIEW = {
    "action_requests": [{"name": "refund", "args": {"amount": 20}}],
    "review_configs": [{"action_name": "refund", "allowed_decisions": ["approve", "reject"]}],
}
AGENT_INBOX = {"action_request": {"action": "refund", "args": {"amount": 20}}, "config": {"allow_respond": True}}


@pytest.mark.parametrize(
    ("question", "button", "field", "sending", "answer"),
    [
        (REVIEW, "Approve", None, "Send approval", {"decisions": [{"type": "approve"}]}),
        (REVIEW, "Reject", "Reason", "Send rejection", {"decisions": [{"type": "reject", "message": "[1]"}]}),
        (AGENT_INBOX, "Respond", "Response", "Send response", [{"type": "response", "args": "[1]"}]),
        ({"any": "shape"}, "JSON", "Your answer", "Send answer", [1]),
        ({"any": "shape"}, "Text", "Your answer", "Send answer", "[1]"),
    ],
)
def test_each_form_stores_the_answer_that_its_asker_expects(
    page, url, saver, client, config, thread_id, question, button, field, sending, answer
):
    builder = StateGraph(MessagesState).add_node("ask", lambda _: interrupt(question)).add_edge(START, "ask")
    say(builder.compile(checkpointer=saver), config, "hello")
    page.goto(link(url, "inbox", id=thread_id))
    press(page, button)
    expect(page.get_by_role("button", name="Edit", exact=True)).to_have_count(0)
    if field:
        page.get_by_label(field, exact=True).fill("[1]")
    press(page, sending)
    expect(page.get_by_text("Answered by")).to_be_visible()
    assert client.interrupts(thread_id)[0].answer.value == answer


def test_the_demo_prints_its_address_and_its_agent_goes_on_when_it_is_answered(page):
    command = [sys.executable, "-m", "examples.demo", "--console", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(line for line in demo.stdout if "The console is at" in line).split()[-1]
            page.goto(link(url, "thread", id="ticket-4818"))
            press(page, "Approve")
            press(page, "Send approval")
            expect(pane(page, "Conversation")).to_contain_text("Is there anything else")
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
