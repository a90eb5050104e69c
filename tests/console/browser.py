"""A real Chromium, and real consoles for it to open."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

from tests.support import servers
from tests.support.programs import browser

DESKTOP, PHONE = {"width": 1440, "height": 860}, {"width": 390, "height": 800}
PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=browser()) as launched:
        yield launched


def console_of(server):
    """The URL that a server with `--console` has logged."""
    deadline = time.monotonic() + 60
    while not (found := re.search(r"console on (http://[\w.:]+)", server.log)):
        assert time.monotonic() < deadline, server.log
        time.sleep(0.02)
    return found[1]


@contextmanager
def console_process(address, *flags, env=None):
    """Gives the URL of a `checkpointd console`."""
    command = [servers.CHECKPOINTD, "console", "--address", address, "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process.stdout.readline().removeprefix("console on ").strip()
        finally:
            process.kill()


def link(url, view, **parameters):
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in parameters.items()}
    return f"{url}/#/{view}?{urlencode(texts)}"


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def pane(page, name):
    return page.get_by_role("region", name=name, exact=True)


def node(page, name):
    return page.locator(f".node[data-name={json.dumps(name)}]")


def select(page, title, which=-1):
    """Selects a step in the history by its title, and waits until the page shows it."""
    page.locator(".step").filter(has=page.get_by_text(title, exact=True)).nth(which).click()
    expect(page.locator(".step-bar h2")).to_contain_text(title)
    expect(pane(page, "Checkpoint")).to_have_attribute("aria-busy", "false")


def submit(page, name):
    """Sends the open dialog, and waits until that has gone through."""
    press(page.get_by_role("dialog"), name)
    expect(page.get_by_role("dialog")).to_have_count(0)


def bubbles(page):
    return pane(page, "Conversation").locator(".bubble")
