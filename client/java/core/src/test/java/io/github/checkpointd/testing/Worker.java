package io.github.checkpointd.testing;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.github.checkpointd.CheckpointdException;
import io.github.checkpointd.Client;
import io.github.checkpointd.Effect;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;

/**
 * The worker of tests/runs: {@code GRAPHS_CLASS ADDRESS TIMEOUT_SECONDS}. tests/runs/workers.py
 * describes its protocol.
 */
public final class Worker<C> {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final Graphs<C> graphs;
  private final JsonNode request;

  private Worker(Graphs<C> graphs, JsonNode request) {
    this.graphs = graphs;
    this.request = request;
  }

  public static void main(String[] arguments) throws Exception {
    Map<String, Graphs<?>> savers = new ConcurrentHashMap<>();
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    say(Map.of("event", "ready"));
    for (String line; (line = lines.readLine()) != null; ) {
      JsonNode request = JSON.readTree(line);
      Graphs<?> graphs =
          savers.computeIfAbsent(
              request.get("saver").asText(),
              name -> Graphs.unchecked(() -> connect(arguments, request.get("keep_last").asInt())));
      new Thread(new Worker<>(graphs, request)::reply).start();
    }
    System.exit(0);
  }

  private static Graphs<?> connect(String[] arguments, int keepLast) throws Exception {
    Duration timeout = Duration.ofSeconds(Long.parseLong(arguments[2]));
    Client client = Client.builder().address(arguments[1]).timeout(timeout).build();
    var graphs = (Graphs<?>) Class.forName(arguments[0]).getConstructor().newInstance();
    return graphs.connect(client, saver -> saver.keepLast(keepLast));
  }

  private static void say(Map<String, Object> line) {
    System.out.println(Graphs.unchecked(() -> JSON.writeValueAsString(line)));
  }

  private void reply() {
    Map<String, Object> reply = new HashMap<>(Map.of("id", request.get("id"), "outcome", "OK"));
    try {
      reply.putAll(answer());
    } catch (Throwable thrown) {
      Throwable cause = thrown;
      while (!(cause instanceof CheckpointdException) && cause.getCause() != null) {
        cause = cause.getCause();
      }
      reply.put("outcome", cause.getClass().getSimpleName());
      reply.put("message", String.valueOf(cause.getMessage()));
    }
    say(reply);
  }

  private Map<String, Object> answer() throws Exception {
    C config = graphs.config(text("thread"));
    var graph = graph(request.path("is_order").asBoolean(true));
    switch (text("kind")) {
      case "show":
        var row = graphs.saver().client().getThread(text("thread"));
        if (row.isEmpty() || row.get().revision() == 0) {
          return Map.of("log", List.of());
        }
        var shown = graph.state(config);
        return Map.of(
            "log", log(shown.values()),
            "checkpoint", shown.id(),
            "revision", row.get().revision(),
            "waits", "pay".equals(shown.next()));
      case "fork":
        graphs.saver().fork(config, text("target"));
        return Map.of();
      case "turn":
        var input = Map.<String, Object>of("ticket", text("turn"), "step", text("delay"));
        return run(() -> graph.start(input, config));
      default:
        C page = graphs.config(text("thread"), text("checkpoint"), Map.of());
        C expecting =
            request.has("revision")
                ? graphs.saver().expect(page, request.get("revision").asLong())
                : graphs.saver().expect(page);
        return run(() -> graph.resume(expecting));
    }
  }

  /** A run is stopped as an executor cancels a task: its Java thread is interrupted. */
  private Map<String, Object> run(Callable<Map<String, Object>> call) throws Exception {
    var task = new FutureTask<>(call);
    var thread = new Thread(task);
    thread.start();
    if (request.has("stop_after")) {
      thread.join(request.get("stop_after").asLong() + 1);
      if (task.cancel(true)) {
        thread.join();
        return Map.of("outcome", "Stopped");
      }
    }
    try {
      return Map.of("log", log(task.get()));
    } catch (ExecutionException e) {
      throw e.getCause() instanceof Exception cause ? cause : e;
    }
  }

  private Graphs.Graph<C> graph(boolean isOrder) {
    var chain = stages(graphs.chain(), "ask", "plan");
    stages(chain.subgraph("research", stages(graphs.chain(), "search", "read")), "reply");
    if (isOrder) {
      chain.pauseBefore("pay").nodes.put("pay", (Graphs.Node<C>) this::pay);
    }
    return chain.compile();
  }

  private Graphs<C>.Chain stages(Graphs<C>.Chain chain, String... stages) {
    for (String stage : stages) {
      Graphs.Node<C> node =
          (state, config) -> {
            delay(state);
            return entry(state, stage);
          };
      chain.nodes.put(stage, node);
    }
    return chain;
  }

  private Map<String, Object> pay(Map<String, Object> state, C config) throws Exception {
    say(Map.of("id", request.get("id"), "event", "entered"));
    String order = (String) state.get("ticket");
    graphs.saver().once(config, order, order, bank("paid", state), bank("asked", state));
    return entry(state, "pay");
  }

  private Effect<String, InterruptedException> bank(String event, Map<String, Object> state) {
    return key -> {
      say(Map.of("id", request.get("id"), "event", event, "key", key));
      delay(state);
      return key;
    };
  }

  private static void delay(Map<String, Object> state) throws InterruptedException {
    Thread.sleep(Long.parseLong((String) state.get("step")));
  }

  /** The log is replaced whole, since these runtimes would append a subgraph's copy of it again. */
  private static Map<String, Object> entry(Map<String, Object> state, String stage) {
    List<Object> log = new ArrayList<>(log(state));
    log.add(state.get("ticket") + ":" + stage);
    return Map.of("data", log);
  }

  private static List<?> log(Map<String, Object> state) {
    return (List<?>) state.getOrDefault("data", List.of());
  }

  private String text(String field) {
    return request.get(field).asText();
  }
}
