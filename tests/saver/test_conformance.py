from langgraph.checkpoint.conformance import checkpointer_test, validate

from checkpointd.langgraph import RemoteSaver


async def test_passes_all_of_langgraphs_conformance_suite(server):
    @checkpointer_test(name="RemoteSaver")
    async def saver():
        async with RemoteSaver(server.address) as remote:
            yield remote

    results = (await validate(saver)).results.values()

    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81
