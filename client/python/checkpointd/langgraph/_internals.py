"""Every private or beta name of LangGraph that the saver relies on.

A saver is told neither which run a call belongs to nor when that run ends, and it needs both. So it
looks up the stack for the loop that calls it. A test fails when a release changes any of this.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from contextvars import ContextVar
from itertools import islice
from typing import Any, Literal, NamedTuple

from langchain_core.runnables.config import var_child_runnable_config
from langgraph import types as graph_types
from langgraph.checkpoint import base
from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde import types as serde_types
from langgraph.version import __version__


class _Absent:
    """Stands in for a class that this release lacks."""


DeltaSnapshot: Any = getattr(serde_types, "_DeltaSnapshot", _Absent)
Overwrite: Any = getattr(graph_types, "Overwrite", _Absent)
TimeoutPolicy: Any = getattr(graph_types, "TimeoutPolicy", _Absent)
Transcript: Any = getattr(serde_types, "_Transcript", _Absent)
TranscriptEntry: Any = getattr(serde_types, "_TranscriptEntry", _Absent)
TranscriptRef: Any = getattr(serde_types, "_TranscriptRef", _Absent)
TranscriptWrite: Any = getattr(serde_types, "_TranscriptWrite", _Absent)
TranscriptConflictError: type[Exception] = getattr(base, "TranscriptConflictError", ValueError)

NULL_TASK = "00000000-0000-0000-0000-000000000000"
START, TASKS, ERROR, INTERRUPT, RESUME = "__start__", "__pregel_tasks", "__error__", "__interrupt__", "__resume__"
DELTA_COUNTERS = "counters_since_delta_snapshot"
RUN_KEY = "__pregel_checkpointd_run"
"""LangGraph keeps keys with this prefix out of metadata and of the configs that it streams."""
_RUNTIME_KEY = "__pregel_runtime"
_FRAMES = 40
_KNOWS_THE_CHAIN = __version__.startswith("1.3.")
"""Another release may wait on its chain of saves for more than their order, so there the chain is left alone."""

Ending = Literal["finished", "interrupted", "stopped"]
_Turn = asyncio.Future[bool]
_turn: ContextVar[_Turn | None] = ContextVar("checkpointd_turn", default=None)


class Loop:
    """One run of a graph or a subgraph."""

    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._event_loop = asyncio.get_running_loop() if isinstance(loop.stack, AsyncExitStack) else None

    @property
    def is_nested(self) -> bool:
        return bool(self._loop.is_nested)

    @property
    def configurable(self) -> dict[str, Any]:
        """The run's own copy, which its subgraphs inherit."""
        configurable: dict[str, Any] = self._loop.config["configurable"]
        return configurable

    @property
    def continues(self) -> bool:
        """Whether it goes on with its checkpoint's tasks. New input would drop them."""
        return self.is_nested or self._loop.input is None or isinstance(self._loop.input, graph_types.Command)

    @property
    def checkpoint_id(self) -> str:
        return str(self._loop.checkpoint["id"])

    def at_exit(self, blocking: Callable[[Ending], None], awaiting: Callable[[Ending], Awaitable[None]]) -> None:
        """Calls one of them when the loop has ended and all its saves have returned."""

        def ending(error: object) -> Ending:
            if error or self._loop.status in ("out_of_steps", "draining"):
                return "stopped"
            return "finished" if self._loop.status == "done" else "interrupted"

        if self._event_loop:
            self._loop.stack.push_async_exit(lambda error, *_: awaiting(ending(error)))
        else:
            self._loop.stack.push(lambda error, *_: blocking(ending(error)))

    def last_save(self) -> Any:
        """The future of the checkpoint that it has last handed to its background."""
        return getattr(self._loop, "_put_checkpoint_fut", None)

    def let_saves_overlap(self, saver: object) -> None:
        """Has each save of a checkpoint start when the one before calls `release_next_save`, or else has ended.

        With "async" durability the loop runs ahead, and keeps its saves in order by making each wait for the one
        before to land. The outbox keeps that order too, and can commit them together. The loop still waits for all
        of them before it ends.
        """
        loop, event_loop = self._loop, self._event_loop
        if not (_KNOWS_THE_CHAIN and event_loop and loop.durability == "async" and loop.checkpointer is saver):
            return
        save_after, last = loop._checkpointer_put_after_previous, None

        def save_in_turn(previous: Any, *arguments: object) -> Awaitable[object]:
            nonlocal last
            before, last = last if previous else None, event_loop.create_future()
            if before and not before.done():
                previous.add_done_callback(lambda _: before.done() or before.set_result(False))
            return take_turn(before, last, previous, arguments)

        async def take_turn(before: _Turn | None, own: _Turn, previous: object, arguments: Any) -> object:
            is_released = before is not None and await before
            _turn.set(own)
            return await save_after(None if is_released else previous, *arguments)

        loop._checkpointer_put_after_previous = save_in_turn

    def pause(self) -> list[tuple[str, str, Any]]:
        """If a task has been interrupted: the writes of that step, which it has loaded or handed to its background."""
        writes = [] if self._loop.durability == "exit" else list(getattr(self._loop, "checkpoint_pending_writes", []))
        return writes if any(channel == INTERRUPT for _, channel, _ in writes) else []

    def can_progress(self, blocking: bool) -> bool:
        """Whether its background can run while this caller waits."""
        if not self._event_loop:
            return True
        return self._event_loop.is_running() and not (blocking and asyncio._get_running_loop() is self._event_loop)


def release_next_save() -> bool:
    """In a save that has its place in the outbox. False if its loop makes the next one wait for it anyway."""
    if (turn := _turn.get()) is None or turn.done():
        return False
    turn.set_result(True)
    return True


class Caller(NamedTuple):
    loop: Loop | None = None
    """The loop that is loading its first checkpoint."""
    starts_update: bool = False
    in_update: bool = False
    """`update_state` is on the stack."""


def _frames() -> Iterator[Any]:
    frame: Any = sys._getframe(2)
    for _ in range(_FRAMES):
        if frame is None:
            return
        if frame.f_globals.get("__name__", "").startswith("langgraph.pregel"):
            yield frame
        frame = frame.f_back


def caller() -> Caller:
    for depth, frame in enumerate(_frames()):
        name = frame.f_code.co_name
        if (
            name in ("__enter__", "__aenter__")
            and not depth
            and hasattr(frame.f_locals.get("self"), "checkpoint_config")
        ):
            return Caller(Loop(frame.f_locals["self"]))
        if name in ("perform_superstep", "aperform_superstep"):
            return Caller(None, not depth, True)
        if depth >= 2:
            break
    return Caller()


def graph_nodes() -> Any:
    """By name, the nodes of the graph that is reading, if one is."""
    owner = next((frame.f_locals.get("self") for frame in _frames()), None)
    return getattr(owner, "nodes", None)


def subgraph_nodes(node: Any) -> Any:
    return next((getattr(graph, "nodes", None) for graph in getattr(node, "subgraphs", ())), None)


def is_for_snapshot() -> bool:
    """Whether `get_state` or the history is reading, which write nothing."""
    names = (frame.f_code.co_name for frame in islice(_frames(), 2))
    return any(name in ("_prepare_state_snapshot", "_aprepare_state_snapshot") for name in names)


def is_run_config(configurable: dict[str, Any]) -> bool:
    return _RUNTIME_KEY in configurable


def run_control(configurable: dict[str, Any]) -> object | None:
    """An object that all the loops of one invocation share."""
    return getattr(configurable.get(_RUNTIME_KEY), "control", None)


def enclosing_configurable() -> dict[str, Any]:
    """That of the node that is running, if one is."""
    return (var_child_runnable_config.get() or {}).get("configurable", {})


def is_stock(serde: object) -> bool:
    """Whether it stores values as LangGraph does by default, whatever it allows to be loaded."""
    custom_hook = getattr(serde, "_custom_unpack_ext_hook", False)
    return type(serde) is jsonplus.JsonPlusSerializer and not custom_hook


def allows(serde: Any, module: str, name: str) -> bool:
    """Whether the serializer, or the one that it wraps, would load this class."""
    inner = getattr(serde, "serde", serde)
    if not isinstance(inner, jsonplus.JsonPlusSerializer):
        inner = base.BaseCheckpointSaver.serde
    allowed = getattr(inner, "_allowed_msgpack_modules", True)
    safe = getattr(getattr(jsonplus, "_lg_msgpack", None), "SAFE_MSGPACK_TYPES", ())
    return allowed is True or (module, name) in safe or (module, name) in (allowed or ())
