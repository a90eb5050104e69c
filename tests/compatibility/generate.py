"""`make fixtures`: stores a little of everything with this release, and saves it with the answers that it gave."""

import gzip
import json
import random
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

import grpc
from google.protobuf import json_format
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from checkpointd import Client
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1 import memory_pb2
from checkpointd.langgraph import RemoteSaver, RemoteStore
from tests.compatibility.dumps import dump_of
from tests.support.databases import KINDS, kinds_under_test
from tests.support.servers import CHECKPOINTD, ServerProcess

RELEASES = Path(__file__).with_name("releases")
PAUSED = {"configurable": {"thread_id": "paused"}}
THREADS = ["plain", "fork", "paused", "released", "deleted", "steered", "marked", "held", "edited"]
STEERED = {"configurable": {"thread_id": "steered", "user": "bea"}}
INDEX = {"dims": 2, "embed": lambda texts: [[text.count("tea"), 1.0] for text in texts], "fields": ["text"]}
EXACT = {"path": Path("a"), "keys": {(1, 2): 3}}
QUESTIONS = [
    ("ListThreads", {}),
    ("ListThreads", {"labels": {"user": "ada"}}),
    ("ListThreads", {"status": "STATUS_INTERRUPTED"}),
    ("ListThreads", {"run_id": "run"}),
    *((method, {"thread_id": thread}) for thread in THREADS for method in ("Get", "List")),
    ("List", {"thread_id": "released", "generation": -1}),
    ("ListDeltas", {"thread_id": "released", "generation": -1, "keys": ["log"]}),
    ("ListThreads", {"thread_id": "steered", "with_interrupts": True, "with_graph": True}),
    ("ListThreads", {"next": "inner"}),
    ("ListDeltas", {"thread_id": "marked", "keys": ["a", "b"]}),
    ("ListItems", {"namespace": ["users", "bea"]}),
    ("ListNamespaces", {}),
]


def approval(saver):
    """Old fixtures are paused in this graph, so its node names must stay."""

    def ask(state):
        return {"messages": [AIMessage(interrupt("Refund?"))]}

    inner = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    return StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile(checkpointer=saver)


def call(address, method, fields):
    module = pb if hasattr(pb, f"{method}Request") else memory_pb2
    (service,) = module.DESCRIPTOR.services_by_name.values()
    request = json_format.ParseDict(fields, getattr(module, f"{method}Request")())
    with grpc.insecure_channel(address) as channel:
        data = channel.unary_unary(f"/{service.full_name}/{method}")(request.SerializeToString(), timeout=120)
    return json_format.MessageToDict(getattr(module, f"{method}Response").FromString(data))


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


def fill_format_2(address):
    with Client(address) as client, RemoteSaver(address, fixed_labels=["user"]) as saver:
        saver.describe(graph := approval(saver))
        graph.invoke({"messages": [("user", "First")]}, STEERED)
        client.tag("steered", "first")
        saver.undo(STEERED)
        graph.invoke({"messages": [("user", "Second")]}, STEERED)
        client.answer("steered", client.interrupts("steered")[0].id, "Approved")
        client.restore("edited", client.put("edited", {"n": 1}).id, {"n": 2}, next=["review"])
        client.put("held", EXACT)
        client.hold("held", reason="case 77")
        for number in range(6):  # Two keys whose snapshots never meet leave checkpoints that are marked as pruned.
            whole, delta = "ab" if number % 2 else "ba"
            checkpoint = {"id": str(number), "values": {whole: {"json": str(number)}}, "delta_keys": [delta]}
            call(address, "Put", {"thread_id": "marked", "checkpoint": checkpoint, "follow_head": True})
        assert client.prune("marked", keep_last=1) == 5
    with RemoteStore(address, index=INDEX) as store:
        store.put(("users", "bea"), "drink", {"text": "tea"}, ttl=50_000_000)
        store.put(("users", "bea"), "seat", {"text": "window"})


def save(kind, release, name, keys=None):
    with KINDS[kind]() as database:
        dump = dump_of(database, release)
        with ServerProcess(dump.url, *(["--keys", keys] if keys else [])) as server:
            fill(server.address)
            fill_format_2(server.address)
            answers = [[method, fields, call(server.address, method, fields)] for method, fields in QUESTIONS]
            server.stop()
        fixture = {"store": dump.save(), "answers": answers} | ({"keys": keys.read_text()} if keys else {})
    (RELEASES / release / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(fixture).encode(), mtime=0))


def main():
    release = version("checkpointd")
    (RELEASES / release).mkdir(parents=True, exist_ok=True)
    for kind in kinds_under_test():
        save(kind, release, kind)
    with tempfile.TemporaryDirectory() as folder:  # Encryption is the same on every store.
        subprocess.run([CHECKPOINTD, "key", "--keys", keys := Path(folder, "keys")], check=True)
        save("sqlite", release, "encrypted", keys)


if __name__ == "__main__":
    main()
