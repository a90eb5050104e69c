import json
import os
import queue
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from click.testing import CliRunner
from google.protobuf.json_format import MessageToDict, ParseDict
from google.rpc import status_pb2

from checkpointd import AccessDeniedError, Client, ConflictError
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1 import memory_pb2
from checkpointd_server.api.tokens import Tokens, digest, issue
from checkpointd_server.cli import token as token_command
from checkpointd_server.errors import StartupError
from checkpointd_server.rpc.addresses import resolve
from checkpointd_server.server import Options, _check_exposure
from tests.operations.waiting import until
from tests.support.access import add_token
from tests.support.servers import CHECKPOINTD, ServerProcess

SERVICE = pb.DESCRIPTOR.services_by_name["CheckpointService"]
MEMORY = memory_pb2.DESCRIPTOR.services_by_name["MemoryService"]
RPCS = {method.name: method for service in (SERVICE, MEMORY) for method in service.methods}
UNARY = [method.name for method in RPCS.values() if not (method.client_streaming or method.server_streaming)]
ROUTES = [(method.name, False) for method in RPCS.values() if method.name != "Pipeline"]
ROUTES += [(name, True) for name in UNARY]
"""Each RPC by itself, and each unary one through Pipeline."""
READS = {"Get", "List", "ListDeltas", "ListThreads", "Export", "GetServerInfo", "Watch"}
READS |= {"GetItems", "SearchItems", "ListItems", "ListNamespaces"}
ADMINS = {"PlaceHold", "LiftHold"}
WRITERS = {"Put", "PutWrites", "Delete", "Fork", "UpdateThread", "Prune", "Release", "Import", "Withdraw"}
WRITERS |= {"AcquireLease", "ReleaseLease", "AcquireClaim", "ReleaseClaim", "RecordIntent", "RecordResult"}
WRITERS |= {"Undo", "Restore", "Tag", "Untag", "Answer", "WriteItems", "DeleteNamespace"}

VALUE = {"json": '"private"'}
ITEM = {"namespace": ["T"], "key": "k"}
CHECKPOINT = {"id": "c1", "values": {"k": VALUE}, "runId": "run"}
WRITES = [{"checkpointId": "c1", "taskId": "t", "writes": [{"key": "k", "value": VALUE}]}]
# The owner made its threads with these very requests, so that a leak through request ids shows too.
REQUESTS = {
    "Put": {"requestId": "r", "checkpoint": CHECKPOINT, "condition": {"expectedRevision": 0}},
    "PutWrites": {"requestId": "r", "writes": WRITES},
    "Get": {"leaseId": ""},
    "List": {},
    "ListDeltas": {"keys": ["k"]},
    "Delete": {"requestId": "r"},
    "Fork": {"requestId": "r", "targetThreadId": "copy"},
    "ListThreads": {"threadId": ""},
    "UpdateThread": {"requestId": "r", "changes": {"labels": {"user": "ada"}}},
    "Prune": {"requestId": "r", "runIds": ["run"]},
    "Release": {"requestId": "r"},
    "AcquireLease": {"requestId": "r", "leaseId": "lease", "ttl": "3600s"},
    "ReleaseLease": {"leaseId": "lease"},
    "AcquireClaim": {"writerId": "writer"},
    "ReleaseClaim": {"writerId": "writer"},
    "Withdraw": {"requestIds": ["unanswered"]},
    "GetServerInfo": {},
    "RecordIntent": {"requestId": "r", "key": "charge", "arguments": VALUE},
    "RecordResult": {"key": "charge", "idempotencyKey": "unknown", "result": VALUE},
    "Undo": {"requestId": "r"},
    "Restore": {"requestId": "r", "checkpointId": "c1"},
    "Tag": {"requestId": "r", "name": "good"},
    "Untag": {"requestId": "r", "name": "good"},
    "Answer": {"requestId": "r", "interruptId": "c1", "value": VALUE},
    "Watch": {},
    "PlaceHold": {"requestId": "r", "reason": "case 77"},
    "LiftHold": {"requestId": "r"},
    "GetItems": {"keys": [ITEM]},
    "WriteItems": {"requestId": "r", "writes": [{"put": ITEM | {"value": '{"k": "private"}'}, "expectedRevision": 0}]},
    "SearchItems": {},
    "ListItems": {"namespace": ["T"]},
    "ListNamespaces": {},
    "DeleteNamespace": {"requestId": "r", "allowAll": True},
    "Export": {},
    "Import": {"parts": [{"thread": {"threadId": "T"}}, {"checkpoint": CHECKPOINT}, {"end": True}]},
}


def call(channel, token, name, pipelined=False, **changes):
    """The status code's name, and the answers or the error's text."""
    service, messages = (MEMORY, memory_pb2) if name in MEMORY.methods_by_name else (SERVICE, pb)
    fields = {"threadId": "T"} if "thread_id" in RPCS[name].input_type.fields_by_name else {}
    data = ParseDict(fields | REQUESTS[name] | changes, getattr(messages, f"{name}Request")()).SerializeToString()
    if pipelined:
        data = pb.PipelineRequest(calls=[{"method": name, "request": data}]).SerializeToString()
    rpc = channel.stream_stream(f"/{SERVICE.full_name}/Pipeline" if pipelined else f"/{service.full_name}/{name}")
    try:
        stream = rpc(iter([data]), 60, [("authorization", f"Bearer {token}")] if token else [])
        answers = [next(stream)] if name == "Watch" else list(stream)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    if pipelined:
        (answer,) = pb.PipelineResponse.FromString(answers[0]).answers
        if answer.status:
            status = status_pb2.Status.FromString(answer.status)
            return next(code.name for code in grpc.StatusCode if code.value[0] == status.code), status.message
        answers = [answer.response]
    return "OK", [MessageToDict(getattr(messages, f"{name}Response").FromString(answer)) for answer in answers]


def without_chance(answer):
    """Times and random ids differ between any two servers. Whether they are there does not."""
    if isinstance(answer, dict):
        varies = ("Time", "revision", "revisions", "valueIdPrefix", "idempotencyKey", "sizeBytes")
        return {key: key.endswith(varies) or without_chance(value) for key, value in answer.items()}
    return [without_chance(one) for one in answer] if isinstance(answer, list | tuple) else answer


def test_every_rpc_checks_the_token_its_access_and_its_tenant(tmp_path):
    tokens = tmp_path / "tokens"
    owner, reader = add_token(tokens, "owner", "acme"), add_token(tokens, "reader", "acme", "read")
    strangers = {route: add_token(tokens, "stranger", f"other-{at}", "admin") for at, route in enumerate(ROUTES)}
    with (
        ServerProcess("memory://", "--tokens", tokens) as server,
        ServerProcess("memory://", "--tokens", tokens) as empty_server,
        grpc.insecure_channel(server.address) as channel,
        grpc.insecure_channel(empty_server.address) as empty,
    ):
        for name in ("Put", "PutWrites", "UpdateThread", "Fork", "WriteItems"):
            assert call(channel, owner, name)[0] == "OK"
        key = call(channel, owner, "RecordIntent")[1][0]["receipt"]["idempotencyKey"]
        assert call(channel, owner, "AcquireLease")[0] == "OK"

        def owners_view():
            return [call(channel, owner, name) for name in ("Export", "ListThreads", "SearchItems")], call(
                channel, owner, "Get"
            )[0]

        before = owners_view()
        assert "private" in str(before) and before[1] == "FAILED_PRECONDITION"
        for route in ROUTES:
            name = route[0]
            for token in (None, "ckpt_unknown", digest(owner).hex()):
                assert call(channel, token, *route)[0] == "UNAUTHENTICATED", route
            if name == "GetServerInfo":
                (info,) = call(channel, reader, *route)[1]
                assert (info["caller"], info["tenant"], info["access"]) == ("reader", "acme", "read")
            elif name in READS:
                changes = {"leaseId": "lease"} if name == "Get" else {}
                answer = call(channel, reader, *route, **changes)
                assert answer[0] == "OK" and answer == call(channel, owner, *route, **changes), route
            else:
                assert call(channel, reader, *route)[0] == "PERMISSION_DENIED", route

            changes = {"idempotencyKey": key} if name == "RecordResult" else {}
            here, there = (call(one, strangers[route], *route, **changes) for one in (channel, empty))
            assert here[0] in ("OK", "NOT_FOUND") and without_chance(here) == without_chance(there), route
        for query in ({"threadId": "copy"}, {"labels": {"user": "ada"}}, {"runId": "run"}, {"status": 4}):
            assert call(channel, owner, "ListThreads", **query) != ("OK", [{}])
            assert call(channel, strangers["Get", False], "ListThreads", **query) == ("OK", [{}])
        assert owners_view() == before


def test_each_access_level_reaches_its_rpcs_and_no_others(tmp_path):
    assert sorted([*READS, *WRITERS, *ADMINS, "Pipeline"]) == sorted(RPCS), "give each new RPC its level"
    allowed = {"read": READS, "write": READS | WRITERS, "admin": READS | WRITERS | ADMINS}
    tokens = {level: add_token(tmp_path / "tokens", level, level, level) for level in allowed}
    with (
        ServerProcess("memory://", "--tokens", tmp_path / "tokens") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        for level, names in allowed.items():
            for route in ROUTES:
                code = call(channel, tokens[level], *route)[0]
                assert code != "UNAUTHENTICATED" and (code != "PERMISSION_DENIED") == (route[0] in names), route


def test_tokens_come_and_go_without_a_restart_even_on_an_open_stream(tmp_path):
    tokens = tmp_path / "tokens"
    old = add_token(tokens, "old")
    with ServerProcess("memory://", "--tokens", tokens) as server, grpc.insecure_channel(server.address) as channel:
        outgoing = queue.Queue()
        pipeline = channel.stream_stream(f"/{SERVICE.full_name}/Pipeline", None, pb.PipelineResponse.FromString)
        answers = pipeline(iter(outgoing.get, None), 120, [("authorization", f"bearer {old}")])

        def code_on_the_stream():
            outgoing.put(pb.PipelineRequest(calls=[{"method": "ListThreads"}]).SerializeToString())
            return status_pb2.Status.FromString(next(answers).answers[0].status).code

        try:
            new, line = issue("new", "default", "write")
            tokens.write_text(f"{line}\nnew default write {new}\n")
            until(lambda: "kept the old token file: line 2" in server.log)
            assert (code_on_the_stream(), call(channel, new, "Get")[0]) == (0, "UNAUTHENTICATED")

            tokens.write_text(line)
            until(lambda: call(channel, new, "Get")[0] == "OK")
            assert code_on_the_stream() == grpc.StatusCode.UNAUTHENTICATED.value[0]
        finally:
            outgoing.put(None)
        with Client(server.address, token=old) as client, pytest.raises(AccessDeniedError, match="revoked"):
            client.put("T", {"large": bytes(20 << 20)})
        assert new not in server.log and old not in server.log


def test_the_log_tells_where_a_thread_went_and_who_asked(tmp_path):
    token = add_token(tmp_path / "tokens", "janitor", "acme")
    thread = 'T\n{"message": "forged"}\x1b[2J'
    with ServerProcess("memory://", "--tokens", tmp_path / "tokens", "--log-format", "json") as server:
        with Client(server.address, token=token) as client:
            client.put(thread, {"n": 1}), client.put(thread, {"n": 2})
            client.fork(thread, "copy")
            client.prune(thread, keep_last=1, dry_run=True), client.prune(thread, keep_last=1)
            client.update_thread(thread, labels={"a": "b"}), client.update_thread(thread, ttl="1h")
            with pytest.raises(ConflictError):
                client.delete(thread, expected_revision=1)
            client.delete(thread)
        events = [json.loads(line) for line in server.log.splitlines()]
    audits = [event for event in events if event["message"] == "audit"]
    expected = [
        {"call": "Fork", "target_thread_id": "copy"},
        {"call": "Prune", "keep_last": 1, "removed_checkpoints": 1},
        {"call": "UpdateThread", "labels": ["a"]},
        {"call": "UpdateThread", "ttl_seconds": 3600},
        {"call": "Delete", "outcome": "CONFLICT"},
        {"call": "Delete", "deleted": True},
    ]
    for event, facts in zip(audits, expected, strict=True):
        common = {"tenant": "acme", "token": "janitor", "thread_id": thread, "outcome": "OK"}
        assert (common | facts).items() <= event.items() and "127.0.0.1" in event["peer"]


SLOW_TO_CANCEL = """
import asyncio
from checkpointd._cli import main
from checkpointd_server.engine.calls import threads

async def delete(*_):
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0.2)  # as MongoDB's driver takes a while to let go

threads.delete = delete
main()
"""


def test_a_pipelined_call_that_outlives_its_stream_is_logged_and_crashes_nothing():
    class Server(ServerProcess):
        launcher = (sys.executable, "-c", SLOW_TO_CANCEL)

    request = pb.GetRequest(thread_id="t").SerializeToString()
    message = pb.PipelineRequest(calls=[{"method": method, "request": request} for method in ("Delete", "Get")])
    with Server("memory://") as server, grpc.insecure_channel(server.address) as channel:
        stream = channel.stream_stream(f"/{SERVICE.full_name}/Pipeline")(iter([message.SerializeToString()]))
        next(stream)
        stream.cancel()
        until(lambda: 'outcome="CANCELLED"' in server.log or server.process.poll() is not None)

        assert server.process.poll() is None
        assert 'peer="ipv4:127.0.0.1:' in server.log


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]"])
def test_listening_beyond_loopback_takes_a_guard_or_a_flag(host, tmp_path):
    """Nothing here binds the address."""
    address, file = resolve("--listen", f"{host}:7733"), tmp_path / "file"
    tls = {"tls_cert": file, "tls_key": file}
    for options in ({}, tls):
        with pytest.raises(StartupError, match="--allow-anonymous"):
            _check_exposure(Options("", "", **options), address)
    for options in ({"tokens": file}, {"allow_anonymous": True}, tls | {"tls_client_ca": file}):
        _check_exposure(Options("", "", **options), address)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tokens", "missing"], "cannot read missing"),
        (["--tokens", ""], "cannot read"),
        (["--tls-client-ca", "junk"], "needs --tls-cert"),
        (["--tls-cert", "junk", "--tls-key", "junk"], "must be a PEM certificate"),
    ],
)
def test_a_guard_that_cannot_work_stops_the_server_with_one_line(tmp_path, flags, message):
    (tmp_path / "junk").write_text("junk")
    command = [CHECKPOINTD, "serve", "--store", "memory://", "--listen", "127.0.0.1:0", *flags]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert result.returncode == 1 and message in result.stderr and result.stderr.count("\n") == 1


def test_the_token_command_adds_to_a_file_as_an_editor_left_it(tmp_path):
    path, (first, line) = tmp_path / "tokens", issue("first", "acme", "write")
    path.write_bytes(f"\ufeff# name tenant\r\n\r\n  {line.replace(' ', chr(9))} # ours".encode())
    result = CliRunner().invoke(token_command, ["zoë", "--tenant", "b", "--access", "read", "--tokens", str(path)])
    second, tokens = result.stdout.strip(), Tokens(path.read_bytes())
    assert [tokens.find(digest(one))[:3] for one in (first, second)] == [
        ("first", "acme", "write"),
        ("zoë", "b", "read"),
    ]
    assert second.encode() not in path.read_bytes()
    assert CliRunner().invoke(token_command, ["two words", "--tokens", str(path)]).exit_code == 1


@pytest.mark.parametrize(
    "line",
    [
        "ckpt_secret",
        "app acme write ckpt_secret",
        f"app acme owner sha256:{'1' * 64}",
        f'app "acme" write sha256:{"1" * 64}',
        f"app other write sha256:{'0' * 64}",
        f"app acme write sha256:{digest('').hex()}",
    ],
)
def test_a_bad_line_is_named_but_not_quoted(line):
    with pytest.raises(ValueError, match=r"^line 2: ") as caught:
        Tokens(f"app acme read sha256:{'0' * 64}\n{line}\n".encode())
    assert "ckpt_secret" not in str(caught.value)


def test_the_manuals_first_example_works(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/access.md").read_text()
    make, serve = manual.split("```sh\n")[1].split("```")[0].splitlines()
    env = os.environ | {"PATH": f"{Path(CHECKPOINTD).parent}:{os.environ['PATH']}"}
    token = subprocess.check_output(["sh", "-c", f"{make}; echo $CHECKPOINTD_TOKEN"], cwd=tmp_path, env=env, text=True)
    _, _, flag, file = serve.split()
    with ServerProcess("memory://", flag, tmp_path / file) as server, Client(server.address, token=token) as client:
        assert not client.delete("T")
        assert 'tenant="acme" token="support-bot"' in server.log
