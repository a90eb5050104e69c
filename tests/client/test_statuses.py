"""A status that gRPC or a proxy gives means the same in every client, as tests/vectors/errors.json has it."""

import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from checkpointd import CheckpointdError, Client, LimitExceededError
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import chain, says, thread
from tests.support.pages import ROOT
from tests.support.servers import ServerProcess, free_port

VECTORS = json.loads((ROOT / "tests/vectors/errors.json").read_text())


@contextmanager
def answering(code, message):
    """Gives the address of a server that ends every call with this status, and the methods that it was called with."""
    called = []

    class Refusing(grpc.GenericRpcHandler):
        def service(self, details):
            called.append(details.method.rpartition("/")[2])
            return grpc.stream_stream_rpc_method_handler(lambda _, context: context.abort(code, message))

    with ThreadPoolExecutor(2) as pool:
        server = grpc.server(pool, [Refusing()])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"127.0.0.1:{port}", called
        finally:
            server.stop(None).wait()


def errors_of(address):
    names = {}
    with Client(address, timeout=0.4) as client:
        for name, call in [("read", lambda: client.get("t")), ("write", lambda: client.put("t", {}))]:
            with pytest.raises(CheckpointdError) as failure:
                call()
            names[name] = type(failure.value).__name__.removesuffix("Error")
    return names


@pytest.mark.parametrize("vector", VECTORS["statuses"], ids=lambda vector: f"{vector['code']} {vector['read']}")
def test_a_bare_status_is_the_error_that_the_vectors_give(vector):
    with answering(grpc.StatusCode[vector["code"]], vector["message"]) as (address, called):
        assert errors_of(address) == {"read": vector["read"], "write": vector["write"]}
    assert (called.count("Get") > 1) == vector["retried"]


def test_a_write_to_a_refused_port_is_known_not_to_be_stored():
    assert errors_of(f"127.0.0.1:{free_port()}") == VECTORS["refused_port"]


def test_an_oversize_value_is_refused_with_the_limit_and_before_it_is_copied():
    vector = VECTORS["oversize_value"]
    with (
        ServerProcess("memory://", "--max-checkpoint-size", vector["server_flag"]) as server,
        Client(server.address) as client,
        RemoteSaver(server.address) as saver,
    ):
        for size in vector["sizes"]:
            for save in (
                lambda value: client.put("t", {"x": value}),
                lambda value: chain(saver, node=says(value)).invoke({"log": []}, thread("run")),
            ):
                value = bytes(size)
                tracemalloc.start()
                try:
                    with pytest.raises(LimitExceededError) as refusal:
                        save(value)
                    peak = tracemalloc.get_traced_memory()[1]
                finally:
                    tracemalloc.stop()
                assert (refusal.value.limit, refusal.value.max) == (vector["limit"], vector["max"])
                assert peak < max(vector["sizes"]) / 4
