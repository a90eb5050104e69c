package io.github.checkpointd;

import io.github.checkpointd.internal.Warnings;
import io.github.checkpointd.internal.graphs.GraphCheckpoint;
import io.github.checkpointd.internal.graphs.Outline;
import io.github.checkpointd.internal.session.Session.Stored;
import io.github.checkpointd.v1.Checkpoint;
import io.github.checkpointd.v1.Graph;
import io.github.checkpointd.v1.ListThreadsRequest;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;

/**
 * The graphs that a saver has been told of. No runtime says which of them is calling, so a run
 * keeps those that have its nodes, and only what they all agree on counts.
 */
final class Outlines {
  private static final Set<String> IN_EVERY_GRAPH =
      Set.of(GraphSaver.START, GraphSaver.END, GraphSaver.BEFORE_EDGE);

  private final Client client;
  // The compiled graphs are compared by identity.
  private final Map<Object, Outline> byGraph = new ConcurrentHashMap<>();
  private volatile boolean isComplete;

  Outlines(Client client) {
    this.client = client;
  }

  /** An application describes all its graphs, but a framework may find only some. */
  void add(Object graph, Outline outline, boolean byApplication) {
    byGraph.put(graph, outline);
    if (byApplication) {
      isComplete = true;
    }
  }

  /** Keeps for the run the graphs that have these nodes, and of those the named one, if any. */
  void narrow(Run run, Optional<String> name, String... nodes) {
    if (run.outlines == null) {
      run.outlines =
          run.place.isRoot()
              ? List.copyOf(byGraph.values())
              : byGraph.values().stream().flatMap(Outline::family).toList();
      if (run.parent != null && run.parent.outlines != null) {
        String node = run.place.namespace().substring(run.place.namespace().lastIndexOf('|') + 1);
        List<Outline> own =
            run.parent.outlines.stream()
                .flatMap(outer -> Optional.ofNullable(outer.subgraphs.get(node)).stream())
                .toList();
        run.outlines = own.isEmpty() ? run.outlines : own;
      }
    }
    List<Outline> fitting =
        run.outlines.stream()
            .filter(graph -> List.of(nodes).stream().allMatch(node -> has(graph, node)))
            .toList();
    List<Outline> named =
        fitting.stream().filter(graph -> name.equals(Optional.ofNullable(graph.name))).toList();
    run.outlines = name.isEmpty() || named.isEmpty() ? fitting : named;
  }

  private static boolean has(Outline graph, String node) {
    if (node.startsWith(GraphSaver.PARALLEL + "(") && node.endsWith(")")) {
      return has(graph, node.substring(GraphSaver.PARALLEL.length() + 1, node.length() - 1));
    }
    return graph.nodes.contains(node) || IN_EVERY_GRAPH.contains(node);
  }

  private static <T> Optional<T> agreed(Run run, Function<Outline, Optional<T>> opinion) {
    List<Optional<T>> opinions = run.outlines.stream().map(opinion).distinct().toList();
    return opinions.size() == 1 ? opinions.get(0) : Optional.empty();
  }

  /** Whether a static breakpoint stops the run after this step. */
  static boolean breaks(Run run, GraphCheckpoint step) {
    return !step.next().equals(GraphSaver.END)
        && !run.outlines.isEmpty()
        && run.outlines.stream()
            .allMatch(
                graph ->
                    graph.pausesBefore.contains(step.next())
                        || (graph.pausesAfter.contains(step.node())
                            && !step.node().equals(step.next())));
  }

  /** What the next node will ask in place of running. */
  static Optional<Object> question(Run run, GraphCheckpoint at, Object config) {
    return agreed(
        run,
        graph ->
            Optional.ofNullable(graph.hooks.get(at.next()))
                .flatMap(hook -> hook.question(at.state(), config)));
  }

  /** The node at which the run's graph always starts. */
  static Optional<String> entry(Run run) {
    return agreed(
        run,
        graph -> {
          var edges = graph.edges.stream().filter(e -> e.source().equals(GraphSaver.START));
          List<String> targets = edges.map(Outline.Edge::target).distinct().toList();
          return targets.size() == 1 ? Optional.of(targets.get(0)) : Optional.empty();
        });
  }

  /** The graph to store with the thread, once in a run, as soon as it is known. */
  Optional<Graph> toStore(Run run) {
    if (!run.place.isRoot() || run.hasStoredGraph) {
      return Optional.empty();
    }
    Optional<Graph> graph = agreed(run, it -> Optional.of(add(Graph.newBuilder(), it, "").build()));
    run.hasStoredGraph = graph.isPresent();
    return graph.filter(it -> client.session.isUpgraded());
  }

  private static Graph.Builder add(Graph.Builder graph, Outline outline, String prefix) {
    graph.addNodes(prefix + GraphSaver.ENTRY);
    outline.nodes.forEach(node -> graph.addNodes(prefix + node));
    graph.addNodes(prefix + portable(GraphSaver.END));
    for (Outline.Edge edge : outline.edges) {
      graph
          .addEdgesBuilder()
          .setSource(prefix + portable(edge.source()))
          .setTarget(prefix + portable(edge.target()))
          .setConditional(edge.conditional());
    }
    outline.subgraphs.forEach((node, inner) -> add(graph, inner, prefix + node + "|"));
    return graph;
  }

  private static String portable(String node) {
    return switch (node) {
      case GraphSaver.START -> GraphSaver.ENTRY;
      case GraphSaver.END -> "__end__";
      default -> node;
    };
  }

  /** Throws if the thread, or a subgraph that it has stopped in, waits at a node that is gone. */
  void requireNode(Place place, Checkpoint checkpoint) {
    if (place.isRoot() && !byGraph.isEmpty()) {
      requireNode(place, checkpoint, List.copyOf(byGraph.values()));
    }
  }

  private void requireNode(Place place, Checkpoint checkpoint, List<Outline> graphs) {
    if (checkpoint.getNextCount() == 0) {
      return;
    }
    // A run that was paused before an edge goes on from the node that the edge leaves.
    String node =
        checkpoint.getNext(0).equals(GraphSaver.BEFORE_EDGE) && checkpoint.getNodesCount() > 0
            ? checkpoint.getNodes(0)
            : checkpoint.getNext(0);
    List<Outline> fitting = graphs.stream().filter(graph -> has(graph, node)).toList();
    Place inner = place.child(node);
    if (fitting.isEmpty()) {
      if (isComplete || wasDescribed(inner)) {
        throw new GraphChangedException(
            "The thread %s waits at the node %s, which the graph no longer has. Nothing was written. Give it new input, or move it to another node with the option next of Client.restore. If it belongs to another graph, describe that one too."
                .formatted(Warnings.quote(place.threadId()), Warnings.quote(inner.namespace())));
      }
    } else if (fitting.stream().allMatch(graph -> graph.subgraphs.containsKey(node))) {
      Stored latest = client.session.get(GraphCheckpoints.request(inner, ""));
      if (!GraphCheckpoints.isEmpty(latest)) {
        var subgraphs = fitting.stream().map(graph -> graph.subgraphs.get(node)).toList();
        requireNode(inner, latest.checkpoint(), subgraphs);
      }
    }
  }

  private boolean wasDescribed(Place node) {
    var request = ListThreadsRequest.newBuilder().setThreadId(node.threadId()).setWithGraph(true);
    return client.session.isUpgraded()
        && client
            .rows(request)
            .anyMatch(row -> row.getGraph().getNodesList().contains(node.namespace()));
  }
}
