"""Takes the README's screenshot of the demo. Given a folder, it takes one of every view, in each theme and width.

python -m tests.console.screenshots [FOLDER]
"""

import sys
from contextlib import closing
from pathlib import Path

from examples.demo.shop import Shop
from tests.console.browser import DESKTOP, PHONE, chromium, console_of, expect, link, node, pane, press
from tests.support.pages import ROOT
from tests.support.servers import ServerProcess

LOOKS = {
    f"{size}-{theme}": {"viewport": viewport, "color_scheme": theme}
    for size, viewport in (("desktop", DESKTOP), ("phone", PHONE))
    for theme in ("light", "dark")
}


def tour(page, url):
    """Opens each view of the demo's shop, and gives its name once it is drawn. It changes nothing."""

    def visit(view, text, **parameters):
        page.goto(link(url, view, **parameters))
        expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()

    visit("threads", "ticket-4815")
    yield "threads"
    visit("thread", "Approval needed", id="ticket-4821")
    expect(node(page, "refund")).to_have_attribute("data-state", "waiting")
    yield "waiting"
    visit("thread", "does not belong to", id="ticket-4815")
    yield "failed"
    visit("thread", "send_receipt failed", id="ticket-4815", tab="history")
    yield "history"
    visit("thread", "By match_order", id="ticket-4815", tab="state", key=["order_id"])
    yield "key"
    press(page, "By match_order")
    press(page, "Close the key's history")
    expect(pane(page, "State")).to_contain_text("A-1024")
    yield "state"
    press(page, "Edit order_id in a fork")
    page.get_by_label("New value of order_id").fill("A-1042")
    yield "fork"
    press(page, "Cancel")
    press(page, "Settings")
    yield "settings"
    press(page, "Cancel")
    visit("thread", "3×", id="brief-returns", tab="graph")
    yield "graph"
    node(page, "write").get_by_role("button").click()
    page.get_by_role("button", name="Changes").click()
    expect(pane(page, "Changes")).to_contain_text("Ask buyers")
    yield "changes"
    visit("compare", "differences", a="ticket-4811", b="ticket-4815")
    yield "compare"
    visit("inbox", "Approval needed", id="ticket-4821")
    press(page, "Edit")
    yield "inbox"
    visit("memories", "shoe size", prefix=["customers"])
    yield "memories"
    page.get_by_role("link", name="shoe size").click()
    expect(page.get_by_label("Value, as JSON")).to_be_visible()
    yield "memory"
    visit("thread", "There is no such thread", id="ticket-1")
    yield "gone"


def main(folder=None):
    with ServerProcess("memory://", "--console", "127.0.0.1:0") as server, chromium() as browser:
        with closing(Shop(server.address)) as shop:
            shop.open()
        for look, options in LOOKS.items():
            page = browser.new_page(**options, device_scale_factor=1 if folder else 2)
            for view in tour(page, console_of(server)):
                if folder:
                    page.screenshot(path=Path(folder, f"{look}-{view}.png"), animations="disabled")
                elif view == "waiting":
                    page.screenshot(path=ROOT / "docs/console.png", animations="disabled")
                    return
            page.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
