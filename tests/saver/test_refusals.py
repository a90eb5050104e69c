"""Nothing is refused without cause, and a refusal that stays names its cause and its remedy."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.graph import START, StateGraph

from checkpointd import AsyncClient, ConflictError
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import Log, chain, every_durability, every_store, says


@every_store
def test_a_node_can_wait_for_forty_others(saver, config):
    names, builder = [f"summarise_report_section_{number:02}" for number in range(40)], StateGraph(Log)
    for name in names:
        builder.add_node(name, lambda _: {}).add_edge(START, name)
    builder.add_node("merge", says("merged")).add_edge(names, "merge")

    assert builder.compile(saver).invoke({"log": []}, config) == {"log": ["merged"]}


async def test_closing_a_client_waits_for_its_write(address, client, thread_id):
    writer = AsyncClient(address)
    writing = asyncio.create_task(writer.put(thread_id, {"n": 1}))
    await asyncio.sleep(0)

    await writer.close()

    assert client.get(thread_id).id == (await writing).id


async def test_closing_a_saver_waits_for_the_saves_that_its_runs_have_begun(address, new_saver, config):
    async def say(_):
        return {"log": ["a"]}

    async with RemoteSaver(address) as saver:
        stream = chain(saver, **dict.fromkeys("abcdef", say)).astream({"log": []}, config)
        for _ in range(6):
            await anext(stream)

    assert len(list(new_saver().list(config))) >= 7
    await stream.aclose()


@every_durability
@pytest.mark.parametrize("where", ["in a thread pool", "on another saver"])
def test_a_child_that_takes_its_parents_thread_is_named_as_the_cause(saver, new_saver, config, where, durability):
    def calls(_):
        if where == "on another saver":
            return chain(new_saver(), node=says("child")).invoke({"log": []}, config)
        with ThreadPoolExecutor() as pool:
            return pool.submit(chain(saver, node=says("child")).invoke, {"log": []}, config).result()

    with pytest.raises(ConflictError, match=f"{config['configurable']['thread_id']}.*child graph.*id of its own"):
        chain(saver, calls=calls).invoke({"log": []}, config, durability=durability)
