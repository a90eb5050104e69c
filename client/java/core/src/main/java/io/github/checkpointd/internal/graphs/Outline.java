package io.github.checkpointd.internal.graphs;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** What a compiled graph declares. A runtime's saver fills it in once, before anybody reads it. */
public final class Outline {
  /** A way from one node to another. */
  public record Edge(String source, String target, boolean conditional) {}

  /** Tells what a node will ask before it runs on this state, with this RunnableConfig. */
  public interface Hook {
    Optional<Object> question(Map<String, Object> state, Object config);
  }

  public final String name;
  public final Set<String> pausesBefore;
  public final Set<String> pausesAfter;
  public final Set<String> nodes = new LinkedHashSet<>();
  public final List<Edge> edges = new ArrayList<>();
  public final Map<String, Outline> subgraphs = new LinkedHashMap<>();
  public final Map<String, Hook> hooks = new HashMap<>();

  public Outline(String name, Set<String> pausesBefore, Set<String> pausesAfter) {
    this.name = name;
    this.pausesBefore = Set.copyOf(pausesBefore);
    this.pausesAfter = Set.copyOf(pausesAfter);
  }

  /** An edge has either a target, or the routes among which a run picks. */
  public void addEdges(String source, String target, Map<String, String> routes) {
    if (target != null) {
      edges.add(new Edge(source, target, false));
    } else {
      routes.values().stream().distinct().forEach(to -> edges.add(new Edge(source, to, true)));
    }
  }

  /** This graph and its subgraphs, at any depth. */
  public Stream<Outline> family() {
    return Stream.concat(Stream.of(this), subgraphs.values().stream().flatMap(Outline::family));
  }
}
