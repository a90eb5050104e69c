"""Faults on the hop between a server and its database."""

import asyncio
from contextlib import suppress

import pytest

from checkpointd_server.errors import UnavailableError
from tests.support.relay import Relay
from tests.support.stores import across_a_network, change, new_thread, opened, records_of, write

pytestmark = across_a_network


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("fault", [Relay.cut, Relay.silence], ids=["cut", "silent"])
async def test_calls_succeed_after_all_idle_connections_die(store_url, fault):
    async with Relay(store_url) as relay, opened(relay.url) as store:
        first = await write(store, new_thread(), puts={b"a": b"1"})
        await asyncio.gather(*(store.read(first.thread) for _ in range(8)))
        fault(relay)
        second = change(first.thread, first.version, puts={b"b": b"2"}, if_absent=[b"b"])
        applied, snapshot = await asyncio.gather(store.commit(second), store.read(first.thread, [b"a"]))
        assert (applied, snapshot.found) == (True, {b"a": b"1"})
        assert await records_of(store, first.thread) == {b"a": b"1", b"b": b"2"}


async def test_calls_that_are_cancelled_during_an_outage_hold_up_no_later_write(store_url):
    async with Relay(store_url) as relay, opened(relay.url) as store:
        first = await write(store, new_thread())
        relay.refusing = True
        relay.cut()
        commit = asyncio.create_task(store.commit(change(first.thread, first.version)))
        for _ in range(5):
            reads = [asyncio.create_task(store.read(first.thread)) for _ in range(4)]
            await asyncio.sleep(0.1)
            for _ in range(2):  # Their callers leave just as their time is up.
                for read in reads:
                    read.cancel()
                await asyncio.sleep(0)
            await asyncio.wait(reads, timeout=60)
        relay.refusing = False

        async def is_written():
            with suppress(UnavailableError):
                return await write(store, first.thread, puts={b"a": b"1"})

        ended, _ = await asyncio.wait([commit], timeout=60)
        assert ended, "the commit is stuck"
        await asyncio.gather(commit, return_exceptions=True)
        await until(is_written)
        assert await records_of(store, first.thread) == {b"a": b"1"}


@pytest.mark.parametrize("overwritten", [False, True])
async def test_a_commit_whose_reply_is_lost_is_never_called_refused(database, store_url, overwritten):
    async with Relay(store_url) as relay, opened(relay.url) as store, opened(store_url) as other:
        first = await write(store, new_thread())
        second = change(first.thread, first.version, b"the second header")
        last_words = {"mongo": b"commitTransaction", "mysql": second.header.hex().encode()}
        relay.lose_replies(after=last_words.get(database.kind, second.header))
        outcome = asyncio.create_task(store.commit(second))

        async def arrived():
            return (await other.read(first.thread)).version == second.version

        await until(arrived)
        if overwritten:
            await write(other, first.thread)
        relay.cut()
        try:
            assert await outcome
        except UnavailableError:
            assert overwritten
