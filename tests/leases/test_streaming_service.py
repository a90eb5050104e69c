"""The FastAPI example, behind a real uvicorn."""

import asyncio
import importlib
import sys
from functools import partial

import httpx
import pytest
import uvicorn

MESSAGE = {"id": "m1", "text": "My parcel never came"}


@pytest.fixture
async def service(sqlite_server, thread_id, monkeypatch):
    monkeypatch.setenv("CHECKPOINTD_ADDRESS", sqlite_server.address)
    monkeypatch.delitem(sys.modules, "examples.streaming_service", raising=False)
    service = importlib.import_module("examples.streaming_service")
    service.may_go_on = asyncio.Event()
    service.think = service.may_go_on.wait
    lease = service.saver.lease
    service.saver.lease = partial(lease, ttl="1h")  # so that only giving it back frees the thread
    web = uvicorn.Server(uvicorn.Config(service.app, port=0, log_level="error"))
    serving = asyncio.create_task(web.serve())
    while not web.started:
        assert not serving.done()
        await asyncio.sleep(0.01)
    site, service.url = (
        f"http://127.0.0.1:{web.servers[0].sockets[0].getsockname()[1]}",
        f"/threads/{thread_id}/messages",
    )
    async with httpx.AsyncClient(base_url=site, timeout=120, trust_env=False) as service.browser:
        yield service
    service.may_go_on.set()
    web.should_exit = True
    await serving
    service.saver.close()


async def send_when_free(service, message=MESSAGE):
    async with asyncio.timeout(60):
        while "being answered" in (response := await service.browser.post(service.url, json=message)).text:
            await asyncio.sleep(0.02)
    return response


async def conversation(service, thread_id):
    state = await service.graph.aget_state({"configurable": {"thread_id": thread_id}})
    return [message.text for message in state.values["messages"]]


async def test_a_double_click_runs_once(service, thread_id):
    browser = service.browser
    clicks = (browser.send(browser.build_request("POST", service.url, json=MESSAGE), stream=True) for _ in range(2))
    responses = await asyncio.gather(*clicks)
    assert sorted(response.status_code for response in responses) == [200, 409]
    service.may_go_on.set()
    assert any(b"data: ticket" in body for body in [await response.aread() for response in responses])
    assert "has been answered" in (await send_when_free(service)).text
    assert await conversation(service, thread_id) == [MESSAGE["text"], "I have opened ticket 1 for you."]


async def test_a_closed_tab_blocks_nothing_and_repeats_no_effect(service, thread_id):
    async with service.browser.stream("POST", service.url, json=MESSAGE) as response:
        assert await anext(response.aiter_lines()) == "data: I"
    service.think = lambda: asyncio.sleep(0)
    assert (await send_when_free(service)).status_code == 200
    assert len(service.tickets) == 1
    assert await conversation(service, thread_id) == [MESSAGE["text"], "I have opened ticket 1 for you."]


async def test_the_sidebar_pages_through_a_users_own_conversations(service, thread_id):
    service.may_go_on.set()
    browser, names = service.browser, [f"{thread_id}-{number}" for number in range(21)]
    browser.headers["X-User"] = thread_id
    for name in names:
        await browser.post(f"/threads/{name}/messages", json={"id": "m1", "text": name[-20:]})
    first = (await browser.get("/threads")).json()
    second = (await browser.get("/threads", params={"after": first["after"]})).json()
    assert (len(first["threads"]), second["after"]) == (20, None)
    rows = first["threads"] + second["threads"]
    assert [(row["id"], row["title"]) for row in rows] == [(name, name[-20:]) for name in reversed(names)]
    assert rows[-1]["last_message"] == "I have opened ticket 1 for you."

    browser.headers["X-User"] = f"not {thread_id}"
    assert (await browser.get("/threads")).json()["threads"] == []
    assert (await browser.get("/threads", params={"after": first["after"]})).status_code == 400
    assert (await browser.post(f"/threads/{names[0]}/messages", json=MESSAGE)).status_code == 404
    assert (await browser.post(f"/threads/{names[0]}/undo", json=rows[-1])).status_code == 404


@pytest.mark.parametrize("approved", [True, False])
async def test_an_answer_is_resumed_by_the_worker_and_undo_takes_the_whole_turn_back(service, thread_id, approved):
    service.may_go_on.set()
    browser, staff = service.browser, {"X-User": "staff"}
    browser.headers["X-User"] = thread_id
    await send_when_free(service)
    await send_when_free(service, {"id": "m2", "text": "A refund, please"})
    assert "waits for our staff" in (await send_when_free(service, {"id": "m3", "text": "Well?"})).text
    assert (await browser.get("/inbox")).status_code == 403
    [waiting] = (await browser.get("/inbox", headers=staff)).json()["threads"]
    [question] = waiting["questions"]
    assert (waiting["title"], question["text"]) == (MESSAGE["text"], "A refund, please")

    url, decision = f"/inbox/{thread_id}/{question['id']}", {"approved": approved, "revision": waiting["revision"]}
    clicks = await asyncio.gather(*(browser.post(url, json=decision, headers=staff) for _ in range(2)))
    assert sorted(click.status_code for click in clicks) == [204, 409]
    async with asyncio.timeout(60):
        async for row in service.client.watch(thread_id):
            if row.status == "finished":
                break
    assert "has been answered" in (await send_when_free(service)).text
    [shown] = (await browser.get("/threads")).json()["threads"]
    assert shown["last_message"].endswith("approved." if approved else "declined.")
    assert len(service.tickets) == 2

    async with service.client.lease(thread_id, wait=60):  # The last request gives its lease back after its response.
        pass
    undos = [await browser.post(f"/threads/{thread_id}/undo", json=shown) for _ in range(2)]
    assert [undo.status_code for undo in undos] == [200, 409]
    assert await conversation(service, thread_id) == [MESSAGE["text"], "I have opened ticket 1 for you."]
