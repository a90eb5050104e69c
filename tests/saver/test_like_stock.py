"""The ways in which programs use a saver give the same on ours as on `InMemorySaver`."""

import asyncio
import copy
import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from contextvars import copy_context

import pytest
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, Send, StateUpdate, interrupt

from tests.saver.graphs import Log, asks, call, chain, delta_log, says, side_by_side, thread
from tests.saver.random_graphs import told
from tests.saver.wrappers import Forwarding, OnAPool, Prefixing, Rebuilding, Shielding

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


class Use:
    """One way to run a program. Its graphs are invoked in blocking or async form, with one durability."""

    def __init__(self, new_saver, thread_id, is_async, durability, state):
        self.new_saver, self.saver, self.is_async, self.state = new_saver, new_saver(), is_async, state
        self.thread_id, self.config, self.options = thread_id, thread(thread_id), {"durability": durability}

    def chain(self, saver, **nodes):
        return chain(saver, self.state, **nodes)

    def invoke(self, graph, given, config=None):
        given = {"log": [given]} if isinstance(given, str) else given
        return call(graph, "invoke", self.is_async, given, config or self.config, **self.options)

    def update(self, graph, config, word, node=None):
        return call(graph, "update_state", self.is_async, config, {"log": [word]}, node)

    def turns(self, graph, *inputs, config=None):
        results = [self.invoke(graph, given, config) for given in inputs]
        return results, [(one.values, one.next) for one in graph.get_state_history(config or self.config)]


def last_word(result):
    return {"log": [f"{len(result['log'])} {result['log'][-1]}"]}


def child_program(saver_of_child, calling):
    def run(use):
        saver = {"none": None, "off": False, "remembering": True, "same": use.saver, "own": use.new_saver()}
        child, given = use.chain(saver[saver_of_child], inner=says("inner")), {"log": ["given"]}

        def calls(_, config):
            if calling == "on its own thread":
                return last_word(child.invoke(given, thread(f"{use.thread_id}-child")))
            if calling == "in a pool":
                with ThreadPoolExecutor() as pool:
                    return last_word(pool.submit(child.invoke, given, config).result())
            if calling == "in a pool with the context":
                with ThreadPoolExecutor() as pool:
                    return last_word(pool.submit(copy_context().run, child.invoke, given).result())
            if calling == "twice":
                child.invoke(given)
            return last_word(child.invoke(given))

        graph = use.chain(use.saver, first=says("first"), node=child if calling == "as a node" else calls)
        return [use.invoke(graph, word) for word in ("one", "two")], graph.get_state(use.config).values

    return run


for _saver in ("none", "off", "remembering", "same", "own"):
    for _calling in ("as a node", "twice", "in a pool", "in a pool with the context"):
        PROGRAMS[f"a child with saver {_saver}, called {_calling}"] = child_program(_saver, _calling)
for _saver in ("same", "own"):
    PROGRAMS[f"a child with saver {_saver}, on its own thread"] = child_program(_saver, "on its own thread")


@program
def a_node_runs_a_graph_under_the_id_of_its_own_thread(use):
    use.options = {"durability": "sync"}  # Otherwise what the child finds on a stock saver is up to chance.
    child = use.chain(use.saver, inner=says("inner"))
    graph = use.chain(use.saver, a=says("a"), node=lambda _: last_word(child.invoke({"log": []}, use.config)))
    return [use.invoke(graph, word) for word in ("one", "two")], graph.get_state(use.config).values


@program
def only_the_children_have_a_saver(use):
    children = {side: use.chain(use.saver, a=says(side), b=says("b")) for side in ("left", "right")}
    graph = use.chain(None, both=side_by_side(None, **children), then=use.chain(use.saver, c=says("c")))
    return [call(graph, "invoke", use.is_async, {"log": [word]}, use.config) for word in ("one", "two")]


@program
def the_parent_has_another_kind_of_saver(use):
    graph = use.chain(InMemorySaver(), child=use.chain(use.saver, ask=asks), last=says("last"))
    return use.turns(graph, "one", Command(resume="yes"))


@program
def a_question_three_graphs_deep(use):
    graph = use.chain(use.saver, outer=use.chain(None, middle=use.chain(None, a=says("a"), ask=asks)))
    return use.turns(graph, "one", Command(resume="yes"), "two", "three")


@program
def a_child_for_each_send_and_a_batch_of_children(use):
    child = chain(None, a=says("a"), b=says("b"))
    builder = StateGraph(use.state).add_node("child", child).add_edge("child", "batch")
    builder.add_node("batch", lambda _: last_word(child.batch([{"log": []}] * 3)[-1]))
    builder.add_conditional_edges(START, lambda _: [Send("child", {"log": [n]}) for n in "xyz"])
    return use.turns(builder.compile(use.saver), "one", "two")


@program
def a_child_that_fails_and_is_retried(use):
    failures = [ConnectionError()] * 2

    def flaky(_):
        if failures:
            raise failures.pop()
        return {"log": ["at last"]}

    retry = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(use.state).add_node("child", chain(None, a=says("a"), flaky=flaky), retry_policy=retry)
    return use.turns(builder.add_edge(START, "child").compile(use.saver), "one")


@program
def a_node_catches_its_childs_error_and_calls_another(use):
    def tries(_):
        with suppress(ZeroDivisionError):
            chain(use.saver, a=says("a"), fails=lambda _: 1 / 0).invoke({"log": []})
        return last_word(chain(use.saver, b=says("b")).invoke({"log": []}))

    return use.turns(use.chain(use.saver, tries=tries), "one", "two")


@program
def a_child_of_a_parent_without_a_saver_fails_and_another_follows(use):
    def tries(_):
        with suppress(ZeroDivisionError):
            chain(use.saver, a=says("a"), fails=lambda _: 1 / 0).invoke({"log": []})
        return last_word(chain(use.saver, b=says("b")).invoke({"log": []}))

    return call(use.chain(None, tries=tries), "invoke", use.is_async, {"log": []}, use.config)


@program
def a_node_leaves_the_stream_of_its_child(use):
    def peeks(_):
        streams.append(chain(None, a=says("a"), b=says("b")).stream({"log": []}))
        return next(streams[-1])["a"]

    streams = []
    try:
        return use.turns(use.chain(use.saver, peeks=peeks, last=says("last")), "one", "two")
    finally:
        for stream in streams:
            stream.close()


@program
def a_child_jumps_to_a_node_of_its_parent(use):
    child = chain(None, jump=lambda _: Command(graph=Command.PARENT, goto="far", update={"log": ["jumped"]}))
    builder = StateGraph(use.state).add_node("child", child).add_node("far", chain(None, far=says("far")))
    return use.turns(builder.add_edge(START, "child").compile(use.saver), "one", "two")


@program
def a_workflow_that_calls_graphs_from_its_tasks(use):
    @task
    def work(word):
        return chain(None, a=says(word)).invoke({"log": []})["log"]

    @entrypoint(use.saver)
    def workflow(given):
        return [*(future.result() for future in [work(word) for word in "xy"]), interrupt("well?"), given]

    return [use.invoke(workflow, given) for given in ("one", Command(resume="yes"))]


@program
def a_node_starts_work_that_goes_on_after_its_run(use):
    later = []
    graph = use.chain(use.saver, node=lambda _: later.append(copy_context()) or {"log": ["node"]})
    use.invoke(graph, "one")
    later[0].run(graph.update_state, use.config, {"log": ["title"]})
    return use.turns(graph, "two")


@program
def a_graph_is_invoked_with_a_config_that_a_node_kept(use):
    def keeps(_, config):
        kept.append(config)

    kept = []
    use.invoke(use.chain(use.saver, keeps=keeps), "one")
    later = use.chain(use.saver, a=says("a")).invoke({"log": ["later"]}, kept[0])
    return later, use.turns(use.chain(use.saver, b=says("b")), "two")


@program
def a_node_updates_another_thread_and_its_own(use):
    other = thread(f"{use.thread_id}-other")

    def updates(_):
        graph.update_state(other, {"log": ["note"]}, "last")
        graph.update_state(use.config, {"log": []}, "last")
        return {"log": ["updated"]}

    graph = use.chain(use.saver, updates=updates, last=says("last"))
    results = [use.invoke(graph, word) for word in ("one", "two")]
    return results, graph.get_state(other).values, graph.get_state(use.config).values


@program
def updates_of_an_empty_thread_a_pause_a_subgraph_and_the_past(use):
    graph = use.chain(use.saver, a=says("a"), child=use.chain(None, b=says("b"), ask=asks))
    use.update(graph, use.config, "empty", "child")
    use.invoke(graph, "one")
    use.update(graph, graph.get_state(use.config, subgraphs=True).tasks[0].state.config, "inside", "b")
    done = use.invoke(graph, Command(resume="yes"))
    branch = use.update(graph, list(graph.get_state_history(use.config))[1].config, "past", "a")
    return done, use.invoke(graph, None, branch), use.turns(graph, Command(resume="again"))


@program
def a_bulk_update_a_copy_and_a_clearing_of_tasks(use):
    graph = use.chain(use.saver, a=says("a"), ask=asks)
    steps = [[StateUpdate({"log": ["x"]}, START)], [StateUpdate({"log": ["y"]}, "a")]]
    call(graph, "bulk_update_state", use.is_async, use.config, steps)
    use.invoke(graph, None)
    for node in ("__copy__", "__end__"):
        call(graph, "update_state", use.is_async, use.config, None, node)
    return use.turns(graph, "two")


@program
def an_update_that_fails_and_an_input_that_is_invalid(use):
    graph = use.chain(use.saver, a=says("a"))
    for fails in (lambda: use.invoke(graph, None), lambda: use.update(graph, use.config, "x", "no such node")):
        with pytest.raises(Exception, match=r"no input|does not exist"):
            fails()
    return use.turns(graph, "one")


def in_stream(use, graph, given, react):
    """Calls `react` for each chunk until it gives a true value, and then closes the stream."""

    async def read():
        async with aclosing(graph.astream(given, use.config, **use.options)) as stream:
            async for chunk in stream:
                if await asyncio.to_thread(react, chunk):
                    break

    if use.is_async:
        return asyncio.run(read())
    with closing(graph.stream(given, use.config, **use.options)) as stream:
        return any(map(react, stream))


@program
def a_stream_is_closed_at_a_question(use):
    graph = use.chain(use.saver, a=says("a"), ask=asks, last=says("last"))
    in_stream(use, graph, {"log": ["one"]}, lambda chunk: "__interrupt__" in chunk)
    return use.turns(graph, Command(resume="yes"))


@program
def a_stream_is_dropped_at_a_question(use):
    graph = use.chain(use.saver, a=says("a"), ask=asks, last=says("last"))
    next(chunk for chunk in graph.stream({"log": ["one"]}, use.config, **use.options) if "__interrupt__" in chunk)
    gc.collect()
    return use.turns(graph, Command(resume="yes"))


@program
def each_question_is_answered_from_inside_the_stream_of_the_one_before(use):
    def stream(given):
        def react(chunk):
            if "__interrupt__" in chunk:
                while not graph.get_state(use.config).interrupts:  # A stock saver may not have it yet.
                    pass
                use.update(graph, thread(f"{use.thread_id}-audit"), "asked", "last")
                stream(Command(resume="yes"))

        in_stream(use, graph, given, react)

    use.options = {"durability": "sync"}  # With "exit", no saver has anything before the stream has ended.
    graph = use.chain(use.saver, first=asks, second=use.chain(None, ask=asks), last=says("last"))
    stream({"log": ["one"]})
    return use.turns(graph)


@program
def an_update_from_inside_the_stream_at_a_breakpoint(use):
    def react(chunk):
        if "__interrupt__" in chunk:
            use.update(graph, use.config, "edit")

    use.options = {"durability": "sync"}
    graph = chain(use.saver, use.state, a=says("a"), last=says("last"), interrupt_before=["last"])
    in_stream(use, graph, {"log": ["one"]}, react)
    return use.turns(graph, None)


@program
def the_metadata_of_a_snapshot_is_sent_with_the_next_message(use):
    graph = use.chain(use.saver, a=says("reply"))
    use.invoke(graph, "one", use.config | {"metadata": {"user": "u1"}})
    for word in ("two", "three"):
        use.invoke(graph, word, use.config | {"metadata": graph.get_state(use.config).metadata})
    return use.turns(graph)


@program
def a_run_id_of_the_users_own_marks_a_retry(use):
    graph, config = use.chain(use.saver, a=says("reply")), use.config | {"metadata": {"run_id": use.thread_id}}
    return use.turns(graph, "one", "retry", config=config)


@program
def a_checkpoint_is_edited_and_put_under_a_new_id(use):
    graph = chain(use.saver, Log, a=says("a"))
    use.invoke(graph, "one")
    saved = use.saver.get_tuple(use.config)
    checkpoint = copy.deepcopy(saved.checkpoint) | {"id": str(uuid6())}
    checkpoint["channel_values"]["log"] = ["edited"]
    checkpoint["channel_versions"]["log"] = use.saver.get_next_version(checkpoint["channel_versions"]["log"], None)
    call(use.saver, "put", use.is_async, saved.config, checkpoint, saved.metadata, checkpoint["channel_versions"])
    return use.turns(graph, "two")


@program
def a_thread_is_copied_by_hand(use):
    graph, target = chain(use.saver, Log, a=says("a"), ask=asks), f"{use.thread_id}-copy"
    use.invoke(graph, "one")
    for saved in reversed(list(use.saver.list(use.config))):
        parent = (saved.parent_config or {}).get("configurable", {}).get("checkpoint_id")
        place, versions = thread(target, checkpoint_ns="", checkpoint_id=parent), saved.checkpoint["channel_versions"]
        place = call(use.saver, "put", use.is_async, place, saved.checkpoint, saved.metadata, versions)
        for task_id in dict.fromkeys(write[0] for write in saved.pending_writes):
            writes = [write[1:] for write in saved.pending_writes if write[0] == task_id]
            call(use.saver, "put_writes", use.is_async, place, writes, task_id)
    return use.turns(graph, Command(resume="yes"), config=thread(target))


@program
def a_node_reads_its_thread_through_the_saver(use):
    def reads(_, config):
        use.saver.get_tuple(config), use.saver.get_tuple(use.config), list(use.saver.list(config))
        return {"log": ["read"]}

    return use.turns(use.chain(use.saver, reads=reads, child=use.chain(None, reads=reads)), "one", "two")


@program
def a_thread_is_deleted_and_used_again(use):
    graph = use.chain(use.saver, a=says("a"), ask=asks)
    use.invoke(graph, "one")
    call(use.saver, "delete_thread", use.is_async, use.thread_id)
    return use.turns(graph, "two", Command(resume="yes"))


def wrapper_program(wrapper):
    def run(use):
        children = {side: chain(None, a=says(side), ask=says("b")) for side in ("left", "right")}
        graph = use.chain(wrapper(use.saver), both=side_by_side(None, **children), ask=chain(None, ask=asks))
        results = [use.invoke(graph, given) for given in ("one", Command(resume="yes"))]
        use.update(graph, use.config, "edit", "ask")
        past = list(graph.get_state_history(use.config))[-1].config
        return results, use.turns(graph, "two"), use.invoke(graph, "branch", past)

    return run


for _wrapper in (Forwarding, Prefixing, Rebuilding, OnAPool, Shielding):
    PROGRAMS[f"a wrapper: {_wrapper.__name__}"] = wrapper_program(_wrapper)

MODES = [(is_async, durability) for is_async in (False, True) for durability in ("sync", "async", "exit")]


def compare(name, new_saver, thread_id, is_async, durability, state):
    stock, ours = (
        told(PROGRAMS[name](Use(make, thread_id, is_async, durability, state))) for make in (InMemorySaver, new_saver)
    )
    assert ours == stock


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_what_it_gives_on_a_stock_saver(new_saver, thread_id, name):
    compare(name, new_saver, f"{thread_id}-blocking", False, "async", delta_log())
    compare(name, new_saver, f"{thread_id}-async", True, "async", Log)


@pytest.mark.full
@pytest.mark.parametrize(("is_async", "durability"), MODES)
@pytest.mark.parametrize("state", [Log, delta_log()], ids=["reducer", "delta"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_does_so_in_every_mode(new_saver, thread_id, name, is_async, durability, state):
    if "saver off" in name and durability == "sync":
        pytest.skip("LangGraph raises AttributeError for such a child, on any saver")
    compare(name, new_saver, thread_id, is_async, durability, state)
