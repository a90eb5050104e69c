"""A user's own serializer sees every state value and write."""

import random
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from benchmarks import workloads
from checkpointd import Client
from checkpointd.langgraph import RemoteSaver
from tests.saver.graphs import put, thread
from tests.saver.random_graphs import CHANNELS
from tests.support.servers import ServerProcess

PLACES = ["input", "message", "send", "question", "answer", "note", "error"]


def encrypted(key=b"k" * 16):
    return EncryptedSerializer.from_pycryptodome_aes(key=key)


def secrets(name):
    return {place: random.Random(name + place).randbytes(12).hex() for place in PLACES}


def tell_secrets(saver, name, channel):
    words = secrets(name)

    def ask(sent):
        answer = interrupt(words["question"])
        return {"messages": [AIMessage(words["message"] + sent + answer)] * 5, "note": words["note"]}

    def fail(_):
        raise ValueError(words["error"])

    builder = StateGraph(TypedDict("State", {"messages": Annotated[list, CHANNELS[channel]()], "note": str}))
    builder.add_sequence([ask, fail]).add_conditional_edges(START, lambda _: [Send("ask", words["send"])])
    graph = builder.compile(checkpointer=saver)
    for _ in range(3):  # past a snapshot of the delta channel
        graph.invoke({"messages": [("user", words["input"])], "note": words["input"]}, thread(name))
        with pytest.raises(ValueError, match=words["error"]):
            graph.invoke(Command(resume=words["answer"]), thread(name))
    assert graph.get_state(thread(name)).values["note"] == words["note"]


def test_encrypted_text_is_nowhere_in_the_database(tmp_path):
    with ServerProcess(f"sqlite:///{tmp_path}/store.db") as server, Client(server.address) as client:
        with RemoteSaver(server.address) as plain, RemoteSaver(server.address, serde=encrypted()) as sealing:
            tell_secrets(plain, "plain", "reducer")
            for channel in CHANNELS:
                tell_secrets(sealing, channel, channel)
        # The server compresses, which could hide plain text from a search of its files.
        served = {name: repr(list(client.list(name))) for name in ("plain", *CHANNELS)}
    files = b"".join(path.read_bytes() for path in tmp_path.iterdir())

    assert any(word.encode() in files for word in secrets("plain").values())
    assert all(word in served["plain"] for word in secrets("plain").values())
    for name in CHANNELS:
        assert [place for place, word in secrets(name).items() if word in served[name] or word.encode() in files] == []


async def test_encrypted_items_are_stored_once_also_by_a_new_saver(new_saver, client, thread_id):
    sizes = []
    for first_turn in range(0, 24, 4):
        messages = await workloads.chat(new_saver(serde=encrypted()), thread_id, 4, first_turn)
        sizes.append(client.get_thread(thread_id).size_bytes)

    assert len(messages) == 96
    assert sizes[-1] - sizes[-2] < 1.2 * sizes[0]


def test_a_wrong_key_is_an_error(new_saver, config):
    put(new_saver(serde=encrypted()), config, {"note": "hush"})

    with pytest.raises(ValueError, match="MAC"):
        new_saver(serde=encrypted(b"w" * 16)).get_tuple(config)
