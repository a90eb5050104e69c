"""A user's program, written against 0.1.0. Every release must run it, and go on from what another has stored.

application.py begin ADDRESS NAME           leaves threads whose ids start with NAME
application.py finish ADDRESS NAME          checks them, and goes on with them
application.py work ADDRESS,ADDRESS NAME    competes for shared threads, and prints what was acknowledged
"""

import asyncio
import json
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from checkpointd import Client, ConflictError, LeaseHeldError
from checkpointd.langgraph import Cleanup, RemoteSaver

VALUES = {"large": random.Random(0).randbytes(5 << 20), "when": datetime(2026, 1, 1, tzinfo=UTC), "sum": Decimal("1.5")}
SHARED = ["shared-1", "shared-2", "shared-3"]
WORKERS, ROUNDS = 3, 12


def extend(items, writes):
    return [*items, *(item for write in writes for item in write)]


class State(MessagesState):
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=7)]


def chat(saver):
    def ask(state):
        text = state["messages"][-1].text
        return {"messages": [("ai", interrupt("Refund?") if text == "refund" else text.upper())]}

    inner = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    return StateGraph(State).add_node("inner", inner).add_edge(START, "inner").compile(checkpointer=saver)


def thread(thread_id):
    return {"configurable": {"thread_id": thread_id, "user": thread_id.partition("/")[0]}}


def turn(text):
    return {"messages": [("user", text)], "log": [text]}


def refused(error, action):
    try:
        action()
    except error:
        return True
    return False


def begin(address, name):
    with Client(address) as client, RemoteSaver(address, labels=["user"]) as saver:
        for text in ("one", "two", "refund"):
            chat(saver).invoke(turn(text), thread(f"{name}/chat"))
        for number in range(3):
            client.put(f"{name}/plain", VALUES | {"number": number}, labels={"user": name}, ttl="30d")
        client.once(f"{name}/plain", "charge")(lambda key, order: {"charged": order})("A-17")
        client.fork(f"{name}/plain", f"{name}/fork")


def finish(address, name):
    with Client(address) as client, RemoteSaver(address, labels=["user"]) as saver:
        _finish_the_chat(address, saver, name)
        latest = client.get(f"{name}/fork")
        assert latest.values == VALUES | {"number": 2}
        client.put(f"{name}/fork", {"number": 3}, expected_revision=latest.revision)
        assert refused(ConflictError, lambda: client.put(f"{name}/fork", {}, expected_revision=latest.revision))
        assert client.once(f"{name}/fork", "charge")(lambda key, order: None)("A-17") == {"charged": "A-17"}
        assert client.prune(f"{name}/plain", keep_last=1) == 2
        with client.lease(f"{name}/plain"), Client(address) as other:
            assert refused(LeaseHeldError, lambda: other.put(f"{name}/plain", {}))

        command = Path(sys.executable).with_name("checkpointd")
        with tempfile.TemporaryDirectory() as folder:
            archive = [f"{folder}/threads.ckpt", "--address", address]
            subprocess.run([command, "export", *archive, "--label", f"user={name}"], check=True)
            assert client.delete_threads(labels={"user": name}) == 4
            subprocess.run([command, "import", *archive], check=True)
        assert client.get(f"{name}/plain").values == VALUES | {"number": 2}
        assert chat(saver).get_state(thread(f"{name}/chat")).values["log"] == ["one", "two", "refund", "edited"]


def _finish_the_chat(address, saver, name):
    graph, config = chat(saver), thread(f"{name}/chat")
    shown = graph.get_state(config)
    assert [one.value for one in shown.interrupts] == ["Refund?"]
    state = asyncio.run(graph.ainvoke(Command(resume="yes"), saver.expect(shown.config)))
    assert [message.text for message in state["messages"]] == ["one", "ONE", "two", "TWO", "refund", "yes"]
    assert refused(ConflictError, lambda: graph.invoke(Command(resume="again"), saver.expect(shown.config)))
    graph.update_state(saver.expect(graph.get_state(config).config), {"log": ["edited"]})

    saver.fork(graph.get_state(config).config, f"{name}/branch")
    graph.invoke(turn("undone"), config)
    saver.delete_for_runs([graph.get_state(config).metadata["run_id"]])
    assert graph.invoke(turn("other"), thread(f"{name}/branch"))["log"] == ["one", "two", "refund", "edited", "other"]
    with RemoteSaver(address, cleanup=Cleanup(on_finish="clear")) as clearing:
        chat(clearing).invoke(turn("gone"), thread(f"{name}/cleared"))
    assert graph.get_state(thread(f"{name}/cleared")).values == {}


def work(addresses, name):
    def worker(number):
        chance, turns, puts = random.Random(f"{name}{number}"), [], []
        clients = [(Client(address), chat(RemoteSaver(address))) for address in addresses.split(",")]
        while len(turns) < ROUNDS or len(puts) < ROUNDS:
            (client, graph), shared = chance.choice(clients), chance.choice(SHARED)
            item = f"{name}-{number}-{chance.getrandbits(32)}"
            with suppress(ConflictError):
                latest = client.get(f"{shared}/plain")
                items = [*latest.values["items"], item] if latest else [item]
                client.put(f"{shared}/plain", {"items": items}, expected_revision=latest.revision if latest else 0)
                puts.append([shared, item])
            with suppress(ConflictError):
                config = thread(f"{shared}/chat")
                if chance.random() < 0.3 and (shown := graph.get_state(config)).values:
                    config = graph.checkpointer.expect(shown.config)
                graph.invoke(turn(item), config)
                turns.append([shared, item])
        return {"turns": turns, "puts": puts}

    with ThreadPoolExecutor(WORKERS) as pool:
        print(json.dumps(list(pool.map(worker, range(WORKERS)))))


if __name__ == "__main__":
    {"begin": begin, "finish": finish, "work": work}[sys.argv[1]](*sys.argv[2:])
