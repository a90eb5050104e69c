package io.github.checkpointd.benchmark;

import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.UnaryOperator;

/** The graphs of benchmarks/workloads.py in one runtime, on a saver that has read nothing yet. */
interface Workloads extends AutoCloseable {
  String MESSAGES = "messages";
  String COUNT = "count";

  interface Graph {
    Map<String, Object> invoke(String threadId, Map<String, Object> input);

    /** Empty if the thread is. */
    Map<String, Object> state(String threadId);

    /** Newest first. Neither runtime takes a limit, so its saver is asked for all. */
    List<Map<String, Object>> history(String threadId, int limit);
  }

  /** A turn is a question, a tool call, its result and an answer: 3.2 kB in four checkpoints. */
  Graph chatAgent(int modelMillis, int toolMillis) throws Exception;

  default Graph chatAgent() throws Exception {
    return chatAgent(0, 0);
  }

  /** A state of one number, which each step raises by one. */
  Graph counter(int steps) throws Exception;

  Object userMessage(String text);

  /** A tool call for a question, and an answer for a tool's result. */
  Object model(Object latest);

  Object tool(Object latest);

  /** What must be equal for a message to have come back. */
  Object describe(Object message);

  @Override
  void close();

  static List<?> messages(Map<String, Object> state) {
    return (List<?>) state.get(MESSAGES);
  }

  static Object latest(Map<String, Object> state) {
    return messages(state).get(messages(state).size() - 1);
  }

  static Map<String, Object> adding(Object message) {
    return Map.of(MESSAGES, List.of(message));
  }

  static Map<String, Object> reply(
      Map<String, Object> state, UnaryOperator<Object> script, int millis)
      throws InterruptedException {
    TimeUnit.MILLISECONDS.sleep(millis);
    return adding(script.apply(latest(state)));
  }

  static int count(Map<String, Object> state) {
    return (Integer) state.get(COUNT);
  }
}
