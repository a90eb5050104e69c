"""The FastAPI example, behind a real uvicorn."""

import asyncio
import importlib
import sys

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
    service.saver.lease = lambda config: lease(config, ttl="1h")  # so that only giving it back frees the thread
    web = uvicorn.Server(uvicorn.Config(service.app, port=0, log_level="error"))
    serving = asyncio.create_task(web.serve())
    while not web.started:
        assert not serving.done()
        await asyncio.sleep(0.01)
    service.url = f"http://127.0.0.1:{web.servers[0].sockets[0].getsockname()[1]}/threads/{thread_id}/messages"
    async with httpx.AsyncClient(timeout=120, trust_env=False) as service.browser:
        yield service
    service.may_go_on.set()
    web.should_exit = True
    await serving
    service.saver.close()


async def send_when_free(service):
    async with asyncio.timeout(60):
        while "being answered" in (response := await service.browser.post(service.url, json=MESSAGE)).text:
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
