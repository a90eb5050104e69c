"""The recipes of docs/recipes.md for Gunicorn and Celery, with each kind of worker."""

import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
from celery import Celery

from tests.support.daemons import Daemon
from tests.support.databases import redis_daemon
from tests.support.pages import recipe

AGENT = """
from langgraph.graph import START, MessagesState, StateGraph

builder = StateGraph(MessagesState).add_node("count", lambda state: {"messages": ("ai", str(len(state["messages"])))})
builder.add_edge(START, "count")
"""
CALL_AT_IMPORT = """
from checkpointd import Client

with Client("127.0.0.1:7733") as client:
    client.get("warm-up")
"""
PATIENCE = 90
full = pytest.mark.full


@contextmanager
def following(heading, module, flags, addresses, agent=AGENT):
    """Runs a recipe's command beside its file, on the test's own addresses."""
    (code,), (command,) = recipe(heading, "python"), recipe(heading, "sh")
    with closing(Daemon()) as daemon:

        def localized(text):
            for shown, real in {**addresses, "127.0.0.1:8000": daemon.address}.items():
                text = text.replace(shown, real)
            return text

        (daemon.folder / "agent.py").write_text(localized(agent))
        (daemon.folder / module).write_text(localized(code))
        name, *arguments = shlex.split(f"{localized(command)} {flags}")
        homes = [f"{variable}={daemon.folder}" for variable in ("HOME", "XDG_RUNTIME_DIR")]
        daemon.command = ["env", *homes, Path(sys.executable).with_name(name), *arguments]
        daemon.start(wait=name == "gunicorn")
        yield daemon


def post(gunicorn, thread_id):
    return httpx.post(f"http://{gunicorn.address}/{thread_id}", content="Hi", timeout=PATIENCE, trust_env=False)


@pytest.mark.parametrize("worker", ["gevent", pytest.param("sync", marks=full), pytest.param("gthread", marks=full)])
def test_gunicorn_serves_chats_at_once_and_stops_when_asked(sqlite_server, thread_id, worker):
    addresses = {"127.0.0.1:7733": sqlite_server.address}
    with following("Gunicorn", "web.py", f"--worker-class {worker}", addresses) as gunicorn:

        def chat(number):
            return [post(gunicorn, f"{thread_id}-{number}").text for _ in range(2)]

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(chat, range(8))) == [["1", "3"]] * 8
        gunicorn.process.terminate()
        assert gunicorn.process.wait(PATIENCE) == 0
        assert "SIGKILL" not in gunicorn.log


@pytest.mark.parametrize("worker", ["sync", pytest.param("gevent", marks=full)])
def test_gunicorn_says_what_to_change_after_a_call_at_import(sqlite_server, thread_id, worker):
    addresses = {"127.0.0.1:7733": sqlite_server.address}
    with following("Gunicorn", "web.py", f"--worker-class {worker}", addresses, AGENT + CALL_AT_IMPORT) as gunicorn:
        assert post(gunicorn, thread_id).status_code == 500
        assert "post_worker_init" in gunicorn.log


@contextmanager
def celery_worker(server, pool, agent=AGENT):
    with closing(redis_daemon()) as redis:
        redis.start()
        addresses, url = {"127.0.0.1:7733": server.address, "127.0.0.1:6379": redis.address}, f"redis://{redis.address}"
        with (
            following("Celery", "tasks.py", f"--pool {pool} --without-mingle", addresses, agent),
            Celery(broker=url, backend=url, set_as_current=False) as app,
        ):
            yield app


@pytest.mark.parametrize("pool", ["prefork", pytest.param("gevent", marks=full)])
def test_celery_tasks_on_one_thread_take_turns(sqlite_server, thread_id, pool):
    with celery_worker(sqlite_server, pool) as app:
        tasks = [app.send_task("tasks.chat", [thread_id, "Hi"]) for _ in range(4)]
        assert sorted(task.get(PATIENCE) for task in tasks) == ["1", "3", "5", "7"]


@full
def test_celery_says_what_to_change_after_a_call_at_import(sqlite_server, thread_id):
    with celery_worker(sqlite_server, "prefork", AGENT + CALL_AT_IMPORT) as app:
        failure = app.send_task("tasks.chat", [thread_id, "Hi"]).get(PATIENCE, propagate=False)
        assert "worker_process_init" in str(failure)
