"""What the tests of moving memories share."""

from checkpointd import Client
from checkpointd import _memory as memory
from checkpointd._transport import drivers
from checkpointd._v1 import memory_pb2 as pb
from tests.cli.command import ask


def embed(texts):
    return [[text.count("tea") / 3, text.count("window") / 7, 0.1] for text in texts]


FIELDS = ["text", "notes[*]"]
INDEX = {"dims": 3, "embed": embed, "fields": FIELDS}


def put(address, labels, key, value, **fields):
    """Writes what a client in another language could."""
    with Client(address) as client:
        write = pb.ItemWrite(put=pb.Item(namespace=labels, key=key, value=value, **fields))
        drivers.run(memory.write(client._session.connection, [write]))


def everything(address):
    """(labels, key) -> the item, without its revision."""
    found = {}
    with Client(address) as client:
        for row in ask(address, "memory", "namespaces"):
            for item in drivers.iterate(memory.list_items(client._session.connection, row["namespace"])):
                item.ClearField("revision")
                found[tuple(item.namespace), item.key] = item
    return dict(sorted(found.items()))


def outcomes(address, *arguments, code=0):
    return {name: fact for name, fact in ask(address, *arguments, code=code)["memories"].items() if fact}
