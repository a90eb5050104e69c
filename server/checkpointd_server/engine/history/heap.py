"""Keeps a great many objects from holding the loop.

Python's full collection looks at all of them in one go, and freeing them takes as long again. For a tree of
20,000 checkpoints each takes over 100 ms. A tree has no cycles, so no collection needs to see it.
"""

import asyncio
import gc
import weakref
from typing import Any

_FREED_AT_A_TIME = 200
_PAUSE_SECONDS = 0.002
_LONGEST_SECONDS = 120
"""A traceback can tie the owner into a cycle, which only a collection frees."""
_NEVER = 1 << 30
_USUAL = gc.get_threshold()

_owners: set[object] = set()


def keep_for(owner: object) -> list[Any]:
    """What is put in this list is freed bit by bit, once its owner has gone. Until then no full collection runs."""
    objects, loop = list[Any](), asyncio.get_running_loop()
    _owners.add(token := object())
    gc.set_threshold(*_USUAL[:2], _NEVER)

    def collect_again() -> None:
        _owners.discard(token)
        if not _owners:
            gc.set_threshold(*_USUAL)

    def free_some() -> None:
        del objects[0 if loop.is_closed() else -_FREED_AT_A_TIME :]
        if objects:
            loop.call_later(_PAUSE_SECONDS, free_some)
        else:
            collect_again()

    loop.call_later(_LONGEST_SECONDS, collect_again)
    weakref.finalize(owner, lambda: free_some() if loop.is_closed() else loop.call_soon_threadsafe(free_some))
    return objects
