"""A chat service that streams. A double click on Send runs once, and a closed tab blocks nothing.

It has a sidebar, undo, and an inbox in which staff approve refunds, all without a second database.

pip install 'checkpointd[langgraph,server]' fastapi 'uvicorn>=0.32.1'  # some earlier ones do not notice a closed tab
checkpointd serve &
uvicorn --app-dir examples streaming_service:app &
curl -N localhost:8000/threads/T1/messages --json '{"id": "m1", "text": "My parcel never came"}'
curl -N localhost:8000/threads/T1/messages --json '{"id": "m2", "text": "I want a refund"}'
curl localhost:8000/threads
curl localhost:8000/inbox -H 'X-User: staff'
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import JSONResponse, StreamingResponse
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, StreamWriter, interrupt
from pydantic import BaseModel

from checkpointd import AsyncClient, ConflictError, InvalidArgumentError, LeaseHeldError, NotFoundError, Thread
from checkpointd.langgraph import RemoteSaver

PAGE = 20
OURS = {"app": "chat"}  # Other graphs can share the server.

client = AsyncClient()
saver = RemoteSaver(fixed_labels=["app", "user_id", "title"])  # Each keeps the value that the first run gave it.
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
    if "refund" in question.text.lower():
        answer += " Your refund is approved." if interrupt(question.text) else " Your refund is declined."
    for word in answer.split():
        writer(word)
        await think()
    return {"messages": [AIMessage(answer, id=f"reply:{question.id}")]}


graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(checkpointer=saver)


async def resume(thread_id: str) -> None:
    """Every process hears of an answer. Each looks again once it has the lease, so only one of them acts.

    If the run fails or its process dies, the thread is "failed" or "unfinished", and `ainvoke(None)` continues it.
    """
    config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    try:
        async with saver.lease(config, wait=60):
            if answers := {one.id: one.answer.value for one in await client.interrupts(thread_id) if one.answer}:
                await graph.ainvoke(Command(resume=answers), config)
    except Exception:
        logging.exception("Could not resume %r", thread_id)


async def worker() -> None:
    """A watch starts with the threads that match now, so it also finds answers that came while no worker ran."""
    async with asyncio.TaskGroup() as resuming:
        async for row in client.watch_threads(labels=OURS, status="interrupted"):
            if row.answered_at:
                resuming.create_task(resume(row.id))


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with client, asyncio.TaskGroup() as tasks:
        working = tasks.create_task(worker())
        yield
        working.cancel()


app = FastAPI(lifespan=lifespan)
STATUS_CODES = {InvalidArgumentError: 400, NotFoundError: 404, ConflictError: 409, LeaseHeldError: 409}
for kind, code in STATUS_CODES.items():
    app.add_exception_handler(kind, lambda _, error, code=code: JSONResponse({"detail": str(error)}, code))


async def signed_in(x_user: Annotated[str, Header(min_length=1)] = "guest") -> str:
    """Stands for your login. As it is, anyone can claim to be anyone."""
    return x_user


User = Annotated[str, Depends(signed_in)]


async def staff(user: User) -> str:
    if user != "staff":
        raise HTTPException(403, "Only staff can use the inbox.")
    return user


async def check_owner(thread_id: str, user: str) -> None:
    row = await client.get_thread(thread_id)
    if row and row.labels.get("user_id") != user:
        raise HTTPException(404, "There is no such conversation.")


async def held_thread(thread_id: str, user: User) -> AsyncIterator[RunnableConfig]:
    """FastAPI enters this before the response begins, and leaves it when the stream ends or the tab closes."""
    config: RunnableConfig = {"configurable": {"thread_id": thread_id, "user_id": user, **OURS}}
    try:
        async with saver.lease(config):
            await check_owner(thread_id, user)
            yield config
    except LeaseHeldError:
        raise HTTPException(409, "This conversation is being answered.") from None


class Message(BaseModel):
    id: str
    """Made by the page, and the same for each click on one Send."""
    text: str


@app.post("/threads/{thread_id}/messages")
async def send(message: Message, config: Annotated[RunnableConfig, Depends(held_thread)]) -> StreamingResponse:
    state = await graph.aget_state(config)
    if any(one.id == f"reply:{message.id}" for one in state.values.get("messages", [])):
        raise HTTPException(409, "This message has been answered.")
    if state.interrupts:  # A new message would drop the question.
        raise HTTPException(409, "This conversation waits for our staff.")
    config["configurable"]["title"] = message.text[:40]

    async def events() -> AsyncIterator[str]:
        question: MessagesState = {"messages": [HumanMessage(message.text, id=message.id)]}
        async for word in graph.astream(question, config, stream_mode="custom"):
            yield f"data: {word}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


def summary(row: Thread) -> dict[str, Any]:
    """A revision goes out as text, because it can be too large for a JavaScript number."""
    title, revision = row.labels.get("title"), str(row.revision)
    return {"id": row.id, "title": title, "last_message": row.preview, "status": row.status, "revision": revision}


async def page(after: str | None, **conditions: Any) -> dict[str, Any]:
    rows = [row async for row in client.list_threads(**conditions, after=after, limit=PAGE + 1)]
    return {"threads": list(map(summary, rows[:PAGE])), "after": rows[PAGE - 1].cursor if rows[PAGE:] else None}


@app.get("/threads")
async def sidebar(user: User, after: str | None = None) -> dict[str, Any]:
    return await page(after, labels={**OURS, "user_id": user})


class Shown(BaseModel):
    revision: int
    """The one that the page showed, so that a second click or a stale tab changes nothing."""


@app.post("/threads/{thread_id}/undo")
async def undo(thread_id: str, shown: Shown, user: User) -> dict[str, Any]:
    await check_owner(thread_id, user)
    row = await client.undo(thread_id, expected_revision=shown.revision)
    while row.next:  # A turn that waited for an approval took more than one run.
        row = await client.undo(thread_id, expected_revision=row.revision)
    return summary(row)


@app.get("/inbox", dependencies=[Depends(staff)])
async def inbox(after: str | None = None) -> dict[str, Any]:
    found = await page(after, labels=OURS, status="interrupted")
    for thread in found["threads"]:
        questions = await client.interrupts(thread["id"])
        thread["questions"] = [{"id": one.id, "text": one.value} for one in questions if not one.answer]
    return found


class Decision(Shown):
    approved: bool


@app.post("/inbox/{thread_id}/{question_id}", status_code=204)
async def decide(thread_id: str, question_id: str, decision: Decision, user: Annotated[str, Depends(staff)]) -> None:
    await client.answer(thread_id, question_id, decision.approved, decision.revision, by=user)
