"""A deploy changes the graph while threads wait in it."""

import pytest
from langgraph.types import Command

from checkpointd import GraphChangedError
from tests.saver.graphs import asks, blocking_and_async, call, chain, says


@blocking_and_async
@pytest.mark.parametrize("place", ["root", "subgraph", "deep", "remembering"])
def test_resuming_at_a_renamed_node_says_so_and_the_thread_still_waits(
    saver, client, config, thread_id, place, is_async
):
    def release(**nodes):
        if place == "root":
            return chain(saver, **nodes)
        inner = chain(place == "remembering" or None, **nodes)
        return chain(saver, outer=chain(None, middle=inner) if place == "deep" else inner)

    old, new = release(review=asks), release(approve=asks)
    old.invoke({"log": []}, config)
    before = client.get_thread(thread_id), client.interrupts(thread_id)
    for resume in (Command(resume="yes"), None):
        with pytest.raises(GraphChangedError, match=r"waits at review, which is not a node .*it has approve"):
            call(new, "invoke", is_async, resume, config)
    assert (client.get_thread(thread_id), client.interrupts(thread_id)) == before
    assert "__interrupt__" in new.invoke({"log": []}, config)
    assert new.invoke(Command(resume="yes"), config) == {"log": ["yes"]}


def test_added_nodes_and_changed_edges_are_fine(saver, config):
    chain(saver, review=asks, pay=says("paid")).invoke({"log": []}, config)
    new = chain(saver, check=says("checked"), review=asks, notify=says("notified"))
    assert new.invoke(Command(resume="yes"), config) == {"log": ["yes", "notified"]}


@pytest.mark.parametrize("remedy", ["restore", "goto"])
def test_a_waiting_thread_can_be_moved_to_the_new_node(saver, client, config, thread_id, remedy):
    chain(saver, review=asks).invoke({"log": ["kept"]}, config)
    if remedy == "restore":
        client.restore(thread_id, client.get_thread(thread_id).head_id, next=["approve"])
    resume = Command(goto="approve") if remedy == "goto" else None
    assert chain(saver, approve=says("approved")).invoke(resume, config) == {"log": ["kept", "approved"]}
