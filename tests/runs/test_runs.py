"""Real runs under faults. `make robustness` runs the long ones; CHECKPOINTD_TEST_SEED picks another seed."""

from collections import Counter

import pytest

from tests.robustness.deployment import faults_of
from tests.robustness.test_faults import SEED
from tests.runs import harness
from tests.runs.workers import RUNTIMES
from tests.support.databases import kinds_under_test


async def survive(store, folder, **size):
    report = await harness.run(store, folder, seed=SEED, **size)
    print(f"\n{store}, seed {SEED}: {report}")
    assert not report.violations, "\n".join(f"{kind}: {text}" for kind, text in report.violations[:20])
    return report


async def test_a_short_run_in_three_languages_survives_each_kind_of_fault(tmp_path):
    runtimes = RUNTIMES[:3]
    await survive("sqlite", tmp_path, runtimes=runtimes, turns=60, faults=len(faults_of("sqlite") + runtimes) + 1)


@pytest.mark.robustness
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("store", kinds_under_test())
async def test_real_runs_lose_no_turn_pay_once_and_are_refused_only_with_cause(store, tmp_path):
    report = await survive(store, tmp_path, runtimes=RUNTIMES, turns=1000, faults=100)
    # The verdict means little unless each runtime has met each case.
    for runtime in RUNTIMES:
        for case in [("turn", "OK"), ("turn", "Stopped"), ("approve", "OK"), ("approve", "Conflict"), ("fork", "OK")]:
            assert report.count(*case, runtime), (runtime, case)
    assert report.count(outcome="Killed")
    assert report.count(outcome="DataLoss")
    assert report.rolled_back
    assert report.payments["asked"]


UNDONE = {
    "lost_writes_unnoticed": ("hole", {"mix": {"chat": 1}, "turns": 12, "faults": 2, "only": "roll_back"}),
    "claims_ignored": ("paid twice", {"mix": {"order": 1}, "turns": 12, "faults": 0}),
    "older_runs_left_alone": ("conflict", {"mix": {"stop_and_send": 1}, "turns": 40, "faults": 0}),
}


@pytest.mark.parametrize("bug", UNDONE)
async def test_the_harness_fails_when_a_fix_is_undone(bug, tmp_path):
    expected, size = UNDONE[bug]
    for seed in range(SEED, SEED + 5):  # The timing is the machine's, so one run may miss the moment.
        report = await harness.run("sqlite", tmp_path, seed=seed, runtimes=RUNTIMES[:1], bug=bug, **size)
        print(f"\n{bug}, seed {seed}: {Counter(kind for kind, _ in report.violations)}")
        if expected in dict(report.violations):
            return
    pytest.fail(f"the harness passed five runs with {bug}")
