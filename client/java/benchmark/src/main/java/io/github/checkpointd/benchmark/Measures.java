package io.github.checkpointd.benchmark;

import io.github.checkpointd.benchmark.Workloads.Graph;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.function.Function;
import java.util.function.Supplier;

/** What is timed. Each measure checks what it reads back, and gives seconds by name. */
final class Measures {
  private static final int HISTORY = 50;
  private static final int FLEET_TURNS = 5;

  record Timed<T>(double seconds, T result) {}

  private Measures() {}

  static Map<String, Double> chat(Supplier<Workloads> opener, int turns, boolean readBack)
      throws Exception {
    String threadId = newThreadId();
    double[] took = new double[turns];
    List<?> said;
    try (Workloads workloads = opener.get()) {
      said = transcript(workloads, talk(workloads, workloads.chatAgent(), threadId, took));
    }
    Map<String, Double> figures = new HashMap<>();
    figures.put("late turn", median(took, Math.max(0, turns - 10), turns));
    figures.put("whole chat", Arrays.stream(took).sum());
    figures.put("early turn", median(took, 1, Math.min(11, turns)));
    if (!readBack) {
      return figures;
    }
    // Each on a saver of its own: a stock saver may keep the whole history from its first read.
    var resume = cold(opener, agent -> agent.state(threadId));
    var history = cold(opener, agent -> agent.history(threadId, HISTORY));
    try (Workloads workloads = opener.get()) {
      check(transcript(workloads, resume.result()), said, "the resumed chat");
      check(history.result().size(), Math.min(HISTORY, 4 * turns), "the length of the history");
      for (int back = 0; back < history.result().size(); back++) {
        check(
            transcript(workloads, history.result().get(back)),
            said.subList(0, 4 * turns - back),
            "the history");
      }
    }
    figures.put("cold resume", resume.seconds());
    figures.put("history of 50", history.seconds());
    return figures;
  }

  static Map<String, Double> steps(Supplier<Workloads> opener, int steps) throws Exception {
    try (Workloads workloads = opener.get()) {
      Graph graph = workloads.counter(steps);
      String threadId = newThreadId();
      graph.state(threadId);
      double seconds = timed(() -> graph.invoke(threadId, Map.of(Workloads.COUNT, 0))).seconds();
      check(Workloads.count(graph.state(threadId)), steps, "the count");
      return Map.of("durable step", seconds / steps);
    }
  }

  /** Each conversation has a Java thread, and all share one saver. */
  static Map<String, Double> fleet(Supplier<Workloads> opener, int conversations) throws Exception {
    var pool = Executors.newFixedThreadPool(conversations);
    try (Workloads workloads = opener.get()) {
      Graph agent = workloads.chatAgent();
      Callable<Object> conversation =
          () -> talk(workloads, agent, newThreadId(), new double[FLEET_TURNS]);
      var all = timed(() -> pool.invokeAll(Collections.nCopies(conversations, conversation)));
      for (var outcome : all.result()) {
        outcome.get();
      }
      return Map.of("fleet", all.seconds());
    } finally {
      pool.shutdown();
    }
  }

  private static Map<String, Object> talk(
      Workloads workloads, Graph agent, String threadId, double[] took) throws Exception {
    Map<String, Object> state = null;
    for (int turn = 0; turn < took.length; turn++) {
      var answered = turn(workloads, agent, threadId, turn);
      took[turn] = answered.seconds();
      state = answered.result();
    }
    return state;
  }

  static Timed<Map<String, Object>> turn(
      Workloads workloads, Graph agent, String threadId, int turn) throws Exception {
    var input = Workloads.adding(workloads.userMessage(Texts.question(threadId, turn)));
    var answered = timed(() -> agent.invoke(threadId, input));
    check(Workloads.messages(answered.result()).size(), 4 * (turn + 1), "the number of messages");
    return answered;
  }

  private static <T> Timed<T> cold(Supplier<Workloads> opener, Function<Graph, T> read)
      throws Exception {
    System.gc();
    try (Workloads workloads = opener.get()) {
      Graph agent = workloads.chatAgent();
      agent.state(newThreadId()); // connects
      return timed(() -> read.apply(agent));
    }
  }

  private static List<?> transcript(Workloads workloads, Map<String, Object> state) {
    return Workloads.messages(state).stream().map(workloads::describe).toList();
  }

  private static <T> Timed<T> timed(Callable<T> work) throws Exception {
    long start = System.nanoTime();
    T result = work.call();
    return new Timed<>((System.nanoTime() - start) / 1e9, result);
  }

  private static double median(double[] all, int from, int to) {
    double[] sorted = Arrays.stream(all, from, to).sorted().toArray();
    return (sorted[(sorted.length - 1) / 2] + sorted[sorted.length / 2]) / 2;
  }

  private static void check(Object found, Object expected, String what) {
    if (!found.equals(expected)) {
      throw new AssertionError("A saver gave back something else: " + what);
    }
  }

  static String newThreadId() {
    return UUID.randomUUID().toString();
  }
}
