"""Each stated limit lets its maximum through, and refuses more by name."""

from dataclasses import dataclass

import pytest

from checkpointd import Client, LimitExceededError
from checkpointd._transport.connection import Connection
from checkpointd._v1 import checkpointd_pb2 as pb
from tests.support.servers import ServerProcess


@dataclass
class Box:
    inside: object


def nested(depth, wrap=lambda inside: [inside]):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


def raw_put(client, **fields):
    return (
        Connection(client._session.connection.endpoint.address, {})
        .call("Put", pb.PutRequest(thread_id="raw", **fields))
        .result()
    )


def chunk(size):
    return {
        "checkpoint": {"values": {"x": pb.Value(id=b"1")}},
        "definitions": [{"id": b"1", "parts": [{"chunks": [bytes(size)]}]}],
    }


LIMITS = [
    ("thread id", 1024, lambda client, n: client.put("é" * (n // 2) + "x" * (n % 2), {})),
    ("checkpoint id", 1024, lambda client, n: client.get("t1", "x" * n)),
    ("key", 1 << 20, lambda client, n: client.put("t2", {"x" * n: 1})),
    ("node name", 1024, lambda client, n: client.put("t3", {}, next=["x" * n])),
    ("label name", 1024, lambda client, n: client.put("t4", {}, labels={"x" * n: ""})),
    ("label value", 1024, lambda client, n: client.put("t5", {}, labels={"x": "x" * n})),
    ("labels of a thread", 64, lambda client, n: [client.put("t6", {}, labels={str(i): ""}) for i in range(n)]),
    ("namespace", 16384, lambda client, n: raw_put(client, checkpoint={"namespace": "x" * n})),
    ("metadata", 1 << 20, lambda client, n: client.put("t7", {}, metadata={"x": bytes(n - 8)})),
    ("chunk", 1 << 20, lambda client, n: raw_put(client, **chunk(n))),
    ("keys and names", 4000, lambda client, n: client.put("t8", {f"{i:1024}": 1 for i in range(n + n % 2 * 100)})),
    ("nesting", 200, lambda client, n: client.put("t9", {"x": nested(n)})),
    ("nesting", 200, lambda client, n: client.put("t9", {"x": nested(n, lambda inside: {"k": inside, "n": 1})})),
    ("nesting", 200, lambda client, n: client.put("t9", {"x": nested(n, Box)})),
    ("nesting", 199, lambda client, n: client.put("t9", {}, metadata={"x": nested(n)})),
]


@pytest.mark.parametrize(("name", "most", "call"), LIMITS, ids=[limit[0] for limit in LIMITS])
def test_the_maximum_passes_and_one_more_is_refused_by_name(sqlite_server, name, most, call):
    with Client(sqlite_server.address) as client:
        call(client, most)
        with pytest.raises(LimitExceededError, match=name) as refusal:
            call(client, most + 1)
    assert refusal.value.limit == name


def test_the_deepest_value_comes_back(sqlite_server, thread_id):
    with Client(sqlite_server.address) as client:
        client.put(thread_id, {"lists": nested(200), "records": nested(200, Box)})
        assert client.get(thread_id).values == {"lists": nested(200), "records": nested(200, lambda x: {"inside": x})}


def test_a_value_that_holds_itself_is_refused(sqlite_server):
    cycle = {"items": []}
    cycle["items"] += [cycle, cycle]
    with Client(sqlite_server.address) as client, pytest.raises(LimitExceededError, match="nesting"):
        client.put("t", cycle)


def test_a_thread_id_of_4000_characters_is_refused_with_the_limit_and_not_echoed(sqlite_server):
    with Client(sqlite_server.address) as client, pytest.raises(LimitExceededError) as refusal:
        client.get("x" * 4000)
    assert str(refusal.value) == "thread id: 4,000 bytes is over the limit of 1,024"


@pytest.mark.parametrize("sizes", [[2 << 20], [600_000, 600_001], [40 << 20]], ids=["one", "two", "past gRPC's own"])
def test_the_size_of_a_checkpoint_is_a_flag(sizes):
    with ServerProcess("memory://", "--max-checkpoint-size", "1MiB") as server, Client(server.address) as client:
        with pytest.raises(LimitExceededError, match="checkpoint size"):
            client.put("t", {str(size): bytes(size) for size in sizes})
        assert client.get_thread("t") is None
        client.put("t", {"x": bytes(1_000_000)})
