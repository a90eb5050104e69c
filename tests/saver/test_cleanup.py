"""The cleanup policy, and the status that a run leaves on its thread."""

import pytest
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from checkpointd.langgraph import Cleanup
from tests.saver.graphs import asks, blocking_and_async, call, chain, every_durability, every_store, says

CLEAR = Cleanup(on_interrupt="clear", on_finish="clear")


@every_store
@pytest.mark.parametrize("on_finish", ["keep", "clear"])
@pytest.mark.parametrize("on_interrupt", ["keep", "clear"])
async def test_a_service_asks_restarts_and_goes_on_as_its_policy_says(new_saver, config, on_interrupt, on_finish):
    def restarted():
        saver = new_saver(cleanup=Cleanup(on_interrupt=on_interrupt, on_finish=on_finish))
        return chain(saver, ask=asks, answer=says("booked"))

    assert "__interrupt__" in await restarted().ainvoke({"log": ["a table"]}, config)
    if on_interrupt == "clear":
        assert await new_saver().aget_tuple(config) is None
        return

    result = await restarted().ainvoke(Command(resume="for two"), config)

    assert result == {"log": ["a table", "for two", "booked"]}
    assert (await restarted().aget_state(config)).values == (result if on_finish == "keep" else {})


def test_the_default_keeps_both():
    assert Cleanup() == Cleanup(on_interrupt="keep", on_finish="keep")


@every_durability
@blocking_and_async
def test_nothing_is_cleared_in_the_middle_of_a_run(new_saver, client, config, thread_id, durability, is_async):
    def look(_):
        return {"log": [client.get_thread(thread_id) is not None]}

    chain(new_saver(), node=lambda _: {}).invoke({"log": []}, config)
    graph = chain(new_saver(cleanup=CLEAR), inner=chain(None, node=lambda _: {}), look=look)

    assert call(graph, "invoke", is_async, {"log": []}, config, durability=durability) == {"log": [True]}
    assert client.get_thread(thread_id) is None


@blocking_and_async
def test_a_failure_or_an_update_clears_nothing(new_saver, client, config, thread_id, is_async):
    graph = chain(new_saver(cleanup=CLEAR), a=says("a"), b=says("b"), fail=lambda _: 1 / 0)

    with pytest.raises(GraphRecursionError):
        call(graph, "invoke", is_async, {"log": []}, config | {"recursion_limit": 1})
    assert client.get_thread(thread_id).status == "unfinished"
    with pytest.raises(ZeroDivisionError):
        call(graph, "invoke", is_async, None, config)
    assert client.get_thread(thread_id).status == "failed"
    call(graph, "update_state", is_async, config, {"log": ["by hand"]}, "fail")

    assert graph.get_state(config).values["log"] == ["a", "b", "by hand"]


def test_a_stream_that_is_dropped_clears_nothing(new_saver, config):
    graph = chain(new_saver(cleanup=CLEAR), a=says("a"), b=says("b"))
    stream = graph.stream({"log": []}, config)
    next(stream)

    stream.close()

    assert graph.get_state(config).values["log"] == ["a"]


@every_durability
@pytest.mark.parametrize("pause", ["interrupt", "subgraph", "breakpoint"])
def test_the_threads_row_tells_whether_it_waits(saver, client, config, thread_id, pause, durability):
    ask = {"interrupt": asks, "subgraph": chain(None, ask=asks), "breakpoint": says("yes")}[pause]
    graph = chain(saver, a=says("a"), ask=ask, interrupt_before=["ask"] * (pause == "breakpoint"))

    graph.invoke({"log": []}, config, durability=durability)
    paused = client.get_thread(thread_id)
    graph.invoke(None if pause == "breakpoint" else Command(resume="yes"), config, durability=durability)
    finished = client.get_thread(thread_id)

    assert (paused.status, paused.next, finished.status, finished.next) == ("interrupted", ("ask",), "finished", ())
