"""`make fixtures`: stores a little of everything with this release, and saves it with the answers that it gave."""

import gzip
import json
import random
from importlib.metadata import version
from pathlib import Path

import grpc
from google.protobuf import json_format
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from checkpointd import Client
from checkpointd._transport.connection import SERVICE
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import RemoteSaver
from tests.compatibility.dumps import dump_of
from tests.support.databases import KINDS, kinds_under_test
from tests.support.servers import ServerProcess

RELEASES = Path(__file__).with_name("releases")
PAUSED = {"configurable": {"thread_id": "paused"}}
THREADS = ["plain", "fork", "paused", "released", "deleted"]
QUESTIONS = [
    ("ListThreads", {}),
    ("ListThreads", {"labels": {"user": "ada"}}),
    ("ListThreads", {"status": "STATUS_INTERRUPTED"}),
    ("ListThreads", {"run_id": "run"}),
    *((method, {"thread_id": thread}) for thread in THREADS for method in ("Get", "List")),
    ("List", {"thread_id": "released", "generation": -1}),
    ("ListDeltas", {"thread_id": "released", "generation": -1, "keys": ["log"]}),
]


def approval(saver):
    """Old fixtures are paused in this graph, so its node names must stay."""

    def ask(state):
        return {"messages": [AIMessage(interrupt("Refund?"))]}

    inner = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    return StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile(checkpointer=saver)


def call(address, method, fields):
    request = json_format.ParseDict(fields, getattr(pb, f"{method}Request")())
    with grpc.insecure_channel(address) as channel:
        data = channel.unary_unary(f"/{SERVICE}/{method}")(request.SerializeToString(), timeout=120)
    return json_format.MessageToDict(getattr(pb, f"{method}Response").FromString(data))


def fill(address):
    chance, items = random.Random(0), []
    with Client(address) as client, RemoteSaver(address) as saver:
        for number in range(3):
            # Scattered items make a layout with groups. The text is compressed, and the noise cannot be.
            for _ in range(30):
                items.insert(chance.randint(0, len(items)), chance.randbytes(4).hex() * 8)
            values = {"items": items, "text": "ab" * 6000, "noise": random.Random(1).randbytes(300), "number": number}
            client.put("plain", values, metadata={"step": number}, labels={"user": "ada"}, ttl="36500d")
        client.once("plain", "done")(lambda key, order: {"refunded": order})("A-17")
        client.fork("plain", "fork")
        client.prune("plain", keep_last=2)
        client.put("deleted", {"gone": True})
        client.delete("deleted")
        approval(saver).invoke({"messages": [("user", "My parcel never came")]}, PAUSED)
    for number in "12":
        checkpoint = {"id": number, "delta_keys": ["log"], "run_id": "run"}
        writes = [{"checkpoint_id": number, "writes": [{"key": "log", "value": {"json": number}}]}]
        call(address, "Put", {"thread_id": "released", "checkpoint": checkpoint, "writes": writes, "follow_head": True})
    call(address, "Release", {"thread_id": "released"})
    call(address, "AcquireLease", {"thread_id": "released", "lease_id": "lease", "ttl": "3600s"})


def main():
    release = version("checkpointd")
    (RELEASES / release).mkdir(parents=True, exist_ok=True)
    for kind in kinds_under_test():
        with KINDS[kind]() as database:
            dump = dump_of(database, release)
            with ServerProcess(dump.url) as server:
                fill(server.address)
                answers = [[method, fields, call(server.address, method, fields)] for method, fields in QUESTIONS]
                server.stop()
            text = json.dumps({"store": dump.save(), "answers": answers})
        (RELEASES / release / f"{kind}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
