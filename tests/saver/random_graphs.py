"""Seeded graphs and what a user might do to them, told in a form that holds no random id."""

import random
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage
from langgraph.errors import EmptyInputError, InvalidUpdateError
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import Command, Interrupt, Send, StateSnapshot, interrupt

from tests.saver.graphs import call, thread
from tests.support.newer import IS_OLD

CHANNELS = {"reducer": lambda: add_messages}
if not IS_OLD:
    from langgraph.channels.delta import DeltaChannel
    from langgraph.channels.transcript import TranscriptChannel
    from langgraph.graph.message import _messages_delta_reducer

    CHANNELS["delta"] = lambda: DeltaChannel(_messages_delta_reducer, snapshot_frequency=4)
    CHANNELS["transcript"] = lambda: TranscriptChannel
KINDS = [*CHANNELS, "functional"]
STAGES = ["say", "edit", "ask", "ask_twice", "fail", "parallel", "sends", "subgraph", "remembering", "breakpoint"]


def state_with(channel, key="messages"):
    return TypedDict("State", {key: Annotated[list, CHANNELS[channel]()], "last": Annotated[str, lambda _, new: new]})


class NodeError(Exception):
    pass


class World:
    """One graph on one thread. Two worlds with the same seed differ only in their savers."""

    def __init__(self, kind, seed, saver, thread_id):
        self.kind, self.config = kind, thread(thread_id)
        self.calls, self.failing = [], False
        self.graph = self._workflow() if kind == "functional" else self._graph(random.Random(seed))
        self.graph.checkpointer = saver

    def _node(self, name, behaviour="say", key="messages"):
        def node(state):
            self.calls.append(name)
            if behaviour == "fail" and self.failing:
                raise NodeError
            answers = [interrupt(f"{name}?") for _ in range({"ask": 1, "ask_twice": 2}.get(behaviour, 0))]
            old = state.get(key) or []
            said = f"{name}:{state.get('last', '')[:12]}:{len(old)}:{answers}"
            messages = [AIMessage(said + " and so on" * 15, id=said)]
            if behaviour == "edit" and len(old) > 1:
                messages += [RemoveMessage(old[0].id), AIMessage("edited", id=old[-1].id)]
            return {key: messages, "last": said}

        return node

    def _graph(self, rng):
        builder, previous, breakpoints = StateGraph(state_with(self.kind)), START, []
        for stage in rng.sample(STAGES, 3):
            if stage in ("subgraph", "remembering"):
                steps = [(one, self._node(f"{stage}.{one}", one, "notes")) for one in ("say", "ask")]
                inner = StateGraph(state_with(self.kind, "notes"))
                inner.add_sequence(steps[: rng.randint(1, 2)]).add_edge(START, "say")
                builder.add_node(stage, inner.compile(checkpointer=stage == "remembering" or None))
            else:
                builder.add_node(stage, self._node(stage, stage))
            if stage == "parallel":
                for side in ("left", "right"):
                    builder.add_node(side, self._node(side, rng.choice(["say", "ask"]))).add_edge(previous, side)
                builder.add_edge(["left", "right"], stage)
            elif stage == "sends":
                builder.add_node("worker", self._node("worker", rng.choice(["say", "ask"]))).add_edge("worker", stage)
                builder.add_conditional_edges(previous, lambda now: [Send("worker", now | {"last": n}) for n in "xy"])
            else:
                builder.add_edge(previous, stage)
            breakpoints += [stage] * (stage == "breakpoint")
            previous = stage
        self.last_node = previous
        return builder.compile(interrupt_before=breakpoints)

    def _workflow(self):
        @task
        def work(name, behaviour, state):
            return self._node(name, behaviour)(state)["messages"]

        @entrypoint()
        def workflow(given, *, previous):
            messages = [*(previous or []), *given["messages"]]
            for step in [("say", "say"), ("ask",), ("fail",)]:
                futures = [work(f"{one}{n}", one, {"messages": messages}) for n, one in enumerate(step)]
                messages = [*messages, *(message for future in futures for message in future.result())]
            return entrypoint.final(value={"messages": messages}, save=messages[-3:])

        return workflow

    def history(self):
        return list(self.graph.get_state_history(self.config))

    def act(self, seed):
        """Does one random thing, and tells what came of it."""
        rng, history = random.Random(seed), self.history()
        is_async, durability = rng.random() < 0.5, rng.choice(["sync", "async", "exit"])
        self.calls, self.failing = [], rng.random() < 0.4
        actions = ["input", "continue", "continue", "continue"] + ["update", "amend"] * (self.kind != "functional")
        action = rng.choice(actions) if history else "input"
        goes_back = bool(history) and rng.random() < 0.35
        at = rng.randrange(len(history)) if goes_back else 0
        config = history[at].config if goes_back else self.config
        words = {"messages": [HumanMessage(f"{action} {seed}", id=f"{seed}")]}
        try:
            if action == "update":
                call(self.graph, "update_state", is_async, config, words, rng.choice([None, START, self.last_node]))
                outcome = None
            else:
                given = words if action == "input" else Command(update=words) if action == "amend" else None
                if action == "continue" and not goes_back:
                    given = self.answer(history[0], seed)
                outcome = call(self.graph, "invoke", is_async, given, config, durability=durability)
        except (NodeError, InvalidUpdateError, EmptyInputError) as error:
            outcome = error
        return (action, goes_back, at, durability, is_async), told(outcome), sorted(self.calls), self.state()

    def answer(self, snapshot, word):
        return Command(resume={snapshot.interrupts[0].id: word}) if snapshot.interrupts else None

    def finish(self, config):
        """Runs on from there to the end, and tells the pauses, the nodes that ran and the last state."""
        self.calls, self.failing = [], False
        try:
            outcomes = [self.graph.invoke(None, config)]
        except EmptyInputError:  # the empty checkpoint on which durability="exit" hangs a first run's deltas
            return "nothing to go on from"
        while (snapshot := self.graph.get_state(self.config)).tasks and len(outcomes) < 12:
            outcomes.append(self.graph.invoke(self.answer(snapshot, "again"), self.config))
        return told(outcomes), sorted(self.calls), told(snapshot.values)

    def state(self):
        return told(self.graph.get_state(self.config, subgraphs=True))

    def story(self):
        history = self.history()
        ids = [one.config["configurable"]["checkpoint_id"] for one in history]
        parents = [
            one.parent_config and ids.index(one.parent_config["configurable"]["checkpoint_id"]) for one in history
        ]
        return list(zip(told(history), parents, strict=True))


def told(value):
    match value:
        case StateSnapshot():
            metadata = {k: v for k, v in (value.metadata or {}).items() if k not in ("run_id", "parents")}
            tasks = [
                (one.name, one.error, one.interrupts, one.result, isinstance(one.state, StateSnapshot) and one.state)
                for one in value.tasks
            ]
            return told({"values": value.values, "next": value.next, "metadata": metadata, "tasks": tasks})
        case BaseMessage():
            return f"{value.type} {value.id} {value.content.replace(' and so on' * 15, '...')}"
        case Interrupt():
            return f"interrupt {value.value}"
        case Exception():
            return type(value).__name__
        case dict():
            return {k: sorted(told(v)) if k == "__interrupt__" else told(v) for k, v in sorted(value.items())}
        case list() | tuple():
            return [told(item) for item in value]
    return value
