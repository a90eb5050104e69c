"""Faults on the hop between a server and its database."""

import asyncio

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
