"""Stored text stays text, and nobody sees or changes what is not theirs."""

import json
import threading
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from checkpointd import Client
from checkpointd._console.app import _WRITES
from checkpointd.langgraph import RemoteSaver, RemoteStore
from tests.console.browser import bubbles, console_of, console_process, expect, link, node, pane, press
from tests.console.graphs import echo, say
from tests.support.access import add_token
from tests.support.servers import ServerProcess

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><u>\"'&amp;#%20/+"
CHANGING = ["Undo", "Settings", "Hold", "Delete", "Tag", "Fork", "Send answer"]


def test_markup_stays_text_in_every_view(page, url, site, saver, client, thread_id):
    thread_id += MARKUP
    say(echo(saver, name=MARKUP), {"configurable": {"thread_id": thread_id}}, MARKUP, f"{MARKUP}?")
    client.update_thread(thread_id, labels={"note": MARKUP})
    client.tag(thread_id, MARKUP)
    client.hold(thread_id, MARKUP)
    with RemoteStore(site.address) as store:
        store.put((thread_id,), MARKUP, {MARKUP: MARKUP})

    def shows_as_text(place):
        expect(place.first).to_contain_text(MARKUP)
        assert page.locator("main").locator("img, script, u").count() == 0

    page.goto(link(url, "threads", labels=[["note", MARKUP]]))
    shows_as_text(page.locator("tbody .chip"))
    page.get_by_role("link", name=thread_id).click()
    for place in (page.locator("h1"), bubbles(page), node(page, MARKUP), page.locator(".tag"), page.locator(".asked")):
        shows_as_text(place)
    page.goto(link(url, "inbox", id=thread_id))
    shows_as_text(pane(page, "The question"))
    page.goto(link(url, "memories", prefix=[thread_id]))
    shows_as_text(page.locator(".row-link"))


def test_a_page_of_another_origin_can_neither_read_nor_change_nor_frame(page, url, client, thread_id, tmp_path):
    saved = client.put(thread_id, {"n": 1})
    attempts = """async ([url, body]) => {
      const json = { "content-type": "application/json" };
      const sent = (route, options) => fetch(`${url}/api/${route}`, { method: "POST", body, ...options });
      await sent("delete", { mode: "no-cors" }).catch(() => {});
      const results = await Promise.allSettled([sent("thread", { headers: json }), sent("delete", { headers: json })]);
      const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src: url }));
      await new Promise((loaded) => frame.addEventListener("load", loaded));
      return results.map((one) => one.status);
    }"""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        body = json.dumps({"thread": thread_id, "revision": saved.revision})
        assert page.evaluate(attempts, [url, body]) == ["rejected", "rejected"]
        other.shutdown()
    assert not page.frames[1].url.startswith(url)
    assert client.get(thread_id).values == {"n": 1}
    assert post(url, "delete", body, host="other.test") == 403  # as after a DNS name was pointed at this machine
    assert post(url, "delete", body) == 200


def post(url, route, body="{}", **headers):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("POST", f"/api/{route}", body, {"content-type": "application/json"} | headers)
    status = connection.getresponse().status
    connection.close()
    return status


@pytest.fixture
def guarded(tmp_path):
    """Two tenants each have a thread "shared" that waits. Gives the server, and the tokens by name."""
    path = tmp_path / "tokens"
    people = {"ada": ("acme", "write"), "reader": ("acme", "read"), "boss": ("acme", "admin"), "bea": ("zeta", "write")}
    tokens = {name: add_token(path, name, *rest) for name, rest in people.items()}
    with ServerProcess("memory://", "--tokens", str(path), "--console", "127.0.0.1:0") as server:
        for name in ("ada", "bea"):
            with RemoteSaver(server.address, token=tokens[name]) as saver:
                for thread_id in ("shared", f"only-{name}"):
                    say(echo(saver), {"configurable": {"thread_id": thread_id}}, f"For {name}?")
        yield server, tokens


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def test_each_person_sees_only_their_tenant_and_the_buttons_that_they_can_use(page, guarded):
    server, tokens = guarded
    page.goto(link(url := console_of(server), "thread", id="shared"))
    sign_in(page, "mistyped")
    expect(page.get_by_role("alert")).to_contain_text("does not know this token")
    writing = [name for name in CHANGING if name != "Hold"]
    for name, text, buttons in [("boss", "ada", CHANGING), ("reader", "ada", []), ("bea", "bea", writing)]:
        sign_in(page, f" {tokens[name]} ")
        expect(bubbles(page)).to_have_text([f"For {text}?"])
        assert [one for one in CHANGING if page.get_by_role("button", name=one, exact=True).count()] == buttons
        page.get_by_role("link", name="Threads", exact=True).click()
        expect(page.locator(".row-link")).to_have_text([f"only-{text}", "shared"])
        page.go_back()
        press(page, "Sign out")

    sign_in(page, tokens["bea"])
    page.get_by_label("Your answer").fill("yes")
    press(page, "Send answer")
    expect(page.get_by_text("Answered by bea")).to_be_visible()
    page.goto(link(url, "thread", id="only-ada"))
    expect(page.get_by_text("There is no such thread")).to_be_visible()
    with Client(server.address, token=tokens["ada"]) as client:
        assert client.interrupts("shared")[0].answer is None
    assert post(url, "threads") == 401
    assert {post(url, route, authorization=f"Bearer {tokens['reader']}") for route in _WRITES} == {403}


def test_a_read_only_console_refuses_every_change(site):
    with console_process(site.address, "--read-only") as url:
        assert post(url, "threads") == 200
        assert {post(url, route) for route in _WRITES} == {403}
