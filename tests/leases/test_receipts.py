"""Receipts through the Python clients and the saver."""

import asyncio
import os
from typing import TypedDict

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, StateGraph

from checkpointd import (
    AsyncClient,
    Client,
    ConflictError,
    EffectUnknownError,
    InvalidArgumentError,
    NotFoundError,
    ReceiptMismatchError,
)
from checkpointd.langgraph import RemoteSaver
from tests.support.servers import ServerProcess


class Effect(list):
    """The idempotency keys that it was called with."""

    def __call__(self, key, order=None, amount=None):
        self.append(key)
        return {"number": len(self)}

    def fail(self, key, order=None, amount=None):
        self.append(key)
        raise TimeoutError


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


def test_a_later_attempt_gets_the_result_unless_its_arguments_differ(client, thread_id):
    refund = client.once(thread_id, "refund")(effect := Effect())
    assert refund({"id": 7, "rate": float("nan")}, 1) == {"number": 1}
    assert refund(amount=1, order={"rate": float("nan"), "id": 7}) == {"number": 1}
    for amount in (2, True):
        with pytest.raises(ReceiptMismatchError):
            refund({"id": 7, "rate": float("nan")}, amount)
    assert len(effect) == 1


def test_an_intent_without_a_result_is_unknown_and_keeps_its_idempotency_key(client, thread_id):
    effect, asked = Effect(), Effect()
    with pytest.raises(TimeoutError):
        client.once(thread_id, "refund")(effect.fail)("order")
    with pytest.raises(EffectUnknownError) as unknown:
        client.once(thread_id, "refund")(effect)("order")
    assert client.once(thread_id, "refund", on_unknown=asked)(effect)("order") == {"number": 1}
    assert client.once(thread_id, "refund")(effect)("order") == {"number": 1}
    assert effect == asked == [unknown.value.idempotency_key]


def test_receipts_outlive_prune_are_copied_by_a_fork_and_go_with_their_thread(client, thread_id):
    effect, first = Effect(), client.put(thread_id, {})
    client.put(thread_id, {})
    client.once(thread_id, "refund")(effect)()
    client.fork(thread_id, f"{thread_id}-fork", checkpoint_id=first.id)
    assert client.prune(thread_id, keep_last=1) == 1
    assert client.once(thread_id, "refund")(effect)() == {"number": 1}
    client.delete(thread_id)
    assert client.once(f"{thread_id}-fork", "refund")(effect)() == {"number": 1}
    assert client.once(thread_id, "refund")(effect)() == {"number": 2}
    assert effect[0] != effect[1]


def test_a_late_result_does_not_bring_a_deleted_thread_back(client, thread_id):
    with pytest.raises(NotFoundError):
        client.once(thread_id, "refund")(lambda key: client.delete(thread_id))()
    assert client.get_thread(thread_id) is None


async def test_of_concurrent_attempts_one_calls_the_effect_and_all_get_one_result(server, thread_id):
    calls, asked = [], Effect()

    async def effect(key):
        calls.append(key)
        await asyncio.sleep(0.05)

    async with AsyncClient(server.address) as client:
        send = client.once(thread_id, "refund", on_unknown=asked)(effect)
        results = await asyncio.gather(*(send() for _ in range(6)))
    assert len(calls) == 1
    assert all(result == results[0] for result in results)


def test_what_cannot_be_recorded_is_refused_before_the_effect(sqlite_server, thread_id):
    effect = Effect()
    with Client(sqlite_server.address) as client:
        for key, order in (("refund", object()), ("refund", os.urandom(2 << 20)), ("", 1)):
            with pytest.raises(InvalidArgumentError):
                client.once(thread_id, key)(effect)(order)
        with pytest.raises(InvalidArgumentError, match="idempotency key"):
            client.once(thread_id, "refund")(lambda: None)
    assert effect == []


class State(TypedDict):
    refund: dict


def refunding(saver, effect, before=lambda: None):
    def pay(state, config):
        before()
        return {"refund": saver.once(config, "refund")(effect)("a secret order")}

    return StateGraph(State).add_node(pay).add_edge(START, "pay").compile(checkpointer=saver)


def test_time_travel_gets_the_result_and_the_users_serde_hides_it(tmp_path):
    config, effect = {"configurable": {"thread_id": "thread"}}, Effect()
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 32)
    with ServerProcess(f"sqlite:///{tmp_path}/store.db") as server:
        with RemoteSaver(server.address, serde=serde) as saver:
            refunding(saver, effect).invoke({"refund": {}}, config)
        with RemoteSaver(server.address, serde=serde) as saver:  # with no cache, it encrypts to other bytes
            graph = refunding(saver, effect)
            before = next(one for one in graph.get_state_history(config) if one.next == ("pay",))
            assert graph.invoke(None, before.config) == {"refund": {"number": 1}}
        stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert len(effect) == 1
    assert effect[0].encode() in stored
    assert b"a secret order" not in stored and b"number" not in stored


def test_a_run_whose_save_was_refused_begins_no_effect(sqlite_server, thread_id):
    config, effect = {"configurable": {"thread_id": thread_id}}, Effect()

    class Overtaken(RemoteSaver):
        def get_tuple(self, config):
            loaded = super().get_tuple(config)
            other.put(thread_id, {})
            return loaded

    with (
        Client(sqlite_server.address) as other,
        Overtaken(sqlite_server.address) as saver,
        pytest.raises(ConflictError),
    ):
        refunding(saver, effect).invoke({"refund": {}}, config)
    assert effect == []
