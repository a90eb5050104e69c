package io.github.checkpointd;

import java.util.ArrayList;
import java.util.List;

/**
 * Where the checkpoints of one of a runtime's thread ids are stored. Both runtimes give a compiled
 * subgraph the id {@code <parent>_subgraph_<node>}, which is a namespace of the parent here.
 */
record Place(String threadId, String namespace) {
  /** The thread of a config that names none. */
  static final String DEFAULT = "$default";

  private static final String MARK = "_subgraph_";

  /** One way to read a thread id as a subgraph's. A user's own id may only look like one. */
  record Split(String parent, String node) {
    /** Returns the place if the parent is a root graph, and the node may be a path of nodes. */
    Place place() {
      return new Place(parent, node.replace(MARK, "|"));
    }
  }

  static List<Split> splits(String id) {
    List<Split> splits = new ArrayList<>();
    if (id.startsWith(MARK.substring(1))) {
      splits.add(new Split(DEFAULT, id.substring(MARK.length() - 1)));
    }
    for (int at = id.indexOf(MARK, 1); at > 0; at = id.indexOf(MARK, at + 1)) {
      splits.add(new Split(id.substring(0, at), id.substring(at + MARK.length())));
    }
    splits.removeIf(split -> split.node().isEmpty());
    return splits;
  }

  boolean isRoot() {
    return namespace.isEmpty();
  }

  Place child(String node) {
    return new Place(threadId, (isRoot() ? "" : namespace + "|") + node.replace(MARK, "|"));
  }
}
