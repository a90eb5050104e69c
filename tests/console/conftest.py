from contextlib import closing

import pytest

from checkpointd import Client
from checkpointd.langgraph import RemoteSaver
from examples.demo.shop import Shop
from tests.console.browser import DESKTOP, PATIENCE_MS, chromium, console_of
from tests.support.servers import ServerProcess


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop while it runs, so it ends before another module's tests begin."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def new_page(browser):
    """Each page is another person. The test fails if one throws, or asks another machine for anything."""
    pages, faults = [], []

    def new_page(**options):
        pages.append(page := browser.new_page(**{"viewport": DESKTOP} | options))
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        return page

    yield new_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(scope="session")
def site():
    """A shared server with a console, and with the threads of the demo's shop."""
    with ServerProcess("memory://", "--console", "127.0.0.1:0") as server:
        with closing(Shop(server.address, pace=0)) as shop:
            shop.open()
        yield server


@pytest.fixture
def url(site):
    return console_of(site)


@pytest.fixture
def client(site):
    with Client(site.address) as client:
        yield client


@pytest.fixture
def saver(site):
    with RemoteSaver(site.address) as saver:
        yield saver


@pytest.fixture
def config(thread_id):
    return {"configurable": {"thread_id": thread_id}}
