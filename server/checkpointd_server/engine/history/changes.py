"""What a caller can change about a thread, beside its history: labels, retention and the graph."""

import hashlib

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.envelope import Codec
from checkpointd_server.engine.format.records import ThreadState
from checkpointd_server.engine.settings import MAX_LABELS
from checkpointd_server.engine.txn.transaction import Transaction
from checkpointd_server.errors import LimitExceededError
from checkpointd_server.stores.base import Record


def apply_changes(codec: Codec, state: ThreadState, changes: pb.ThreadChanges, *, by_run: bool = False) -> None:
    """It gives the state new containers, so it can be tried on a shallow copy."""
    if changes.fixed_labels:
        codec.require(2, "a fixed label")
        state.fixed_labels = sorted({*state.fixed_labels, *changes.fixed_labels})
    labels = {**changes.fixed_labels, **state.labels}
    for name, value in changes.labels.items():
        if not (by_run and name in state.fixed_labels):
            labels[name] = value
    if len(labels) > MAX_LABELS:
        raise LimitExceededError("labels of a thread", len(labels), MAX_LABELS, "labels")
    state.labels = labels
    if changes.retention.HasField("ttl"):
        state.ttl = changes.retention.ttl.ToMicroseconds()
    if changes.retention.HasField("keep_last"):
        state.keep_last = changes.retention.keep_last


def replace_graph(codec: Codec, state: ThreadState, graph: pb.Graph) -> list[Record]:
    """Gives the record to put, unless the graph is empty or the thread has it already."""
    data = graph.SerializeToString()
    if not data or (digest := hashlib.blake2b(data, digest_size=8).digest()) == state.graph_digest:
        return []
    state.graph_digest, key = digest, keys.graph(state.prefix)
    return [(key, codec.seal(key, data))]


async def read_graph(txn: Transaction, state: ThreadState) -> pb.Graph | None:
    key = keys.graph(state.prefix)
    sealed = (await txn.get([key])).get(key) if state.graph_digest else None
    return pb.Graph.FromString(txn.codec.unseal(key, sealed)) if sealed else None
