package io.github.checkpointd;

/** The thread waits at a node that the graph lacks. Nothing was written, and it still waits. */
public final class GraphChangedException extends HandoffException {

  public GraphChangedException(String message) {
    super(message);
  }
}
