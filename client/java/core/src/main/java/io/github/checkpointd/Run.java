package io.github.checkpointd;

import io.github.checkpointd.internal.encoding.Originals;
import io.github.checkpointd.v1.Owner;
import java.util.HashMap;
import java.util.Map;

/** One invocation of one graph. Its steps come one after another, on any Java thread. */
final class Run {
  /** The thread id as the runtime knows it. */
  final String name;

  final Place place;
  final Writer writer;

  /** Null for a root graph. */
  final Owner owner;

  final Map<String, Originals> originals = new HashMap<>();
  volatile String checkpointId = "";
  volatile long step = -1;

  /** The node that its next checkpoint should come from. */
  volatile String node;

  volatile boolean hasStepped;
  volatile long activeAt;
  private volatile long javaThread;

  Run(String name, Place place, Writer writer, Owner owner) {
    this.name = name;
    this.place = place;
    this.writer = writer;
    this.owner = owner;
  }

  void awaits(String next) {
    node = next;
    activeAt = System.nanoTime();
    javaThread = Thread.currentThread().getId();
  }

  boolean wasLastHere() {
    return javaThread == Thread.currentThread().getId();
  }
}
