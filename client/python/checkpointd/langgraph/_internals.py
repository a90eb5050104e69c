"""Every private or beta name of LangGraph that the saver relies on.

A saver is told neither which run a call belongs to nor when that run ends, and it needs both. So it
looks up the stack for the loop that calls it. The tests drive real graphs through each of these helpers.
"""

import asyncio
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AsyncExitStack
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple

from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph import types as graph_types
from langgraph.checkpoint import base
from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde import types as serde_types
from langgraph.store import base as store_base

from checkpointd._transport.drivers import Operation, run, run_async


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
RESERVED, BRANCH, JOIN = "__", "branch:to:", "join:"
PULL, PUSH = "__pregel_pull", "__pregel_push"
PULL_PATH, HANDLER_PATH = f"~{PULL}, ", ", node_error_handler, 0000000000"
TASK_PATHS = (f"~{PULL}", f"~{PUSH}")
DELTA_COUNTERS = "counters_since_delta_snapshot"
RUN_KEY = "__pregel_checkpointd_run"
"""LangGraph keeps keys with this prefix out of metadata and of the configs that it streams."""
_RUNTIME_KEY = "__pregel_runtime"
_TASK_KEY = "__pregel_task_id"
_RESUMING_KEY, _RESUME_MAP_KEY = "__pregel_resuming", "__pregel_resume_map"
_UPDATE_FUNCTIONS = ("perform_superstep", "aperform_superstep")
_SAVE_FUNCTIONS = ("_put_checkpoint_after_previous", "_checkpointer_put_after_previous", *_UPDATE_FUNCTIONS)
_FRAMES = 40

Ending = Literal["finished", "interrupted", "stopped"]


def is_signal(channel: str) -> bool:
    """Tells whether the channel only routes, and holds nothing of the user's."""
    return channel.startswith(("branch:", JOIN))


def is_control(channel: str) -> bool:
    """Tells whether the channel is LangGraph's own, and no key of the user's state."""
    return channel.startswith(("branch:", JOIN, RESERVED)) and channel != "__root__"


def send_path(position: int) -> str:
    return f"~{PUSH}, {position:010}, 0000000000"


def is_exit_delta_task(task_id: str, step: int) -> bool:
    """With durability "exit", LangGraph files delta writes under the step's number in place of a task's id."""
    return task_id.startswith((f"{step:08}", f"{step + 1:08}", "ffffffff"))


class Loop:
    """LangGraph's loop, which runs a graph or a subgraph once."""

    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._event_loop = asyncio.get_running_loop() if isinstance(loop.stack, AsyncExitStack) else None
        self.is_nested = bool(loop.is_nested)

    @property
    def configurable(self) -> dict[str, Any]:
        """This is the run's own copy, which its subgraphs inherit."""
        configurable: dict[str, Any] = self._loop.config["configurable"]
        return configurable

    @property
    def continues(self) -> bool:
        """Whether it goes on with its checkpoint's tasks. New input would drop them."""
        return self.is_nested or self._loop.input is None or isinstance(self._loop.input, graph_types.Command)

    @property
    def resumes(self) -> bool:
        """Whether it needs its checkpoint's next nodes. A command that names others is a way past them."""
        if self.is_nested:
            return bool(self.configurable.get(_RESUMING_KEY))
        return self.continues and not getattr(self._loop.input, "goto", None)

    @property
    def follows_update(self) -> bool:
        return bool(self._loop.checkpoint_metadata.get("source") == "update")

    def start_afresh(self) -> None:
        """Has a subgraph take its input, although the graph around it resumes."""
        self.configurable.pop(_RESUMING_KEY, None)

    @property
    def nodes(self) -> Any:
        return self._loop.nodes

    def node_of(self, task_id: str) -> str | None:
        return getattr(getattr(self._loop, "tasks", {}).get(task_id), "name", None)

    def may_have_answered(self, interrupt_id: str) -> bool:
        if (by_id := self.configurable.get(_RESUME_MAP_KEY)) is not None:
            return interrupt_id in by_id
        return getattr(self._loop.input, "resume", None) is not None

    @property
    def checkpoint_id(self) -> str:
        return str(self._loop.checkpoint["id"])

    def mark(self, value: object) -> None:
        """Leaves a value under `RUN_KEY`, where it comes back with each save and reaches nodes and subgraphs."""
        self.configurable[RUN_KEY] = self._loop.checkpoint_config["configurable"][RUN_KEY] = value

    def at_exit(self, operation: Callable[[Ending], Operation[None]], *, even_if_abandoned: bool = False) -> None:
        """Runs the operation once, when the loop has ended and, unless it was cancelled, its saves have returned.

        LangGraph abandons a loop without its exit when the input is invalid, and under some cancellations.
        Then only the callbacks of the invocation hear of the error.
        """
        pending = [operation]

        def end(error: object, *_: object) -> Operation[None]:
            if pending:
                status = "out_of_steps" if error else self._loop.status
                ending: Ending = "finished" if status == "done" else "interrupted"
                yield from pending.pop()("stopped" if status in ("out_of_steps", "draining") else ending)

        if self._event_loop:
            self._loop.stack.push_async_exit(lambda *outcome: run_async(end(*outcome)))
        else:
            self._loop.stack.push(lambda *outcome: run(end(*outcome)))
        if even_if_abandoned and (manager := self._loop.manager):
            manager.handlers = [*manager.handlers, (_OnErrorAsync if self._event_loop else _OnError)(end)]

    def last_save(self) -> Any:
        """Gives the future of the checkpoint that it has last handed to its background."""
        return getattr(self._loop, "_put_checkpoint_fut", None)

    def is_saving(self) -> bool:
        return bool((save := self.last_save()) and not save.done() and self.can_progress(blocking=False))

    def can_pause_for(self, channels: Iterable[str]) -> bool:
        """Tells whether it saves on other threads, and hands over its next checkpoint without waiting for these."""
        specs = self._loop.specs
        return not (self._event_loop or any(type(specs.get(one)).__name__ == "DeltaChannel" for one in channels))

    def after_saves(self, callback: Callable[[], None]) -> None:
        if self.is_saving():
            self.last_save().add_done_callback(lambda _: callback())
        else:
            callback()

    def pause(self) -> list[tuple[str, str, Any]]:
        """If a task has been interrupted, gives the writes of that step: those loaded, and those being saved."""
        writes = [] if self._loop.durability == "exit" else list(getattr(self._loop, "checkpoint_pending_writes", []))
        return writes if any(channel == INTERRUPT for _, channel, _ in writes) else []

    def is_stuck(self, interrupts: Collection[tuple[str, str]]) -> bool:
        """Tells whether its event loop has closed, or each of its unfinished tasks is among these interrupted ones."""
        if self._event_loop and self._event_loop.is_closed():
            return True
        unfinished = [task.id for task in list(getattr(self._loop, "tasks", {}).values()) if not task.writes]
        return bool(unfinished) and all((self.checkpoint_id, task_id) in interrupts for task_id in unfinished)

    def can_progress(self, blocking: bool) -> bool:
        """Tells whether its background can run while this caller waits."""
        if not self._event_loop:
            return True
        return self._event_loop.is_running() and not (blocking and asyncio._get_running_loop() is self._event_loop)


class _OnError(BaseCallbackHandler):
    def __init__(self, end: Callable[[object], Operation[None]]) -> None:
        self._end = end

    def on_chain_error(self, error: BaseException, **_: Any) -> None:
        run(self._end(type(error)))


class _OnErrorAsync(AsyncCallbackHandler):
    run_inline = True

    def __init__(self, end: Callable[[object], Operation[None]]) -> None:
        self._end = end

    async def on_chain_error(self, error: BaseException, **_: Any) -> None:
        await run_async(self._end(type(error)))


class Caller(NamedTuple):
    loop: Loop | None = None
    """The loop that is loading its first checkpoint."""
    starts_update: bool = False
    in_update: bool = False
    """`update_state` is on the stack."""
    configurable: dict[str, Any] | None = None
    """What the graph was given, before any wrapper of the saver changed it."""


def _frames() -> Iterator[Any]:
    frame: Any = sys._getframe(2)
    for _ in range(_FRAMES):
        if frame is None:
            return
        if frame.f_globals.get("__name__", "").startswith("langgraph.pregel"):
            yield frame
        frame = frame.f_back


def caller() -> Caller:
    for depth, frame in enumerate(islice(_frames(), 3)):
        name = frame.f_code.co_name
        if (
            not depth
            and name in ("__enter__", "__aenter__")
            and hasattr(frame.f_locals.get("self"), "checkpoint_config")
        ):
            loop = Loop(frame.f_locals["self"])
            return Caller(loop, configurable=loop.configurable)
        if name in _UPDATE_FUNCTIONS:
            return Caller(None, not depth, True, frame.f_locals["config"]["configurable"])
    return Caller()


def is_graph_saving() -> bool:
    """Tells whether a loop or `update_state` is saving a checkpoint of its own making."""
    for frame in islice(_frames(), 3):  # noqa: SIM110
        if frame.f_code.co_name in _SAVE_FUNCTIONS:
            return True
    return False


def graph_nodes() -> Any:
    """Gives the nodes, by name, of the graph that is reading, if one is."""
    owner = next((frame.f_locals.get("self") for frame in _frames()), None)
    return getattr(owner, "nodes", None)


def subgraph_nodes(node: Any) -> Any:
    return next((getattr(graph, "nodes", None) for graph in getattr(node, "subgraphs", ())), None)


def only_subgraph_nodes(node: Any) -> Any:
    """LangGraph finds a node's subgraph by inspection, and stops at the first. This is sure only if the node is one."""
    return getattr(getattr(node, "bound", None), "nodes", None)


def remembers(node: Any) -> bool:
    """Tells whether the subgraph that is this node keeps its state from call to call."""
    return node.bound.checkpointer is True


def trigger_value(channel: str) -> Any:
    """Gives what the channel that starts a node holds when it is due. A deferred node's also says that it may run."""
    owner = next((frame.f_locals.get("self") for frame in _frames()), None)
    spec = (getattr(owner, "specs", None) or getattr(owner, "channels", None) or {}).get(channel)
    return (None, True) if type(spec).__name__.endswith("AfterFinish") else None


def is_for_snapshot() -> bool:
    """Tells whether `get_state` or the history is reading, which write nothing."""
    names = (frame.f_code.co_name for frame in islice(_frames(), 2))
    return any(name in ("_prepare_state_snapshot", "_aprepare_state_snapshot") for name in names)


def is_run_config(configurable: dict[str, Any]) -> bool:
    return _RUNTIME_KEY in configurable


def is_in_task(configurable: dict[str, Any]) -> bool:
    """Tells whether the config is a node's, or comes from one, as that of a subgraph does."""
    return _TASK_KEY in configurable


def is_root_graph_config(config: RunnableConfig) -> bool:
    """A graph fills these keys in, and a program that calls the saver by itself has no reason to."""
    return {"tags", "metadata", "recursion_limit"} <= config.keys() and not is_in_task(config["configurable"])


def run_context(configurable: dict[str, Any]) -> Any:
    """Gives what the invocation got as its `context`."""
    return getattr(configurable.get(_RUNTIME_KEY), "context", None)


def run_control(configurable: dict[str, Any]) -> object | None:
    """Gives an object that all the loops of one invocation share."""
    return getattr(configurable.get(_RUNTIME_KEY), "control", None)


def enclosing_configurable() -> dict[str, Any]:
    """Gives the `configurable` of the node that is running, if one is."""
    return (var_child_runnable_config.get() or {}).get("configurable", {})


def check_namespace(namespace: tuple[str, ...]) -> None:
    """Holds a namespace to LangGraph's rules for a put, so that its own stores could take the item too."""
    store_base._validate_namespace(namespace)


def is_stock(serde: object) -> bool:
    """Tells whether it stores values as LangGraph does by default, whatever it allows to be loaded."""
    custom_hook = getattr(serde, "_custom_unpack_ext_hook", False)
    return type(serde) is jsonplus.JsonPlusSerializer and not custom_hook


class _StockSerializer:
    def __init__(self, serde: Any) -> None:
        self._serde = serde

    def __reduce__(self) -> tuple[object, ...]:
        names = "pickle_fallback", "_allowed_json_modules", "_allowed_msgpack_modules"
        options = {name.lstrip("_"): getattr(self._serde, name) for name in names}
        return partial(jsonplus.JsonPlusSerializer, **options), ()


def picklable(serde: object) -> object:
    """Gives what unpickles as this serializer. A stock one that has an allow-list holds a closure, which would not."""
    return _StockSerializer(serde) if is_stock(serde) and hasattr(serde, "_allowed_msgpack_modules") else serde


def allows(serde: Any, module: str, name: str) -> bool:
    """Tells whether the serializer, or the one that it wraps, would load this class."""
    inner = getattr(serde, "serde", serde)
    if not isinstance(inner, jsonplus.JsonPlusSerializer):
        inner = base.BaseCheckpointSaver.serde
    allowed = getattr(inner, "_allowed_msgpack_modules", True)
    safe = getattr(getattr(jsonplus, "_lg_msgpack", None), "SAFE_MSGPACK_TYPES", ())
    return allowed is True or (module, name) in safe or (module, name) in (allowed or ())
