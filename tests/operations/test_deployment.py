import json
import os
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import grpc
import httpx
import kubernetes_validate
import pytest
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

import checkpointd
from checkpointd_server.cli import serve
from tests.operations.waiting import until
from tests.support.access import Authority, add_token
from tests.support.programs import program
from tests.support.servers import CHECKPOINTD, free_port

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/checkpointd"
SERVER = {
    "ttl": "1y",
    "keepLast": 2_000_000,
    "keepInterrupted": True,
    "maxCheckpointSize": "64MiB",
    "maxCalls": 100,
    "maxBytes": "128Mi",
    "maxConnectionAge": "1m",
    "slowCall": "2 seconds",
}


def helm(command, values):
    arguments = [program("helm"), *command, CHART, "--kube-version", "1.33.0", "--values", "-"]
    return subprocess.run(arguments, input=json.dumps(values), capture_output=True, text=True, timeout=120)


def render(values):
    """The manifests by kind, once they have passed the linter and the schemas."""
    linted, rendered = helm(["lint", "--strict"], values), helm(["template", "prod"], values)
    assert (linted.returncode, rendered.returncode) == (0, 0), linted.stdout + rendered.stderr
    manifests = {manifest["kind"]: manifest for manifest in yaml.safe_load_all(rendered.stdout) if manifest}
    for kind, manifest in manifests.items():
        if kind != "ServiceMonitor":
            kubernetes_validate.validate(manifest, "1.33", strict=True)
    return manifests


def as_kubelet(pod, secrets, root):
    """The container's command and variables, with its volumes laid out under `root`."""
    (container,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    for path, volume in mounts.items():
        (folder := root / path.lstrip("/")).mkdir(parents=True)
        for key, content in secrets[volume["secret"]["secretName"]].items() if "secret" in volume else ():
            (folder / key).write_text(content)

    def rooted(text):
        return re.sub(f"(?:{'|'.join(mounts)})/", lambda match: f"{root}{match[0]}", text)

    def value_of(variable):
        reference = variable.get("valueFrom", {}).get("secretKeyRef")
        return secrets[reference["name"]][reference["key"]] if reference else rooted(variable["value"])

    variables = {variable["name"]: value_of(variable) for variable in container["env"]}
    return [CHECKPOINTD, *map(rooted, container["args"])], os.environ | variables


def test_the_server_runs_with_what_the_chart_gives_it(database, store_url, tmp_path):
    sqlite, authority, token = database.kind == "sqlite", Authority(tmp_path), add_token(tmp_path / "tokens", "app")
    files = {name: (tmp_path / name).read_text() for name in ("tokens", "server.pem", "server.key", "ca.pem")}
    secrets = {
        "database": {"url": store_url},
        "checkpointd-tokens": {"tokens": files["tokens"]},
        "certificate": {"tls.crt": files["server.pem"], "tls.key": files["server.key"]},
        "clients": {"ca.crt": files["ca.pem"]},
    }
    manifests = render(
        {
            "store": {} if sqlite else {"type": database.kind, "secret": "database"},
            "tls": {"secret": "certificate", "clientCaSecret": "clients"},
            "server": SERVER,
            "bindAddress": "127.0.0.1",
            "ports": {name: free_port() for name in ("grpc", "health", "metrics")},
            "extraEnv": [{"name": "OTEL_SERVICE_NAME", "value": "from-the-chart"}],
        }
    )
    assert set(manifests) == {"Deployment", "Service", "PersistentVolumeClaim" if sqlite else "PodDisruptionBudget"}
    deployment = manifests["Deployment"]["spec"]
    assert (deployment["replicas"], deployment["strategy"]["type"]) == (
        (1, "Recreate") if sqlite else (2, "RollingUpdate")
    )
    (container,) = deployment["template"]["spec"]["containers"]
    opened = {port["name"]: port["containerPort"] for port in container["ports"]}
    ports = {port["name"]: opened[port["targetPort"]] for port in manifests["Service"]["spec"]["ports"]}
    command, env = as_kubelet(deployment["template"]["spec"], secrets, tmp_path / "pod")

    log = tmp_path / "log"
    with log.open("w") as stderr, subprocess.Popen(command, env=env, stderr=stderr) as process:
        try:
            until(lambda: "listening on" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            for name in ("startupProbe", "livenessProbe", "readinessProbe"):
                probe = container[name]["grpc"]
                with grpc.insecure_channel(f"127.0.0.1:{probe['port']}") as channel:
                    request = health_pb2.HealthCheckRequest(service=probe.get("service"))
                    assert (
                        health_pb2_grpc.HealthStub(channel).Check(request).status
                        == health_pb2.HealthCheckResponse.SERVING
                    )
            options = {"token": token, "tls_ca": authority.ca, **authority.client_options}
            with checkpointd.Client(f"127.0.0.1:{ports['grpc']}", **options) as client:
                client.put("T", {"a": 1})
                assert client.get("T").values == {"a": 1}
            metrics = httpx.get(f"http://127.0.0.1:{ports['metrics']}/metrics", trust_env=False).text
            assert "from-the-chart" in metrics and f'db_system_name="{database.kind}' in metrics
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert json.loads(log.read_text().splitlines()[-1])["message"] == "stopped"
    assert (tmp_path / "pod/data/checkpointd.db").exists() == sqlite


def test_the_defaults_ask_for_tokens_and_keep_the_volume():
    manifests = render({})
    (container,) = manifests["Deployment"]["spec"]["template"]["spec"]["containers"]
    flags = serve.make_context("serve", container["args"][1:]).params
    assert flags["tokens"] and not flags["allow_anonymous"] and not flags["ttl"]
    assert container["image"] == f"checkpointd:{version('checkpointd')}"
    assert manifests["PersistentVolumeClaim"]["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"


def test_autoscaling_and_monitoring_find_the_pods():
    manifests = render(
        {
            "store": {"type": "redis", "secret": "database"},
            "tokens": {"secret": ""},
            "allowAnonymous": True,
            "autoscaling": {"enabled": True},
            "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
            "podLabels": {"team": "agents"},
            "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
            "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
        }
    )
    deployment, service, monitor = (manifests[kind] for kind in ("Deployment", "Service", "ServiceMonitor"))
    pod = deployment["spec"]["template"]
    assert "replicas" not in deployment["spec"] and "--allow-anonymous" in pod["spec"]["containers"][0]["args"]
    assert manifests["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    for selector in (service["spec"]["selector"], manifests["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"]):
        assert selector.items() < pod["metadata"]["labels"].items()
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["metadata"]["labels"]["release"] == "monitoring"
    assert service["spec"]["clusterIP"] == "None"


def test_a_cluster_s_own_rules_can_be_met():
    digest, zones = "sha256:" + "ab" * 32, {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    agents, egress = [{"namespaceSelector": {"matchLabels": {"team": "agents"}}}], [{"ports": [{"port": 5432}]}]
    manifests = render(
        {
            "image": {"digest": digest},
            "serviceAccount": {"create": True, "annotations": {"iam.example/role": "checkpoints"}},
            "networkPolicy": {"enabled": True, "clients": agents, "egress": egress},
            "topologySpreadConstraints": [zones],
            "priorityClassName": "high",
            "extraArgs": ["--sweep-interval", "1 minute"],
        }
    )
    template, account = manifests["Deployment"]["spec"]["template"], manifests["ServiceAccount"]["metadata"]
    pod, policy = template["spec"], manifests["NetworkPolicy"]["spec"]
    (container,) = pod["containers"]
    assert container["image"].endswith(f"@{digest}") and pod["priorityClassName"] == "high"
    assert serve.make_context("serve", container["args"][1:]).params["sweep_interval"].total_seconds() == 60
    assert (pod["serviceAccountName"], account["annotations"]) == (account["name"], {"iam.example/role": "checkpoints"})
    assert pod["topologySpreadConstraints"] == [zones | {"labelSelector": policy["podSelector"]}]
    assert policy["podSelector"]["matchLabels"] == template["metadata"]["labels"]
    peers = {rule["ports"][0]["port"]: rule["from"] for rule in policy["ingress"]}
    assert peers == {7733: agents, 9464: [{"podSelector": {}}]}
    assert (policy["policyTypes"], policy["egress"]) == (["Ingress", "Egress"], egress)

    manifests = render({"serviceAccount": {"name": "theirs"}, "store": {"type": "redis", "secret": "database"}})
    pod = manifests["Deployment"]["spec"]["template"]["spec"]
    assert pod["serviceAccountName"] == "theirs" and "ServiceAccount" not in manifests
    assert pod["topologySpreadConstraints"][0]["topologyKey"] == "kubernetes.io/hostname"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "SQLite takes one replica"),
        ({"autoscaling": {"enabled": True}}, "SQLite takes one replica"),
        ({"store": {"secret": "database"}}, "store.type is sqlite"),
        ({"store": {"type": "postgres"}}, "set store.secret"),
        ({"store": {"type": "postgres", "url": "postgresql://"}}, "url"),
        ({"tokens": {"secret": ""}}, "anyone could read and delete"),
        ({"tls": {"clientCaSecret": "clients"}}, "needs tls.secret"),
        ({"server": {"ttl": "30"}}, "ttl"),
        ({"replicaCount": 1}, "replicaCount"),
    ],
)
def test_the_chart_refuses_what_would_be_unsafe_or_ignored(values, message):
    result = helm(["template", "prod"], values)
    assert result.returncode and message in result.stderr


def test_the_compose_file_names_real_flags_and_files_and_stays_on_loopback():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    flags = serve.make_context("serve", services["checkpointd"]["command"][1:]).params
    (job,) = yaml.safe_load((ROOT / "deploy/prometheus.yml").read_text())["scrape_configs"]
    assert job["static_configs"][0]["targets"] == [flags["metrics"].replace("0.0.0.0", "checkpointd")]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        assert all((ROOT / "deploy" / one.split(":")[0]).is_file() for one in service["volumes"] if one[0] == ".")


def test_the_manual_lists_every_flag():
    listed = re.findall(r"^\| `(--[\w-]+)`", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE)
    assert listed == [flag.opts[0] for flag in serve.params]
