"""Seeded runs, edits and time travel, against `InMemorySaver`. CHECKPOINTD_TEST_SEEDS=50 looks further."""

import copy
import os
import random

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from checkpointd.langgraph._internals import NULL_TASK, RESUME
from tests.saver.graphs import every_store
from tests.saver.random_graphs import KINDS, World
from tests.support.newer import IS_OLD

pytestmark = [every_store, pytest.mark.parametrize("kind", KINDS)]


@pytest.fixture(params=range(int(os.environ.get("CHECKPOINTD_TEST_SEEDS", 2))))
def seed(request, database, kind):
    """Each store gets other graphs."""
    return f"{database.kind}-{kind}-{request.param}"


def test_random_runs_edits_and_time_travel_give_what_the_stock_saver_gives(new_saver, thread_id, kind, seed):
    rng = random.Random(seed)
    savers = [new_saver(), new_saver(), new_saver(cache_bytes=0)]
    stock, ours = World(kind, seed, InMemorySaver(), thread_id), World(kind, seed, savers[0], thread_id)

    for step in range(12):
        if rng.random() < 0.3:
            ours.graph.checkpointer = rng.choice([*savers, new_saver()])
        assert ours.act(f"{seed}-{step}") == stock.act(f"{seed}-{step}")

    ours.graph.checkpointer = new_saver()
    assert ours.story() == stock.story()


def forget_later_memories(stock, place):
    """A replay that pauses before such a subgraph then finds the abandoned branch's state in it. A fork must not."""
    memories = stock.storage[place["thread_id"]]["remembering"]
    for later in [one for one in memories if one > place["checkpoint_id"]]:
        del memories[later]


def forget_all_later(stock, place):
    """On LangGraph 1.0 a replay takes the abandoned branch's answers, and leaves its head as the latest."""
    for checkpoints in stock.storage[place["thread_id"]].values():
        for later in [one for one in checkpoints if one > place["checkpoint_id"]]:
            del checkpoints[later]
    writes = stock.writes[place["thread_id"], "", place["checkpoint_id"]]
    for key in [key for key, (task_id, channel, *_) in writes.items() if task_id != NULL_TASK or channel == RESUME]:
        del writes[key]


def test_a_fork_of_any_checkpoint_goes_on_as_the_source_would(saver, thread_id, kind, seed):
    rng = random.Random(seed)
    stock, ours = World(kind, seed, InMemorySaver(), thread_id), World(kind, seed, saver, thread_id)
    for step in range(6):
        stock.act(f"{seed}-fork-{step}")
        ours.act(f"{seed}-fork-{step}")
    before, pairs = ours.story(), list(zip(ours.history(), stock.history(), strict=True))

    for at in {0, *rng.choices(range(len(pairs)), k=4)}:
        scope = rng.choice(["ancestors", "minimal"])
        fork = World(kind, seed, saver, f"{thread_id}-{at}")
        assert saver.fork(pairs[at][0].config, f"{thread_id}-{at}", scope=scope) == fork.config
        source = World(kind, seed, copy.deepcopy(stock.graph.checkpointer), thread_id)
        if at:
            forget = forget_all_later if IS_OLD else forget_later_memories
            forget(source.graph.checkpointer, pairs[at][1].config["configurable"])
        assert fork.finish(fork.config) == source.finish(pairs[at][1].config if at else source.config), (at, scope)

    assert ours.story() == before


def test_a_pruned_thread_goes_on_as_a_whole_one_would(new_saver, thread_id, kind, seed):
    stock, ours = World(kind, seed, InMemorySaver(), thread_id), World(kind, seed, new_saver(), thread_id)
    for step in range(6):
        stock.act(f"{seed}-prune-{step}")
        ours.act(f"{seed}-prune-{step}")

    ours.graph.checkpointer.prune([thread_id])

    ours.graph.checkpointer = new_saver()
    assert ours.state() == stock.state()
    assert ours.finish(ours.config) == stock.finish(stock.config)
