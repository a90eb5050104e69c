"""The engine on an encrypting store: what is moved, changed or under a missing key is refused, and stays."""

import asyncio
import os

import pytest

from checkpointd_server.api.key_file import new_line, parse_keys
from checkpointd_server.engine.encryption import policy as policies
from checkpointd_server.engine.encryption.policy import Policy
from checkpointd_server.engine.encryption.rekey import Rekeying
from checkpointd_server.engine.encryption.store import EncryptingStore
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.txn.transaction import new_version
from checkpointd_server.errors import DataLossError, KeyMissingError, KeyUnavailableError
from checkpointd_server.stores import open_store
from checkpointd_server.stores.base import Commit, Span
from tests.engine.harness import DAY, Engine

TEXT = "a long secret " * 1000


def new_key():
    return parse_keys(new_line().encode())


@pytest.fixture(autouse=True)
def _quick_policy(monkeypatch):
    monkeypatch.setattr(policies, "TRUSTED_SECONDS", 0.05)


@pytest.fixture
async def store(store_url):
    opened = await open_store(store_url)
    yield opened
    await opened.close()


async def replica(store, known, tenant="tenant", **settings):
    policy = Policy(store, lambda: known)
    await (policy.turn_on() if known else policy.read())
    return Engine(EncryptingStore(store, policy), tenant, **settings)


def rekeying(store, known):
    return Rekeying(store, Policy(store, lambda: known))


async def raw(store, thread_id, tenant="tenant"):
    snapshot = await store.read(keys.thread(tenant, thread_id), spans=[Span(b"\x00", b"\xff" * 48)])
    return snapshot.header, dict(snapshot.spans[0])


async def overwrite(store, thread_id, header, records, tenant="tenant"):
    thread = keys.thread(tenant, thread_id)
    assert await store.commit(Commit(thread, (await store.read(thread)).version, new_version(), header, puts=records))


async def test_a_record_that_is_changed_or_moved_is_refused(store):
    known = new_key()
    engine, plain = await replica(store, known), await open_store("memory://")
    await engine.put("T", "c1", {"k": TEXT})
    await engine.put("T", "c2", {"k": TEXT + "more"})
    await engine.put("other", "c1", {"k": "other"})
    await Engine(plain).put("T", "c1", {"k": "forged"})
    header, records = await raw(store, "T")

    async def refused(thread_id="T", tenant="tenant"):
        with pytest.raises(DataLossError):
            await (await replica(store, known, tenant)).pages("List", "checkpoints", thread_id=thread_id)

    of_history = [key for key in records if key[8:9] in b"bcov"]
    assert {key[8:9] for key in of_history} == {b"b", b"c", b"o", b"v"}
    for key, neighbour in zip(of_history, of_history[1:] + of_history[:1], strict=True):
        record = records[key]
        unencrypted = engine.runner.codec.seal(key, b"forged")
        for wrong in (record[:-1] + bytes([record[-1] ^ 1]), record[:5], records[neighbour], unencrypted):
            await overwrite(store, "T", header, records | {key: wrong})
            await refused()
    for thread_id, tenant in (("other", "tenant"), ("T", "stranger")):
        await overwrite(store, thread_id, header, records, tenant)
        await refused(thread_id, tenant)
    await overwrite(store, "T", *await raw(plain, "T"))
    await refused()
    await plain.close()

    await overwrite(store, "T", header, records)
    assert await engine.values("T") == {"k": TEXT + "more"}
    assert (await (await replica(store, known)).call("Delete", thread_id="other")).deleted


async def test_a_missing_key_has_its_own_error_and_nothing_is_swept_or_overwritten(store):
    old, new = new_key(), new_key()
    await (await replica(store, old, ttl=10**6)).put("T", "c", {"k": TEXT})
    for lacking in ({}, new):
        with pytest.raises(KeyUnavailableError, match=next(iter(old)).hex()):
            await replica(store, lacking)
    policy = Policy(store, lambda: old | new)
    await policy.read()
    await policy.change(next(iter(new)), allows_plain=False)

    engine, before = await replica(store, new), await raw(store, "T")
    await engine.wait(DAY)
    for call in (engine.values("T"), engine.put("T"), engine.call("Delete", thread_id="T"), engine.thread_ids()):
        with pytest.raises(KeyMissingError, match=next(iter(old)).hex()):
            await call
    await engine.sweep()
    census = await rekeying(store, new).run(lambda _: None)
    assert census.by_key == {next(iter(old)): 1} and not census.is_done(next(iter(new)))
    assert await raw(store, "T") == before


async def test_a_store_in_use_is_encrypted_beside_its_writers(store):
    before, known = await replica(store, {}), new_key()
    for number in range(250):
        await before.put("busy", f"c{number}", {"k": f"secret {number}"})
    large = os.urandom(3 << 20).hex()
    await before.put("idle", "c", {"k": large})
    await before.put("deleted", "c", {"k": "secret"})
    await before.call("Delete", thread_id="deleted")
    await before.call("WriteItems", writes=[{"put": {"namespace": ["u"], "key": "k", "value": '{"k": "secret"}'}}])

    engine = await replica(store, known)
    await asyncio.sleep(0.1)
    with pytest.raises(KeyUnavailableError):
        await before.put("new", "c", {"k": "secret"})
    assert (await rekeying(store, known).census()).plain == 4
    rewrite, count = asyncio.create_task(rekeying(store, known).run(lambda _: None)), 250
    while not rewrite.done():
        await engine.put("busy", f"c{count}", {"k": f"secret {count}"})
        count += 1
        await asyncio.sleep(0.01)
    assert (await rewrite).is_done(next(iter(known)))

    engine = await replica(store, known)
    assert len(await engine.pages("List", "checkpoints", thread_id="busy")) == count
    assert await engine.values("idle") == {"k": large}
    assert "secret" in (await engine.call("SearchItems")).items[0].value
    stored = [await store.read(hit.entry[-16:], spans=[Span(b"\x00", b"\xff" * 48)]) for hit in await engine.index()]
    assert not any(b"secret" in record for one in stored for _, record in one.spans[0])
    assert not await store.find(keys.PLAIN, b"q", 1)


async def test_what_was_written_in_plain_afterwards_is_taken_only_when_asked_for(store):
    known = new_key()
    await replica(store, known)
    await Engine(store).put("T", "c", {"k": 1})
    assert (await rekeying(store, known).run(lambda _: None)).damaged == 1
    assert (await rekeying(store, known).run(lambda _: None, accept_plain=True)).is_done(next(iter(known)))
    assert await (await replica(store, known)).values("T") == {"k": 1}


async def test_no_later_header_opens_the_records_of_a_thread_or_namespace_that_was_deleted(store):
    engine = await replica(store, known := new_key())
    item, policy = {"namespace": ["u"], "key": "k", "value": "{}"}, Policy(store, lambda: known)

    async def data_keys():
        places = keys.thread("tenant", "T"), keys.namespace("tenant", ("u",)), keys.thread("tenant", "fork")
        opened = [await EncryptingStore(store, policy).open(one, (await store.read(one)).header) for one in places]
        return [{key for prefix, key in one.data_keys.items() if any(prefix)} for one in opened]

    async def create():
        await engine.put("T", "c", {"k": TEXT})
        await engine.call("WriteItems", request_id=os.urandom(8).hex(), writes=[{"put": item}])

    await create()
    await engine.call("Fork", thread_id="T", target_thread_id="fork")
    first = await data_keys()
    assert len(set().union(*first)) == 3 and await engine.values("fork") == {"k": TEXT}
    await engine.call("Delete", thread_id="T")
    await engine.call("DeleteNamespace", prefix=["u"])
    assert await data_keys() == [set(), set(), first[2]]
    await create()
    assert len(set().union(*first, *await data_keys())) == 5
