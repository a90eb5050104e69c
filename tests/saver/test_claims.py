"""Of several callers who act on one shown state with `expect`, one gets through."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import anyio
import pytest
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.types import Command

from checkpointd import ConflictError, InvalidArgumentError
from tests.saver.claimant import PAUSES, approval, payment
from tests.saver.graphs import (
    PATIENCE,
    asks,
    blocking_and_async,
    call,
    chain,
    every_durability,
    every_store,
    says,
    thread,
)
from tests.saver.test_conflicts import Gate
from tests.saver.wrappers import Forwarding, OnAPool, Prefixing, Rebuilding, Shielding
from tests.support.pages import ROOT


@contextmanager
def claimants(address, count):
    command = [sys.executable, "-m", "tests.saver.claimant", address]
    options = {"cwd": ROOT, "text": True, "bufsize": 1, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        started = [stack.enter_context(subprocess.Popen(command, **options)) for _ in range(count)]
        assert [heard(one) for one in started] == ["ready"] * count
        yield started


def heard(process):
    return process.stdout.readline().strip()


def tell(process, *order):
    print(json.dumps(order), file=process.stdin)


def paused(saver, pause, config):
    graph = payment(saver, pause, list)
    graph.invoke({"log": []}, config)
    return graph.get_state(config).config


@every_store
@pytest.mark.parametrize(
    ("count", "rounds"), [(3, 12), pytest.param(8, 100, marks=[pytest.mark.full, pytest.mark.timeout(900)])]
)
def test_of_processes_that_resume_one_state_exactly_one_runs_the_node(address, saver, thread_id, count, rounds):
    """The winner stays in its node until all the others have been answered."""
    with claimants(address, count) as processes:
        for number in range(rounds):
            pause, config = PAUSES[number % 3], thread(f"{thread_id}-{number}")
            shown = paused(saver, pause, config)
            for at, process in enumerate(processes):
                revision = saver.revision(shown) if (at + number) % 2 else None  # Half of them know only the ids.
                tell(process, shown["configurable"], revision, pause, number % 4 < 2)

            answers = [heard(process) for process in processes]

            assert sorted(answers) == ["paying"] + ["refused"] * (count - 1)
            tell(winner := processes[answers.index("paying")])
            assert heard(winner) == "done"
            assert payment(saver, pause, list).get_state(config).values == {"log": ["paid"]}


def test_a_claim_lasts_as_long_as_its_run_and_that_of_a_killed_one_ends_within_ten_seconds(address, saver, thread_id):
    def is_refused(shown):
        try:
            return not graph.invoke(None, saver.expect(shown))
        except ConflictError:
            return True

    graph = payment(saver, "breakpoint", list)
    of_the_slow, of_the_killed = (paused(saver, "breakpoint", thread(f"{thread_id}-{n}")) for n in range(2))
    with claimants(address, 2) as (slow, killed):
        for process, shown in [(slow, of_the_slow), (killed, of_the_killed)]:
            tell(process, shown["configurable"], None, "breakpoint", False)
            assert heard(process) == "paying"
        killed.kill()
        died = time.monotonic()

        assert is_refused(of_the_killed)
        time.sleep(max(0, died + 10 - time.monotonic()))
        assert (is_refused(of_the_killed), is_refused(of_the_slow)) == (False, True)
        tell(slow)
        assert heard(slow) == "done"


@every_durability
@pytest.mark.parametrize("whose", ["the same saver", "another saver"])
def test_a_caller_who_reads_after_the_claim_is_refused_too_and_the_claimant_finishes(
    saver, new_saver, config, whose, durability
):
    gate, other = Gate(), saver if whose == "the same saver" else new_saver()
    graph, second = (chain(one, pay=gate.node, interrupt_before=["pay"]) for one in (saver, other))
    graph.invoke({"log": []}, config)

    with gate.hold(
        graph, "invoke", False, None, saver.expect(graph.get_state(config).config), durability=durability
    ) as run:
        shown = other.expect(second.get_state(config).config)
        with pytest.raises(ConflictError, match="No node has run"):
            second.invoke(None, shown)
        with pytest.raises(ConflictError):
            second.update_state(shown, {"log": ["edit"]}, "pay")

    assert run.result() == graph.get_state(config).values == {"log": ["gate"]}


def test_a_claim_holds_up_no_caller_without_expect(saver, new_saver, config):
    gate = Gate()
    graph = chain(saver, pay=gate.node, interrupt_before=["pay"])
    graph.invoke({"log": []}, config)

    with gate.hold(graph, "invoke", False, None, saver.expect(graph.get_state(config).config)) as run:
        chain(new_saver(), other=says("other")).invoke({"log": []}, config)

    assert isinstance(run.exception(), ConflictError)


@every_durability
@blocking_and_async
@pytest.mark.parametrize("ending", ["a question", "an error", "too many steps", "invalid input"])
def test_a_claim_ends_with_its_run(saver, new_saver, config, ending, durability, is_async):
    def then(state):
        return 1 / 0 if ending == "an error" else asks(state)

    graph = chain(saver, ask=asks, then=then)
    graph.invoke({"log": []}, config)
    shown = saver.expect(graph.get_state(config).config) | {"recursion_limit": 1 if ending == "too many steps" else 9}
    given = Command(graph=Command.PARENT, resume=1) if ending == "invalid input" else Command(resume="yes")

    with suppress(ZeroDivisionError, GraphRecursionError, InvalidUpdateError):
        call(graph, "invoke", is_async, given, shown, durability=durability)

    after = chain(other := new_saver(), after=says("after"))
    assert after.invoke({"log": []}, other.expect(after.get_state(config).config))["log"][-1] == "after"


@every_durability
@pytest.mark.parametrize("stop", ["cancel", "scope", "break"])
async def test_a_claimant_that_was_stopped_lets_the_next_caller_of_its_saver_through(saver, config, stop, durability):
    async def pay(_, writer):
        if not reached.is_set():
            reached.set()
            writer("paying")
            await asyncio.Event().wait()
        return {"log": ["paid"]}

    async def read(scope):
        with scope:
            shown = saver.expect((await graph.aget_state(config)).config)
            async for _ in graph.astream(None, shown, durability=durability, stream_mode="custom"):
                if stop == "break":
                    break

    reached, graph = asyncio.Event(), chain(saver, pay=pay, interrupt_before=["pay"])
    await graph.ainvoke({"log": []}, config)
    running = asyncio.create_task(read(scope := anyio.CancelScope()))
    await reached.wait()
    {"cancel": running.cancel, "scope": scope.cancel, "break": list}[stop]()
    await asyncio.wait([running])
    if stop == "break":  # Python closes a stream that was left on a task of its own, and that changes the thread.
        await asyncio.sleep(0)
        await asyncio.wait([running, *asyncio.all_tasks() - {asyncio.current_task()}], timeout=PATIENCE)

    shown = saver.expect((await graph.aget_state(config)).config)
    assert await graph.ainvoke(None, shown, durability=durability) == {"log": ["paid"]}


@pytest.mark.parametrize("durability", ["sync", "async"])
@pytest.mark.parametrize("pause", ["interrupt", "breakpoint"])
def test_the_next_question_can_be_claimed_from_inside_the_claimants_stream(saver, config, pause, durability):
    node = asks if pause == "interrupt" else says(True)
    graph = chain(saver, first=node, second=node, interrupt_before=["first", "second"] * (pause == "breakpoint"))
    graph.invoke({"log": []}, config)

    results = [
        graph.invoke(approval(pause), saver.expect(graph.get_state(config).config))
        for chunk in graph.stream(approval(pause), saver.expect(graph.get_state(config).config), durability=durability)
        if "__interrupt__" in chunk
    ]

    assert results == [{"log": [True, True]}]


@blocking_and_async
@pytest.mark.parametrize("wrapper", [Forwarding, Prefixing, Rebuilding, OnAPool, Shielding])
def test_behind_a_wrapper_a_stale_page_is_refused_and_one_warning_says_what_is_off(
    saver, config, wrapper, is_async, caplog
):
    ran = []
    graph = chain(wrapper(saver), pay=ran.append, interrupt_before=["pay"])
    call(graph, "invoke", is_async, {"log": []}, config)
    stale = saver.expect(graph.get_state(config).config)
    call(graph, "update_state", is_async, config, {"log": ["edit"]}, "__start__")
    before = graph.get_state(config)

    with pytest.raises((ConflictError, InvalidArgumentError)):
        call(graph, "invoke", is_async, None, stale)
    with pytest.raises((ConflictError, InvalidArgumentError)):
        call(graph, "update_state", is_async, stale, {"log": ["late"]}, "pay")

    assert (ran, graph.get_state(config)) == ([], before)
    hides = wrapper in (OnAPool, Rebuilding) or (wrapper is Shielding and is_async)
    assert ["a wrapper hides" in one.message for one in caplog.records] == [True] * hides
