"""Each rule of the checker, on a small history that breaks it and on the nearest one that does not."""

import pytest

from tests.runs.checker import Rollback, check
from tests.runs.workers import STAGES, Call


def log(*turns):
    return [f"{turn}:{stage}" for turn in turns for stage in STAGES[:-1]]


def turn(at, *turns, outcome="OK", process="p", thread="t", lasts=1):
    reply = {"log": log(*turns)} if outcome == "OK" else {"message": ""}
    return Call("turn", thread, process, at, at + lasts, outcome, {"turn": turns and turns[-1]}, reply)


def show(at, entries, thread="t", **more):
    return Call("show", thread, "p", at, at + 0.1, "OK", reply={"log": entries, **more})


def approve(at, outcome, payment=None, key="k", process="p"):
    reply = {"log": [*log("a"), "a:pay"]} if outcome == "OK" else {"message": ""}
    events = [{"event": "entered", "at": at}, {"event": payment, "key": key, "at": at}] if payment else []
    return Call("approve", "t", process, at, at + 1, outcome, {}, reply, events, show(at - 0.5, log("a")))


FORK = Call("fork", "t", "p", 2, 3, "OK", {"target": "f"})
FIRST = turn(0, "a")
CASES = {
    "two turns": ([FIRST, turn(2, "a", "b"), show(4, log("a", "b"))], ""),
    "a turn is gone": ([FIRST, turn(2, "a", "b"), show(4, log("a"))], "lost"),
    "turns change places": ([FIRST, turn(2, "a", "b"), show(4, log("b", "a"))], "lost"),
    "a turn is there twice": ([FIRST, show(4, log("a", "b", "a"))], "hole"),
    "a stopped turn has its first stages": ([FIRST, show(4, [*log("a"), "b:ask", "b:plan", *log("c")])], ""),
    "a turn lacks a stage": ([FIRST, show(4, [*log("a"), "b:ask", "b:search"])], "hole"),
    "the delta channel is shorter": ([show(4, log("b"), copy=log("a", "b"))], "hole"),
    "a fork has its source's turns": ([FIRST, FORK, show(4, log("a"), "f")], ""),
    "a fork lacks them": ([FIRST, FORK, show(4, [], "f")], "lost"),
    "a turn was rolled back": ([turn(100, "a"), show(104, [])], ""),
    "a turn from before the backup is gone": ([turn(98, "a"), show(104, [])], "lost"),
    "a run outlived the rollback and is gone": ([turn(100, "a", lasts=3), show(104, [])], "lost"),
    "a run is told of the rollback": ([turn(100, outcome="DataLoss")], ""),
    "a later run meets damage": ([turn(104, outcome="DataLoss")], "hole"),
    "a run fails for no reason": ([turn(0, outcome="Internal")], "error"),
    "overlapping runs conflict": ([FIRST, turn(0.5, outcome="Conflict")], ""),
    "a lone run is refused": ([FIRST, turn(2, outcome="Conflict")], "conflict"),
    "both runs are refused": ([turn(0, outcome="Conflict"), turn(0.5, outcome="Conflict")], "conflict"),
    "its own stopped run is in the way": ([turn(0, outcome="Stopped"), turn(2, outcome="Conflict")], "conflict"),
    "another saver's is": ([turn(0, outcome="Stopped", process="q"), turn(2, outcome="Conflict")], ""),
    "but not after a later run": ([turn(-2, outcome="Killed"), FIRST, turn(2, outcome="Conflict")], "conflict"),
    "one of two approvals is refused": ([approve(2, "OK", "paid"), approve(2.1, "Conflict")], ""),
    "both run the node": ([approve(2, "OK", "paid"), approve(2.1, "Conflict", "asked")], "paid twice"),
    "a dead claimant blocks": ([approve(2, "Killed", "paid"), approve(6, "Conflict")], ""),
    "it blocks for too long": ([approve(2, "Killed", "paid"), approve(14, "Conflict")], "conflict"),
    "its successor asks the bank": ([approve(2, "Killed", "paid"), approve(11, "OK", "asked")], ""),
    "its successor pays again": ([approve(2, "Killed", "paid"), approve(11, "OK", "paid")], "paid twice"),
    "or has another key": ([approve(2, "Killed", "paid"), approve(11, "OK", "asked", "k2")], "paid twice"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_checker_finds_exactly_what_is_wrong(case):
    history, expected = CASES[case]
    verdict = check(history, [Rollback(100, 102)])
    assert {kind for kind, _ in verdict.violations} == {expected} - {""}
