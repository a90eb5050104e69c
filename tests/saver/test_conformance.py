import os
import subprocess

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate

from checkpointd.langgraph import RemoteSaver
from tests.support.pages import ROOT
from tests.support.stores import LAST, across_a_network, opened


async def test_passes_all_of_langgraphs_conformance_suite(server):
    @checkpointer_test(name="RemoteSaver")
    async def saver():
        async with RemoteSaver(server.address) as remote:
            yield remote

    results = (await validate(saver)).results.values()

    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


@pytest.mark.full
@pytest.mark.timeout(900)
@across_a_network
async def test_the_typescript_saver_passes_the_suite_of_langgraph_js(store_url):
    """The TypeScript tests run it on SQLite."""
    environment = os.environ | {"CHECKPOINTD_TEST_STORE_URL": store_url}
    subprocess.run(["npx", "vitest", "run", "validation"], cwd=ROOT / "client/typescript", env=environment, check=True)
    async with opened(store_url) as store:
        assert await store.find(b"", LAST, 1)
