package io.github.checkpointd.langgraph4j;

import io.github.checkpointd.internal.graphs.Outline;
import org.bsc.langgraph4j.CompileConfig;
import org.bsc.langgraph4j.CompiledGraph;
import org.bsc.langgraph4j.GraphStateException;
import org.bsc.langgraph4j.action.SubCompiledGraphNodeAction;
import org.bsc.langgraph4j.internal.node.Node;
import org.bsc.langgraph4j.internal.node.SubCompiledGraphNode;
import org.bsc.langgraph4j.state.AgentState;

/** Reads what a compiled graph declares. */
final class CompiledGraphs {
  private CompiledGraphs() {}

  static <S extends AgentState> Outline outline(CompiledGraph<S> graph) {
    CompileConfig settings = graph.compileConfig;
    var outline = new Outline(null, settings.interruptsBefore(), settings.interruptsAfter());
    return graph.reduce(
        (nodes, edges) -> {
          for (Node<S> node : nodes.elements) {
            outline.nodes.add(node.id());
            if (node instanceof SubCompiledGraphNode<S>) {
              outline.subgraphs.put(node.id(), outline(subgraph(node, settings)));
            }
          }
          for (var edge : edges.elements) {
            for (var to : edge.targets()) {
              outline.addEdges(
                  edge.sourceId(), to.id(), to.id() == null ? to.value().mappings() : null);
            }
          }
          return outline;
        });
  }

  private static CompiledGraph<?> subgraph(Node<?> node, CompileConfig settings) {
    try {
      return ((SubCompiledGraphNodeAction<?>) node.actionFactory().apply(settings)).subGraph();
    } catch (GraphStateException e) {
      throw new IllegalStateException("The subgraph " + node.id() + " cannot be read.", e);
    }
  }
}
