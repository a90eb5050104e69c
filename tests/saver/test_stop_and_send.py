"""A user stops the answer and at once sends another message, which is answered and stored."""

import asyncio
import gc
import itertools
import random
import time
from contextlib import aclosing, suppress

import anyio
import pytest

from checkpointd import ConflictError
from tests.saver.graphs import PATIENCE, Log, chain, delta_log, every_durability, says, side_by_side, thread

STATES = [Log, delta_log(snapshot_frequency=5)]


def chat(saver, state, work):
    def inner():
        return chain(None, state, one=work, two=work)

    both = side_by_side(None, state, left=inner(), right=inner())
    return chain(saver, state, think=work, both=both, reply=says("reply"))


def words(state):
    """A subgraph hands its whole log back to its parent, so each word of the user's is there several times."""
    return [word for word in dict.fromkeys(state["log"]) if word != "reply"]


async def work(_):
    await asyncio.sleep(0.001)


async def read(stream):
    async for _ in stream:
        pass


async def cancel_the_task(stream, seconds, _):
    running = asyncio.create_task(read(stream))
    await asyncio.sleep(seconds)
    running.cancel()
    await asyncio.wait([running])


async def cancel_it_and_do_not_wait(stream, seconds, left):
    left.append(asyncio.create_task(read(stream)))
    await asyncio.sleep(seconds)
    left[-1].cancel()


async def cancel_it_again_and_again(stream, seconds, _):
    running = asyncio.create_task(read(stream))
    await asyncio.sleep(seconds)
    while running.cancel():
        await asyncio.sleep(0)


async def close_the_tab(stream, seconds, _):
    """Starlette cancels through an AnyIO scope."""
    with anyio.move_on_after(seconds):
        await read(stream)


async def leave_the_stream(stream, seconds, _=None):
    until = time.monotonic() + seconds
    async for _ in stream:
        if time.monotonic() > until:
            break


async def close_the_stream(stream, seconds, _):
    async with aclosing(stream):
        await leave_the_stream(stream, seconds)


STOPS = [
    *(cancel_the_task, cancel_it_and_do_not_wait, cancel_it_again_and_again),
    *(close_the_tab, leave_the_stream, close_the_stream),
]


@pytest.mark.parametrize("moments", [36, pytest.param(500, marks=[pytest.mark.full, pytest.mark.timeout(900)])])
@pytest.mark.usefixtures("server")
async def test_after_a_stop_at_any_moment_the_next_message_is_answered_and_stored(saver, new_saver, thread_id, moments):
    rng, cold, answers, cut_short = random.Random(moments), new_saver(cache_bytes=0), [], 0
    cases = itertools.cycle(itertools.product(STOPS, ["sync", "async", "exit"], STATES))
    before = asyncio.all_tasks()
    for number in range(moments):
        stop, durability, state = next(cases)
        graph, config, left = chat(saver, state, work), thread(f"{thread_id}-{number}"), []
        began = time.monotonic()
        await graph.ainvoke({"log": ["first"]}, config, durability=durability)
        seconds = time.monotonic() - began

        stream = graph.astream({"log": ["stopped"]}, config, durability=durability, subgraphs=True)
        await stop(stream, rng.uniform(0, seconds), left)
        answer = await graph.ainvoke({"log": ["next"]}, config, durability=durability)

        assert words(answer) in (["first", "next"], ["first", "stopped", "next"]), (stop, durability)
        assert answer["log"][-1] == "reply"
        cut_short += "stopped" not in answer["log"] or answer["log"][answer["log"].index("next") - 1] != "reply"
        answers.append((config, state, answer))
        await asyncio.gather(*left, return_exceptions=True)
        await stream.aclose()

    if late := asyncio.all_tasks() - before:  # Whatever the stopped runs still do must not change their threads.
        await asyncio.wait(late, timeout=1)
    for config, state, answer in answers:
        assert (await chat(cold, state, work).aget_state(config)).values == answer
    assert cut_short > moments / 3


@every_durability
@pytest.mark.parametrize("state", STATES, ids=["reducer", "delta"])
def test_a_blocking_stream_that_is_closed_dropped_or_left_never_writes_over_the_next_run(
    saver, new_saver, thread_id, state, durability
):
    graph, cold = chat(saver, state, lambda _: None), chat(new_saver(), state, lambda _: None)
    for chunks, ending in [(1, "closed"), (3, "dropped"), (2, "left"), (4, "left"), (5, "read on")]:
        config = thread(f"{thread_id}-{chunks}")
        stream = graph.stream({"log": ["stopped"]}, config, durability=durability, subgraphs=True)
        list(itertools.islice(stream, chunks))
        if ending == "closed":
            stream.close()
        elif ending == "dropped":
            stream = (chunk for chunk in ())
            gc.collect(0)

        answer = graph.invoke({"log": ["next"]}, config, durability=durability)

        if ending == "read on":
            with pytest.raises(ConflictError, match="a newer run"):
                list(stream)
        stream.close()
        assert (words(answer)[-1], cold.get_state(config).values) == ("next", answer)


@every_durability
def test_after_ctrl_c_in_a_node_the_next_message_is_answered(saver, config, durability):
    def interrupted(state):
        if words(state)[-1] == "stopped":
            raise KeyboardInterrupt

    graph = chat(saver, STATES[1], interrupted)
    with suppress(KeyboardInterrupt):
        graph.invoke({"log": ["stopped"]}, config, durability=durability)

    assert graph.invoke({"log": ["next"]}, config, durability=durability) == graph.get_state(config).values


async def test_a_cancelled_blocking_node_that_goes_on_with_a_subgraph_changes_nothing(saver, client, config, thread_id):
    """A thread of the pool cannot be cancelled."""
    loop, reached, go_on, done = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event(), asyncio.Event()

    def blocking(state):
        if words(state)[-1] == "stopped":
            loop.call_soon_threadsafe(reached.set)
            asyncio.run_coroutine_threadsafe(go_on.wait(), loop).result(PATIENCE)
            try:
                chain(None, late=says("late")).invoke(state)
            finally:
                loop.call_soon_threadsafe(done.set)

    graph = chain(saver, blocking=blocking, reply=says("reply"))
    running = asyncio.create_task(graph.ainvoke({"log": ["stopped"]}, config))
    await reached.wait()
    running.cancel()
    await graph.ainvoke({"log": ["next"]}, config)
    row = client.get_thread(thread_id)

    go_on.set()
    await done.wait()

    assert client.get_thread(thread_id) == row
