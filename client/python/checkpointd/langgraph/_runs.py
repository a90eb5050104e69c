"""Which run a call belongs to. All the saves of one run, its subgraphs' too, have one writer."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from langchain_core.runnables import RunnableConfig

from checkpointd import _arguments as arguments
from checkpointd._session.outbox import Save
from checkpointd._session.writer import Writer
from checkpointd._transport.drivers import Operation
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._convert import Head
from checkpointd.langgraph._internals import INTERRUPT, RUN_KEY, Caller, Loop

Write = tuple[str, str, Any]
_SETTLE_SECONDS = 10.0

_update: ContextVar["Run | None"] = ContextVar("checkpointd_update", default=None)
"""`update_state` is straight-line code, so a context variable follows it. A run's is lost in parallel nodes."""


class Run:
    def __init__(self, runs: "Runs", thread_id: str, config: RunnableConfig, writer: Writer) -> None:
        self.runs = runs
        self.thread_id = thread_id
        self.writer = writer
        named = config.get("metadata", {}).get("run_id") or config["configurable"].get("run_id") or config.get("run_id")
        self.id = str(named or uuid.uuid4())
        self.control = internals.run_control(config["configurable"])
        self.loops: list[Loop] = []
        self.has_ended = False
        self.loaded: int | None = None
        self._handed: dict[tuple[str, int], Any] = {}
        self.unlanded: dict[tuple[str, str], tuple[Save, Head]] = {}
        """By namespace and id: the checkpoints that their children do not wait for, in flight or failed."""
        self.interrupted_at = ""
        """The root checkpoint on which it has stored an interrupt."""

    def hand_over(self, writes: Iterable[Write]) -> None:
        """Notes that these writes have been loaded, or given to the outbox."""
        for task_id, channel, value in writes:
            # An interrupt is kept so that its id stays its own.
            self._handed[_mark(task_id, channel, value)] = value if channel == INTERRUPT else None

    def has_handed_over(self, writes: Iterable[Write]) -> bool:
        return all(_mark(*write) in self._handed for write in writes)

    def end(self) -> None:
        self.has_ended = True
        self._handed.clear()

    def __repr__(self) -> str:
        return f"<run {self.id}>"

    def __deepcopy__(self, _: object) -> "Run":
        return self  # it lives in the config that nodes get, which they may copy


def _mark(task_id: str, channel: str, value: Any) -> tuple[str, int]:
    """A task can be interrupted again, and a subgraph's interrupt is written again by the task that encloses it."""
    return task_id, id(value) if channel == INTERRUPT else 0


class Runs:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live: dict[str, WeakSet[Run]] = {}

    def begin(
        self, thread_id: str, config: RunnableConfig, caller: Caller, new_writer: Callable[[], Writer]
    ) -> tuple[Run | None, bool]:
        """For a load: the run that it is for, if any, and whether it starts that run."""
        configurable, loop = config["configurable"], caller.loop
        if loop:
            arguments.thread(loop.configurable.get("thread_id"))  # LangGraph has made text of whatever it was
        run = self._in(configurable, thread_id)
        # A wrapper that calls from another thread hides the loop, but the config is still the run's own.
        if not (loop or caller.starts_update or (not run and internals.is_run_config(configurable))):
            return None, False
        run = run or self._in(internals.enclosing_configurable(), thread_id)
        with self._lock:
            if not run and loop and loop.is_nested and (control := internals.run_control(configurable)):
                # Parallel subgraphs of a graph that has another checkpointer, or none.
                run = next((one for one in self._live.get(thread_id, ()) if one.control is control), None)
            starts = run is None
            run = run or Run(self, thread_id, config, new_writer())
            if loop:
                run.loops.append(loop)
                self._live.setdefault(thread_id, WeakSet()).add(run)
        if caller.starts_update:
            _update.set(run)
        else:
            configurable[RUN_KEY] = run
            if loop:
                loop.configurable[RUN_KEY] = run
        return run, starts

    def leave(self, run: Run, loop: Loop) -> None:
        with self._lock:
            run.loops.remove(loop)
            if not run.loops:
                run.end()
                live = self._live.get(run.thread_id, WeakSet())
                live.discard(run)
                if not live:
                    self._live.pop(run.thread_id, None)

    def of_save(self, thread_id: str, config: RunnableConfig) -> Run | None:
        run = config["configurable"].get(RUN_KEY)
        if isinstance(run, Run) and self._owns(run, thread_id) and not run.has_ended:
            return run
        update = _update.get()
        if update and self._owns(update, thread_id) and internals.caller().in_update:
            return update
        # A loop that was cancelled can still have a save on its way, which must not become unconditional.
        return run if isinstance(run, Run) and self._owns(run, thread_id) else None

    def settle(self, thread_id: str, blocking: bool) -> Operation[None]:
        """Waits for the saves that this process's runs have begun in their background, but not yet handed over.

        Users read a thread, or resume it, straight from a chunk of the stream of a run that has not ended.
        """
        with self._lock:
            runs = list(self._live.get(thread_id, ()))
            if not runs:
                self._live.pop(thread_id, None)
            awaited = [(run, loop, loop.last_save(), loop.pause()) for run in runs for loop in run.loops]
        deadline = time.monotonic() + _SETTLE_SECONDS
        for run, loop, save, writes in awaited:
            if run is self._in(internals.enclosing_configurable(), thread_id):
                writes = []  # this node may hold the very worker that they wait for
            while loop in run.loops and loop.can_progress(blocking) and time.monotonic() < deadline:
                if (not save or save.done()) and run.has_handed_over(writes):
                    break
                yield 0.001

    def _in(self, configurable: dict[str, Any], thread_id: str) -> Run | None:
        run = configurable.get(RUN_KEY)
        return run if isinstance(run, Run) and self._owns(run, thread_id) and not run.has_ended else None

    def _owns(self, run: Run, thread_id: str) -> bool:
        return run.runs is self and run.thread_id == thread_id
