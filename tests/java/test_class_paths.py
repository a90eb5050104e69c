"""The client's jar beside other libraries."""

import zipfile

import pytest

from tests.java.projects import dependency, run_project
from tests.support.pages import ROOT, blocks

PAGE = ROOT / "docs/java.md"

CLIENT = dependency("io.github.checkpointd:checkpointd-client:0.2.0")
MILVUS = dependency("org.springframework.ai:spring-ai-milvus-store:1.1.2")

# Milvus calls the test's own server. That it is told UNIMPLEMENTED shows that its gRPC works too.
BESIDE_MILVUS = """
import io.github.checkpointd.Client;
import io.github.checkpointd.internal.shaded.io.grpc.netty.shaded.io.netty.channel.epoll.Epoll;
import io.github.checkpointd.internal.shaded.io.grpc.netty.shaded.io.netty.handler.ssl.OpenSsl;
import io.milvus.client.MilvusServiceClient;
import io.milvus.param.ConnectParam;
import java.util.Map;

public class Main {
  public static void main(String[] args) {
    try {
      new MilvusServiceClient(
          ConnectParam.newBuilder().withUri("http://" + System.getenv("CHECKPOINTD_ADDRESS")).build());
    } catch (RuntimeException e) {
      System.out.println("Milvus: " + (e.toString().contains("UNIMPLEMENTED") ? "answered" : e));
    }
    try (Client client = Client.builder().build()) {
      client.put("beside", Map.of("pickup", "tomorrow"));
      System.out.println(client.get("beside").get().values());
      client.put("beside", Map.of(), put -> put.expectedRevision(0));
    } catch (io.github.checkpointd.ConflictException e) {
      System.out.println("conflict");
    }
    OpenSsl.ensureAvailability();
    if (System.getProperty("os.name").equals("Linux")) {
      Epoll.ensureAvailability();
    }
  }
}
"""


@pytest.mark.parametrize(
    "dependencies",
    [pytest.param(MILVUS + CLIENT, id="first"), pytest.param(CLIENT + MILVUS, id="last", marks=pytest.mark.full)],
)
def test_the_client_and_its_native_libraries_run_beside_milvus(dependencies, sqlite_server, tmp_path):
    output = run_project(dependencies, BESIDE_MILVUS, tmp_path, sqlite_server)
    assert output == "Milvus: answered\n{pickup=tomorrow}\nconflict\n"


@pytest.mark.full
def test_the_generated_classes_run_on_the_applications_own_grpc(sqlite_server, tmp_path):
    own = "".join(dependency(f"io.grpc:grpc-{part}:1.70.0") for part in ("netty-shaded", "protobuf", "stub"))
    [program] = [block for block in blocks(PAGE, "java") if "CheckpointServiceGrpc" in block]
    assert run_project(CLIENT + own, program, tmp_path, sqlite_server) == blocks(PAGE, "text")[-1]
    assert "grpc-api-1.70.0.jar" in (tmp_path / "path").read_text()


@pytest.mark.full
def test_the_client_needs_nothing_but_its_own_jar(sqlite_server, tmp_path):
    nothing = "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
    program = """
        public class Main {
          public static void main(String[] args) {
            try (var client = io.github.checkpointd.Client.builder().build()) {
              client.put("alone", java.util.Map.of("order", 7));
              System.out.println(client.get("alone").get().values());
            }
          }
        }
    """
    alone = CLIENT.replace("</dependency>", f"{nothing}</dependency>")
    assert run_project(alone, program, tmp_path, sqlite_server) == "{order=7}\n"
    assert (tmp_path / "path").read_text().count(".jar") == 1


def test_the_jar_has_no_class_that_another_jar_could_have():
    with zipfile.ZipFile(ROOT / "client/java/core/target/checkpointd-client-0.2.0.jar") as jar:
        classes = [name for name in jar.namelist() if name.endswith(".class")]
    assert "io/github/checkpointd/Client.class" in classes
    assert [name for name in classes if not name.startswith("io/github/checkpointd/") or "checkpointd/v1" in name] == []
