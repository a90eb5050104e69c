"""Which run a call belongs to, and which run has the thread. A run and its subgraphs have one writer."""

import itertools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from langchain_core.runnables import RunnableConfig

from checkpointd import _arguments as arguments
from checkpointd._session.claims import Claim
from checkpointd._session.writer import Writer, random_id
from checkpointd._transport.drivers import Operation
from checkpointd._transport.process import is_forked
from checkpointd.langgraph import _internals as internals
from checkpointd.langgraph._internals import INTERRUPT, RUN_KEY, Caller, Ending, Loop

log = logging.getLogger("checkpointd")

Write = tuple[str, str, Any]

_MAX_WAIT_SECONDS = 10.0
"""This bounds the wait for saves that LangGraph has begun in its background and not yet given to the saver."""
_GENERATED_MARK = "c4ec"

_numbers = itertools.count()
_update: ContextVar["Run | None"] = ContextVar("checkpointd_update", default=None)
"""`update_state` is straight-line code, so a context variable follows it. In a run, parallel nodes would lose it."""


class Run:
    """One invocation of a graph, or one `update_state`."""

    def __init__(self, runs: "Runs", thread_id: str, config: RunnableConfig, writer: Writer) -> None:
        self.runs = runs
        self.thread_id = thread_id
        self.writer = writer
        writer.id = random_id()
        self.number = next(_numbers)
        self.inherited_id = _inherited_run_id(config)
        given = (config.get("metadata", {}).get("run_id"), config["configurable"].get("run_id"), config.get("run_id"))
        self.id = str(next((one for one in given if one and one != self.inherited_id), None) or _new_run_id())
        self.control = internals.run_control(config["configurable"])
        self.peers: WeakSet[Run] = WeakSet()
        """The saver's runs on this thread that may still write. The set lives as long as any of them does."""
        self.root: Loop | None = None
        self.loops: list[Loop] = []
        """A loop stays here until it has ended and its last save has returned."""
        self.has_loaded = False
        self.has_ended = False
        self.has_stopped = False
        """It has ended by an error or a cancellation."""
        self.claim: Claim | None = None
        self.interrupts: set[tuple[str, str]] = set()
        """The ids of the root checkpoint and of the task, for each interrupt that it has saved."""
        self.written_previews: dict[str, tuple[tuple[str, str], str]] = {}
        """For a root checkpoint: the last of its tasks to write a message, by LangGraph's order, and that text."""
        self._handed: dict[tuple[str, int], Any] = {}

    def hand_over(self, writes: Iterable[Write]) -> None:
        """Notes that these writes have been loaded, or given to the outbox."""
        for task_id, channel, value in writes:
            # An interrupt is kept, so that no other object gets its id.
            self._handed[_write_key(task_id, channel, value)] = value if channel == INTERRUPT else None

    def has_handed_over(self, writes: Iterable[Write]) -> bool:
        return self.has_ended or all(_write_key(*write) in self._handed for write in writes)

    def is_over(self) -> bool:
        """Tells whether it can make no more progress. A stream that waits at an interrupt need not have been closed."""
        if self.has_ended or self.writer.refusal or self.writer.is_superseded:
            return True
        root = self.root
        return bool(root and root.is_stuck(self.interrupts) and self.has_handed_over(root.pause()))

    def is_saving(self) -> bool:
        return any(loop.is_saving() for loop in self.loops[:])

    def release_claim(self) -> Operation[None]:
        if self.claim:
            deadline = time.monotonic() + _MAX_WAIT_SECONDS
            while self.is_saving() and time.monotonic() < deadline:
                yield 0.01
            yield from self.claim.release()

    def leave(self, loop: Loop, ending: Ending) -> None:
        """A cancellation can end a loop before its saves, and the root loop before those of its subgraphs."""
        loop.after_saves(lambda: self.loops.remove(loop))
        if not self.has_ended and (loop is self.root or all(one is loop for one in self.loops[:])):
            self.has_ended, self.has_stopped, self.root = True, ending == "stopped", None
            self._handed.clear()

    def __repr__(self) -> str:
        return f"<run {self.id}>"

    def __deepcopy__(self, _: object) -> "Run":
        return self  # It lives in the config that nodes get, and they may copy that.


def _write_key(task_id: str, channel: str, value: Any) -> tuple[str, int]:
    """A task can be interrupted again, and a subgraph's interrupt is written again by the task that encloses it."""
    return task_id, id(value) if channel == INTERRUPT else 0


def _new_run_id() -> str:
    """Gives a UUID of version 8 with a mark, by which any saver can tell it from an id that a caller chose."""
    text = str(uuid.uuid4())
    return f"{text[:14]}8{text[15:24]}{_GENERATED_MARK}{text[28:]}"


def _inherited_run_id(config: RunnableConfig) -> str | None:
    """Gives the run id in the config's metadata, if a saver put it there and it came back with a snapshot's metadata.

    Besides its own ids, a saver stores LangChain's id of the trace, and release 0.1.0 drew plain UUIDs.
    """
    metadata = config.get("metadata", {})
    run_id = metadata.get("run_id")
    if not isinstance(run_id, str) or len(run_id) != 36 or run_id[8:24:5] != "----":
        return None
    is_generated = run_id[14] == "8" and run_id.startswith(_GENERATED_MARK, 24)
    is_from_snapshot = "source" in metadata and "step" in metadata and run_id != config["configurable"].get("run_id")
    return run_id if is_generated or is_from_snapshot else None


class Runs:
    """The runs of one saver."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_thread: WeakValueDictionary[str, WeakSet[Run]] = WeakValueDictionary()
        self._warnings: set[str] = set()

    def __reduce__(self) -> tuple[object, ...]:
        return Runs, ()  # A run does not leave its process.

    def begin(
        self, thread_id: str, config: RunnableConfig, caller: Caller, new_writer: Callable[[], Writer]
    ) -> tuple[Run | None, bool]:
        """Gives the run that a load is for, if there is one, and whether this load starts it."""
        configurable, loop = config["configurable"], caller.loop
        if loop:
            arguments.thread(loop.configurable.get("thread_id"))  # LangGraph has made text of whatever it was.
        run = self.named_in(configurable, thread_id)
        if run and run.has_ended and not (run.has_stopped and loop and loop.is_nested):
            run = None
        # A wrapper that calls from another thread hides the loop, but the config is still the run's own.
        if not (loop or caller.starts_update or (not run and internals.is_run_config(configurable))):
            return None, False
        if not run and (outer := self.named_in(internals.enclosing_configurable(), thread_id)) and not outer.has_ended:
            run = outer
        with self._lock:
            peers = self._by_thread.setdefault(thread_id, WeakSet())
            if not run and loop and loop.is_nested and (control := internals.run_control(configurable)):
                # These are parallel subgraphs of a graph that has another checkpointer, or none.
                run = next((one for one in peers if one.control is control and not one.has_ended), None)
            if starts := run is None:
                run = Run(self, thread_id, config, new_writer())
                run.peers, run.root = peers, loop if loop and not loop.is_nested else None
                if not caller.starts_update:
                    peers.add(run)
            if loop:
                run.loops.append(loop)
        if caller.starts_update:
            _update.set(run)
        else:
            configurable[RUN_KEY] = run
            if loop:
                loop.mark(run)
        return run, starts

    def of_save(self, thread_id: str, config: RunnableConfig) -> Run | None:
        run = self.named_in(config["configurable"], thread_id)
        if run and not run.has_ended:
            return run
        update = _update.get()
        if update and update.runs is self and update.thread_id == thread_id and internals.caller().in_update:
            return update
        # A loop that was cancelled can still have a save on its way, which must not become unconditional.
        return run

    def named_in(self, configurable: dict[str, Any], thread_id: str) -> Run | None:
        run = configurable.get(RUN_KEY)
        return run if isinstance(run, Run) and run.runs is self and run.thread_id == thread_id else None

    def on_thread(self, thread_id: str) -> list[Run]:
        with self._lock:
            return list(self._by_thread.get(thread_id, ()))

    def forget(self, run: Run) -> None:
        with self._lock:
            run.peers.discard(run)

    def await_run_saves(self, thread_id: str, blocking: bool) -> Operation[None]:
        """Waits for the saves that the thread's runs have begun in their background, but not yet handed over.

        Users read a thread, or resume it, straight from a chunk of the stream of a run that has not ended.
        """
        runs = self.on_thread(thread_id)
        awaited = [(run, loop, loop.last_save(), loop.pause()) for run in runs for loop in run.loops[:]]
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        for run, loop, save, writes in awaited:
            if run is self.named_in(internals.enclosing_configurable(), thread_id):
                writes = []  # This node may hold the very worker that those writes wait for.
            while loop in run.loops and loop.can_progress(blocking) and time.monotonic() < deadline:
                if (not save or save.done()) and run.has_handed_over(writes):
                    break
                yield 0.001

    def await_all_saves(self, blocking: bool) -> Operation[None]:
        if is_forked():
            return
        with self._lock:
            thread_ids = list(self._by_thread)
        for thread_id in thread_ids:
            yield from self.await_run_saves(thread_id, blocking)

    def warn_once(self, message: str) -> None:
        with self._lock:
            is_new = message not in self._warnings
            self._warnings.add(message)
        if is_new:
            log.warning(message)

    def warn_of_wrapper(self) -> None:
        self.warn_once(
            "a wrapper hides runs from RemoteSaver, by calling it on another thread or task or by dropping keys of the"
            " config. For such runs cleanup is off, a static breakpoint is not shown as interrupted, expect may be"
            " refused, and update_state is not checked for conflicts; with keys dropped, no save is. Have the wrapper"
            " call or await the saver directly, with the config that it got."
        )
