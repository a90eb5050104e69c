package io.github.checkpointd.testing;

import com.fasterxml.jackson.databind.ObjectMapper;
import io.github.checkpointd.Client;
import io.github.checkpointd.HandoffException;
import io.github.checkpointd.testing.Graphs.Snapshot;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Runs the approval graph for tests/handoff: {@code GRAPHS_CLASS ADDRESS THREAD[,THREAD...]
 * start|resume|read}.
 */
public final class Driver {
  private static final ObjectMapper JSON = new ObjectMapper();

  private Driver() {}

  public static void main(String[] arguments) throws Exception {
    try (Client client = Client.connect(arguments[1])) {
      Graphs<?> graphs = graphs(arguments[0], client);
      for (String threadId : arguments[2].split(",")) {
        run(graphs, threadId, arguments[3]);
      }
    }
  }

  static Graphs<?> graphs(String className, Client client) throws ReflectiveOperationException {
    var graphs = (Graphs<?>) Class.forName(className).getConstructor().newInstance();
    return graphs.connect(client);
  }

  private static <C> void run(Graphs<C> graphs, String threadId, String command) throws Exception {
    var graph = graphs.approval().compile();
    C config = graphs.config(threadId);
    String refusal = null;
    try {
      switch (command) {
        case "start" -> graph.start(Map.of("ticket", "ticket-42"), config);
        case "resume" -> graph.resume(config);
        case "read" -> {}
        // Leaves a run that has stopped half way through "review", here a subgraph.
        case "nest" ->
            graphs
                .chain()
                .then("prepare")
                .subgraph("review", graphs.chain().then("a", "b").pauseBefore("b"))
                .compile()
                .start(Map.of("ticket", "ticket-42"), config);
        default -> throw new IllegalArgumentException(command);
      }
    } catch (HandoffException e) {
      refusal = e.getMessage();
    }
    Map<String, Object> report = describe(graphs, graph.state(config));
    report.remove("id");
    report.put("ran", graphs.takeRan());
    if (refusal != null) {
      report.put("refusal", refusal);
    }
    report.put("history", graph.history(config).stream().map(s -> describe(graphs, s)).toList());
    System.out.println(JSON.writeValueAsString(report));
  }

  private static Map<String, Object> describe(Graphs<?> graphs, Snapshot<?> snapshot) {
    Map<String, Object> values = new LinkedHashMap<>(snapshot.values());
    values.computeIfPresent(
        "messages", (key, items) -> ((List<?>) items).stream().map(graphs::describe).toList());
    String next =
        snapshot.next() == null ? null : snapshot.next().replace("__START__", "__start__");
    List<String> nodes = next == null ? List.of() : List.of(next.split(","));
    return new LinkedHashMap<>(Map.of("id", snapshot.id(), "values", values, "next", nodes));
  }

  public static Map<String, Object> message(
      String role, String content, List<Map<String, Object>> toolCalls, String toolCallId) {
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("role", role);
    fields.put("content", content == null ? "" : content);
    fields.put("tool_calls", toolCalls);
    fields.put("tool_call_id", toolCallId);
    return fields;
  }

  public static Map<String, Object> toolCall(String id, String name, String arguments) {
    return Map.of(
        "id",
        id,
        "name",
        name,
        "args",
        Graphs.unchecked(() -> JSON.readValue(arguments, Map.class)));
  }
}
