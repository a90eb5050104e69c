"""What gRPC needs of the process that it runs in: no use across a fork, and its own mode under gevent."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from weakref import WeakSet

import grpc
from grpc.experimental.gevent import init_gevent

from checkpointd._errors import CheckpointdError

_FORK_SUPPORT = "GRPC_ENABLE_FORK_SUPPORT"
_GEVENT_THREADS = 12
"""These are gevent's default of 10, which it needs for name lookups, and two for a first channel."""

_init_gevent_once = cache(init_gevent)
_lock = threading.Lock()
_channels: WeakSet[grpc.Channel] = WeakSet()
_process_with_channels: int | None = None


def open_channel(create: Callable[[], grpc.Channel]) -> grpc.Channel:
    global _process_with_channels
    check_not_forked()
    _process_with_channels = os.getpid()
    with _lock:
        _adapt_to_gevent()
        channel = _without_fork_handlers(create)
        _channels.add(channel)
    return channel


def _without_fork_handlers(create: Callable[[], grpc.Channel]) -> grpc.Channel:
    """gRPC's fork handlers abort or hang children at random, also those that `subprocess` forks for a `preexec_fn`.

    gRPC reads the variable once, when it starts. It is not left set, because the program's children would inherit it.
    """
    if _FORK_SUPPORT in os.environ:
        return create()
    os.environ[_FORK_SUPPORT] = "0"
    try:
        return create()
    finally:
        del os.environ[_FORK_SUPPORT]


def _adapt_to_gevent() -> None:
    """Where threads are greenlets, gRPC must wait in gevent's pool of real ones, or it would block them all."""
    if (monkey := sys.modules.get("gevent.monkey")) and monkey.is_module_patched("threading"):
        _init_gevent_once()
        # A channel holds a thread of that pool while a call is open, and a second one during an import.
        pool = sys.modules["gevent"].get_hub().threadpool
        pool.maxsize = max(pool.maxsize, _GEVENT_THREADS + 2 * len(_channels))


def is_forked() -> bool:
    return _process_with_channels not in (None, os.getpid())


def check_not_forked() -> None:
    """Call this before taking a lock, since a thread of the parent may have held it at the fork."""
    if is_forked():
        raise CheckpointdError(
            "this process was forked after its parent had used checkpointd, and gRPC cannot be used across a fork."
            " A client may be created before the fork, but must make its first call after it. Move the parent's calls"
            " to Gunicorn's post_worker_init hook or Celery's worker_process_init signal, or leave out --preload."
            ' With multiprocessing, add set_start_method("spawn").'
        )
