"""A program that approves refunds, each in a process of its own.

It reads one line of JSON for each approval, which may name a point at which to be killed.
"""

import json
import os
import signal
import sys
from typing import TypedDict
from urllib.request import ProxyHandler, build_opener

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from checkpointd import LeaseHeldError
from checkpointd.langgraph import RemoteSaver


class State(TypedDict):
    order: str
    refund: str


def build(saver, service, reach=lambda point: None):
    def call(key, body=None):
        with build_opener(ProxyHandler({})).open(f"{service}/{key}", body) as response:
            return response.read().decode()

    def send(key, order):
        reach("before the call")
        refund = call(key, order.encode())
        reach("after the call")
        return refund

    def ask_or_send(key, order):
        return call(key) or send(key, order)

    def pay(state, config):
        interrupt("Approve?")
        refund = saver.once(config, f"refund:{state['order']}", on_unknown=ask_or_send)(send)(state["order"])
        reach("after the receipt")
        return {"refund": refund}

    return StateGraph(State).add_node(pay).add_edge(START, "pay").compile(checkpointer=saver)


def approve(saver, service, thread, die="", wait=0):
    graph = build(saver, service, lambda point: point == die and os.kill(os.getpid(), signal.SIGKILL))
    config = {"configurable": {"thread_id": thread}}
    try:
        with saver.lease(config, ttl=2 if die else 60, wait=wait):
            return graph.invoke(Command(resume=True), config)["refund"]
    except LeaseHeldError:
        return "busy"


if __name__ == "__main__":
    # Importing LangGraph takes seconds, so each approval is a fork of this process, which never connects.
    print("ready", flush=True)
    for line in sys.stdin:
        if not (child := os.fork()):
            order = json.loads(line)
            print(approve(RemoteSaver(order.pop("address")), **order), flush=True)
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print(f"exit {status}", flush=True)
