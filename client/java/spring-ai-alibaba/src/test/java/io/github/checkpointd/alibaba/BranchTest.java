package io.github.checkpointd.alibaba;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.checkpointd.Client;
import io.github.checkpointd.testing.Child;
import io.github.checkpointd.testing.Logs;
import io.github.checkpointd.testing.Server;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** People branch by invoking with a new thread id and a checkpoint id of another thread. */
class BranchTest {
  private static final String ISSUE =
      """
      import pathlib, sys
      sys.path.insert(0, sys.argv[1])
      from tests.support.access import add_token
      print("tokens", *(add_token(pathlib.Path(sys.argv[2]), one, tenant=one) for one in ("a", "b")), "end")
      """;

  private static Object branch(Client client, boolean isOn, String checkpointId, String user) {
    var graphs = new AlibabaGraphs().connect(client, it -> it.branchById(isOn).fixedLabels("user"));
    var config = graphs.config("branch", checkpointId, Map.of("user", user));
    return graphs.chain().then("a", "b", "c").compile().start(Map.of(), config).get("log")
        + " by "
        + graphs.takeRan();
  }

  public static void main(String[] arguments) {
    try (Client client = Client.builder().address(arguments[0]).token(arguments[1]).build()) {
      System.out.println("log " + branch(client, true, arguments[2], "u7") + ".");
    }
  }

  @Test
  void oneOptionForksInANewJvmButNeverAcrossTenantsOrOwners(@TempDir Path folder) throws Exception {
    String file = folder.resolve("tokens").toString();
    String python = Server.REPOSITORY.resolve(".venv/bin/python").toString();
    String[] tokens;
    try (var issuer = new Child(List.of(python, "-c", ISSUE, Server.REPOSITORY.toString(), file))) {
      tokens = issuer.await("tokens (.*) end").split(" ");
    }
    try (var server = new Server("--tokens=" + file);
        var client = Client.builder().address(server.address()).token(tokens[0]).build();
        var stranger = Client.builder().address(server.address()).token(tokens[1]).build();
        var logs = new Logs()) {
      var graphs = new AlibabaGraphs().connect(client, it -> it.fixedLabels("user"));
      var graph = graphs.chain().then("a", "b", "c").compile();
      var config = graphs.config("source", null, Map.of("user", "u7"));
      graph.start(Map.of(), config);
      var source = client.getThread("source");
      String id = graph.history(config).get(2).id();

      String refusal = "without a valid checkpoint";
      assertThatThrownBy(() -> branch(client, false, id, "u7")).hasMessageContaining(refusal);
      assertThat(logs.lines).anyMatch(line -> line.contains("saver.fork"));
      assertThatThrownBy(() -> branch(stranger, true, id, "u7")).hasMessageContaining(refusal);
      assertThatThrownBy(() -> branch(client, true, id, "u8")).hasMessageContaining(refusal);

      try (var jvm = Child.jvm(BranchTest.class, server.address(), tokens[0], id)) {
        assertThat(jvm.await("log (.*)\\.")).isEqualTo("[a, b, c] by [b, c]");
      }
      assertThat(client.getThread("branch").orElseThrow().forkedFrom()).contains("source");
      assertThat(client.getThread("source")).isEqualTo(source);
    }
  }
}
