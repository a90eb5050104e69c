"""Small requests that would take much to unpack are refused, and a server with little memory goes on serving."""

import resource

import grpc
import psutil
import pytest

from checkpointd import Client
from checkpointd._transport.connection import SERVICE
from checkpointd._v1 import checkpointd_pb2 as pb
from tests.support.servers import ServerProcess

HEADROOM = 256 << 20
CPU_SECONDS = 5
"""The server's own, which a loaded machine does not stretch."""


@pytest.fixture(scope="module")
def capped():
    with ServerProcess("memory://") as server, Client(server.address) as client:
        client.put("bystander", {"kept": True})
        process = psutil.Process(server.process.pid)
        cap = process.memory_info().data + HEADROOM
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        yield server, process, client


def field(number, payload):
    length, size = bytearray(), len(payload)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + payload


def put(**checkpoint):
    return pb.PutRequest(thread_id="victim", checkpoint=pb.Checkpoint(**checkpoint))


def doubling(seed, times):
    """Each definition is the one before it, twice."""
    request = put(values={"value": pb.Value(id=bytes([times]))})
    request.definitions.add(id=b"\x00").parts.add(chunks=[seed])
    for level in range(times):
        copy = pb.Part(source_id=bytes([level]), length=len(seed) << level)
        request.definitions.add(id=bytes([level + 1]), parts=[copy, copy])
    return request


def repeating():
    request = put(values={str(number): pb.Value(id=b"1") for number in range(5000)})
    request.definitions.add(id=b"1").parts.add(chunks=[bytes(1 << 20)])
    return request


def fanning_out():
    """Many definitions, each a copy of one that is long, but not too long."""
    request = doubling(b"x", 13)
    for number in range(20_000):
        request.definitions.add(id=number.to_bytes(3)).parts.add(source_id=bytes([13]), length=1 << 13)
    return request


START = put(id="a").SerializeToString()
HOSTILE = {
    "noise": lambda: b"\xff" * (8 << 20),
    "a length that nothing follows": lambda: b"\x0a\xff\xff\xff\xff\x07",
    "nested groups": lambda: START + b"\x7b" * (1 << 20),
    "millions of empty tasks": lambda: START + field(6, b"") * (8 << 20),
    "millions of empty parts": lambda: START + field(8, field(1, b"1") + field(2, b"") * (8 << 20)),
    "millions of empty chunks": lambda: START + field(8, field(1, b"1") + field(2, field(4, b"") * (12 << 20))),
    "millions of node names": lambda: START + field(4, field(9, b"") * (12 << 20)),
    "nested metadata": lambda: put(metadata=pb.Value(data=b"\x81\xa1a" * 300_000 + b"\xc0")),
    "nested JSON": lambda: put(values={"value": pb.Value(json="[" * (4 << 20) + "]" * (4 << 20))}),
    "metadata that claims long lists": lambda: put(
        metadata=pb.Value(data=b"\xdd\x00\x0f\x00\x00" * 190 + bytes(10**6))
    ),
    "definitions that double a byte": lambda: doubling(b"x", 60),
    "definitions that double a chunk": lambda: doubling(bytes(1 << 20), 40),
    "definitions that fan out": fanning_out,
    "one value under many keys": repeating,
}


def refusal(capped, data, compression=None, method="Put"):
    server, process, client = capped
    before = sum(process.cpu_times()[:2])
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as refused:
        channel.unary_unary(f"/{SERVICE}/{method}")(data, timeout=120, compression=compression)
    assert sum(process.cpu_times()[:2]) - before < CPU_SECONDS
    assert client.get("victim") is None
    assert client.put("bystander", client.get("bystander").values).values == {"kept": True}
    return refused.value


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_request_is_refused(capped, name):
    request = HOSTILE[name]()
    error = refusal(capped, request if isinstance(request, bytes) else request.SerializeToString())
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT, error.details()


@pytest.mark.parametrize("method", ["Import", "Pipeline"])
def test_a_stream_counts_the_fields_of_its_messages_too(capped, method):
    fields = getattr(pb, f"{method}Request").DESCRIPTOR.fields
    number = next(one.number for one in fields if one.message_type)
    assert "fields in one request" in refusal(capped, field(number, b"") * (2 << 20), method=method).details()


def test_a_compressed_request_is_refused_and_not_inflated(capped):
    error = refusal(capped, START + field(15, bytes(HEADROOM + (16 << 20))), grpc.Compression.Gzip)
    assert error.code() == grpc.StatusCode.UNIMPLEMENTED, error.details()
