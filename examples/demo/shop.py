"""A shop's application: its customers talk to the agents, and it resumes a thread once a person has answered."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from langgraph.types import Command

from checkpointd import Client
from checkpointd.langgraph import RemoteSaver, RemoteStore
from examples.demo.agents import research_agent, support_agent

CUSTOMERS = {
    "c-17": {"name": "Maya", "plan": "plus", "orders": ["A-1042"]},
    "c-23": {"name": "Jonas", "plan": "basic", "orders": ["B-2210", "B-2377"]},
    "c-31": {"name": "Priya", "plan": "plus", "orders": ["C-3051"]},
    "c-48": {"name": "Tom", "plan": "basic", "orders": ["A-1024"]},
}
CHATS = {
    "ticket-4807": ("c-23", ["Where is my desk lamp? The order is B-2377."]),
    "ticket-4811": ("c-48", ["The blanket from A-1024 is the wrong colour. Can I have a refund?"]),
    "ticket-4815": ("c-17", ["My grinder from order A-1042 arrived cracked. Please refund it."]),
    "ticket-4818": ("c-23", ["The trail shoes from B-2210 are too small, so I would like a refund."]),
    "ticket-4821": ("c-31", ["Has order C-3051 been delivered?", "Found it, but one leg is bent. I want a refund."]),
}


class Shop:
    def __init__(self, address, pace=1.0):
        self.client, self.store = Client(address), RemoteStore(address)
        self.saver = RemoteSaver(address, fixed_labels=["customer_id", "agent"])
        self.agents = {
            "support": support_agent(self.saver, self.store, pace),
            "research": research_agent(self.saver, pace),
        }

    def run(self, thread_id, given, **labels):
        config = {"configurable": {"thread_id": thread_id, **labels}}
        with suppress(LookupError):  # The thread keeps the error, for the console to show.
            self.agents[labels["agent"]].invoke(given, config, durability="sync")

    def chat(self, thread_id, customer, texts):
        for text in texts:
            self.run(thread_id, {"messages": [("user", text)]}, agent="support", customer_id=customer)

    def open(self):
        for customer, profile in CUSTOMERS.items():
            self.store.put(("customers", customer), "profile", profile)
        self.store.put(("customers", "c-23"), "shoe size", {"kind": "fact", "text": "Takes 44, and 45 in trail shoes"})
        self.store.put(("customers", "c-17"), "contact", {"kind": "preference", "text": "Prefers email to calls"})
        with ThreadPoolExecutor() as pool:
            question = {"messages": [("user", "Why are so many shoes returned?")]}
            runs = [pool.submit(self.run, "brief-returns", question, agent="research")]
            runs += [pool.submit(self.chat, thread_id, *chat) for thread_id, chat in CHATS.items()]
            for run in runs:
                run.result()

    def resume(self, row):
        """Goes on with a thread whose questions are answered."""
        if answers := {one.id: one.answer.value for one in self.client.interrupts(row.id) if one.answer}:
            self.run(row.id, Command(resume=answers), **row.labels)

    def close(self):
        for one in (self.saver, self.store, self.client):
            one.close()
