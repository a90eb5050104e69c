"""Going back, naming, holding and removing, from the page."""

from tests.cli.command import ask
from tests.console.browser import bubbles, expect, link, press, select, submit
from tests.console.graphs import echo, say


def test_two_turns_are_taken_back_and_restored_and_a_named_state_is_forked(page, url, saver, client, config, thread_id):
    graph = echo(saver, ran := [])
    say(graph, config, "one", "two", "three")
    page.goto(link(url, "thread", id=thread_id))
    press(page, "Tag")
    page.get_by_label("Name").fill(" standard ")
    submit(page, "Add the tag")
    for left in (4, 2):
        press(page, "Undo")
        submit(page, "Undo the run")
        expect(bubbles(page)).to_have_count(left)
    say(graph, config, "other")
    expect(bubbles(page)).to_have_text(["one", "ONE", "other", "OTHER"])

    page.get_by_role("link", name="standard").click()
    press(page, "Restore")
    submit(page, "Restore it")
    expect(page.locator(".step-bar")).to_contain_text("Latest")
    assert graph.get_state(config).values["messages"][-1].text == "THREE"
    assert ran == ["one", "two", "three", "other"]
    expect(page.locator(".run b").filter(has_not_text="Changed by hand")).to_have_text(["one", "other", "two", "three"])

    press(page, "Settings")
    page.get_by_label("Checkpoints to keep").fill("1")
    submit(page, "Save")
    say(graph, config, "four")
    client.prune(thread_id, keep_last=1)
    for name in ("short", "expert"):
        page.goto(link(url, "thread", id=thread_id))
        expect(bubbles(page).last).to_have_text("FOUR")
        page.get_by_role("link", name="standard").click()
        expect(bubbles(page).last).to_have_text("THREE")
        press(page, "Fork")
        page.get_by_label("New thread id").fill(f"{thread_id}-{name}")
        submit(page, "Create the fork")
        assert client.get_thread(f"{thread_id}-{name}").preview == "THREE"


def test_no_action_goes_through_once_the_thread_has_changed_behind_its_dialog(page, url, saver, client, config):
    thread_id, graph = config["configurable"]["thread_id"], echo(saver)
    say(graph, config, "one", "two")
    page.goto(link(url, "thread", id=thread_id))
    select(page, "reply", 0)
    actions = {"Undo": "Undo the run", "Restore": "Restore it", "Delete": "Delete for good", "Settings": "Save"}
    for opening, sending in actions.items():
        press(page, opening)
        say(graph, config, opening)
        before = client.update_thread(thread_id, labels={"last": opening})
        press(page, sending)
        expect(page.get_by_role("alert")).to_contain_text("It has changed since you saw it")
        assert client.get_thread(thread_id) == before
        press(page, "Cancel")


def test_a_thread_is_labelled_held_exported_and_deleted(page, url, site, client, thread_id, tmp_path):
    client.put(thread_id, {"n": 1})
    page.goto(link(url, "thread", id=thread_id))
    press(page, "Settings")
    press(page, "Add a label")
    page.get_by_label("Name").fill("user")
    page.get_by_label("Value", exact=True).fill("u7")
    page.get_by_label("Expire after").fill("soon")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("soon")
    page.get_by_label("Expire after").fill("30d")
    submit(page, "Save")
    row = client.get_thread(thread_id)
    assert (row.labels, row.ttl.days) == ({"user": "u7"}, 30)

    press(page, "Hold")
    page.get_by_label("Reason").fill("case 77")
    submit(page, "Place the hold")
    assert client.get_thread(thread_id).hold.reason == "case 77"
    press(page, "Lift hold")
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)
    client.hold(thread_id, "case 78")
    press(page, "Lift the hold")
    expect(page.get_by_role("alert")).to_contain_text("It has changed since you saw it")
    press(page, "Cancel")
    expect(page.get_by_text("On hold: case 78")).to_be_visible()
    press(page, "Lift hold")
    submit(page, "Lift the hold")

    with page.expect_download() as download:
        press(page, "Export")
    download.value.save_as(tmp_path / "archive")
    press(page, "Delete")
    submit(page, "Delete for good")
    assert client.get(thread_id) is None
    assert ask(site.address, "import", tmp_path / "archive")["copied"] == 1
    assert client.get(thread_id).values == {"n": 1}
