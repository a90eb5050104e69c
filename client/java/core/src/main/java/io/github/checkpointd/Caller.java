package io.github.checkpointd;

import java.util.Map;
import java.util.Objects;
import java.util.Set;

/**
 * Why a runtime calls its saver. Both runtimes use one {@code get} to show a checkpoint and to run
 * from it, and say nothing of which it is, so this is read off the stack. The names of their
 * private methods stand only here; the savers' tests fail if a release changes one.
 */
enum Caller {
  /** To show state. */
  READ,
  START,
  RESUME,
  UPDATE,
  STEP,
  FINISH,
  /** The application itself, or a wrapper that calls the saver on another Java thread. */
  UNKNOWN;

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
  private static final Set<String> BEGIN_A_RUN =
      Set.of("GraphRunnerContext.<init>", "CompiledGraph$AsyncNodeGenerator.<init>");
  private static final Set<String> RUN_A_NODE =
      Set.of(
          "NodeExecutor.executeNode",
          "CompiledGraph$AsyncNodeGenerator.applyAction",
          "ParallelNode$AsyncParallelNodeAction");

  static Caller current() {
    return STACK.walk(
        frames ->
            frames
                .limit(FRAMES)
                .map(frame -> METHODS.get(name(frame)))
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(UNKNOWN));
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

  /** Whether this Java thread is running a node of any graph. */
  static boolean isInNode() {
    return STACK.walk(
        frames ->
            frames.map(Caller::name).anyMatch(n -> RUN_A_NODE.stream().anyMatch(n::startsWith)));
  }

  static boolean beginsRun(StackTraceElement frame) {
    return BEGIN_A_RUN.contains(name(frame.getClassName(), frame.getMethodName()));
  }

  static boolean invokes(StackTraceElement frame) {
    return name(frame.getClassName(), frame.getMethodName()).startsWith("CompiledGraph.invoke");
  }

  /** Whether the frame's method returns only when the run that it began has ended. */
  static boolean blocks(StackTraceElement frame) {
    return invokes(frame)
        || (frame.getClassName().startsWith("reactor.core.")
            && frame.getMethodName().startsWith("block"));
  }

  static boolean isRuntime(StackTraceElement frame) {
    String type = frame.getClassName();
    return isGraphs(type) || type.startsWith("reactor.core.") || type.startsWith("org.bsc.async.");
  }

  private static boolean isGraphs(String type) {
    return type.startsWith("com.alibaba.cloud.ai.graph.")
        || type.startsWith("org.bsc.langgraph4j.");
  }

  private static String name(StackWalker.StackFrame frame) {
    String type = frame.getClassName();
    // Looking up a method's name is slow, so it is done only for the runtimes' frames.
    return isGraphs(type) ? name(type, frame.getMethodName()) : "";
  }

  private static String name(String type, String method) {
    if (!isGraphs(type)) {
      return "";
    }
    // Only this lambda runs apart from the method that holds it.
    return type.substring(type.lastIndexOf('.') + 1)
        + "."
        + (method.startsWith("lambda$handleCompletion") ? "handleCompletion" : method);
  }
}
