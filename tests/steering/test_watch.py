"""Watch gives the latest state: on any replica, through a restart, and for as long as the token holds."""

import asyncio
import itertools
import threading
from contextlib import aclosing, closing

import pytest

from checkpointd import AccessDeniedError, AsyncClient, Client, UnavailableError
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server import errors
from checkpointd_server.engine.watchers import Watcher
from tests.support.access import add_token
from tests.support.servers import ServerProcess, free_port


def test_each_kind_of_change_on_another_replica_is_seen(store_url):
    with (
        ServerProcess(store_url) as one,
        ServerProcess(store_url) as other,
        Client(one.address) as watching,
        Client(other.address) as client,
        closing(watching.watch("t")) as rows,
    ):
        assert next(rows) is None
        client.put("t", {}, next=["review"], status="interrupted")
        assert next(rows).status == "interrupted"
        client.answer("t", client.interrupts("t")[0].id, "yes")
        assert next(rows).answered_at
        assert client.tag("t", "good") == next(rows)
        with client.lease("t"):  # That changes no row.
            assert client.update_thread("t", labels={"title": "Hello"}) == next(rows)
        assert client.undo("t") == next(rows)
        client.delete("t")
        assert next(rows) is None


def test_a_watch_of_many_gives_the_matching_rows_and_then_those_that_change(client, thread_id):
    mine = {"user": thread_id}

    def put(name, status, labels=mine):
        client.put(f"{thread_id}-{name}", {}, status=status, labels=labels)

    for number in range(120):
        put(number, "interrupted")
    put("done", "finished")
    with closing(client.watch_threads(labels=mine, status="interrupted")) as rows:
        assert len({row.id for row in itertools.islice(rows, 120)}) == 120
        put(0, "finished")
        put("stranger", "interrupted", {"user": "other"})
        put("done", "interrupted")
        assert next(rows).id == f"{thread_id}-done"
        put(1, "interrupted")
        assert next(rows).id == f"{thread_id}-1"


def test_a_watch_goes_on_after_a_kill_and_does_not_hold_up_a_shutdown(database_of):
    url = database_of("sqlite").new_url()
    with ServerProcess(url) as server, Client(server.address) as client, closing(client.watch_threads()) as rows:
        client.put("old", {})
        assert next(rows).id == "old"
        server.kill()
        with ServerProcess(url) as other, Client(other.address) as elsewhere:
            elsewhere.put("missed", {})
        server.start()
        assert next(rows).id == "missed"
        client.put("new", {})
        assert next(rows).id == "new"
        assert server.stop() == 0 and "Traceback" not in server.log


def test_an_expiry_is_seen_before_any_sweep():
    with ServerProcess("memory://", "--sweep-interval", "1h") as server, Client(server.address) as client:
        client.put("t", {})
        rows = client.watch("t")
        assert next(rows).expires_at is None
        client.update_thread("t", ttl=0.5)
        assert None in rows


async def test_watchers_take_no_room_from_other_calls_and_end_with_their_token(tmp_path):
    tokens = tmp_path / "tokens"
    writer = add_token(tokens, "writer")
    kept, reader = tokens.read_text(), add_token(tokens, "reader", access="read")
    stranger = add_token(tokens, "stranger", "other")
    with ServerProcess("memory://", "--tokens", tokens, "--max-calls", "2") as server:
        async with (
            AsyncClient(server.address, token=reader) as watching,
            AsyncClient(server.address, token=writer) as client,
            AsyncClient(server.address, token=stranger) as elsewhere,
            aclosing(elsewhere.watch_threads()) as foreign,
        ):
            watches, seen = [watching.watch("t") for _ in range(50)], asyncio.ensure_future(anext(foreign))
            assert await asyncio.gather(*map(anext, watches)) == [None] * 50
            head = await client.put("t", {}, status="interrupted")
            assert {row.head_id for row in await asyncio.gather(*map(anext, watches))} == {head.id}
            await elsewhere.put("own", {})
            assert (await seen).id == "own"

            tokens.write_text(kept)
            for outcome in await asyncio.gather(*map(anext, watches), return_exceptions=True):
                assert isinstance(outcome, AccessDeniedError)
            await client.answer("t", (await client.interrupts("t"))[0].id, "yes")
            assert (await client.interrupts("t"))[0].answer.by == "writer"


def test_a_new_watcher_of_a_thread_sends_nothing_to_the_others():
    watcher = Watcher("tenant", pb.WatchRequest(thread_id="t"), lambda: None)
    sent = []
    for row in (b"", b"", b"first", b"first", b"second", b""):
        watcher.offer("t", row)
        sent += watcher.take(1000)
    assert sent == [b"", b"first", b"second", b""]


def test_a_watcher_that_does_not_read_holds_a_bounded_amount_and_is_told_to_start_again():
    watcher, most = Watcher("tenant", pb.WatchRequest(), lambda: None), 0
    for number in range(20_000):
        watcher.offer(str(number), bytes(1000))
        most = max(most, len(watcher.waiting))
    assert most < 3000 and not watcher.waiting
    with pytest.raises(errors.UnavailableError, match="not kept up"):
        watcher.take(1000)


def test_closing_the_client_ends_its_watch_and_a_wrong_address_is_an_error(address, thread_id):
    client = Client(address)
    rows = client.watch(thread_id)
    assert next(rows) is None
    threading.Timer(0.05, client.close).start()
    assert list(rows) == []
    with Client(f"127.0.0.1:{free_port()}", timeout=0.2) as lost, pytest.raises(UnavailableError, match="Watch"):
        next(lost.watch("t"))
