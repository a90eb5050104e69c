"""Drives a store directly, without the engine."""

import os
import random
from contextlib import asynccontextmanager

from checkpointd_server.stores import open_store
from checkpointd_server.stores.base import MAX_KEY_BYTES, THREAD_BYTES, Commit, Span

LAST = b"\xff" * (MAX_KEY_BYTES + 1)
EVERYTHING = Span(b"", LAST)


@asynccontextmanager
async def opened(url):
    store = await open_store(url)
    try:
        yield store
    finally:
        await store.close()


def new_thread():
    return os.urandom(THREAD_BYTES)


def change(thread, if_version=0, header=b"header", **fields):
    return Commit(thread, if_version, random.SystemRandom().randrange(1, 2**53), header, **fields)


async def write(store, thread, **fields):
    """Commits on top of whatever is there."""
    commit = change(thread, (await store.read(thread)).version, **fields)
    assert await store.commit(commit)
    return commit


async def records_of(store, thread):
    return dict((await store.read(thread, spans=[EVERYTHING])).spans[0])
