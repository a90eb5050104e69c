"""The promises of `stores/base.py`. A test module inherits them, and supplies the fixture `store_url`."""

import asyncio
import os
import random
import time

import pytest

from checkpointd_server.stores import open_store
from checkpointd_server.stores.base import MAX_RECORD_BYTES, Hit, Span
from tests.support.stores import EVERYTHING, LAST, change, new_thread, opened, records_of, write

AWKWARD = [b"\0", b"\0\0", b"\0\xff", b"(", b"+", b"-", b"[", b"a", b"a\0", b"aa", b"b", b"{a}", b"\x80", b"\xff" * 48]


def expected_span(records, span):
    keys = sorted((key for key in records if span.start <= key < span.end), reverse=span.reverse)
    return [(key, b"" if span.keys_only else records[key]) for key in keys[: span.limit]]


async def a_dead_servers_transaction_is_taken_over(mongo_url):
    """MongoDB itself would hold the thread for a minute, which is longer than a commit waits."""
    async with opened(mongo_url) as dying, opened(mongo_url) as store:
        first = await write(dying, new_thread())
        session = dying._client.start_session()
        await session.start_transaction()
        head = dying._on_shard(first.thread, {"_id": first.thread.hex()})
        assert (await dying._records.update_one(head, {"$set": {"n": 1}}, session=session)).modified_count == 1
        assert await store.commit(change(first.thread, first.version))
        await session.end_session()


class StoreContract:
    @pytest.fixture
    async def store(self, store_url):
        async with opened(store_url) as store:
            yield store

    async def test_an_unknown_thread_is_empty_and_comes_with_the_time(self, store):
        before = time.time()
        snapshot = await store.read(new_thread(), [b"a"], [EVERYTHING])
        assert snapshot[:4] == (0, b"", {}, [[]])
        assert before - 1 < snapshot.now / 1e6 < time.time() + 1

    async def test_random_commits_and_reads_agree_with_a_dict(self, store):
        rng = random.Random(7)
        threads = {rng.randbytes(16): (0, b"", {}, set()) for _ in range(6)}

        def some(items):
            return rng.sample(sorted(items), rng.randint(0, min(4, len(items))))

        def next_change(thread):
            version, _, records, entries = threads[thread]
            if rng.random() < 0.1:
                return change(thread, version, None, deletes=list(records), remove_entries=list(entries))
            puts = {key: rng.randbytes(rng.choice([1, 40, 3000])) for key in some(AWKWARD)}
            added = [key + thread for key in some(AWKWARD)]
            return change(
                thread,
                rng.choice([version] * 6 + [0, 1]),
                rng.randbytes(20),
                if_absent=some(AWKWARD)[:1],
                puts=puts,
                deletes=some(set(AWKWARD) - set(puts)),
                add_entries=added,
                remove_entries=some({key + thread for key in AWKWARD} - set(added)),
            )

        for _ in range(50):
            commits = [next_change(thread) for thread in some(threads)]
            for commit, applied in zip(commits, await asyncio.gather(*map(store.commit, commits)), strict=True):
                version, _, records, entries = threads[commit.thread]
                assert applied == (commit.if_version == version and not set(commit.if_absent) & set(records))
                if applied:
                    threads[commit.thread] = (
                        commit.version if commit.header else 0,
                        commit.header or b"",
                        {k: v for k, v in (records | commit.puts).items() if k not in commit.deletes},
                        (entries | set(commit.add_entries)) - set(commit.remove_entries),
                    )
            thread = rng.choice(list(threads))
            version, header, records, _ = threads[thread]
            bounds = [b"", *AWKWARD, LAST]
            keys = some(AWKWARD)
            spans = [
                Span(*rng.choices(bounds, k=2), rng.choice([None, None, 0, 1, 3]), *rng.choices([False, True], k=2))
                for _ in range(rng.randint(0, 6))
            ]
            found = {key: records[key] for key in keys if key in records}
            expected = (version, header, found, [expected_span(records, span) for span in spans])
            assert (await store.read(thread, keys, spans))[:4] == expected
            start, end, limit = *sorted(rng.sample(bounds, 2)), rng.choice([1, 5, 100])
            hits = sorted(Hit(e, t[1]) for t in threads.values() for e in t[3] if start <= e < end)
            assert await store.find(start, end, limit) == hits[:limit]

    async def test_a_commit_sent_again_succeeds_and_changes_nothing(self, store):
        thread = new_thread()
        for key in (b"first", b"second"):
            commit = await write(store, thread, puts={key: b"1"}, if_absent=[key])
            commit.puts = {key: b"2"}
            assert await store.commit(commit)
        assert await records_of(store, thread) == {b"first": b"1", b"second": b"1"}

    async def test_the_largest_commits_and_reads_go_through(self, store):
        thread = new_thread()
        records = {b"k%05d" % number: os.urandom(1000) for number in range(4000)}
        await write(store, thread, header=os.urandom(MAX_RECORD_BYTES))
        await write(store, thread, puts=records, if_absent=list(records)[::2])
        spans = [Span(key, key + b"\0", *([1] if n % 4 == 0 else [])) for n, key in enumerate(list(records)[:2000])]
        snapshot = await store.read(thread, list(records), spans)
        assert snapshot.found == records
        assert snapshot.spans == [[record] for record in list(records.items())[:2000]]
        large = {b"large%d" % number: os.urandom(MAX_RECORD_BYTES) for number in range(3)}
        await write(store, thread, deletes=list(records))
        for key, value in large.items():
            await write(store, thread, puts={key: value})
        assert await records_of(store, thread) == large

    async def test_values_of_very_different_sizes_in_one_commit_come_back_exactly(self, store):
        thread, header = new_thread(), os.urandom(70_000)
        sizes = [2**power + step for power in (1, 8, 14, 16, 17) for step in (-1, 0, 1)]
        records = {b"%d " % size: os.urandom(size - 1) + b" " for size in sizes}
        await write(store, thread, header=header, puts=records, add_entries=[thread])
        assert (await store.read(thread, list(records)))[1:3] == (header, records)
        assert await store.find(b"", LAST, 2) == [Hit(thread, header)]

    async def test_the_index_pages_in_order_across_threads(self, store):
        # Some threads have many neighbouring entries, which a store that merges shards must not cut short.
        entries = {new_thread(): range(n * 40, n * 40 + (40 if n % 20 == 0 else 1)) for n in range(80)}
        commits = [change(t, header=t, add_entries=[n.to_bytes(2) + t for n in ns]) for t, ns in entries.items()]
        assert all(await asyncio.gather(*map(store.commit, commits)))
        hits = []
        while page := await store.find(hits[-1].entry + b"\0" if hits else b"", LAST, 30):
            hits += page
        assert hits == [Hit(entry, commit.thread) for commit in commits for entry in commit.add_entries]

    async def test_racing_replicas_lose_no_commit_and_readers_see_whole_ones(self, store, store_url):
        thread = new_thread()
        acknowledged = 0

        async def increment(replica):
            nonlocal acknowledged
            while acknowledged < 80:
                floor = acknowledged
                seen = await replica.read(thread, [b"a"], [Span(b"b", b"c", 1), Span(b"c", b"d")])
                count = int(seen.header or 0)
                assert count >= floor
                values = [*seen.found.values(), *(value for span in seen.spans for _, value in span)]
                assert values == ([seen.header] * 3 if count else [])
                value = b"%d" % (count + 1)
                if await replica.commit(
                    change(thread, seen.version, value, puts=dict.fromkeys([b"a", b"b", b"c"], value))
                ):
                    acknowledged += 1

        async with opened(store_url) as second, opened(store_url) as third:
            await asyncio.gather(*map(increment, [store, second, third] * 2))
        assert int((await store.read(thread)).header) == acknowledged

    async def test_cancelled_calls_harm_no_others(self, store):
        commits = [change(new_thread(), puts={b"key": b"value"}) for _ in range(40)]
        tasks = [
            asyncio.create_task(c) for commit in commits for c in (store.commit(commit), store.read(commit.thread))
        ]
        for first in (0, 1):
            await asyncio.sleep(0)
            for task in tasks[first::8]:
                task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        for commit, outcome in zip(commits, outcomes[::2], strict=True):
            if not isinstance(outcome, asyncio.CancelledError):
                assert await records_of(store, commit.thread) == commit.puts

    async def test_four_open_an_empty_database_at_once(self, store_url):
        stores = await asyncio.gather(*(open_store(store_url) for _ in range(4)))
        thread = new_thread()
        for number, store in enumerate(stores):
            await write(store, thread, puts={b"%d" % number: b"here"})
            assert len(await records_of(store, thread)) == number + 1
            await store.close()

    async def test_two_deployments_in_one_database_never_mix(self, store, database):
        thread = new_thread()
        await write(store, thread, puts={b"key": b"ours"}, add_entries=[thread])
        async with opened(database.new_url()) as other:
            assert (await other.read(thread, [b"key"]))[:3] == (0, b"", {})
            assert await other.find(b"", LAST, 10) == []
            await write(other, thread, puts={b"key": b"theirs"}, remove_entries=[thread])
        assert await records_of(store, thread) == {b"key": b"ours"}
        assert len(await store.find(b"", LAST, 10)) == 1
