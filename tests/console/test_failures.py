"""When something cannot be shown, the page says why."""

import sqlite3
from contextlib import ExitStack, closing

import pytest

from checkpointd import Client, testing
from checkpointd.langgraph import RemoteSaver
from tests.console.browser import console_of, console_process, expect, link, pane, press, submit
from tests.console.graphs import echo, say
from tests.saver.test_encryption import encrypted
from tests.support.servers import ServerProcess, free_port


@pytest.mark.parametrize("is_beside", [True, False], ids=["serve --console", "console"])
def test_a_half_written_answer_outlasts_a_killed_server_and_a_reload(page, tmp_path, config, thread_id, is_beside):
    flags = ["--console", f"127.0.0.1:{free_port()}"] if is_beside else []
    with ServerProcess(f"sqlite:///{tmp_path}/store.db", *flags) as server, ExitStack() as stack:
        url = console_of(server) if is_beside else stack.enter_context(console_process(server.address))
        with RemoteSaver(server.address) as saver:
            say(echo(saver), config, "Refund?")
        page.goto(link(url, "inbox"))
        (answer := page.get_by_label("Your answer")).fill("Only half")
        server.kill()
        expect(away := page.get_by_text("The server does not answer.")).to_be_visible()
        expect(answer).to_have_value("Only half")
        server.start()
        expect(away).to_be_hidden()
        page.reload()
        expect(answer).to_have_value("Only half")
        press(page, "Send answer")
        expect(page.get_by_text("Answered by")).to_be_visible()
        with Client(server.address) as client:
            assert client.interrupts(thread_id)[0].answer.value == "Only half"


def test_a_thread_under_the_applications_own_serializer_shows_its_steps(page, url, site, config, thread_id):
    with RemoteSaver(site.address, serde=encrypted()) as saver:
        say(echo(saver), config, "secret", "Refund?")
    page.goto(link(url, "thread", id=thread_id))
    expect(pane(page, "Checkpoint")).to_contain_text("stored some values with its own serializer")
    expect(pane(page, "History")).to_contain_text("reply")
    expect(page.locator("main")).not_to_contain_text("secret")


def test_a_thread_that_expires_while_it_is_open_says_so(page, url, client, thread_id):
    client.put(thread_id, {"n": 1})
    page.goto(link(url, "thread", id=thread_id))
    expect(pane(page, "State")).to_be_visible()
    client.update_thread(thread_id, ttl="1s")
    expect(page.get_by_text("has been deleted or has expired")).to_be_visible()


def test_a_damaged_thread_hides_no_other_and_can_be_deleted(page, tmp_path):
    store = f"sqlite:///{tmp_path}/store.db"
    with testing.serve(store) as address, Client(address) as client:
        for name in ("damaged", "whole"):
            client.put(name, {"n": 1})
    with closing(sqlite3.connect(tmp_path / "store.db")) as database, database:
        number, header = database.execute("SELECT id, header FROM threads ORDER BY id").fetchone()
        database.execute("UPDATE threads SET header = ? WHERE id = ?", (header[:-1] + bytes([header[-1] ^ 1]), number))
    with ServerProcess(store, "--console", "127.0.0.1:0") as server:
        page.goto(url := console_of(server))
        expect(page.locator(".row-link")).to_have_text(["whole"])
        expect(note := page.get_by_text("1 damaged thread left out")).to_be_visible()
        page.goto(link(url, "thread", id="damaged"))
        expect(page.get_by_text("This data is damaged")).to_be_visible()
        press(page, "Delete")
        submit(page, "Delete for good")
        expect(page.locator(".row-link")).to_have_text(["whole"])
        expect(note).to_be_hidden()


@pytest.mark.parametrize(
    ("view", "parameters", "text"),
    [
        ("nowhere", {}, "There is no such page"),
        ("thread", {"id": "ticket-4815", "at": "pruned"}, "This is not there"),
        ("threads", {"labels": "[cut short"}, "Check the page's address"),
    ],
)
def test_an_address_that_leads_nowhere_is_explained(page, url, view, parameters, text):
    page.goto(link(url, view, **parameters))
    expect(page.get_by_text(text)).to_be_visible()
