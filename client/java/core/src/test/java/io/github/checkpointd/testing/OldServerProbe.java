package io.github.checkpointd.testing;

import io.github.checkpointd.Client;
import java.util.List;
import java.util.Map;

/** Prints what old and new calls give, for tests/compatibility: {@code GRAPHS_CLASS ADDRESS}. */
final class OldServerProbe {
  private OldServerProbe() {}

  public static void main(String[] arguments) throws Exception {
    try (Client client = Client.connect(arguments[1])) {
      probe(Driver.graphs(arguments[0], client), client);
    }
  }

  private static <C> void probe(Graphs<C> graphs, Client client) {
    var graph = graphs.approval().described().compile();
    graph.start(Map.of("ticket", "t"), graphs.config("t"));
    System.out.println(graph.resume(graphs.config("t")).get("log"));
    var row = client.listThreads().findFirst().orElseThrow();
    var owned = graphs.connect(client, it -> it.fixedLabels("user")).approval().compile();
    List<Runnable> calls =
        List.of(
            () -> client.undo("t"),
            () -> client.restore("t", row.headId()),
            () -> client.tag("t", "name"),
            () -> client.untag("t", "name"),
            () -> client.interrupts("t"),
            () -> client.answer("t", "id", true),
            () -> client.watch("t").findFirst(),
            () -> client.listThreads(it -> it.next("review")),
            () -> client.listThreads(it -> it.after(row.cursor())),
            () -> owned.start(Map.of(), graphs.config("u", null, Map.of("user", "u7"))));
    for (Runnable call : calls) {
      try {
        call.run();
        System.out.println("accepted");
      } catch (RuntimeException e) {
        System.out.println(e.getMessage());
      }
    }
  }
}
