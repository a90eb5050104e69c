"""A chat service that streams. A double click on Send runs once, and a closed tab blocks nothing.

pip install 'checkpointd[langgraph,server]' fastapi uvicorn
checkpointd serve &
uvicorn --app-dir examples streaming_service:app &
curl -N localhost:8000/threads/T1/messages --json '{"id": "m1", "text": "My parcel never came"}'
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import StreamWriter
from pydantic import BaseModel

from checkpointd import LeaseHeldError
from checkpointd.langgraph import RemoteSaver

saver = RemoteSaver()
app = FastAPI()
tickets: dict[str, int] = {}


async def open_ticket(idempotency_key: str, text: str) -> int:
    """Stands for a help desk that opens one ticket for each idempotency key, so it is safe to ask again."""
    return tickets.setdefault(idempotency_key, len(tickets) + 1)


async def think() -> None:
    """Stands for a model, between two words."""
    await asyncio.sleep(0.2)


async def reply(state: MessagesState, config: RunnableConfig, writer: StreamWriter) -> MessagesState:
    question = state["messages"][-1]
    ticket = await saver.once(config, f"ticket:{question.id}", on_unknown=open_ticket)(open_ticket)(question.text)
    answer = f"I have opened ticket {ticket} for you."
    for word in answer.split():
        writer(word)
        await think()
    return {"messages": [AIMessage(answer, id=f"reply:{question.id}")]}


graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(checkpointer=saver)


class Message(BaseModel):
    id: str
    """Made by the page, and the same for each click on one Send."""
    text: str


async def held_thread(thread_id: str) -> AsyncIterator[RunnableConfig]:
    """FastAPI enters this before the response begins, and leaves it when the stream ends or the tab closes."""
    config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    try:
        async with saver.lease(config):
            yield config
    except LeaseHeldError:
        raise HTTPException(409, "This conversation is being answered.") from None


@app.post("/threads/{thread_id}/messages")
async def send(message: Message, config: Annotated[RunnableConfig, Depends(held_thread)]) -> StreamingResponse:
    earlier = (await graph.aget_state(config)).values.get("messages", [])
    if any(one.id == f"reply:{message.id}" for one in earlier):
        raise HTTPException(409, "This message has been answered.")

    async def events() -> AsyncIterator[str]:
        question: MessagesState = {"messages": [HumanMessage(message.text, id=message.id)]}
        async for word in graph.astream(question, config, stream_mode="custom"):
            yield f"data: {word}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")
