from checkpointd import testing
from tests.support.pages import blocks


def test_the_examples_of_the_page_run(monkeypatch):
    with testing.serve() as address:
        monkeypatch.setenv("CHECKPOINTD_ADDRESS", address)
        exec("".join(blocks("docs/steering.md", "python")), names := {"__name__": __name__})
        assert names["client"].interrupts("chat-1") == []
        names["saver"].close()
        names["client"].close()
