"""Real runs under faults. `make robustness` runs the long ones; CHECKPOINTD_TEST_SEED picks another seed."""

import pytest

from tests.robustness.test_faults import SEED
from tests.runs import harness
from tests.runs.workers import RUNTIMES
from tests.support.databases import kinds_under_test


async def survive(store, folder, **size):
    report = await harness.run(store, folder, seed=SEED, **size)
    print(f"\n{store}, seed {SEED}: {report}")
    assert not report.violations, "\n".join(f"{kind}: {text}" for kind, text in report.violations[:20])
    return report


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
