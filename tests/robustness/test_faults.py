"""The promises under faults. `make robustness` runs the long ones; CHECKPOINTD_TEST_SEED picks another seed."""

import os

import pytest

from tests.robustness import harness, traffic
from tests.robustness.deployment import CLUSTERS, faults_of
from tests.robustness.launcher import BUGS
from tests.support.databases import kinds_under_test

SEED = int(os.environ.get("CHECKPOINTD_TEST_SEED", "1"))


async def survive(name, folder, **size):
    report = await harness.run(name, folder, seed=SEED, **size)
    print(f"\n{name}, seed {SEED}: {report}")
    assert report.torn == []
    assert report.rejected == []
    assert [kind for kind in faults_of(name) if not report.hits[kind]] == []
    assert report.copies and report.item_writes["OK"] and report.item_writes["CONFLICT"]
    assert report.outcomes["OK"] >= report.outcomes.total() / 2


@pytest.mark.parametrize("kind", [kind for kind in kinds_under_test() if kind in ("sqlite", "redis")])
async def test_a_short_history_under_each_kind_of_fault_is_linearizable(kind, tmp_path):
    await survive(kind, tmp_path, operations=800, faults=len(faults_of(kind)))


@pytest.mark.robustness
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kind", kinds_under_test())
async def test_no_acknowledged_write_is_lost_and_no_fork_is_half_made(kind, tmp_path):
    await survive(kind, tmp_path, operations=50_000, faults=100)


@pytest.mark.robustness
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("cluster", [name for name in CLUSTERS if name.partition("-")[0] in kinds_under_test()])
async def test_a_failover_tears_no_thread_and_only_redis_may_lose_writes(cluster, tmp_path):
    await survive(cluster, tmp_path, operations=5000, faults=9)


@pytest.mark.parametrize("bug", BUGS)
async def test_the_harness_catches_a_planted_bug(bug, tmp_path, monkeypatch):
    # In the usual mix, so short a run seldom has two writes that race on one item, or a fork of several commits.
    if bug.startswith("item"):
        monkeypatch.setitem(traffic.MIX, "memory", 1000)
    if bug == "half_fork":
        monkeypatch.setattr(traffic, "MIX", {"put": 6, "list": 3, "fork": 1})
    for seed in range(SEED, SEED + 5):  # on a loaded machine, slow calls can leave an innocent explanation
        seconds = 3 if bug.startswith("sweeper") else 0
        report = await harness.run("sqlite", tmp_path, seed=seed, operations=400, seconds=seconds, bug=bug)
        rejected = [line for line in report.rejected if line.startswith("memory") == bug.startswith("item")]
        if report.torn if bug == "half_fork" else any("not linearizable" in line for line in rejected):
            return
    pytest.fail(f"the harness passed five runs of a server with {bug}")


def put(number, call, returned, **answer):
    return {"kind": "put", "thread": "t", "id": f"c{number}", "call": call, "return": returned, **answer}


def get(call, head):
    return {"kind": "get", "thread": "t", "call": call, "return": call + 1, "outcome": "OK", "head": head}


@pytest.mark.parametrize(
    ("heads", "is_allowed"), [(["", ""], True), (["", "c1"], True), (["c1", "c1"], True), (["c1", ""], False)]
)
def test_a_write_of_unknown_outcome_may_land_late_or_never_but_stays(heads, is_allowed, tmp_path):
    history = [put(1, 0, 1, outcome="UNKNOWN"), get(10, heads[0]), get(20, heads[1])]
    assert (harness.check(history, tmp_path) == []) == is_allowed


def attempt(kind, number, created=False, **receipt):
    answer = {"outcome": "OK", "created": created, "receipt": {"key": "k", "arguments": "e1"} | receipt}
    return {"kind": kind, "thread": "t", "id": f"e{number}", "call": 2 * number, "return": 2 * number + 1, **answer}


@pytest.mark.parametrize(
    ("last", "is_allowed"),
    [
        (attempt("intent", 3, result="e2"), True),
        (attempt("result", 3, result="e2"), True),
        (attempt("intent", 3), False),
        (attempt("intent", 3, result="e2", key="another"), False),
        (attempt("intent", 3, created=True, arguments="e3"), False),
        (attempt("result", 3, result="e3"), False),
    ],
)
def test_the_first_intent_and_the_first_result_of_a_receipt_stay(last, is_allowed, tmp_path):
    history = [attempt("intent", 1, created=True), attempt("result", 2, result="e2"), last]
    assert (harness.check(history, tmp_path) == []) == is_allowed


@pytest.mark.parametrize(
    ("outcome", "expected", "reads", "is_allowed"),
    [
        ("UNKNOWN", None, [(0, ""), (1, "")], True),
        ("UNKNOWN", None, [(0, ""), (1, "m1"), (0, "m1")], True),
        ("UNKNOWN", None, [(0, "m1"), (1, "")], False),
        ("UNKNOWN", 7, [(0, "m1")], False),
        ("OK", 0, [(1, "m1")], True),
        ("OK", 0, [(1, "")], False),
        ("OK", 7, [], False),
        ("CONFLICT", 7, [(1, "")], True),
        ("CONFLICT", 7, [(1, "m1")], False),
        ("CONFLICT", 0, [], False),
    ],
)
def test_a_write_of_two_items_lands_whole_or_not_at_all_and_only_on_its_condition(
    outcome, expected, reads, is_allowed, tmp_path
):
    def call(kind, time, *items, **more):
        items = [{"key": key, "value": value} for key, value in items]
        return {"kind": kind, "thread": "n", "call": time, "return": time + 1, "outcome": "OK", "items": items} | more

    history = [call("write items", 0, (0, "m1"), (1, "m1"), outcome=outcome, expected=expected)]
    history += [call("read items", 10 * number, read) for number, read in enumerate(reads, 1)]
    assert (harness.check(history, tmp_path) == []) == is_allowed


def test_a_checker_that_times_out_is_a_failure(tmp_path):
    history = [*(put(number, 0, 1, outcome="UNKNOWN") for number in range(40)), get(10, "never written")]
    assert harness.check(history, tmp_path, timeout="100ms") == ["t: the checker timed out"]
