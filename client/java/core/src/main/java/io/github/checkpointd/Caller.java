package io.github.checkpointd;

import java.util.Map;
import java.util.Objects;

/**
 * Why a runtime calls its saver. Both runtimes use one {@code get} to show a checkpoint and to run
 * from it, and say nothing of which it is, so this is read off the stack. The names of their
 * private methods stand only here; the savers' tests fail if a release changes one.
 */
enum Caller {
  /** To show state, or not the runtime at all. */
  READ,
  START,
  RESUME,
  UPDATE,
  STEP,
  FINISH;

  private static final int FRAMES = 64;
  private static final StackWalker STACK = StackWalker.getInstance();
  private static final Map<String, Caller> METHODS =
      Map.of(
          "CompiledGraph.stateOf", READ,
          "CompiledGraph.updateState", UPDATE,
          "CompiledGraph.addCheckpoint", STEP,
          // Spring AI Alibaba
          "GraphRunnerContext.initializeFromStart", START,
          "GraphRunnerContext.initializeFromResume", RESUME,
          "GraphRunnerContext.addCheckpoint", STEP,
          "BaseGraphExecutor.handleCompletion", FINISH,
          // LangGraph4j
          "CompiledGraph.initialState", START,
          "CompiledGraph$AsyncNodeGenerator.<init>", RESUME,
          "CompiledGraph$AsyncNodeGenerator.releaseThread", FINISH);

  static Caller current() {
    return STACK.walk(
        frames ->
            frames
                .limit(FRAMES)
                .map(frame -> METHODS.get(name(frame)))
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(READ));
  }

  /** Whether a graph's own subgraph node is calling, rather than a user who names its thread. */
  static boolean isSubgraphNode() {
    return STACK.walk(
        frames ->
            frames.limit(FRAMES).anyMatch(f -> name(f).equals("SubCompiledGraphNodeAction.apply")));
  }

  /** Whether this Java thread is inside a graph's blocking call. */
  static boolean isInvoking() {
    return STACK.walk(frames -> frames.anyMatch(f -> name(f).startsWith("CompiledGraph.invoke")));
  }

  private static String name(StackWalker.StackFrame frame) {
    String type = frame.getClassName();
    if (!type.startsWith("com.alibaba.cloud.ai.graph.")
        && !type.startsWith("org.bsc.langgraph4j.")) {
      return "";
    }
    String method = frame.getMethodName();
    // Only this lambda runs apart from the method that holds it.
    return type.substring(type.lastIndexOf('.') + 1)
        + "."
        + (method.startsWith("lambda$handleCompletion") ? "handleCompletion" : method);
  }
}
