"""A step costs what it changed: in bytes on disk, in bytes sent and in round trips."""

import asyncio
import gc
import random
import warnings
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import create_react_agent

from benchmarks import workloads
from checkpointd._transport.connection import Connection
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import chain, delta_log, every_store, thread
from tests.saver.programs import ScriptedModel
from tests.saver.random_graphs import CHANNELS, state_with
from tests.support.newer import needs_newer
from tests.support.servers import ServerProcess

MB = 1_000_000
CONFIG = thread("weighed")


class Scales:
    """A server on a file of its own."""

    def __init__(self, folder):
        self._folder = folder
        self.server = ServerProcess(f"sqlite:///{folder}/store.db")
        self.saver = RemoteSaver(self.server.address)

    def weigh(self):
        """Stops the server, which folds its log into the file."""
        assert self.server.stop() == 0
        return sum(path.stat().st_size for path in self._folder.iterdir())


@pytest.fixture
def scales(tmp_path):
    scales = Scales(tmp_path)
    with scales.server, scales.saver:
        yield scales


@pytest.fixture
def calls(monkeypatch):
    """The method, the request's size and the future of each call to a server."""
    seen, send = [], Connection.call

    def counting(connection, method, request, *rest, **options):
        seen.append((method, request.ByteSize(), answer := send(connection, method, request, *rest, **options)))
        return answer

    monkeypatch.setattr(Connection, "call", counting)
    return seen


async def test_a_chat_of_200_turns_grows_with_its_text_and_a_late_turn_sends_no_more(scales, calls):
    agent, sent, received = workloads.chat_agent(scales.saver), [], []
    for turn in range(200):
        if turn == 20:
            early = scales.weigh()
            scales.server.start()
        calls.clear()
        result = await agent.ainvoke(workloads.question("weighed", turn), CONFIG)
        sent.append(sum(size for _, size, _ in calls))
        received.append(sum(answer.result().ByteSize() for _, _, answer in calls))

    assert len(result["messages"]) == 800
    assert scales.weigh() <= min(4 * MB, 11 * early)
    assert sent[199] <= 2 * sent[1]
    assert received[199] <= 2 * received[1]


@pytest.mark.full
@pytest.mark.timeout(1800)
async def test_2000_turns_take_at_most_11_times_the_space_of_200(scales):
    await workloads.chat(scales.saver, "weighed", 200)
    early = scales.weigh()
    scales.server.start()
    assert len(await workloads.chat(scales.saver, "weighed", 1800, first_turn=200)) == 8000
    late = scales.weigh()
    print(f"{early:,} and {late:,} bytes")
    assert late <= 11 * early


async def test_an_image_is_stored_once_under_200_later_messages(scales):
    image = {"type": "image", "mime_type": "image/png", "base64": random.Random(1).randbytes(MB // 2).hex()}
    graph = chain(scales.saver, MessagesState, node=lambda _: {})

    await graph.ainvoke({"messages": [HumanMessage([image])]}, CONFIG)
    for turn in range(200):
        result = await graph.ainvoke({"messages": [HumanMessage(workloads.text(turn, 1000))]}, CONFIG)

    assert (len(result["messages"]), result["messages"][0].content) == (201, [image])
    assert scales.weigh() <= 5 * MB


async def test_an_edit_of_one_file_stores_no_other_again(scales):
    class Project(TypedDict):
        files: Annotated[dict, lambda old, new: old | new]

    files = {f"src/{n}.txt": workloads.text(n, 10_000) for n in range(200)}
    graph = chain(scales.saver, Project, node=lambda _: {})

    await graph.ainvoke({"files": dict(files)}, CONFIG)
    for run in range(100):
        files |= (edit := {f"src/{run * 2}.txt": workloads.text(f"edit {run}", 10_000)})
        result = await graph.ainvoke({"files": edit}, CONFIG)

    assert result["files"] == files
    assert scales.weigh() <= 8 * MB


async def test_the_state_in_each_send_of_a_react_agent_is_not_stored_again(scales):
    @tool
    async def search(query: str) -> str:
        """Looks it up."""
        return workloads.text(query, workloads.RESULT_BYTES)

    def script(latest):
        if latest.type == "tool":
            return AIMessage(workloads.text(latest.content[:40], workloads.ANSWER_BYTES))
        return AIMessage("", tool_calls=[{"id": latest.id, "name": "search", "args": {"query": latest.content[:60]}}])

    with warnings.catch_warnings(action="ignore"):
        agent = create_react_agent(ScriptedModel(script=script), [search], checkpointer=scales.saver)
    for turn in range(200):
        result = await agent.ainvoke(workloads.question("weighed", turn), CONFIG)

    assert len(result["messages"]) == 800
    assert scales.weigh() <= 6 * MB


async def test_keeping_the_last_checkpoint_stays_flat_for_1000_steps(new_saver, client, config, thread_id):
    saver, rows = new_saver(keep_last=1), []
    for steps in (100, 1000):
        result = await workloads.counter(saver, steps).ainvoke({"count": 0}, config | {"recursion_limit": 2000})
        rows.append(client.get_thread(thread_id))

    assert result == {"count": 1000}
    # Trimming goes in batches of 32, so the count is anywhere within one.
    assert max(row.checkpoint_count for row in rows) <= 33
    early, late = (row.size_bytes / row.checkpoint_count for row in rows)
    assert late <= 2 * early


@needs_newer
async def test_an_early_checkpoint_of_1500_reads_its_delta_list_in_one_more_call(new_saver, config, calls):
    async def append(state):
        return {"log": [len(state["log"])]}

    builder = chain(None, delta_log(), append=append).builder
    builder.add_conditional_edges("append", lambda state: "append" if len(state["log"]) < 1498 else "__end__")
    await builder.compile(checkpointer=new_saver()).ainvoke({"log": []}, config | {"recursion_limit": 2000})
    graph = builder.compile(checkpointer=new_saver())
    (hundredth,) = graph.checkpointer.list(config, filter={"step": 98})
    calls.clear()

    assert graph.get_state(hundredth.config).values["log"] == list(range(98))
    assert [method for method, _, _ in calls] == ["Get", "ListDeltas"]
    assert graph.get_state(config).values["log"] == list(range(1498))


@needs_newer
def test_reading_or_editing_a_transcript_searches_no_history(saver, config, calls):
    def edit(state):
        return {"messages": [HumanMessage(f"edit {len(state['messages'])}", id=state["messages"][0].id)]}

    graph = chain(saver, state_with("transcript"), edit=edit)
    for _ in range(3):
        graph.invoke({"messages": ["hi"]}, config)
    assert [method for method, _, _ in calls if not method.startswith("Put")] == ["Get"] * 3
    calls.clear()

    assert graph.get_state(config).values["messages"][0].content == "edit 3"
    assert len(calls) == 1
    history = list(graph.get_state_history(config))
    assert [method for method, _, _ in calls].count("List") == 1
    assert len(calls) <= 2 + len(history)


@every_store
@pytest.mark.parametrize("channel", CHANNELS)
async def test_with_a_warm_cache_a_call_of_the_saver_is_at_most_one_round_trip(saver, config, calls, channel):
    asked, put_writes = [], saver.aput_writes

    async def counted(config, writes, task_id, task_path=""):
        asked.append(task_id)
        await put_writes(config, writes, task_id, task_path)

    saver.aput_writes = counted
    agent = workloads.chat_agent(saver, state_with(channel))
    for turn in range(4):
        calls.clear(), asked.clear()
        await agent.ainvoke(workloads.question("counted", turn), config)

    methods = [method for method, _, _ in calls]
    assert [one for one in methods if not one.startswith("Put")] in (["Get"], ["Get", "ListDeltas"])
    assert 1 <= methods.count("Put") <= 5
    assert methods.count("PutWrites") <= len(asked)


async def test_among_many_runs_a_task_s_writes_still_share_the_commit_of_a_checkpoint(saver, calls):
    agent = workloads.chat_agent(saver)
    await asyncio.gather(*(agent.ainvoke(workloads.question("many", 0), thread(f"many {n}")) for n in range(40)))

    assert [method for method, _, _ in calls].count("PutWrites") <= 8


def test_so_do_those_of_a_blocking_run(saver, config, calls, monkeypatch):
    monkeypatch.setattr("checkpointd.langgraph._save._PAUSE_SECONDS", 0.3)  # enough for the slowest machine
    chain(saver, MessagesState, one=lambda _: {"messages": "a"}).invoke({"messages": "hi"}, config, durability="sync")

    assert [method for method, _, _ in calls] == ["Get", "Put", "Put", "Put"]


@pytest.mark.parametrize("collects", [True, False])
def test_reading_messages_leaves_the_garbage_collector_as_it_was(saver, config, collects):
    graph = chain(saver, MessagesState, one=lambda _: {"messages": "a"})
    graph.invoke({"messages": "hi"}, config)
    gc.enable() if collects else gc.disable()
    try:
        assert len(graph.get_state(config).values["messages"]) == 2
        assert gc.isenabled() == collects
    finally:
        gc.enable()
