"""The calls Export and Import."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from checkpointd import (
    AlreadyExistsError,
    Client,
    ConflictError,
    InvalidArgumentError,
    LeaseHeldError,
    NotFoundError,
)
from checkpointd._archive.file import Archive, ArchiveWriter
from checkpointd._transport import endpoint, streams
from checkpointd._transport.connection import SERVICE
from checkpointd._v1 import checkpointd_pb2 as pb
from tests.support.servers import ServerProcess

END = pb.ThreadPart(end=True)


@pytest.fixture
def client(sqlite_server):
    with Client(sqlite_server.address) as client:
        yield client


def start(thread_id, **fields):
    return pb.ThreadPart(thread=pb.Thread(thread_id=thread_id, **fields))


def step(checkpoint_id, label=b"", defined=None, **fields):
    checkpoint = pb.Checkpoint(id=checkpoint_id, values={"a": pb.Value(id=label)} if label else None, **fields)
    definitions = [pb.Definition(id=label, parts=[pb.Part(chunks=[defined])])] if defined else []
    return pb.ThreadPart(checkpoint=checkpoint, definitions=definitions)


def steps(count):
    return [
        step(f"c{number}", (number + 1).to_bytes(2), b"\xc4\x64" + bytes([number % 256]) * 100)
        for number in range(count)
    ]


def send(client, parts, **condition):
    return streams.import_thread(client._session.connection, lambda: parts, pb.Condition(**condition))


def raw_import(client):
    return client._session.connection.channel().stream_unary(
        f"/{SERVICE}/Import", pb.ImportRequest.SerializeToString, pb.ImportResponse.FromString
    )


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        (steps(600), "ended before"),
        ([END, step("late")], "one `end`"),
        ([start("another"), END], "one `thread`"),
        ([*steps(300), step("c0"), END], "'c0' comes twice"),
        ([*steps(300), step("c", b"\x00\x01", b"\x01"), END], "local id 0x0001 comes twice"),
        ([*steps(300), step("c", b"?"), END], "before it is defined"),
        ([step("c", b"a", b"\x01"), pb.ThreadPart(release=True), step("c", b"a"), END], "before it is defined"),
        ([step("c", b"a stored id"), END], "only by the local ids"),
        ([step("c", create_time={"seconds": -1}), END], "1970"),
        ([step(""), END], "id is empty"),
        ([pb.ThreadPart(), END], "part is empty"),
    ],
)
def test_a_malformed_stream_is_refused_and_leaves_no_thread(client, thread_id, parts, said):
    with pytest.raises(InvalidArgumentError, match=said):
        send(client, [start(thread_id), *parts])
    assert client.get_thread(thread_id) is None
    assert send(client, [start(thread_id), step("c"), END]).checkpoint_count == 1


def test_a_thread_is_unseen_until_its_end_and_a_retry_gets_the_first_answer(server, thread_id):
    def requests():
        yield pb.ImportRequest(request_id="once", parts=[start(thread_id, labels={"a": "b"}), *steps(600)])
        sightings.append(client.get(thread_id))
        yield pb.ImportRequest(parts=[END])

    with Client(server.address) as client:
        sightings = []
        first = raw_import(client)(requests())
        assert sightings == [None]
        assert raw_import(client)(requests()) == first
        assert client.get(thread_id, "c599").values == {"a": bytes([599 % 256]) * 100}


def test_an_import_replaces_a_thread_only_at_its_revision_and_under_its_lease(client, thread_id):
    parts, saved = [start(thread_id), step("imported"), END], client.put(thread_id, {"a": 1})
    with pytest.raises(AlreadyExistsError):
        send(client, parts)
    with pytest.raises(ConflictError):
        send(client, parts, expected_revision=saved.revision + 1)
    with client.lease(thread_id):
        with pytest.raises(LeaseHeldError):
            send(client, parts, expected_revision=saved.revision)
        row = send(client, parts, expected_revision=saved.revision, lease_id=client._session.lease_id(thread_id))
    assert row.revision > saved.revision
    assert [one.id for one in client.list(thread_id)] == ["imported"]


def test_a_thread_from_an_old_backup_gets_its_time_to_live_anew(client, thread_id):
    long_ago = {"seconds": 10**9}
    row = start(thread_id, update_time=long_ago, expire_time=long_ago, retention={"ttl": {"seconds": 3600}})
    send(client, [row, step("c"), END])
    restored = client.get_thread(thread_id)
    assert restored.updated_at.year == 2001
    assert restored.expires_at > datetime.now(UTC) + timedelta(minutes=50)


def test_an_import_survives_a_server_that_is_killed_under_it(tmp_path):
    def parts():
        attempts.append(None)
        yield start("T")
        for number in range(4):
            yield step(f"c{number}", bytes([number + 1]), b"\xc6" + (900_000).to_bytes(4) + bytes([number]) * 900_000)
        if len(attempts) == 1:
            server.kill()
            server.start()
        yield END

    attempts = []
    with ServerProcess(f"sqlite:///{tmp_path}/store.db") as server, Client(server.address, timeout="2m") as client:
        assert streams.import_thread(client._session.connection, parts).checkpoint_count == 4
        assert len(attempts) > 1
        assert [one.values["a"] for one in client.list("T")] == [bytes([n]) * 900_000 for n in (3, 2, 1, 0)]


def test_an_export_is_of_one_moment_and_starts_again_after_a_prune(client, thread_id, tmp_path, monkeypatch):
    # With a fixed window, the server cannot run far ahead of this reader.
    monkeypatch.setattr(endpoint, "_OPTIONS", [*endpoint._OPTIONS, ("grpc.http2.bdp_probe", 0)])
    noise = random.Random(5)
    for _ in range(30):
        client.put(thread_id, {"file": noise.randbytes(1 << 20)})

    def exported(meanwhile):
        def disturbed(parts):
            for at, part in enumerate(parts):
                if at == 2 and meanwhile:
                    meanwhile.pop()()
                yield part

        with open(tmp_path / "archive", "w+b") as file:
            writer = ArchiveWriter(file)
            streams.export_thread(client._session.connection, thread_id, lambda parts: writer.add(disturbed(parts)))
            writer.end_section()
            archive = Archive(file)
            (entry,) = archive.entries
            return sum(part.HasField("checkpoint") for part in archive.parts(entry))

    assert exported([lambda: client.put(thread_id, {"a": 1})]) == 30
    assert exported([lambda: client.prune(thread_id, keep_last=2)]) == 2
    with pytest.raises(NotFoundError):
        streams.export_thread(client._session.connection, "unknown", list)
