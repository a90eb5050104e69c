"""`checkpointd export` and `checkpointd import` of archives."""

import dataclasses
import io
import json
import random
import struct
import zlib
from contextlib import ExitStack
from unittest import mock

import pytest
from langgraph.types import Command

from checkpointd import CheckpointdError, Client, DataLossError, testing
from checkpointd._archive import verify
from checkpointd._archive.file import Archive
from checkpointd._transport import streams
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import RemoteSaver
from tests.cli.command import ask, run
from tests.migration.application import config, echo, heard, say, shop, stored
from tests.support.daemons import wait_for
from tests.support.databases import kinds_under_test
from tests.support.servers import ServerProcess

MAGIC = b"checkpointd archive 1\n"


def call(client, method, **fields):
    return client._session.connection.call(method, getattr(pb, f"{method}Request")(**fields)).result()


def fill(address):
    """Threads with all that a thread can have."""
    noise = random.Random(1)
    with Client(address) as client, RemoteSaver(address) as saver:
        graph = shop(saver)
        say(graph, "graph", "tea")
        graph.invoke(Command(resume="yes"), config("graph"))
        graph.update_state(list(graph.get_state_history(config("graph")))[2].config, {"log": ["a branch"]})
        say(graph, "paused", "rye")
        client.once("paused", "charge")(lambda _: {"paid": 5})()
        client.fork("paused", "fork", labels={"user": "ada"})
        items = []
        for _ in range(270):  # more parts than the server takes at a time
            items.insert(noise.choice([0, len(items) // 2, len(items), len(items)]), noise.randbytes(150))
            client.put("long\n\x00 ид", {"items": items[:40]}, ttl="1d")
        client.put("large", {"file": noise.randbytes(3 << 20)}, metadata={"kind": "pdf"}, keep_last=9, ttl=0)
        for generation in range(4):
            client.put("released", {"generation": generation, "text": "x" * 500})
            call(client, "Release", thread_id="released")
            if not generation:
                client.prune("released", released=True)
        call(client, "Put", thread_id="json", checkpoint=pb.Checkpoint(values={"a": pb.Value(json='{"b": 1}')}))
        early = pb.TaskWrites(checkpoint_id="late", task_id="t", writes=[pb.Write(key="a", value=pb.Value(json="1"))])
        call(client, "PutWrites", thread_id="json", writes=[early])


def seen(address):
    """Through the ordinary calls, which share no code with an export."""
    with Client(address) as client:
        return {
            row.id: [
                dataclasses.replace(row, revision=0, size_bytes=0),
                *(
                    dataclasses.replace(one, revision=0)
                    for generation in range(1, row.generation + 1)
                    for one in client.list(row.id, namespace=None, generation=generation)
                ),
            ]
            for row in client.list_threads()
        }


def frames(data):
    """A reader written from the documented format."""
    assert data.startswith(MAGIC)
    at, found = len(MAGIC), []
    while length := struct.unpack_from(">I", data, at)[0]:
        found.append(zlib.decompress(data[at + 8 : at + 8 + length]))
        at += 8 + length
    return found


def framed(messages):
    data, checksum = MAGIC, zlib.crc32(MAGIC)
    for body in [*map(zlib.compress, messages), b""]:
        checksum = zlib.crc32(len(body).to_bytes(4) + body, checksum)
        data += struct.pack(">II", len(body), checksum) + body
    return data


def test_an_archive_goes_through_every_store_and_comes_out_the_same(address, database_of, tmp_path):
    fill(address)
    original, path = seen(address), tmp_path / "backup"
    with ExitStack() as stack:
        for kind in kinds_under_test():
            assert ask(address, "export", path)["exported"] == len(original) == 7
            address = stack.enter_context(testing.serve(database_of(kind).new_url()))
            assert ask(address, "import", path)["copied"] == 7
            assert seen(address) == original
        assert ask(address, "import", path)["present"] == 7

        with Client(address) as client, RemoteSaver(address) as saver:
            assert client.once("fork", "charge")(lambda _: pytest.fail("charged twice"))() == {"paid": 5}
            shop(saver).invoke(Command(resume="yes"), config("paused"))
            assert shop(saver).invoke(Command(resume="quite"), config("paused"))["log"][-1] == "replied"
            call(client, "Put", thread_id="json", checkpoint=pb.Checkpoint(id="late"))
            assert [write.value for write in client.get("json").writes] == [1]
            run_id = client.get("graph").run_id
            assert [row.thread_id for row in call(client, "ListThreads", run_id=run_id).threads] == ["graph"]


def test_an_archive_and_its_import_grow_with_the_text_and_not_with_its_square(address, tmp_path):
    noise, items = random.Random(2), []
    with Client(address) as client:
        for count in range(1, 401):
            items.append(noise.randbytes(200))
            client.put("long", {"items": items})
            if count == 200:
                client.fork("long", "short")
    sizes = []
    for name in ("short", "long"):
        run(address, "export", tmp_path / name, name)
        sizes.append(sum(map(len, frames((tmp_path / name).read_bytes()))))
    assert sizes[1] < 2.1 * sizes[0] < 400 * 500
    with testing.serve() as other:
        assert (
            ask(other, "import", tmp_path / "long")["size_bytes"]
            < 1.05 * ask(address, "stats")["largest"]["size_bytes"]
        )


@pytest.fixture(scope="module")
def small():
    with testing.serve() as address, RemoteSaver(address) as saver, Client(address) as client:
        for name in "AB":
            say(echo(saver), name, name * 300)
            client.once(name, "mail")(lambda _: "sent")()
        call(client, "Release", thread_id="B")
        say(echo(saver), "B", "b" * 300)
        return run(address, "export", "-").stdout_bytes


def test_a_truncated_or_damaged_archive_is_refused_before_anything_is_imported(small, address, tmp_path):
    first, second = (8 + struct.unpack_from(">I", small, len(MAGIC))[0] + len(MAGIC), len(small) - 8)
    without_a_frame = small[:first] + small[second:]
    for data in (small[:first], small[:second], small[:-20], small + b"\x00", without_a_frame, small[:-30] + bytes(30)):
        (tmp_path / "bad").write_bytes(data)
        assert "truncated or damaged" in run(address, "import", tmp_path / "bad", code=1).stderr
        assert "truncated or damaged" in run(address, "import", "-", answer=data, code=1).stderr
    assert "upgrade" in run(address, "import", "-", answer=small.replace(b"archive 1", b"archive 3"), code=1).stderr
    assert ask(address, "threads") == []
    run(address, "import", "-", answer=framed(frames(small)))
    assert len(ask(address, "threads")) == 2


@pytest.mark.parametrize(
    "mangle",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n", b""),
        lambda data: data.replace(b"\0", b""),
        lambda data: data + b"\r\n",
        lambda data: b"\r\n" + data,
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.decode(errors="replace").encode(),
        lambda data: data.decode("latin-1").encode(),
        lambda data: data.decode("latin-1").encode("utf-16"),
        lambda data: data[:21],
    ],
)
def test_an_archive_that_was_treated_as_text_is_reported_as_damaged(small, sqlite_server, mangle):
    assert "truncated or damaged" in run(sqlite_server.address, "import", "-", answer=mangle(small), code=1).stderr


def mutated(noise, data):
    data = bytearray(data)
    for _ in range(noise.choice([1, 1, 2, 5])):
        at, length = noise.randrange(len(data)), noise.choice([1, 1, 4, 50])
        match noise.randrange(5):
            case 0:
                del data[at : at + length]
            case 1:
                data[at:at] = noise.randbytes(length)
            case 2:
                data[at] = noise.choice([0, 0x7F, 0x80, 0xFF])
            case _:
                data[at] ^= 1 << noise.randrange(8)
    return bytes(data)


def test_the_reader_refuses_every_cut_and_every_fuzzed_change(small):
    noise = random.Random(3)
    for data in [*(small[:length] for length in range(len(small))), *(mutated(noise, small) for _ in range(3000))]:
        if data != small:
            with pytest.raises(CheckpointdError, match="archive"):
                Archive(io.BytesIO(data))


def test_fuzzed_frames_with_good_checksums_give_a_whole_thread_or_a_clear_refusal(small, address):
    noise, outcomes = random.Random(4), set()
    with Client(address) as client:
        connection = client._session.connection
        for _ in range(400):
            try:
                archive = Archive(io.BytesIO(framed([mutated(noise, noise.choice(frames(small)))])))
            except DataLossError:
                outcomes.add("refused by the reader")
                continue
            (entry,) = archive.entries
            try:
                row = streams.import_thread(connection, lambda: archive.parts(entry))  # noqa: B023
            except CheckpointdError as error:
                # A changed tag can make a field that only a later release would know.
                assert isinstance(error, ValueError) or "this server lacks" in str(error), error
                assert list(client.list_threads()) == []
                outcomes.add("refused by the server")
            else:
                parts = streams.export_thread(connection, row.thread_id, list)
                counts = [sum(part.HasField("checkpoint") for part in some) for some in (parts, archive.parts(entry))]
                assert counts[0] == counts[1]
                assert client.delete(row.thread_id)
                outcomes.add("imported")
    assert len(outcomes) == 3


def test_an_archive_brings_an_older_copy_up_to_date_and_overwrites_nothing_else(address, tmp_path):
    with testing.serve() as other, RemoteSaver(address) as source, RemoteSaver(other) as target:
        for name in ("there", "here", "both"):
            say(echo(source), name, "1")
        run(address, "export", tmp_path / "first")
        run(other, "import", tmp_path / "first")
        for saver, name in ((source, "there"), (target, "here"), (source, "both"), (target, "both")):
            say(echo(saver), name, "here" if saver is target else "there")
        run(address, "export", tmp_path / "second")
        report = ask(other, "import", tmp_path / "second", code=1)
        assert (report["updated"], report["present"], list(report["failed"])) == (1, 1, ["both"])
        assert stored(target, "there") == stored(source, "there")
        assert heard(echo(target), "here") == heard(echo(target), "both") == ["1", "here"]


def test_a_failed_export_leaves_the_last_backup_alone(address, tmp_path, monkeypatch):
    with Client(address) as client:
        client.put("T", {"a": 1})
    run(address, "export", tmp_path / "backup")
    before = (tmp_path / "backup").read_bytes()
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0

    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(streams, "export_thread", fail)
    assert "No space" in run(address, "export", tmp_path / "backup", code=1).stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_thread_that_is_written_while_threads_are_listed_is_exported_too(address, tmp_path, monkeypatch):
    monkeypatch.setattr("checkpointd._session.session._PAGE_SIZE", 1)
    listed = Client.list_threads

    def interrupted(self, **query):
        for at, row in enumerate(listed(self, **query)):
            if not at:
                client.put("T0", {"a": 2})
            yield row

    with Client(address) as client:
        for number in range(12):
            client.put(f"T{number}", {"a": 1})
        monkeypatch.setattr(Client, "list_threads", interrupted)
        assert ask(address, "export", tmp_path / "backup")["exported"] == 12


def test_a_server_that_keeps_only_the_last_checkpoints_takes_an_archive(small, tmp_path):
    flags = ("--keep-last", "1", "--sweep-interval", "10ms")
    with ServerProcess(f"sqlite:///{tmp_path}/store.db", *flags) as server, Client(server.address) as client:
        export = streams.export_thread

        def after_the_trim(connection, thread_id, consume):
            wait_for(lambda: client.get_thread(thread_id).checkpoint_count == 1, "keep-last")
            return export(connection, thread_id, consume)

        with mock.patch.object(verify, "export_thread", after_the_trim):
            assert [ask_about(server.address, small)[outcome] for outcome in ("copied", "present")] == [2, 2]


def ask_about(address, archive):
    return json.loads(run(address, "import", "-", "--json", answer=archive).stdout)
