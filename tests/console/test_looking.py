"""Support staff find out what went wrong in a run, with no access to its code."""

from contextlib import closing

import pytest
from langchain.agents import middleware
from langchain_core.messages import AIMessage

from checkpointd.langgraph import RemoteStore
from examples.demo.shop import Shop
from tests.console.browser import bubbles, expect, link, node, pane, press, select, submit
from tests.console.graphs import echo, say
from tests.recipes.scripted import calling, scripted
from tests.support.newer import needs_newer


def test_from_a_customer_to_the_step_that_went_wrong_and_a_corrected_fork(page, url, site, thread_id):
    page.goto(url)
    page.get_by_label("Search").fill("c-17")
    page.keyboard.press("Enter")
    expect(page.locator(".row-link", has_text="ticket-4807")).to_have_count(0)
    page.get_by_role("link", name="ticket-4815", exact=True).click()
    expect(bubbles(page).first).to_contain_text("My grinder from order A-1042")
    expect(page.locator(".call", has_text="get_order")).to_contain_text("wool blanket")
    expect(pane(page, "Conversation")).to_contain_text("order A-1024 does not belong to Maya")
    expect(node(page, "send_receipt")).to_have_attribute("data-state", "failed")

    press(page, "State")
    press(page, "History of order_id")
    culprit = page.locator(".key-history > section", has_text="By match_order")
    expect(culprit.locator("del")).to_have_text("A-1042")
    expect(culprit.locator("ins")).to_have_text("A-1024")
    press(culprit, "Go to just before")
    press(page, "Close the key's history")
    expect(node(page, "match_order")).to_have_attribute("data-state", "next")

    press(page, "Edit order_id in a fork")
    page.get_by_label("New value of order_id").fill("B-2377")
    page.get_by_label("New thread id").fill(thread_id)
    page.get_by_label("Next node").select_option("agent")
    submit(page, "Create the fork")
    expect(pane(page, "How to go on")).to_contain_text(thread_id)
    page.get_by_role("link", name="Compare with it").click()
    change = page.locator(".change").filter(has=page.locator("header code", has_text="order_id"))
    expect(change.locator("del, ins")).to_have_text(["A-1024", "B-2377"])

    with closing(Shop(site.address, pace=0)) as shop:
        state = shop.agents["support"].invoke(None, {"configurable": {"thread_id": thread_id}}, interrupt_after="tools")
    assert state["messages"][-1].text.startswith("desk lamp")


@needs_newer
def test_a_deep_agent_shows_its_files_and_what_a_summary_has_replaced(page, url, saver, client, config, thread_id):
    deepagents = pytest.importorskip("deepagents")

    class Summaries(middleware.SummarizationMiddleware):
        """Under its own name, it does not take the place of the one that deepagents has."""

    model = scripted(calling("write_file", file_path="/order", content="A-1024"), "Noted", AIMessage("Welcome"))
    summaries = Summaries(scripted("An order was noted"), trigger=("messages", 5), keep=("messages", 1))
    agent = deepagents.create_deep_agent(model, middleware=[summaries], checkpointer=saver)
    say(agent, config, "Note A-1042", "Thanks")

    page.goto(link(url, "thread", id=thread_id))
    expect(bubbles(page)).to_contain_text(["An order was noted", "Thanks", "Welcome"])
    expect(pane(page, "Conversation")).to_contain_text("Rebuilt from writes")
    press(page, "Read them as they were")
    expect(bubbles(page).first).to_have_text("Note A-1042")

    press(page, "State")
    press(page, "History of files")
    press(page, "By tools")
    press(page, "Close the key's history")
    press(page, "Edit files in a fork")
    field = page.get_by_label("New value of files")
    field.fill(field.input_value().replace("A-1024", "A-1042"))
    page.get_by_label("New thread id").fill(f"{thread_id}-fork")
    submit(page, "Create the fork")
    page.get_by_role("link", name="Compare with it").click()
    expect(page.locator(".change", has_text="files")).to_contain_text("A-1042")
    values = agent.get_state({"configurable": {"thread_id": f"{thread_id}-fork"}}).values
    assert "A-1042" in str(values["files"]["/order"]["content"])
    assert [message.type for message in values["messages"]] == ["human", "ai", "tool"]


def test_the_panes_move_together_by_keyboard_and_the_address_keeps_the_place(new_page, url):
    (page := new_page()).goto(link(url, "thread", id="brief-returns"))
    expect(node(page, "publish")).to_have_attribute("data-state", "waiting")
    expect(node(page, "write")).to_contain_text("3×")
    select(page, "plan")
    expect(bubbles(page)).to_have_count(2)
    page.keyboard.press("ArrowRight")
    expect(node(page, "read")).to_have_attribute("data-state", "current")
    expect(page.locator(".step-bar")).to_contain_text("3 tasks at once")
    (other := new_page()).goto(page.url)
    expect(other.get_by_role("option", selected=True)).to_contain_text("read")


def test_a_subgraph_opens_at_the_node_that_waits(page, url):
    page.goto(link(url, "thread", id="ticket-4818"))
    press(page, "Open the subgraph refund")
    expect(node(page, "review")).to_have_attribute("data-state", "waiting")


def test_the_list_is_filtered_and_a_list_and_a_thread_follow_a_run(new_page, url, saver, client, config, thread_id):
    (listing := new_page()).goto(link(url, "threads", labels=[["agent", "support"]]))
    rows = listing.locator(".row-link")
    press(listing, "Failed")
    expect(rows).to_have_text(["ticket-4815"])
    press(listing, "All")
    listing.get_by_label("Next node").fill("refund")
    listing.keyboard.press("Enter")
    expect(rows).to_have_count(2)
    listing.get_by_label("Age", exact=True).select_option("Idle for a day")
    expect(listing.get_by_text("No thread matches")).to_be_visible()

    listing.get_by_role("link", name="Show all threads").click()
    (page := new_page()).goto(link(url, "thread", id=thread_id))
    expect(page.get_by_text("its first run has yet to begin")).to_be_visible()
    say(echo(saver), config, "one", "two")
    expect(bubbles(page)).to_have_text(["one", "ONE", "two", "TWO"])
    expect(listing.get_by_role("row").filter(has_text=thread_id)).to_contain_text("TWO")


def test_a_large_value_comes_a_piece_at_a_time(page, url, client, thread_id):
    client.put(thread_id, {"text": "word " * 2_000_000, "rows": list(range(100_000))})
    with page.expect_response("**/api/step") as step:
        page.goto(link(url, "thread", id=thread_id))
    assert len(step.value.body()) < 100_000
    text = pane(page, "State").locator(".text").first
    shown = len(text.text_content())
    page.get_by_role("button", name="more characters").click()
    expect(text).not_to_have_text(("word " * shown)[:shown])
    assert shown < len(text.text_content()) < 1_000_000


def test_a_memory_is_found_edited_on_the_condition_that_it_is_unchanged_and_deleted(page, url, site, thread_id):
    with RemoteStore(site.address) as store:
        store.put((thread_id, "u7"), "drink", {"kind": "fact", "text": "tea"})
        store.put((thread_id, "u7"), "tone", {"kind": "wish"})
        page.goto(link(url, "memories", prefix=[thread_id], filter="kind=fact"))
        expect(page.locator(".row-link")).to_have_text(["drink"])

        def edit(text):
            page.get_by_role("link", name="drink").click()
            page.get_by_label("Value, as JSON").fill(text)

        edit('{"kind": "fact", "text": "water"}')
        store.put((thread_id, "u7"), "drink", {"kind": "fact", "text": "juice"})
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text("It has changed since you saw it")
        press(page, "Cancel")
        edit('{"kind": "fact", "text": "coffee"}')
        submit(page, "Save")
        assert store.get((thread_id, "u7"), "drink").value["text"] == "coffee"

        page.get_by_role("link", name="drink").click()
        press(page, "Delete")
        submit(page, "Delete for good")
        assert [item.key for item in store.search((thread_id,))] == ["tone"]
