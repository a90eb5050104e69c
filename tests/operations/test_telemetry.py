import json
import logging
import os
import re
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import httpx
import pytest
import yaml
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics_pb
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace_pb

from checkpointd import AccessDeniedError, Client, ConflictError
from checkpointd_server import telemetry
from checkpointd_server.errors import StartupError
from tests.operations.scraping import scrape, value
from tests.operations.waiting import until
from tests.support.access import add_token
from tests.support.programs import program
from tests.support.servers import ServerProcess, free_port

ROOT = Path(__file__).parents[2]
PRIVATE = "card-4111-1111"


def test_metrics_count_what_happened_and_are_all_documented(tmp_path):
    token = add_token(tmp_path / "tokens", "app", "acme")
    flags = ["--metrics", "127.0.0.1:0", "--tokens", tmp_path / "tokens"]
    with ServerProcess("memory://", *flags) as server, Client(server.address, token=token) as client:
        assert client.get("thread-9") is None
        items = [PRIVATE + os.urandom(5000).hex() for _ in range(10)]
        for count in range(1, 11):
            saved = client.put("thread-9", {"items": items[:count]}, labels={"user": PRIVATE})
        client.get("thread-9"), client.get("thread-9"), client.get("thread-9", saved.id)
        with pytest.raises(ConflictError):
            client.put("thread-9", {}, expected_revision=1)
        with Client(server.address, token="wrong") as stranger, pytest.raises(AccessDeniedError):
            stranger.get("thread-9")
        size = client.get_thread("thread-9").size_bytes
        client.delete("thread-9")
        until(lambda: value(scrape(server), "checkpointd_sweeper_freed_records_total") >= 10)
        text = scrape(server)

    assert [value(text, "checkpointd_resumes_total", result=result) for result in ("hit", "miss")] == [2, 1]
    assert [value(text, "checkpointd_loads_total", result=result) for result in ("resumed", "new")] == [3, 1]
    assert value(text, "checkpointd_freed_bytes_total", cause="deleted") == size
    outcomes = {"OK": 16, "CONFLICT": 1, "UNAUTHENTICATED": 1, "DATA_LOSS": 0}
    assert {name: value(text, "checkpointd_calls_total", outcome=name) for name in outcomes} == outcomes
    put = {"rpc_method": "checkpointd.v1.CheckpointService/Put", "rpc_response_status_code": "OK"}
    assert value(text, "rpc_server_call_duration_seconds_count", **put) == 10
    assert value(text, "checkpointd_offered_bytes_total") == pytest.approx(55 * 10_000, rel=0.02)
    assert value(text, "checkpointd_received_bytes_total") == pytest.approx(10 * 10_000, rel=0.1)
    assert 50_000 < value(text, "checkpointd_stored_bytes_total") < 100_000
    assert value(text, "checkpointd_in_flight_calls") == value(text, "checkpointd_in_flight_bytes") == 0
    assert not [secret for secret in (PRIVATE, token, "thread-9") if secret in text]
    assert value(text, "checkpointd_tenant_calls_total", tenant="acme") == 17
    assert value(text, "checkpointd_tenant_received_bytes_total", tenant="acme") == pytest.approx(100_000, rel=0.1)
    assert value(text, "checkpointd_tenant_sent_bytes_total", tenant="acme") > 1000
    published = set(re.findall(r"^# TYPE ((?:checkpointd|rpc|db)_\w+)", text, re.MULTILINE))
    assert published == set(
        re.findall(r"`((?:checkpointd|rpc_server|db_client)_\w+)`", (ROOT / "docs/telemetry.md").read_text())
    )


@contextmanager
def prometheus(folder, target):
    """With the compose file's configuration, at a faster pace. Gives a function that calls its API."""
    config = yaml.safe_load((ROOT / "deploy/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(ROOT / "deploy" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [target]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = [program("prometheus"), f"--web.listen-address={(address := f'127.0.0.1:{free_port()}')}"]

    def ask(path, **parameters):
        with suppress(httpx.TransportError):
            answer = http.get(f"http://{address}/api/v1/{path}", params=parameters)
            assert answer.status_code in (200, 503), answer.text
            return answer.is_success and answer.json()["data"]

    with subprocess.Popen(command, cwd=folder) as process, httpx.Client(trust_env=False) as http:
        try:
            until(lambda: ask("query", query="1"))
            yield ask
        finally:
            process.kill()


def test_every_query_of_the_dashboard_and_the_alerts_has_data_in_a_real_prometheus(tmp_path):
    dashboard = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries = [query.replace("$__rate_interval", "1m").replace("$job", "checkpointd") for query in queries]
    (group,) = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    queries += [re.fullmatch(r"(.*) [<>] [\d.]+", rule["expr"])[1] for rule in group["rules"]]
    tokens, target = tmp_path / "tokens", f"127.0.0.1:{free_port()}"
    token = add_token(tokens, "app")

    with (
        ServerProcess("memory://", "--metrics", target, "--tokens", tokens) as server,
        prometheus(tmp_path, target) as ask,
        Client(server.address, token=token) as client,
    ):

        def converse(thread):
            client.get(thread), client.put(thread, {"text": PRIVATE * 100}), client.get(thread)
            with pytest.raises(ConflictError):
                client.put(thread, {}, expected_revision=0)
            client.delete(thread)

        def answered():
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(converse, "abcd"))
            for query in list(queries):
                if any(series["value"][1] != "NaN" for series in ask("query", query=query)["result"]):
                    queries.remove(query)
            return not queries

        with suppress(AssertionError):
            until(answered)
        assert queries == []

        def alerts():
            return {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]} - {"CheckpointdSlowSaves"}

        tokens.write_text("broken")
        until(lambda: alerts() == {"CheckpointdStaleFiles"})
        assert {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"}
        server.kill()
        until(lambda: "CheckpointdDown" in alerts())


@contextmanager
def receiver(protocol):
    """Gives an OTLP endpoint, and the bodies that it gets by signal."""
    bodies = {"trace": [], "metrics": []}
    if protocol == "grpc":
        server = grpc.server(ThreadPoolExecutor(2))
        for signal, received in bodies.items():
            export = grpc.unary_unary_rpc_method_handler(lambda body, _, into=received: into.append(body) or b"")
            name = f"opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service"
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, {"Export": export})])
        port, stop = server.add_insecure_port("127.0.0.1:0"), lambda: server.stop(None)
        server.start()
    else:

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                signal = {"/v1/traces": "trace", "/v1/metrics": "metrics"}[self.path.removesuffix("?key=1")]
                bodies[signal].append(self.rfile.read(int(self.headers["content-length"])))
                self.send_response(200)
                self.send_header("content-length", "0")
                self.end_headers()

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        port, stop = server.server_port, lambda: (server.shutdown(), server.server_close())
        threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{port}", bodies
    finally:
        stop()


CALLER = """
import asyncio, importlib, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from checkpointd import AsyncClient

address, token, private, protocol = sys.argv[1:]
exporters = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.trace_exporter")
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(BatchSpanProcessor(exporters.OTLPSpanExporter()))

async def turn(client, name):
    with trace.get_tracer("app").start_as_current_span(name):
        await client.put("T9", {"card": private}, metadata={"card": private}, labels={"card": private})
        await client.get("T9")

async def main():
    async with AsyncClient(address, token=token) as client:
        # The second save waits for the first, and is sent from the thread that gets its answer.
        await asyncio.gather(turn(client, "first"), turn(client, "second"))

asyncio.run(main())
provider.shutdown()
"""


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_trace_runs_from_the_caller_to_the_database_and_holds_no_secret(tmp_path, protocol):
    token = add_token(tmp_path / "tokens", "app")
    with receiver(protocol) as (endpoint, bodies):
        env = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
        env |= {"no_proxy": "127.0.0.1", "OTEL_BSP_SCHEDULE_DELAY": "100", "OTEL_METRIC_EXPORT_INTERVAL": "300"}
        # These are standard, and the SDK alone would fail on each.
        own = {"ENDPOINT": f"{endpoint}?key=1", "COMPRESSION": "none", "TIMEOUT": ""}
        own = {f"OTEL_EXPORTER_OTLP_{name}": text for name, text in own.items()}
        with ServerProcess("memory://", "--tokens", tmp_path / "tokens", env=env | own) as server:
            arguments = [server.address, token, PRIVATE, protocol.partition("/")[0]]
            subprocess.run([sys.executable, "-c", CALLER, *arguments], env=env, check=True, timeout=120)
            assert server.stop() == 0

    spans = [
        span
        for body in bodies["trace"]
        for resource in trace_pb.ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]

    def children(parent):
        return [span for span in spans if (span.trace_id, span.parent_span_id) == (parent.trace_id, parent.span_id)]

    roots = [span for span in spans if not span.parent_span_id]
    assert sorted(root.name for root in roots) == ["first", "second"]
    for root in roots:
        operations = {}
        for call in children(root):
            (served,) = children(call)
            assert (call.kind, served.kind, served.name) == (call.SPAN_KIND_CLIENT, call.SPAN_KIND_SERVER, call.name)
            assert {one.key: one.value.string_value for one in served.attributes}["checkpointd.thread.id"] == "T9"
            operations[call.name.rpartition("/")[2]] = {span.name for span in children(served)} - {"read"}
            assert children(served)
        assert operations == {"Put": {"commit"}, "Get": set()}
    metrics = str([metrics_pb.ExportMetricsServiceRequest.FromString(body) for body in bodies["metrics"]])
    assert "rpc.server.call.duration" in metrics and "db.client.operation.duration" in metrics
    everything = b"".join(bodies["trace"] + bodies["metrics"]) + server.log.encode()
    assert PRIVATE.encode() not in everything and token.encode() not in everything


def test_a_mistyped_header_for_the_collector_is_reported_but_not_quoted():
    variables = {"ENDPOINT": f"http://127.0.0.1:{free_port()}", "HEADERS": f"Authorization: Bearer {PRIVATE}"}
    environment = os.environ | {f"OTEL_EXPORTER_OTLP_{name}": text for name, text in variables.items()}
    with ServerProcess("memory://", env=environment) as server:
        assert "write NAME=VALUE" in server.log and PRIVATE not in server.log


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.parametrize(  # One at a time, since the library drops a line that is like the one before.
    ("silent", "complaint"),  # "exporting Span" is how the library's lowest version puts it.
    [("METRICS", "export.* (spans?|traces) |exporting Span"), ("TRACES", "header value|metadata")],
)
def test_the_key_of_a_collector_that_is_down_is_never_logged(protocol, silent, complaint):
    variables = {
        "TRACES_ENDPOINT": f"http://127.0.0.1:{free_port()}/v1/traces?token={PRIVATE}",
        "METRICS_ENDPOINT": f"http://me:{PRIVATE}-2@127.0.0.1:{free_port()}/v1/metrics",
        "METRICS_HEADERS": f"authorization=Bearer%0A{PRIVATE}-3",  # The line break makes the library complain of it.
        "PROTOCOL": protocol,
        "TIMEOUT": "1",
    }
    environment = os.environ | {f"OTEL_EXPORTER_OTLP_{name}": text for name, text in variables.items()}
    environment |= {"no_proxy": "127.0.0.1", "OTEL_BSP_SCHEDULE_DELAY": "50", "OTEL_METRIC_EXPORT_INTERVAL": "50"}
    environment[f"OTEL_{silent}_EXPORTER"] = "none"
    with ServerProcess("memory://", env=environment) as server, Client(server.address) as client:
        client.put("T", {})
        until(lambda: re.search(complaint, server.log))
        assert PRIVATE not in server.log


@pytest.mark.parametrize(
    ("variables", "protocol", "warning"),
    [
        ({}, None, ""),
        ({"TRACES_EXPORTER": " OTLP "}, "http/protobuf", ""),
        ({"TRACES_EXPORTER": "console,otlp", "EXPORTER_OTLP_PROTOCOL": "GRPC"}, "grpc", "names console"),
        ({"TRACES_EXPORTER": "zipkin", "EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}, None, "names zipkin"),
        ({"TRACES_EXPORTER": "none", "EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}, None, ""),
        ({"TRACES_EXPORTER": "otlp", "EXPORTER_OTLP_TRACES_PROTOCOL": "http/json"}, "http/protobuf", "is used"),
    ],
)
def test_an_exporter_or_protocol_that_is_lacking_gets_a_warning(monkeypatch, caplog, variables, protocol, warning):
    for name, text in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", text)
    assert telemetry.variables.protocol("TRACES") == protocol
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_the_standard_variable_turns_telemetry_off_and_the_server_still_starts(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "TRUE")
    assert type(telemetry.start(("127.0.0.1", 0), otlp=True)) is telemetry.Telemetry
    assert "no metrics are served" in caplog.text


def test_a_value_that_the_sdk_refuses_is_one_sentence(monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "0")
    with pytest.raises(StartupError, match=r"max_queue_size.*check the OTEL_\* variables"):
        telemetry.start(None, otlp=True)


def test_the_standard_variables_serve_prometheus_and_a_slow_call_is_logged(tmp_path):
    standard = {"OTEL_METRICS_EXPORTER": "prometheus", "OTEL_EXPORTER_PROMETHEUS_HOST": "127.0.0.1"}
    environment = os.environ | standard | {"OTEL_EXPORTER_PROMETHEUS_PORT": "0"}
    flags = ["--slow-call", "200ms", "--log-format", "json"]
    with (
        ServerProcess(f"sqlite:///{tmp_path}/c.db", *flags, env=environment) as server,
        Client(server.address) as client,
        closing(sqlite3.connect(tmp_path / "c.db", isolation_level=None)) as blocker,
        ThreadPoolExecutor() as pool,
    ):
        blocker.execute("BEGIN IMMEDIATE")
        saved = pool.submit(client.put, "held up", {"card": PRIVATE})
        until(lambda: value(scrape(server), "checkpointd_in_flight_calls") == 1)
        time.sleep(0.2)
        blocker.rollback()
        saved.result()
        (slow,) = [one for one in map(json.loads, server.log.splitlines()) if one.get("call") == "Put"]
        assert (slow["message"], slow["thread_id"], slow["outcome"]) == ("slow call", "held up", "OK")
        assert slow["seconds"] >= 0.2 and PRIVATE not in server.log


def test_without_an_exporter_neither_side_loads_opentelemetry():
    script = """
import sys, checkpointd.testing
with checkpointd.testing.serve() as address:
    checkpointd.Client(address).put("T", {})
assert "checkpointd_server.telemetry" in sys.modules and "opentelemetry" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
