"""Judges a history of calls. It knows nothing of the faults, except when the database went back."""

from collections import defaultdict
from itertools import combinations, groupby
from typing import NamedTuple

from tests.runs.workers import STAGES

RUNS = {"turn", "resume", "approve"}
NO_ANSWER = {"Unavailable", "OutcomeUnknown"}
CLAIM_SECONDS = 8
LINGER_SECONDS = 10
"""How long a run that did not end cleanly may still get in the way, by its claim or by a save on its way."""


class Rollback(NamedTuple):
    """What was written between these two times may be lost, and nothing else."""

    backed_up: float
    restored: float


class Verdict(NamedTuple):
    violations: list[tuple[str, str]]
    """Each with its kind: "lost", "hole", "paid twice", "conflict" or "error"."""
    rolled_back: int
    """How many runs returned and were then taken back by the harness."""


def check(history, rollbacks):
    threads, violations, rolled_back = defaultdict(list), [], set()
    for call in sorted(history, key=lambda call: call.started):
        threads[call.thread].append(call)
    forks = {call.request["target"]: call for call in history if call.kind == "fork" and call.outcome == "OK"}

    def may_be_lost(call):
        """An approval returns once it has released its claim, which can be long after its last save."""
        last_save = call.started if call.kind == "approve" else call.ended
        return _rolled_back_between(last_save, call.ended, rollbacks)

    def returned(thread):
        """The runs that returned on this thread, or on its source before the fork."""
        own = [call for call in threads.get(thread, ()) if call.kind in RUNS and call.outcome == "OK"]
        if (fork := forks.get(thread)) and not may_be_lost(fork):
            return [call for call in returned(fork.thread) if call.ended < fork.started] + own
        return own

    for thread, calls in threads.items():
        runs = returned(thread)
        for call in calls:
            if (log := call.reply.get("log")) is not None:
                violations += [("hole", f"{call}: {problem}") for problem in _holes(call)]
                missing = [run for run in runs if run.ended < call.started and not _starts(log, run.reply["log"])]
                rolled_back.update(filter(may_be_lost, missing))
                for run in [run for run in missing if not may_be_lost(run)][:1]:
                    violations.append(("lost", f"{run} returned {run.reply['log']}, and {call} then saw {log}"))
            elif call.outcome == "Conflict" and not _has_cause(call, calls, rollbacks):
                violations.append(("conflict", f"{call} overlapped nothing: {call.reply['message']}"))
            elif not _is_expected(call, rollbacks):
                kind = "hole" if call.outcome == "DataLoss" else "error"
                violations.append((kind, f"{call} gave {call.outcome}: {call.reply.get('message')}"))
        violations += [("paid twice", problem) for problem in _double_payments(calls, rollbacks)]
    return Verdict(violations, len(rolled_back))


def _starts(log, start):
    return log[: len(start)] == start


def _rolled_back_between(start, end, rollbacks):
    return any(one.backed_up < end and start < one.restored for one in rollbacks)


def _holes(call):
    log = call.reply["log"]
    if call.reply.get("copy", log) != log:
        yield f"the delta channel has {log}, and the plain one {call.reply['copy']}"
    entries = [entry.split(":") for entry in log]
    turns = [(turn, [stage for _, stage in group]) for turn, group in groupby(entries, key=lambda entry: entry[0])]
    if len(dict(turns)) < len(turns) or not all(_starts(STAGES, stages) for _, stages in turns):
        yield f"a turn is repeated, or lacks a stage, in {log}"
    if call.kind == "turn" and turns[-1:] != [(call.request["turn"], STAGES[:-1])]:
        yield f"it returned without its own turn at the end of {log}"
    if call.kind == "approve" and log != [*call.shown.reply["log"], f"{_order(call)}:pay"]:
        yield f"it approved {call.shown.reply['log']}, and returned {log}"


def _is_expected(call, rollbacks):
    if call.outcome in ("DataLoss", "NotFound"):
        return _rolled_back_between((call.shown or call).started, call.ended, rollbacks)
    return call.outcome in {"OK", "Conflict", "Stopped", "Killed", *NO_ANSWER}


def _has_cause(refused, calls, rollbacks):
    """Runs that are all refused do not excuse each other, and a stopped run never excuses its own saver."""
    start = (refused.shown or refused).started
    if refused.kind == "approve" and _rolled_back_between(start - CLAIM_SECONDS, refused.ended, rollbacks):
        return True  # The state that was shown may be gone, or a claim may have come back.
    runs = [call for call in calls if call.kind in RUNS and call.outcome != "Conflict"]

    def is_over(other):
        if other.outcome == "OK" or (other.outcome == "Stopped" and other.process == refused.process):
            return other.ended < start
        # Once a later run has returned, no save of this one is accepted. Only its claim can still be in the way.
        is_displaced = any(run.outcome == "OK" and other.ended < run.started and run.ended < start for run in runs)
        return other.ended + LINGER_SECONDS < start or (is_displaced and not other.kind == refused.kind == "approve")

    return any(other.started < refused.ended and not is_over(other) for other in runs)


def _order(call):
    """A plain resume pays too, if the approval was stored and its run was cut short."""
    return call.shown.reply["log"][-1].partition(":")[0]


def _double_payments(calls, rollbacks):
    """The claim lets one caller into the node. When a second gets in by right, the receipt must stop its payment."""
    entered = sorted((call for call in calls if call.events), key=lambda call: call.events[0]["at"])
    for first, second in combinations(entered, 2):
        if _order(first) != _order(second) or _rolled_back_between(first.started, second.events[-1]["at"], rollbacks):
            continue
        gave_up = first.outcome not in ("OK", "Conflict")
        if not (gave_up or second.events[0]["at"] - first.started > CLAIM_SECONDS - 1):
            yield f"both {first} and {second} ran the paying node"
        payments = first.events[1:] + second.events[1:]
        if len({one["key"] for one in payments}) > 1 or sum(one["event"] == "paid" for one in payments) > 1:
            yield f"{first} and {second} did not share a receipt: {payments}"
