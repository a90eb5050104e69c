"""The blocking client."""

import builtins
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, Self, Unpack

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._model import Checkpoint, Interrupt, Status, Thread
from checkpointd._session import plain, steering
from checkpointd._session.leases import Lease
from checkpointd._session.receipts import Once
from checkpointd._session.session import ForkScope, Session, thread_query, watch_query
from checkpointd._transport.drivers import iterate, run
from checkpointd._transport.endpoint import ConnectionOptions
from checkpointd._transport.watch import watch
from checkpointd._units import Duration
from checkpointd._v1 import checkpointd_pb2 as pb


class Client:
    """Plain state in threads, with no graph runtime. One client serves any number of threads of the process.

    The address is HOST:PORT, or tls://HOST:PORT. The default is CHECKPOINTD_ADDRESS, or else 127.0.0.1:7733.
    A duration is a timedelta, seconds, or text such as "30d".
    """

    def __init__(self, address: str | None = None, **options: Unpack[ConnectionOptions]) -> None:
        self._session = Session(address, options)

    def put(
        self,
        thread_id: Id,
        values: Mapping[str, Any],
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, Any] | None = None,
        next: Sequence[str] = (),
        status: Status | None = None,
        parent_id: Id | None = None,
        labels: Mapping[str, Id] | None = None,
        ttl: Duration | None = None,
        keep_last: int | None = None,
    ) -> Checkpoint:
        """Appends the whole state as a checkpoint, by default as a child of the latest.

        Raises `ConflictError` unless the thread is at `expected_revision`, where 0 means "nothing there yet".
        """
        changes = arguments.changes(labels, ttl, keep_last)
        return run(
            plain.put(self._session, thread_id, values, expected_revision, metadata, next, status, parent_id, changes)
        )

    def get(
        self, thread_id: Id, checkpoint_id: Id | None = None, *, namespace: str = "", generation: int = 0
    ) -> Checkpoint | None:
        """That checkpoint or the latest, or None if there is none. A generation of -1 is the last one released."""
        return run(plain.get(self._session, thread_id, checkpoint_id, namespace, generation))

    def list(
        self,
        thread_id: Id,
        *,
        namespace: str | None = "",
        before: Id | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int | None = None,
        state: bool = True,
        generation: int = 0,
    ) -> Iterator[Checkpoint]:
        """Checkpoints, newest first, fetched as they are needed.

        `filter` matches metadata. A namespace of None lists all. `state=False` leaves out values and writes.
        """
        return iterate(plain.history(self._session, thread_id, namespace, before, filter, limit, state, generation))

    def fork(
        self,
        thread_id: Id,
        target_thread_id: Id,
        *,
        checkpoint_id: Id | None = None,
        scope: ForkScope = "ancestors",
        labels: Mapping[str, Id] | None = None,
        generation: int = 0,
    ) -> Thread:
        """Makes an independent thread from that checkpoint, or from the latest.

        It gets the checkpoint's "ancestors", only the "minimal" ones that it needs, or the whole "thread".
        """
        changes = arguments.changes(labels, None, None)
        return run(self._session.fork(thread_id, target_thread_id, checkpoint_id, scope, changes, generation))

    def delete(self, thread_id: Id, *, expected_revision: int | None = None) -> bool:
        """Erases the thread. False if there was none."""
        return run(self._session.delete(thread_id, expected_revision))

    def release(self, thread_id: Id, *, expected_revision: int | None = None) -> int:
        """Archives the history, so that the thread reads as empty and can be used again.

        Gives the generation that now holds the history, or 0 if there was none.
        """
        return run(self._session.release(thread_id, expected_revision))

    def prune(
        self,
        thread_id: Id,
        *,
        keep_last: int | None = None,
        run_ids: Sequence[Id] = (),
        released: bool = False,
        dry_run: bool = False,
    ) -> int:
        """Removes all but the last checkpoints, or those of some runs, or the released generations. Gives the count."""
        return run(
            self._session.prune(thread_id, keep_last=keep_last, run_ids=run_ids, released=released, dry_run=dry_run)
        )

    def get_thread(self, thread_id: Id) -> Thread | None:
        """The thread's row, without reading its state."""
        return run(plain.get_thread(self._session, thread_id))

    def list_threads(
        self,
        *,
        labels: Mapping[str, Id] | None = None,
        status: Status | None = None,
        idle_for: Duration | None = None,
        next: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Thread]:
        """The threads that match, the most recently written first. It reads no state.

        `next` is a node that comes next, and `after` the `cursor` of the last row of the page before.
        """
        return iterate(self._session.threads(thread_query(labels, status, idle_for, next, after), limit))

    def watch(self, thread_id: Id) -> Generator[Thread | None, None, None]:
        """The thread's row now, and then after each change, or None while there is no such thread.

        It gives the latest state, and can skip changes. It outlasts a server's restart, and ends with the client.
        """
        return watch(self._session.connection, pb.WatchRequest(thread_id=arguments.thread(thread_id)))

    def watch_threads(
        self, *, labels: Mapping[str, Id] | None = None, status: Status | None = None, next: str | None = None
    ) -> Generator[Thread, None, None]:
        """As `watch`: the rows that match now, and then each that is new or changed, but none that leaves."""
        return watch(self._session.connection, watch_query(labels, status, next))

    def undo(self, thread_id: Id, *, expected_revision: int | None = None) -> Thread:
        """Goes back to the state before the last run, as `restore` would. A second call goes further back."""
        return run(steering.undo(self._session, thread_id, expected_revision))

    def restore(
        self,
        thread_id: Id,
        checkpoint_id: Id,
        values: Mapping[str, Any] | None = None,
        next: Sequence[str] | None = None,
        *,
        expected_revision: int | None = None,
    ) -> Thread:
        """Appends a copy of the checkpoint as the thread's head. It runs no node, and removes nothing.

        `values` replace those under the same keys, with no reducer, and `next` replaces the next nodes.
        """
        return run(steering.restore(self._session, thread_id, checkpoint_id, values, next, expected_revision))

    def tag(self, thread_id: Id, name: str, checkpoint_id: Id | None = None) -> Thread:
        """Names that checkpoint or the latest, and keeps it from `prune` and keep-last. A name in use is moved."""
        return run(steering.tag(self._session, thread_id, name, checkpoint_id))

    def untag(self, thread_id: Id, name: str) -> Thread:
        return run(steering.untag(self._session, thread_id, name))

    def hold(self, thread_id: Id, reason: str) -> Thread:
        """Keeps all of the thread from expiry, keep-last and every removal. It takes admin access, as lifting does."""
        return run(steering.hold(self._session, thread_id, reason))

    def lift_hold(self, thread_id: Id) -> Thread:
        return run(steering.lift_hold(self._session, thread_id))

    def interrupts(self, thread_id: Id) -> builtins.list[Interrupt]:
        """The questions at which the thread waits, with their answers. It reads no state."""
        return run(steering.interrupts(self._session, thread_id))

    def answer(
        self,
        thread_id: Id,
        interrupt_id: str,
        value: Any,
        expected_revision: int | None = None,
        *,
        by: str | None = None,
    ) -> None:
        """Stores an answer beside an open interrupt, for a worker to resume with. A second is `ConflictError`.

        `by` is who answers. The default is the name of the client's token.
        """
        run(steering.answer(self._session, thread_id, interrupt_id, value, expected_revision, by))

    def update_thread(
        self,
        thread_id: Id,
        *,
        labels: Mapping[str, Id] | None = None,
        remove_labels: Sequence[str] = (),
        ttl: Duration | None = None,
        keep_last: int | None = None,
        reset_retention: bool = False,
    ) -> Thread:
        """Changes labels and retention. A ttl of 0 exempts the thread; a reset follows the server's defaults again."""
        changes = arguments.changes(labels, ttl, keep_last)
        return run(plain.update_thread(self._session, thread_id, changes, remove_labels, reset_retention))

    def delete_threads(
        self, *, labels: Mapping[str, Id] | None = None, status: Status | None = None, idle_for: Duration | None = None
    ) -> int:
        """Erases every thread that matches, one at a time, and gives the count. `idle_for` spares exempt threads."""
        return run(plain.delete_threads(self._session, thread_query(labels, status, idle_for)))

    def lease(self, thread_id: Id, *, ttl: Duration = 30, wait: Duration = 0, holder: str | None = None) -> Lease:
        """Holds the thread for a `with` block, in which only this client, in this context, can write to it.

        If another caller still has it after `wait`, `LeaseHeldError` is raised, which names that `holder`: by
        default its host and process id. `ttl` is how long the thread stays held if this process dies.
        """
        return Lease(self._session.leases, thread_id, ttl, wait, holder)

    def once(self, thread_id: Id, key: str, *, on_unknown: Callable[..., Any] | None = None) -> Once:
        """Decorates a side effect, whose first parameter takes an idempotency key, so that it has a receipt.

        A later call with this key gives the recorded result. If an earlier attempt left none, `on_unknown` is
        called in the effect's place, with the same arguments. Without it that is `EffectUnknownError`.
        """
        return Once(self._session, thread_id, key, on_unknown)

    def close(self) -> None:
        """Waits for the writes in flight, and then disconnects."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
