package io.github.checkpointd.testing;

import com.google.common.util.concurrent.Uninterruptibles;
import io.github.checkpointd.Client;
import java.time.Duration;
import java.util.List;
import java.util.Map;

/** The first half of each story, in a JVM that then waits to be killed. */
public final class Doomed {
  enum Priority {
    LOW,
    HIGH
  }

  record Step(String name, long cost) {}

  record Plan(Priority priority, List<Step> steps) {}

  static final Map<String, Object> VALUES =
      Map.of(
          "long",
          7L,
          "enum",
          Priority.HIGH,
          "record",
          new Plan(Priority.LOW, List.of(new Step("a", 1), new Step("b", 2))),
          "text",
          "x".repeat(100_000));

  private Doomed() {}

  public static void main(String[] arguments) throws Exception {
    run(Driver.graphs(arguments[0], Client.connect(arguments[1])));
  }

  static <C> Graphs.Graph<C> threeSteps(Graphs<C> graphs) {
    var chain = graphs.chain();
    for (String name : List.of("one", "two", "three")) {
      chain.then(name, (state, config) -> Map.of("step", name));
    }
    return chain.compile();
  }

  private static <C> void run(Graphs<C> graphs) {
    for (String threadId : List.of("approval", "stale-page")) {
      graphs.approval().compile().start(Map.of("ticket", "ticket-42"), graphs.config(threadId));
    }
    threeSteps(graphs).start(Map.of(), graphs.config("time-travel"));
    threeSteps(graphs).start(Map.of(), graphs.config("time-travel"));
    graphs.chain().then("keep").compile().start(Map.of("data", VALUES), graphs.config("values"));
    Graphs.Node<C> refund =
        (state, config) -> {
          graphs.saver().once(config, "charge", 42, key -> "charged");
          return graphs.saver().once(config, "refund", 42, Doomed::hang);
        };
    var lease =
        graphs.saver().lease(graphs.config("refund"), hold -> hold.ttl(Duration.ofSeconds(3)));
    graphs.chain().then("prepare").then("refund", refund).compile().start(Map.of(), lease.config());
  }

  private static Map<String, Object> hang(String idempotencyKey) {
    System.out.println("refunded with " + idempotencyKey + ".");
    Uninterruptibles.sleepUninterruptibly(Duration.ofMinutes(2));
    throw new IllegalStateException("nobody killed this process");
  }
}
