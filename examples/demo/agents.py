"""Two agents that follow a script where a real one would call a model, so they need no API key."""

import operator
import random
import re
import time
import uuid
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

ORDERS = {
    "A-1042": {"item": "espresso grinder", "amount": 189.0, "state": "delivered"},
    "A-1024": {"item": "wool blanket", "amount": 74.5, "state": "delivered"},
    "B-2210": {"item": "trail shoes", "amount": 129.0, "state": "delivered"},
    "B-2377": {"item": "desk lamp", "amount": 58.0, "state": "in transit"},
    "C-3051": {"item": "standing desk", "amount": 640.0, "state": "delivered"},
}
APPROVAL_FROM = 100


class Support(MessagesState):
    customer: dict
    order_id: str
    policy: str
    refund: dict


class Research(MessagesState):
    notes: Annotated[list, operator.add]
    draft: str
    revisions: int


def _call(tool, **arguments):
    return AIMessage("", tool_calls=[{"id": f"call-{uuid.uuid4().hex[:8]}", "name": tool, "args": arguments}])


def _wait(pace, seconds):
    time.sleep(pace * seconds * random.uniform(0.7, 1.3))


def support_agent(saver, store, pace=1.0):
    """It has two faults to find: `match_order` picks the wrong order for one customer, whose receipt then bounces."""

    def triage(state):
        _wait(pace, 0.2)
        named = re.search(r"[A-C]-\d{4}", state["messages"][-1].text)
        return {"order_id": named[0] if named else state.get("order_id", "")}

    def load_customer(_, config):
        _wait(pace, 0.1)
        return {"customer": store.get(("customers", config["configurable"]["customer_id"]), "profile").value}

    def load_policy(_):
        _wait(pace, 0.1)
        return {"policy": f"Refund within 30 days. From ${APPROVAL_FROM}, a person approves."}

    def match_order(state):
        _wait(pace, 0.1)
        # The fault: it takes two ids with the same digits for one order.
        return {"order_id": min(one for one in ORDERS if sorted(one) == sorted(state["order_id"]))}

    def agent(state):
        _wait(pace, 0.5)
        last, order = state["messages"][-1], ORDERS[state["order_id"]]
        asked = next(one.text for one in reversed(state["messages"]) if one.type == "human")
        if last.type != "tool":
            reply = _call("get_order", order_id=state["order_id"])
        elif "refund" not in asked:
            reply = AIMessage(f"Your {order['item']} is {order['state']}. I have emailed you the tracking link.")
        elif last.name == "get_order":
            reply = _call("issue_refund", order_id=state["order_id"], amount=order["amount"])
        else:
            reply = AIMessage(f"{last.text} Is there anything else I can help with?")
        return {"messages": [reply]}

    def route(state):
        calls = state["messages"][-1].tool_calls
        if calls:
            return "refund" if calls[0]["name"] == "issue_refund" else "tools"
        return "send_receipt" if state.get("refund", {}).get("paid") else END

    def tools(state):
        _wait(pace, 0.2)
        (call,) = state["messages"][-1].tool_calls
        order = ORDERS[call["args"]["order_id"]]
        text = f"{order['item']}, ${order['amount']:.2f}, {order['state']}"
        return {"messages": [ToolMessage(text, tool_call_id=call["id"], name=call["name"])]}

    def review(state):
        arguments = state["messages"][-1].tool_calls[0]["args"]
        if arguments["amount"] < APPROVAL_FROM:
            return {"refund": arguments | {"approved": True}}
        action = {"name": "issue_refund", "args": arguments, "description": state["policy"]}
        config = {"action_name": "issue_refund", "allowed_decisions": ["approve", "edit", "reject"]}
        (decision,) = interrupt({"action_requests": [action], "review_configs": [config]})["decisions"]
        arguments = decision["edited_action"]["args"] if decision["type"] == "edit" else arguments
        return {"refund": arguments | {"approved": decision["type"] != "reject", "reason": decision.get("message", "")}}

    def settle(state):
        _wait(pace, 0.3)
        refund, (call,) = state["refund"], state["messages"][-1].tool_calls
        paid = f"I have refunded ${float(refund['amount']):.2f} for order {refund['order_id']}."
        text = paid if refund["approved"] else f"I cannot refund this order. {refund['reason']}".strip()
        result = ToolMessage(text, tool_call_id=call["id"], name=call["name"])
        return {"refund": refund | {"paid": refund["approved"]}, "messages": [result]}

    def send_receipt(state):
        _wait(pace, 0.1)
        if state["refund"]["order_id"] not in state["customer"]["orders"]:
            raise LookupError(f"order {state['refund']['order_id']} does not belong to {state['customer']['name']}")

    refund = StateGraph(Support).add_sequence([review, settle]).add_edge(START, "review").add_edge("settle", END)
    graph = StateGraph(Support)
    for node in (triage, load_customer, load_policy, match_order, agent, tools, send_receipt):
        graph.add_node(node)
    graph.add_node("refund", refund.compile())
    graph.add_edge(START, "triage").add_edge("triage", "load_customer").add_edge("triage", "load_policy")
    graph.add_edge(["load_customer", "load_policy"], "match_order").add_edge("match_order", "agent")
    graph.add_conditional_edges("agent", route, ["tools", "refund", "send_receipt", END])
    graph.add_edge("tools", "agent").add_edge("refund", "agent").add_edge("send_receipt", END)
    saver.describe(compiled := graph.compile(checkpointer=saver))
    return compiled


class Source(TypedDict):
    name: str


def research_agent(saver, pace=1.0):
    def plan(_):
        _wait(pace, 0.3)
        return {"messages": [AIMessage("I will read three sources, and then write a brief.")], "revisions": 0}

    def read(source: Source):
        _wait(pace, 0.4)
        return {"notes": [f"{source['name']}: most returns are about size, and few about faults"]}

    def write(state):
        _wait(pace, 0.5)
        advice = ["Add a size guide.", "Show the size guide beside the price.", "Ask buyers how the size fitted."]
        lines = ["# Why shoes come back", "", *state["notes"], "", *advice[: state["revisions"] + 1]]
        return {"draft": "\n".join(lines), "revisions": state["revisions"] + 1}

    def critique(state):
        _wait(pace, 0.2)
        return {"messages": [AIMessage(f"Draft {state['revisions']} is written, and checked against the notes.")]}

    def publish(_):
        audience = interrupt("The brief is ready. Who should get it?")
        return {"messages": [AIMessage(f"I have sent the brief to {audience}.")]}

    sources = ["Support tickets", "Reviews", "Warehouse log"]
    graph = StateGraph(Research).add_node(plan).add_sequence([read, write, critique]).add_node(publish)
    graph.add_edge(START, "plan").add_edge("publish", END)
    graph.add_conditional_edges("plan", lambda _: [Send("read", {"name": name}) for name in sources], ["read"])
    graph.add_conditional_edges(
        "critique", lambda s: "write" if s["revisions"] < 3 else "publish", ["write", "publish"]
    )
    saver.describe(compiled := graph.compile(checkpointer=saver))
    return compiled
