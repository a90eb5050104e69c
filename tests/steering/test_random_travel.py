"""Random turns, approvals, undos, restores, tags, forks and prunes, held against a simple model."""

import operator
import random
from dataclasses import dataclass, field, replace
from typing import Annotated, TypedDict

import pytest
from langgraph.types import Command, interrupt

from checkpointd import NotFoundError
from tests.saver.graphs import Log, chain, delta_log, every_store, thread

NODES = ("root", "inner", "memory")


def build(saver, state, ran):
    """Each node asks if the turn's word names it. The last is a subgraph that counts the calls that it has finished."""

    def step(name, now):
        ran.append(name)
        return f"{name}:{interrupt(name) if now['word'].endswith(name) else now['word']}"

    def remember(now):
        return {"seen": [1], "said": f"{step('memory', now)}#{len(now['seen'])}"}

    kind = state.__annotations__["log"]

    class Passing(TypedDict):
        word: str
        said: str

    class Remembering(Passing):
        seen: kind

    class State(Passing):
        log: kind
        plain: Annotated[list, operator.add]

    return chain(
        saver,
        State,
        root=lambda now: {"log": [step("root", now)]},
        inner=chain(None, Passing, ask=lambda now: {"said": step("inner", now)}),
        note=lambda now: {"log": [now["said"]]},
        memory=chain(True, Remembering, ask=remember),
        end=lambda now: {"log": [now["said"]], "plain": [now["word"]]},
    )


@dataclass(frozen=True)
class Version:
    """The state at the end of a run."""

    before: "Version | None" = None
    log: tuple = ()
    plain: tuple = ()
    word: str = ""
    waits_at: str = ""

    def run(self, word=None, answer=None):
        log = [*self.log, word] if word else [*self.log]
        start, word = 0 if word else NODES.index(self.waits_at), word or self.word
        for name in NODES[start:]:
            if word.endswith(name) and not answer:
                return Version(self, tuple(log), self.plain, word, name)
            count = f"#{len(self.plain)}" if name == "memory" else ""
            log.append(f"{name}:{answer if word.endswith(name) else word}{count}")
        return Version(self, tuple(log), (*self.plain, word), word)


@dataclass
class Model:
    id: str
    now: Version = field(default_factory=Version)
    is_asking: bool = False
    asked_again: bool = False
    """A run has stopped at the head without making a checkpoint."""
    is_pruned: bool = False
    heads: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)


@every_store
@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 16))])
def test_the_state_is_the_models_and_no_node_runs_for_an_undo(new_saver, client, thread_id, seed):
    chance, ran, model = random.Random(seed), [], Model(thread_id)
    state = delta_log(snapshot_frequency=5) if seed % 2 else Log
    apps = [build(new_saver(), state, ran) for _ in range(2)]
    done = []
    for number in range(70):
        app, config = chance.choice(apps), thread(model.id)
        durability = chance.choice(["sync", "async", "exit"])
        action = chance.choices(["run", "undo", "restore", "tag", "fork", "prune"], [9, 5, 3, 2, 1, 0.7])[0]
        action = action if model.heads else "run"
        done.append(action)
        ran.clear()
        if action == "run" and model.now.waits_at and chance.random() < 0.8:
            if model.is_asking:
                app.invoke(Command(resume=f"yes{number}"), config, durability=durability)
                model.now, model.is_asking, model.asked_again = model.now.run(answer=f"yes{number}"), False, False
            else:
                app.invoke(None, config, durability=durability)
                model.is_asking = model.asked_again = True
        elif action == "run":
            word = f"w{number}{chance.choice(['', '', *NODES])}"
            app.invoke({"log": [word], "word": word}, config, durability=durability)
            model.now = model.now.run(word)
            model.is_asking, model.asked_again = bool(model.now.waits_at), False
        elif action == "prune":
            client.prune(model.id, keep_last=chance.randint(1, 12))
            model.is_pruned = True
        else:
            model = go_back(action, chance, app, client, model, number)
        assert action == "run" or not ran

        snapshot, row = app.get_state(thread(model.id)), client.get_thread(model.id)
        found = (tuple(snapshot.values.get("log", ())), tuple(snapshot.values.get("plain", ())), row.next)
        assert found == (model.now.log, model.now.plain, (model.now.waits_at,) * bool(model.now.waits_at)), done
        assert [one.value for one in client.interrupts(model.id)] == [model.now.waits_at] * model.is_asking, done
        assert row.tags == model.tags
        model.heads[row.head_id] = model.now


def go_back(action, chance, app, client, model, number):
    checkpoint_id = chance.choice([*model.heads, *list(model.tags.values()) * 5])
    try:
        if action == "undo":
            app.checkpointer.undo(thread(model.id))
            now = model.now if model.asked_again else model.now.before
        elif action == "restore":
            app.checkpointer.restore(thread(model.id, checkpoint_id=checkpoint_id))
            now = model.heads[checkpoint_id]
        elif action == "tag":
            client.tag(model.id, name := f"tag{number % 3}", checkpoint_id)
            return replace(model, tags={**model.tags, name: checkpoint_id})
        else:
            head_id, target = client.get_thread(model.id).head_id, f"{model.id}.{number}"
            checkpoint_id = chance.choice([head_id, *model.tags.values()])
            scope = chance.choice(["ancestors", "minimal"])
            client.fork(model.id, target, checkpoint_id=checkpoint_id, scope=scope)
            model = replace(model, id=target, tags={}, heads={checkpoint_id: model.heads[checkpoint_id]})
            model.is_pruned |= scope == "minimal"
            if checkpoint_id == head_id:
                return model
            now = model.heads[checkpoint_id]
    except NotFoundError as error:
        if "nothing to undo" in str(error):
            assert not model.now.before
        else:
            assert model.is_pruned and (action == "undo" or checkpoint_id not in model.tags.values()), error
        return model
    return replace(model, now=now, is_asking=False, asked_again=False)
