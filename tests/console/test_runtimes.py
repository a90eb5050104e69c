"""The console shows what any runtime, and any release, has stored."""

import pytest

from tests.compatibility.generate import PAUSED
from tests.compatibility.stored import restore
from tests.console.browser import bubbles, console_of, expect, link, node, pane, press, select, submit
from tests.handoff.test_pairs import RUNTIMES, drive
from tests.support.servers import ServerProcess


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_run_is_drawn_from_its_history_and_its_fork_goes_on(page, url, site, thread_id, runtime):
    drive(runtime, site, [thread_id], "start")
    page.goto(link(url, "thread", id=thread_id))
    expect(node(page, "prepare")).to_have_attribute("data-state", "current")
    expect(node(page, "review")).to_be_visible()
    expect(bubbles(page)).to_have_text(["ticket-42"])
    expect(page.locator(".call", has_text="lookup").locator(".result")).to_have_text("found")
    select(page, "prepare")
    page.get_by_role("button", name="Changes").click()
    expect(pane(page, "Changes").locator(".change", has_text="log")).to_contain_text("by prepare")

    press(page, "State")
    press(page, "Edit ticket in a fork")
    page.get_by_label("New value of ticket").fill("ticket-43")
    page.get_by_label("New thread id").fill(f"{thread_id}-fork")
    submit(page, "Create the fork")
    [report] = drive(runtime, site, [f"{thread_id}-fork"], "resume")
    assert (report["ran"], report["values"]["ticket"]) == (["review", "write"], "ticket-43")


def test_a_store_of_the_first_release_is_shown_before_it_is_upgraded(page, database_of):
    with ServerProcess(restore(database_of("sqlite"), "0.1.0"), "--console", "127.0.0.1:0") as server:
        page.goto(console_of(server))
        expect(page.get_by_text("need an upgraded store")).to_be_visible()
        page.get_by_role("link", name=PAUSED["configurable"]["thread_id"], exact=True).click()
        expect(bubbles(page).first).to_have_text("My parcel never came")
        expect(page.locator(".node[data-state=waiting]")).to_have_count(1)
        expect(page.get_by_text("Answer needed")).to_be_visible()
