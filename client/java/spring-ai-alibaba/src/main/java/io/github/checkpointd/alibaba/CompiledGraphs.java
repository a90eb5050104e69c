package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.CompiledGraph;
import com.alibaba.cloud.ai.graph.OverAllState;
import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.StateGraph;
import com.alibaba.cloud.ai.graph.action.InterruptableAction;
import com.alibaba.cloud.ai.graph.internal.node.SubCompiledGraphNodeAction;
import io.github.checkpointd.internal.graphs.Outline;
import java.lang.reflect.Field;

/** Reads what a compiled graph declares. */
final class CompiledGraphs {
  // It only reads the state and the config. An application's own action might not bear being asked
  // twice, and could then let a call through without its approval.
  private static final String APPROVAL_HOOK =
      "com.alibaba.cloud.ai.graph.agent.hook.hip.HumanInTheLoopHook";

  private CompiledGraphs() {}

  static Outline outline(CompiledGraph graph) {
    var settings = graph.compileConfig;
    var outline =
        new Outline(
            graph.stateGraph.getName(), settings.interruptsBefore(), settings.interruptsAfter());
    Object parts = field(graph, CompiledGraph.class, "processedData");
    for (var node : ((StateGraph.Nodes) field(parts, parts.getClass(), "nodes")).elements) {
      String id = node.id();
      outline.nodes.add(id);
      Object action = graph.getNodeAction(id);
      if (action instanceof SubCompiledGraphNodeAction inner) {
        outline.subgraphs.put(id, outline(inner.subGraph()));
      } else if (action instanceof InterruptableAction hook
          && action.getClass().getName().equals(APPROVAL_HOOK)) {
        outline.hooks.put(
            id,
            (state, config) ->
                hook.interrupt(id, new OverAllState(state), (RunnableConfig) config)
                    .map(Approvals::question));
      }
    }
    for (var edge : ((StateGraph.Edges) field(parts, parts.getClass(), "edges")).elements) {
      edge.targets()
          .forEach(
              to ->
                  outline.addEdges(
                      edge.sourceId(), to.id(), to.id() == null ? to.value().mappings() : null));
    }
    return outline;
  }

  /** The runtime gives a graph's nodes out only as the text of a diagram. */
  private static Object field(Object owner, Class<?> type, String name) {
    try {
      Field field = type.getDeclaredField(name);
      field.setAccessible(true);
      return field.get(owner);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(
          "This saver cannot read the graphs of this Spring AI Alibaba. Use a 1.1 release.", e);
    }
  }
}
